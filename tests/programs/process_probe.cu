// Does the one thing that its argument names, for tests that watch a whole process. Prints nothing if it goes well.
#include <cstdio>
#include <string_view>

#include "tenweld/conv.hpp"
#include "tenweld/tensor_array.hpp"

namespace tw = tenweld;

namespace {

constexpr int skipped = 77;

tw::tensor<float, 1, tw::gpu> global;
thread_local tw::tensor<float, 1, tw::gpu> of_this_thread;

/// Tags, options, shapes, lazy gpu math and cpu work.
bool describe() {
  alignas(16) static float memory[64];
  const tw::gpu device{.ordinal = 0};
  const tw::conv_options<2> options{.stride = 2, .padding = tw::same, .layout = tw::channels_first};
  const auto x = tw::wrap(&memory[0], {1, 4, 4, 4}, device);
  const tw::tensor_array<float, 1, tw::gpu> array(3, {}, device);
  const tw::mirrored table(tw::arange<float>(3));
  return tw::conv_transpose_shape(x.shape(), {4, 2, 3, 3}, options) == tw::shape_t<4>{1, 2, 8, 8} &&
         tw::transpose(x + 1).size() == 64 && array.size() == 3 && table.on(tw::cpu{})(2) == 2;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view task = argc > 1 ? argv[1] : "";
  if (task == "describe") return describe() ? 0 : 1;
  if (task == "count") return std::printf("%d\n", tw::gpu_count()) > 0 ? 0 : 1;
  if (task == "globals" && tw::gpu_count() == 0) return skipped;
  global = tw::ones<float>({1000}, tw::gpu{});
  of_this_thread = global;
  return 0;
} catch (const tw::device_error& failure) {
  std::puts(failure.what());
  return 1;
}
