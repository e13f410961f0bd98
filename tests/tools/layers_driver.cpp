// The float layers as a C function, for compare_layers.py to call on PyTorch's own memory. nvcc builds it for the gpu.
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <stdexcept>
#include <string_view>

#include "tenweld/axes.hpp"
#include "tenweld/nn.hpp"

/// `Call` in compare_layers.py mirrors it. A tensor has rank 5: [N, C, D, H, W] or [N, D, H, W, C].
struct layer_call {  // NOLINT(misc-use-internal-linkage): exported functions take it
  const char* op;
  void* source;
  void* scores;
  std::int64_t* labels;
  void* out;  ///< null to drop a result that is not lazy
  std::array<std::int64_t, 5> shape;
  std::array<std::int64_t, 5> out_shape;
  std::array<std::int64_t, 3> first;   ///< the widths before, the counts of repeats, or the window
  std::array<std::int64_t, 3> second;  ///< the widths after, or the stride
  std::array<std::int64_t, 3> padding;
  std::int64_t ceil_mode;
  std::int64_t channels_last;
  std::int64_t is_half;
  double number;  ///< the fill, or the threshold
  void* stream;
};

namespace {

namespace tw = tenweld;

auto device_of([[maybe_unused]] const layer_call& call) {
#if TENWELD_HAS_CUDA
  return tw::gpu{.stream = static_cast<cudaStream_t>(call.stream)};
#else
  return tw::cpu{.threads = 1};
#endif
}

/// Returns how many boxes it kept.
std::int64_t suppress(const layer_call& call) {
  const auto device = device_of(call);
  const std::int64_t count = call.shape[0];
  const auto boxes = tw::wrap(static_cast<float*>(call.source), {count, 4}, device);
  const auto scores = tw::wrap(static_cast<float*>(call.scores), {count}, device);
  const auto kept = call.labels == nullptr
                        ? tw::nms(boxes, scores, call.number)
                        : tw::nms(boxes, scores, call.number, tw::wrap(call.labels, {count}, device));
  if (call.out != nullptr) tw::assign(tw::wrap(static_cast<std::int64_t*>(call.out), kept.shape(), device), kept);
  return kept.size();
}

template <class T>
void run(const layer_call& call) {
  const auto device = device_of(call);
  const std::string_view op = call.op;
  const auto x = tw::wrap(static_cast<T*>(call.source), call.shape, device);
  const auto layout = call.channels_last != 0 ? tw::channels_last : tw::channels_first;
  const std::size_t first_axis = call.channels_last != 0 ? 1 : 2;
  const auto give = [&](const auto& result) {
    if (result.shape() != call.out_shape) throw std::invalid_argument("the result has another shape");
    if (call.out != nullptr) tw::assign(tw::wrap(static_cast<T*>(call.out), call.out_shape, device), result);
  };
  const auto on_each_axis = [&](const auto& step) { give(step(step(step(x, 0U), 1U), 2U)); };
  const auto pad = [&](auto mode) {
    on_each_axis(
        [&](const auto& e, std::size_t i) { return tw::pad(e, first_axis + i, call.first[i], call.second[i], mode); });
  };
  const tw::pool_options<3> options{call.first, call.second, call.padding, call.ceil_mode != 0, layout};
  const auto* const sizes = call.out_shape.data() + first_axis;

  if (op == "constant") return pad(tw::fill{call.number});
  if (op == "replicate") return pad(tw::edge);
  if (op == "reflect") return pad(tw::reflect);
  if (op == "circular") return pad(tw::circular);
  if (op == "repeat") {
    return on_each_axis([&](const auto& e, std::size_t i) { return tw::repeat(e, call.first[i], first_axis + i); });
  }
  if (op == "stack") return give(tw::stack(call.first[0], tw::slice(x, 0), tw::slice(x, 1)));
  if (op == "max_pool") return give(tw::max_pool(x, options));
  if (op == "avg_pool") return give(tw::avg_pool(x, options));
  if (op == "nearest") return give(tw::resize(x, {sizes[0], sizes[1], sizes[2]}, tw::nearest, layout));
  if (op == "linear") return give(tw::resize(x, {sizes[0], sizes[1], sizes[2]}, tw::linear, layout));
  if (op == "uniform") return give(tw::uniform<T>(call.shape, 1, device));
  if (op == "normal") return give(tw::normal<T>(call.shape, 1, device));
  throw std::invalid_argument("there is no such op");
}

}  // namespace

/// Returns the count of `nms`, 0 for another op, or -1 after printing an error.
extern "C" std::int64_t run_layer(const layer_call* call) {
  try {
    if (std::string_view(call->op) == "nms") return suppress(*call);
    call->is_half != 0 ? run<tw::float16>(*call) : run<float>(*call);
    return 0;
  } catch (const std::exception& error) {
    std::puts(error.what());
    return -1;
  }
}
