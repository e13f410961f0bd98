// ROI max pooling and its gradient, written twice, and checked against a plain loop on each device.
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <random>
#include <vector>

#include "common/each_device.hpp"
#include "kernels.hpp"
#include "mapped.hpp"
#include "plain_loop.hpp"

namespace tw = tenweld;

namespace {

constexpr tw::shape_t<4> feature_shape{2, 6, 24, 32};

/// Few different values make many ties, and sums that are exact in any order.
tw::tensor<float, 4> small_integers(const tw::shape_t<4>& shape) {
  std::mt19937 random(1);
  auto values = tw::empty<float>(shape);
  for (std::int64_t i = 0; i < values.size(); ++i) values.data()[i] = static_cast<float>(random() % 16) - 12;
  return values;
}

struct scenario {
  const char* name;
  std::vector<int> boxes;  // image, left, top, right, bottom
};

std::vector<scenario> scenarios() {
  return {{"ordinary boxes", {0, 0, 0, 31, 23, 1, 3, 2, 20, 17, 0, 10, 5, 23, 18, 1, 3, 2, 20, 17}},
          {"smaller than the grid", {0, 4, 4, 6, 5, 1, 31, 23, 31, 23, 1, 9, 9, 2, 2}},
          {"outside the image", {0, -9, -6, 8, 9, 1, 25, 20, 50, 40, 0, 40, 30, 60, 50}},
          {"no boxes", {}}};
}

template <class A, class B>
bool equal(const A& a, const B& b) {
  return a.shape() == b.shape() && tw::to_vector(a) == tw::to_vector(b);
}

template <class Device>
bool run(const scenario& given, const Device& device, const char* device_name) {
  const tw::tensor<int, 2> boxes = tw::wrap(given.boxes.data(), {given.boxes.size() / 5, 5}, tw::cpu{});
  const auto host_features = small_integers(feature_shape);
  const auto host_upstream = small_integers({boxes.shape()[0], feature_shape[1], roi::grid, roi::grid});
  const auto expected = roi::plain_loop::run(host_features, boxes, host_upstream);
  const auto features = tw::to(host_features, device);
  const auto upstream = tw::to(host_upstream, device);

  const auto values = roi::mapped::forward(features, boxes);
  const auto routed = roi::mapped::backward(features, boxes, values, upstream);
  const bool mapped_agrees = equal(values, expected.forward.values) &&
                             equal(routed.winners, expected.forward.winners) &&
                             equal(routed.features, expected.gradient);

  const auto device_boxes = tw::to(boxes, device);
  const auto pooled = roi::kernels::forward(features, device_boxes);
  const auto gradient = roi::kernels::backward(upstream, pooled.winners, device_boxes, feature_shape);
  const bool kernels_agree = equal(pooled.values, expected.forward.values) &&
                             equal(pooled.winners, expected.forward.winners) && equal(gradient, expected.gradient);

  std::printf("%s  %-22s nested map_fn: %s   one kernel: %s\n", device_name, given.name,
              mapped_agrees ? "agrees" : "DIFFERS", kernels_agree ? "agrees" : "DIFFERS");
  return mapped_agrees && kernels_agree;
}

}  // namespace

int main() {
  return examples::run_on_each_device("roi_pooling", [](const auto& device, const char* name) {
    bool all_right = true;
    for (const scenario& each : scenarios()) all_right = run(each, device, name) && all_right;
    return all_right;
  });
}
