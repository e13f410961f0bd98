// Any change to the sorts or to the order of the draws changes the layers of every seed.
#include "layers/random.hpp"

#include <cstddef>
#include <cstdint>
#include <random>
#include <sstream>
#include <string>
#include <vector>

namespace bench {
namespace {

using choices = std::vector<std::int64_t>;

struct window {
  std::int64_t kernel;
  std::int64_t stride;
  std::int64_t padding;
  std::int64_t output_padding = 0;
  std::int64_t dilation = 1;
};

struct layer_sort {
  std::string name;
  bool transposed;
  std::size_t dims;
  std::vector<window> windows;
  choices in;   ///< Channels of one group.
  choices out;  ///< Likewise. With none, as many as come in.
  choices groups = {1};
};

std::vector<layer_sort> layer_sorts() {
  const choices few = {1, 2, 3, 4, 5, 12, 19};
  const choices narrow = {16, 24, 32, 48, 64, 80, 96};
  const choices wide = {128, 160, 192, 256, 258, 320, 384, 512, 640, 1024};
  const choices many_groups = {32, 64, 96, 144, 256, 384, 672};
  const std::vector<window> doubling = {{2, 2, 0}, {3, 2, 1, 1}, {4, 2, 1}, {5, 2, 2, 1}};
  const std::vector<window> vocoder = {{4, 2, 1}, {8, 4, 2}, {10, 5, 3, 1}, {12, 6, 3}, {16, 8, 4}, {20, 10, 5}};
  const std::vector<window> frames = {{16, 4, 0}, {400, 100, 0}, {512, 128, 0}, {1024, 256, 0}};
  const std::vector<window> image = {{3, 1, 1}, {3, 1, 1}, {3, 2, 1}, {5, 1, 2}, {3, 1, 2, 0, 2}, {3, 1, 6, 0, 6}};
  const std::vector<window> audio = {{3, 1, 1}, {3, 2, 0}, {7, 1, 3}, {7, 1, 9, 0, 3}, {11, 1, 25, 0, 5}};
  return {{"up_wide", true, 2, doubling, wide, wide},
          {"up_narrowing", true, 2, doubling, wide, narrow},
          {"up_narrow", true, 2, doubling, narrow, narrow},
          {"up_head", true, 2, doubling, {32, 56, 64, 128, 256}, few},
          {"up_far", true, 2, {{6, 2, 2}, {8, 4, 2}, {9, 3, 4, 2}, {12, 8, 2}}, narrow, {}},
          {"up_depthwise", true, 2, {{4, 2, 1}, {8, 4, 2}}, {1}, {}, many_groups},
          {"up_3d", true, 3, {{2, 2, 0}, {3, 2, 1, 1}, {4, 2, 1}}, {32, 64, 128, 256, 320}, narrow},
          {"vocoder_wide", true, 1, vocoder, wide, wide},
          {"vocoder_narrow", true, 1, vocoder, narrow, narrow},
          {"istft", true, 1, frames, {18, 402, 514, 1026}, {1}},
          {"stem", false, 2, {{3, 1, 1}, {3, 2, 1}, {7, 2, 3}, {4, 4, 0}, {16, 16, 0}}, {1, 3, 3, 4}, narrow},
          {"wide", false, 2, image, wide, wide},
          {"narrow", false, 2, image, narrow, {3, 16, 32, 48, 64, 96, 128}},
          {"pointwise", false, 2, {{1, 1, 0}}, {16, 40, 96, 256, 672, 1024}, {24, 80, 144, 256, 512}},
          {"depthwise", false, 2, {{3, 1, 1}, {3, 2, 1}, {5, 1, 2}, {7, 1, 3}}, {1}, {}, many_groups},
          {"grouped", false, 2, {{3, 1, 1}, {3, 2, 1}}, {4, 8, 16, 24}, {}, {4, 8, 16, 32}},
          {"volume", false, 3, {{3, 1, 1}, {3, 2, 1}}, narrow, narrow},
          {"audio", false, 1, audio, {32, 64, 96, 128, 256, 512}, {}},
          {"audio_depthwise", false, 1, {{7, 1, 3}, {15, 1, 7}, {31, 1, 15}}, {1}, {}, many_groups},
          {"stft", false, 1, frames, {1}, {18, 402, 514, 1026}}};
}

/// The standard fixes this engine's numbers, and not those of its distributions.
class dice {
 public:
  explicit dice(std::uint64_t seed) : engine_(seed) {}

  template <class T>
  T pick(const std::vector<T>& values) {
    return values[engine_() % values.size()];
  }

 private:
  std::mt19937_64 engine_;
};

choices draw_size(dice& random, std::size_t dims) {
  if (dims == 1) return {random.pick<std::int64_t>({50, 250, 431, 1000, 3000, 8192, 22050, 48000, 96000})};
  const std::int64_t side = dims == 2
                                ? random.pick<std::int64_t>({7, 12, 16, 20, 28, 40, 56, 65, 96, 128, 180, 256, 384})
                                : random.pick<std::int64_t>({6, 8, 12, 16, 24, 40, 48, 64});
  choices size(dims, side);
  size.back() = side * random.pick<std::int64_t>({3, 3, 4, 6}) / 3;
  return size;
}

/// The fields from `batch` on. They are empty unless the work and the memory are in the range of real layers.
std::string draw_layer(dice& random, const layer_sort& sort) {
  const window w = random.pick(sort.windows);
  const std::int64_t groups = random.pick(sort.groups);
  const std::int64_t in = groups * random.pick(sort.in);
  const std::int64_t out = sort.out.empty() ? in : groups * random.pick(sort.out);
  const auto batch = random.pick<std::int64_t>({1, 1, 1, 2, 4, 8, 16, 32, 64});
  const std::int64_t reach = (w.kernel - 1) * w.dilation + 1 - 2 * w.padding;

  std::int64_t inputs = batch * in;
  std::int64_t results = batch * out;
  std::int64_t taps = 1;
  std::string size;
  for (const std::int64_t length : draw_size(random, sort.dims)) {
    inputs *= length;
    results *= sort.transposed ? (length - 1) * w.stride + reach + w.output_padding
                               : (length < reach ? 0 : (length - reach) / w.stride + 1);
    taps *= w.kernel;
    size += (size.empty() ? "" : "x") + std::to_string(length);
  }
  const std::int64_t products = (sort.transposed ? inputs * out : results * in) / groups * taps;
  if (products < 20'000'000 || products > 40'000'000'000 || inputs + results > 100'000'000) return "";
  std::ostringstream fields;
  fields << batch << ',' << in << ',' << out << ',' << size << ',' << w.kernel << ',' << w.stride << ',' << w.padding
         << ',' << w.output_padding << ',' << w.dilation << ',' << groups << '\n';
  return fields.str();
}

}  // namespace

std::string random_layer_table(std::uint64_t seed) {
  dice random(seed);
  std::string table = "name,op,batch,in,out,size,kernel,stride,padding,output_padding,dilation,groups\n";
  // Every seed has two of each sort, so that the means of two seeds can be compared.
  for (const layer_sort& sort : layer_sorts()) {
    for (const char* suffix : {"_a", "_b"}) {
      std::string fields;
      while (fields.empty() || table.find(fields) != std::string::npos) fields = draw_layer(random, sort);
      table += sort.name + suffix + (sort.transposed ? ",conv_transpose," : ",conv,") + fields;
    }
  }
  return table;
}

}  // namespace bench
