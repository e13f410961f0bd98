// The layers that `conv` and `conv_grad` measure.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "families/conv.hpp"

namespace bench {

struct named_layer {
  std::string name;
  std::int64_t cpu_batch;
  conv_layer layer;
};

inline std::vector<named_layer> conv_layers() {
  return {{"thin_k3", 8, {100, 100, 3, {100, 100}, 3, 1, 0}},
          {"dcgan_mid", 8, {128, 512, 256, {8, 8}, 4, 2, 1}},
          {"dcgan_rgb", 32, {128, 64, 3, {32, 32}, 4, 2, 1}},
          {"unet_deep", 1, {8, 1024, 512, {32, 32}, 2, 2, 0}},
          {"unet_top", 1, {8, 128, 64, {256, 256}, 2, 2, 0}},
          {"mask_head", 16, {200, 256, 256, {14, 14}, 2, 2, 0}},
          {"pose_head", 1, {32, 256, 256, {32, 24}, 4, 2, 1}},
          {"decoder_k3", 2, {16, 128, 64, {64, 64}, 3, 2, 1, {1, 1}}},
          {"fcn_8s", 1, {8, 21, 21, {64, 64}, 16, 8, 4}},
          {"depthwise_up", 2, {16, 64, 64, {128, 128}, 4, 2, 1, {}, 64}},
          {"fsrcnn", 1, {1, 56, 1, {360, 640}, 9, 3, 4, {2, 2}}},
          {"vocoder_1d", 1, {16, 256, 128, {2048}, 16, 8, 4}},
          {"unet_3d", 1, {2, 64, 32, {48, 48, 48}, 2, 2, 0}}};
}

}  // namespace bench
