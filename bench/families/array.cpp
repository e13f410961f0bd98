// Mapping rows, growing an array, and the ROI pooling example.
#include <cmath>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "../../examples/roi_pooling/kernels.hpp"
#include "support/family.hpp"
#include "tenweld/axes.hpp"
#include "tenweld/tensor_array.hpp"

namespace bench {
namespace {

/// The workload of a row that has no peers in other files.
template <class T>
struct result_of {
  static constexpr float tolerance = 1e-5F;
  T* out;
};

template <class T>
void add_array_row(const std::string& name, std::int64_t size, std::vector<implementation> implementations,
                   timer time) {
  add_row("array/" + name, result_of<T>{shared_output<T>(size)}, std::move(implementations), time);
}

/// Wall time, with the wait, is the time of one call from start to end.
template <class Make>
auto kept_and_awaited(const Make& make) {
  return [make] {
    const output result = keep(make);
    wait_for_device();
    return result;
  };
}

struct twice_tanh {
  const float* x;
  float* out;
  TENWELD_HOST_DEVICE void operator()(std::int64_t i) const { out[i] = tanhf(x[i]) * 2; }
};

void add_maps(std::int64_t rows, std::int64_t length) {
  const std::int64_t size = rows * length;
  const auto device = device_with(all_threads());
  const auto x = std::make_shared<const tw::tensor<float, 2, decltype(device_with(0))>>(
      tw::wrap(random_input<float>(size), {rows, length}, device));
  const auto each_row = [=, out = shared_output<float>(size)] {
    for (std::int64_t row = 0; row < rows; ++row) {
      for_each_index(length, twice_tanh{x->data() + row * length, out + row * length});
    }
    wait_for_device();
    return output{.data = out, .size = size};
  };
  const auto mapped = [x](auto f) { return kept_and_awaited([x, f] { return tw::map_fn(tw::pure, f, *x); }); };
  const std::string shape = std::to_string(rows) + "x" + std::to_string(length);
  add_array_row<float>("map_" + shape, size,
                       {{"tenweld", mapped([](auto row) { return tw::tanh(row) * 2; })},
                        {on_gpu ? "launch_per_row" : "loop_per_row", each_row},
                        {"tenweld_whole", kept_and_awaited([x] { return tw::eval(tw::tanh(*x) * 2); })}},
                       wall_time);
  add_array_row<float>("map_sum_" + shape, rows,
                       {{"tenweld", mapped([](auto row) { return tw::sum(tw::exp(row)); })},
                        {"tenweld_whole", kept_and_awaited([x] { return tw::sum(tw::exp(*x), 1); })}},
                       wall_time);
}

void add_push_backs(std::int64_t count) {
  const auto x = tw::wrap(random_input<float>(16), {16}, device_with(1));
  const auto grow = [=] {
    tw::tensor_array<float, 1, decltype(device_with(1))> array(0, {.dynamic_size = true}, x.device());
    for (std::int64_t i = 0; i < count; ++i) array.push_back(x);
    return array.stack();
  };
  add_array_row<float>("push_back_" + std::to_string(count), 1, {{"tenweld", kept_and_awaited(grow)}}, wall_time);
}

/// bench/torch/roi_pool.py draws the same boxes.
tw::tensor<int, 2> draw_boxes(std::int64_t count, const tw::shape_t<4>& features) {
  std::uint32_t state = 1;
  const auto below = [&](std::int64_t bound) {
    state = state * 1664525U + 1013904223U;
    return static_cast<int>((state >> 8) % bound);
  };
  auto boxes = tw::empty<int>({count, 5});
  for (std::int64_t box = 0; box < count; ++box) {
    boxes(box, roi::image) = below(features[0]);
    boxes(box, roi::left) = below(features[3]);
    boxes(box, roi::top) = below(features[2]);
    boxes(box, roi::right) = boxes(box, roi::left) + below(features[3] - boxes(box, roi::left));
    boxes(box, roi::bottom) = boxes(box, roi::top) + below(features[2] - boxes(box, roi::top));
  }
  return boxes;
}

void add_roi_pooling() {
  using device_type = decltype(device_with(0));
  struct operands {
    device_type device = device_with(all_threads());
    tw::tensor<float, 4, device_type> features =
        tw::wrap(random_input<float>(2 * 256 * 50 * 68), {2, 256, 50, 68}, device);
    tw::tensor<int, 2, device_type> boxes = tw::to(draw_boxes(1024, features.shape()), device);
    roi::pooled<device_type> pooled = roi::kernels::forward(features, boxes);
  };
  const auto add = [](const char* name, auto make) {
    const auto prepare = [make] {
      return [make, x = std::make_shared<const operands>()] { return keep([&] { return make(*x); }); };
    };
    add_array_row<float>(name, 1, {prepared_when_used("tenweld", prepare)}, device_time);
  };
  add("roi_forward", [](const operands& x) { return roi::kernels::forward(x.features, x.boxes).values; });
  add("roi_backward", [](const operands& x) {
    return roi::kernels::backward(x.pooled.values, x.pooled.winners, x.boxes, x.features.shape());
  });
}

const family rows_of_array([] {
  add_maps(4096, 1024);
  add_roi_pooling();
  add_push_backs(100'000);
  add_push_backs(1'000'000);
});

}  // namespace
}  // namespace bench
