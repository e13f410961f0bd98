// Non-maximum suppression.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <vector>

#include "support/layouts.hpp"
#include "tenweld/axes.hpp"

namespace {

constexpr test::device device{};

/// The corners are small whole numbers, so only the division rounds.
template <class T>
test::longs plain_nms(const std::vector<T>& corners, const std::vector<float>& scores, T iou,
                      const test::longs& labels) {
  test::longs order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](auto a, auto b) { return scores.begin()[a] > scores.begin()[b]; });
  test::longs kept;
  for (const std::int64_t index : order) {
    const T* a = corners.data() + 4 * index;
    const auto suppresses = [&](std::int64_t other) {
      const T* b = corners.data() + 4 * other;
      const T both = std::max<T>(std::min(a[2], b[2]) - std::max(a[0], b[0]), 0) *
                     std::max<T>(std::min(a[3], b[3]) - std::max(a[1], b[1]), 0);
      return both / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - both) > iou &&
             labels.begin()[index] == labels.begin()[other];
    };
    if (std::ranges::none_of(kept, suppresses)) kept.push_back(index);
  }
  return kept;
}

auto boxes_of(const std::vector<float>& corners) { return tw::reshape(test::upload(corners), {corners.size() / 4, 4}); }

}  // namespace

TEMPLATE_TEST_CASE("nms on random boxes", "[nms]", float, double) {
  test::random_engine random(1);
  for (int round = 0; round < test::rounds(30); ++round) {
    const std::int64_t count = test::one_of(random, {1, 2, 31, 33, 65, 513, 1024, 1025, 2500});
    const std::int64_t field = test::one_of(random, {5, 40, 300});
    std::vector<TestType> corners = test::random_values<TestType>(random, 4 * count, field);
    for (std::size_t i = 0; i < corners.size(); ++i) {
      if (i % 4 >= 2) corners[i] = corners[i - 2] + static_cast<TestType>(test::random_below(random, 20));
    }
    const auto boxes = tw::reshape(test::upload(corners), {count, 4});
    const test::random_view<float, 1> scores(random, {count});
    const test::random_view<std::int64_t, 1> labels(random, {count}, 3);
    const double iou = static_cast<double>(test::one_of(random, {-1, 0, 3, 5, 5, 7, 10})) / 10;
    INFO(count << " boxes in a field of " << field << ", at " << iou);
    const auto threshold = static_cast<TestType>(iou);
    CHECK_ELEMENTS(tw::nms(boxes, scores.view, iou),
                   plain_nms(corners, scores.values, threshold, test::longs(scores.values.size())));
    CHECK_ELEMENTS(tw::nms(boxes, scores.view, iou, labels.view),
                   plain_nms(corners, scores.values, threshold, labels.values));
  }
}

TEST_CASE("a box that is suppressed suppresses none", "[nms]") {
  std::vector<float> corners;
  test::longs every_other;
  for (int i = 0; i < 1100; ++i) {
    corners.insert(corners.end(), {static_cast<float>(i), 0, static_cast<float>(i + 4), 1});
    if (i % 2 == 0) every_other.push_back(i);
  }
  CHECK_ELEMENTS(tw::nms(boxes_of(corners), tw::zeros<float>({1100}, device), 0.5), every_other);
}

TEST_CASE("nms at its edges", "[nms]") {
  constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  const auto boxes = boxes_of({0, 0, 1000, 1000, 0, 0, 1000, 500, nan, 0, 1000, 1000});
  const auto scores = test::make<float>({1, 2, 3});
  CHECK_ELEMENTS(tw::nms(boxes, scores, 0.5), {2, 1, 0});
  CHECK_ELEMENTS(tw::nms(boxes, scores, 0.49), {2, 1});
  CHECK_ELEMENTS(tw::nms(tw::cast<tw::float16>(boxes), scores, 0.49), {2, 1});  // whose areas overflow float16
  CHECK_ELEMENTS(tw::nms(boxes, scores, 0.49, test::make<std::uint64_t>({~0ULL, ~1ULL, 0})), {2, 1, 0});
  CHECK(tw::nms(boxes_of({}), test::make<float>({}), 0.5).size() == 0);
  CHECK_FAILS(tw::shape_error, "[3, 4], and their scores or labels [1]", tw::nms(boxes, test::make<float>({1}), 0.5));
  CHECK_FAILS(tw::shape_error, "must be [K, 4]", tw::nms(tw::transpose(boxes), test::make<float>({1, 2, 3, 4}), 0.5));
  CHECK_FAILS(tw::shape_error, "is NaN", tw::nms(boxes, scores, nan));
}

TEST_CASE("nms_into gives the true count, and leaves the rest of out alone", "[nms]") {
  const auto boxes = boxes_of({0, 0, 2, 2, 0, 0, 2, 2, 5, 5, 6, 6});
  const auto scores = test::make<float>({1, 2, 3});
  auto out = test::make({-1, -1, -1, -1, -1});
  auto count = tw::empty<std::int64_t>({}, device);
  tw::nms_into(tw::slice(out, tw::range{0, 5, 2}), count, boxes, scores, 0.5);
  CHECK_ELEMENTS(out, {2, -1, 1, -1, -1});
  tw::nms_into(tw::slice(out, tw::range{3, 4}), count, boxes, scores, 0.5);
  CHECK_ELEMENTS(out, {2, -1, 1, 2, -1});
  CHECK(tw::item(count) == 2);

  auto labels = test::make<std::int64_t>({0, 1, 0});
  tw::nms_into(labels, count, boxes, scores, 0.5, labels);
  CHECK_ELEMENTS(labels, {2, 1, 0});
  CHECK_FAILS(tw::shape_error, "overlap", tw::nms_into(labels, tw::slice(labels, 0), boxes, scores, 0.5));
}
