// Convolutions in CUDA graphs, and past 2^31 elements. The tests in tests/ops compare small ones with a reference.
#include <array>
#include <cstdint>

#include "gpu/support.hpp"
#include "tenweld/conv.hpp"
#include "tenweld/ops/reduce/reduce.hpp"

namespace {

using tw::range;

constexpr std::int64_t period = 251;

struct periodic {
  int shift = 0;

  TENWELD_HOST_DEVICE float operator()(std::int64_t i, std::int64_t j, std::int64_t k) const {
    return static_cast<float>((k % period * (k % period) + 3 * i + j + shift) % 7 - 3);
  }
};

template <class X>
auto part_of(X&& x, const range& along) {
  return tw::slice(x, range{}, range{}, along);
}

using values = tw::view<const float, 3, tw::gpu>;

std::int64_t mismatches(const values& a, const values& b) { return tw::item(tw::count_nonzero(a != b)); }

}  // namespace

TEST_CASE("convolutions with over 2^31 elements on the long side", "[conv][huge]") {
  const auto [in, out] = GENERATE(std::array<std::int64_t, 2>{1, 1}, std::array<std::int64_t, 2>{2, 1},
                                  std::array<std::int64_t, 2>{16, 128});
  const tw::gpu device;
  const tw::conv_options<1> options{.stride = 2, .padding = 1, .output_padding = 1};
  const std::int64_t length = (std::int64_t{1} << 30) / out + 1001;
  const auto x = tw::generate<float>({1, in, length}, periodic{}, device);
  const auto w = tw::generate<float>({in, out, 3}, periodic{1}, device);

  // A periodic input gives a periodic result, whose two ends are those of small convolutions.
  const auto check_periodic = [](const values& whole, std::int64_t repeat, const values& head, const values& tail) {
    CHECK(mismatches(part_of(whole, {4, -4 - repeat}), part_of(whole, {4 + repeat, -4})) == 0);
    CHECK(mismatches(part_of(whole, {0, 2 * repeat}), part_of(head, {0, 2 * repeat})) == 0);
    CHECK(mismatches(part_of(whole, {-2 * repeat, tw::none}), part_of(tail, {-2 * repeat, tw::none})) == 0);
  };
  const auto up = [&](const values& v) { return tw::eval(tw::conv_transpose(v, w, options)); };
  const auto down = [&](const values& v) { return tw::eval(tw::conv(v, w, options)); };
  const auto y = up(x);
  REQUIRE(y.size() > std::int64_t{1} << 31);
  check_periodic(y, 2 * period, up(part_of(x, {0, 600})), up(part_of(x, {-600, tw::none})));
  check_periodic(down(y), period, down(part_of(y, {0, 1200})), down(part_of(y, {-1200, tw::none})));

  // Only its ends are set, so that the sums stay exact.
  auto sparse = tw::zeros<float>(x.shape(), device);
  part_of(sparse, {0, 300}) = part_of(x, {0, 300});
  part_of(sparse, {-300, tw::none}) = part_of(x, {-300, tw::none});
  const auto gradient = [&](const range& of_x, const range& of_y) {
    return tw::conv_transpose_grad_weight(part_of(sparse, of_x), part_of(y, of_y), w.shape(), options);
  };
  CHECK(mismatches(gradient({}, {}),
                   tw::eval(gradient({0, 600}, {0, 1200}) + gradient({-600, tw::none}, {-1200, tw::none}))) == 0);
}

TEST_CASE("upsampling to over 2^31 elements", "[conv][huge]") {
  const tw::gpu device;
  const tw::conv_options<2> options{.stride = 2, .padding = 1, .groups = 4};
  const auto w = tw::eval(tw::reshape(tw::generate<float>({4, 4, 4}, periodic{1}, device), {4, 1, 4, 4}));
  // Each result's columns are those of a narrow one, repeated.
  const auto rows = tw::generate<float>({1, 4, 66'001}, periodic{}, device);
  const auto up = [&](std::int64_t width) {
    const auto x = tw::broadcast_to(tw::reshape(rows, {1, 4, -1, 1}), {1, 4, rows.shape()[2], width});
    return tw::eval(tw::conv_transpose(x, w, options));
  };
  const auto y = up(2050);
  REQUIRE(y.size() > std::int64_t{1} << 31);
  const auto narrow = up(3);  // too ragged for the same kernel
  const auto pairs = [](const auto& whole, const range& columns) {
    return tw::slice(tw::reshape(whole, {4 * whole.shape()[2], -1, 2}), range{}, columns);
  };
  CHECK(mismatches(pairs(y, {0, 1}), pairs(narrow, {0, 1})) == 0);
  CHECK(mismatches(pairs(y, {1, -1}), pairs(narrow, {1, 2})) == 0);
  CHECK(mismatches(pairs(y, {-1, tw::none}), pairs(narrow, {2, 3})) == 0);
}

TEST_CASE("convolutions and their gradients replay on changing data", "[conv][graph]") {
  const test::stream own;
  const tw::gpu device = own.device();
  const tw::conv_options<1> options{.stride = 2, .groups = GENERATE(1, 128), .precision = tw::tf32};
  auto x = tw::zeros<float>({4, 128, 3000}, device);
  auto w = tw::zeros<float>({128, 128 / options.groups, 4}, device);
  struct results {
    tw::tensor<float, 3, tw::gpu> y, dx, dw;
  };
  const auto step = [&](results& to) {
    to.y = tw::conv_transpose(x, w, options);
    to.dx = tw::conv_transpose_grad_input(to.y, w, x.shape(), options);
    to.dw = tw::conv_transpose_grad_weight(x, to.y, w.shape(), options);
  };
  results replayed;
  step(replayed);
  const test::graph graph(device, [&] { step(replayed); });

  for (const int shift : {1, 2}) {
    tw::assign(x, tw::generate<float>(x.shape(), periodic{shift}, device));
    tw::assign(w, tw::generate<float>(w.shape(), periodic{2 * shift}, device));
    graph.replay();
    results direct;
    step(direct);
    CHECK(mismatches(direct.y, tw::zeros<float>(direct.y.shape(), device)) > 0);
    CHECK(mismatches(replayed.y, direct.y) == 0);
    CHECK(mismatches(replayed.dx, direct.dx) == 0);
    CHECK(mismatches(replayed.dw, direct.dw) == 0);
  }
}
