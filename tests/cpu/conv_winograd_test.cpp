// Winograd's transforms on the CPU: each candidate forced on small shapes, and the promises of `exact` and `fast`.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "support/conv_operands.hpp"
#include "support/counting_allocator.hpp"

namespace {

namespace winograd = tw::impl::host::conv::winograd;
using test::case_axis;
using test::conv_case;
using test::reals;
using test::role;

/// A case's transposed convolution, or the ordinary one that leads back from its result.
struct trial {
  conv_case c;
  bool transposed;
  winograd::choice choice{2};
  bool packs = true;
  int threads = 1;

  [[nodiscard]] test::five in_shape() const { return transposed ? c.x_shape() : c.y_shape(); }
  [[nodiscard]] test::five out_shape() const { return transposed ? c.y_shape() : c.x_shape(); }
  [[nodiscard]] reals reference(const reals& x, const reals& w) const {
    return transposed ? test::reference_forward(c, x, w) : test::reference_grad_input(c, x, w);
  }

  /// Each result as one chain of fused multiply-adds in float.
  [[nodiscard]] reals chains(const reals& x, const reals& w) const {
    reals y(static_cast<std::size_t>(test::count_of(out_shape())));
    test::for_each_product(c, [&](std::size_t on_short_side, std::size_t k, std::size_t on_long_side) {
      double& sum = y[transposed ? on_long_side : on_short_side];
      sum = static_cast<float>(sum + x[transposed ? on_short_side : on_long_side] * w[k]);
    });
    return y;
  }

  /// Empty if the candidate cannot run. Checks the bound on scratch memory.
  template <class T>
  [[nodiscard]] reals run(const reals& xs, const reals& ws) const {
    test::random_engine random(41);
    test::placed<T> x(random, c, role::activations, in_shape(), xs);
    test::placed<T> w(random, c, role::weights, c.w_shape(), ws);
    test::placed<T> y(random, c, role::activations, out_shape(), reals{});
    const auto options = test::options_of<3>(c, choice.tile == 2 ? tw::exact : tw::fast);
    const auto convolve = [&](const tw::cpu& device, const auto& weights) {
      const auto input = tw::on(x.view(options), device);
      tw::assign(y.view(options),
                 transposed ? tw::conv_transpose(input, weights, options) : tw::conv(input, weights, options));
    };
    const tw::detail::forced_choice forced(choice);
    if (packs) {
      convolve({.threads = threads}, tw::pack_weights(w.view(options), options));
    } else {
      test::counting_allocator memory;
      convolve({.threads = threads, .allocator = &memory}, w.view(options));
      CHECK(memory.most_held <
            std::max<std::size_t>((xs.size() + ws.size() + y.values().size()) * sizeof(T), 64 << 10));
    }
    return forced.was_taken() ? y.values() : reals{};
  }
};

trial random_trial(test::random_engine& random) {
  while (true) {
    conv_case c;
    c.dims = static_cast<std::size_t>(test::one_of(random, {1, 1, 2, 2, 2, 3}));
    c.layout = random() % 2 == 0 ? tw::channels_first : tw::channels_last;
    c.dense = random() % 3 != 0;
    c.batch = test::one_of(random, {1, 1, 3});
    c.groups = test::one_of(random, {1, 1, 1, 2});
    c.in_channels = test::one_of(random, {9, 16, 32, 37, 64, 70});
    c.out_channels = test::one_of(random, {9, 16, 32, 37, 70});
    for (std::size_t axis = 3 - c.dims; axis < 3; ++axis) {
      c.axes[axis] = {c.dims == 1 ? test::one_of(random, {5, 300, 701}) : test::one_of(random, {1, 6, 13, 24}),
                      test::one_of(random, {1, 2, 3, 3, 3, 4, 5, 7, 11}), test::one_of(random, {1, 1, 2, 2, 3})};
      c.axes[axis].dilation = test::one_of(random, {1, 1, 1, 2, 3, 5});
      test::draw_padding(random, c, c.axes[axis]);
    }
    if (test::count_of(c.x_shape()) / (c.groups * c.in_channels) * test::count_of(c.w_shape()) > 6'000'000) continue;
    return {c,
            random() % 2 == 0 || states_negative_padding(c),
            {2, random() % 2 == 0},
            random() % 2 == 0,
            static_cast<int>(test::one_of(random, {1, 5}))};
  }
}

/// Layers of the usual kinds, with about the fewest channels that take the transforms.
std::vector<trial> usual_trials() {
  const auto line = [](const case_axis& axis) { return std::array{case_axis{}, case_axis{}, axis}; };
  const auto plane = [](const case_axis& axis) { return std::array{case_axis{}, axis, axis}; };
  return {{{2, 2, 1, 16, 16, plane({41, 3, 1, 1, 1})}, false},
          {{2, 1, 1, 32, 24, plane({33, 4, 2, 1, 1}), tw::channels_last}, true},
          {{2, 1, 1, 64, 16, plane({25, 3, 2, 1, 1, 1})}, true},
          {{2, 1, 1, 16, 32, plane({21, 5, 2, 2, 2, 1}), tw::channels_last}, false},
          {{1, 1, 1, 32, 32, line({1300, 7, 1, 9, 9, 0, 3})}, false},
          {{1, 1, 1, 32, 16, line({1300, 8, 4, 2, 2})}, true}};
}

double distance(const reals& a, const reals& b) {
  REQUIRE(a.size() == b.size());
  double squares = 0;
  for (std::size_t i = 0; i < a.size(); ++i) squares += (a[i] - b[i]) * (a[i] - b[i]);
  return std::sqrt(squares);
}

double norm(const reals& a) { return distance(a, reals(a.size())); }

}  // namespace

TEMPLATE_TEST_CASE("Winograd's exact tiles sum small integers exactly, and keep infinities and NaN", "[winograd]",
                   tw::float16, float, double) {
  test::random_engine random(sizeof(TestType));
  for (int taken = 0, tried = 0; taken < test::rounds(50); ++tried) {
    REQUIRE(tried < 1000);
    const trial t = random_trial(random);
    INFO(describe(t.c) << (t.transposed ? "" : ", ordinary") << (t.choice.skips_crop ? ", skips the crop" : ""));
    reals x = test::small_integers(random, t.in_shape());
    const reals w = test::small_integers(random, t.c.w_shape());
    if (tried % 2 == 0) {
      x[random() % x.size()] = std::numeric_limits<double>::infinity();
      x[random() % x.size()] = std::nan("");
    }
    const reals got = t.run<TestType>(x, w);
    if (got.empty()) continue;
    ++taken;
    CHECK(test::difference(test::rounded<TestType>(got), test::rounded<TestType>(t.reference(x, w))) == test::same);
  }
}

TEST_CASE("Winograd's larger tiles are more accurate than tf32", "[winograd]") {
  test::random_engine random(42);
  for (int taken = 0, tried = 0; taken < test::rounds(40); ++tried) {
    REQUIRE(tried < 1000);
    trial t = random_trial(random);
    t.choice.tile = taken % 2 == 0 ? 4 : 6;
    INFO(describe(t.c) << ", tiles of " << t.choice.tile);
    const reals x = test::random_reals<float>(random, t.in_shape());
    const reals w = test::random_reals<float>(random, t.c.w_shape());
    const reals got = t.run<float>(x, w);
    if (got.empty()) continue;
    ++taken;
    const reals expected = t.reference(x, w);
    CHECK(distance(got, expected) <= 0x1p-14 * norm(expected));
  }
}

TEST_CASE("Winograd's exact tiles keep the promises of exact", "[winograd]") {
  test::random_engine random(43);
  const std::vector<trial> trials = usual_trials();
  for (std::size_t k = 0; k < trials.size(); k += test::thinning) {
    trial t = trials[k];
    INFO(describe(t.c));
    reals x = test::random_reals<float>(random, t.in_shape());
    reals w = test::random_reals<float>(random, t.c.w_shape());
    const reals got = t.run<float>(x, w);
    const reals expected = t.reference(x, w);
    CHECK(distance(got, expected) <= distance(t.chains(x, w), expected));

    t.threads = 7;
    CHECK(test::difference(t.run<float>(x, w), got) == test::same);

    // A result outside the spike's windows keeps its bits, and one inside that overflows does so as a chain does.
    for (const double spike : {1e6, double{std::numeric_limits<float>::max()}}) {
      reals spiked = x;
      spiked[random() % x.size()] = spike;
      const reals after = t.run<float>(spiked, w);
      const reals wanted = t.reference(spiked, w);
      int changed = 0;
      int wrong = 0;
      for (std::size_t i = 0; i < got.size(); ++i) {
        const bool is_reached = wanted[i] != expected[i];
        changed += !is_reached && after[i] != got[i] ? 1 : 0;
        const double allowed = 1e-6 * (spike == 1e6 ? spike : std::abs(wanted[i]));
        wrong += is_reached && !(std::abs(after[i] - wanted[i]) <= allowed) ? 1 : 0;
      }
      CHECK(changed == 0);
      CHECK(wrong == 0);
    }
  }
}

TEST_CASE("an input under a masked tap leaves no trace in an exact result", "[winograd]") {
  const auto x = tw::generate<float>({1, 64, 28, 28}, [](auto, auto c, auto i, auto j) {
    return static_cast<float>((c * 31 + i * 7 + j) % 101) / 101;
  });
  const auto identity = tw::generate<float>(
      {64, 64, 3, 3}, [](auto out, auto in, auto i, auto j) { return out == in && i == 1 && j == 1 ? 1.0F : 0.0F; });
  const tw::conv_options<2> options{.padding = 1};
  CHECK(test::difference(tw::to_vector(tw::conv(x, tw::pack_weights(identity, options), options)), tw::to_vector(x)) ==
        test::same);
}
