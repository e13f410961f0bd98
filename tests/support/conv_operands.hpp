// Turns a conv_case and the reference's arrays into the arguments of a call.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <type_traits>
#include <vector>

#include "support/conv_cases.hpp"
#include "support/layouts.hpp"
#include "tenweld/conv.hpp"

namespace test {

template <class T>
T rounded(double value) {
  return static_cast<T>(static_cast<tw::detail::compute_t<T>>(value));
}

template <class T>
std::vector<T> rounded(const reals& values) {
  std::vector<T> result(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) result[i] = rounded<T>(values[i]);
  return result;
}

template <int Dims>
tw::conv_options<Dims> options_of(const conv_case& c, tw::gemm_precision precision = tw::exact) {
  const auto each = [&](auto member) {
    tw::shape_t<Dims> values{};
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::invoke(member, c.axes[3 - values.size() + i]);
    return values;
  };
  tw::conv_options<Dims> options{.stride = each(&case_axis::stride),
                                 .padding = c.rule,
                                 .groups = c.groups,
                                 .dilation = each(&case_axis::dilation),
                                 .layout = c.layout,
                                 .precision = precision};
  if (c.rule == tw::valid) options.padding = tw::pads<Dims>{each(&case_axis::pad_begin), each(&case_axis::pad_end)};
  if (c.states_size) {
    options.output_size = each(&case_axis::out);
  } else {
    options.output_padding = each(&case_axis::output_padding);
  }
  return options;
}

/// Calls `call(options)` with the options of the case's own rank.
template <class Call>
void with_options(const conv_case& c, tw::gemm_precision precision, const Call& call) {
  if (c.dims == 1) call(options_of<1>(c, precision));
  if (c.dims == 2) call(options_of<2>(c, precision));
  if (c.dims == 3) call(options_of<3>(c, precision));
}

enum class role : std::uint8_t { activations, weights };

/// Where an array of the reference lies in a flat buffer.
struct placement {
  std::array<std::size_t, 5> order;  ///< the reference's axis for each of the caller's
  std::size_t first_spatial;         ///< among the caller's axes
  layout<5> place;                   ///< in the reference's order of axes

  [[gnu::noinline]] placement(random_engine& random, const conv_case& c, role kind, const five& shape, bool dense)
      : order(kind == role::weights            ? decltype(order){3, 4, 0, 1, 2}
              : c.layout == tw::channels_first ? decltype(order){0, 4, 1, 2, 3}
                                               : decltype(order){0, 1, 2, 3, 4}),
        first_spatial(order[1] == 1 ? 1 : 2),
        place(random, {shape[order[0]], shape[order[1]], shape[order[2]], shape[order[3]], shape[order[4]]}, false) {
    const five strides = dense ? tw::detail::row_major_strides(place.shape) : place.strides;
    for (std::size_t axis = 0; axis < 5; ++axis) place.strides[order[axis]] = strides[axis];
    place.shape = shape;
    if (dense) {
      place.offset = 0;
      place.end = count_of(shape);
    }
  }

  /// Extents or strides as the caller has them.
  template <int Dims>
  [[nodiscard]] tw::shape_t<Dims + 2> for_caller(const five& values) const {
    tw::shape_t<Dims + 2> result{};
    for (std::size_t i = 0; i < result.size(); ++i) result[i] = values[order[i < first_spatial ? i : i + 3 - Dims]];
    return result;
  }
};

/// An operand on the device. The gaps between its elements hold NaN, which shows a stray read or write.
template <class T>
class placed {
 public:
  [[gnu::noinline]] placed(random_engine& random, const conv_case& c, role kind, const five& shape, const reals& values)
      : where_(random, c, kind, shape, c.dense), places_(where_.place.places()), buffer_(upload(memory_of(values))) {}

  /// Takes the elements of a dense result.
  template <int Rank>
  [[gnu::noinline]] placed(random_engine& random, const conv_case& c, role kind, const five& shape,
                           const tw::tensor<T, Rank, device>& result)
      : where_(random, c, kind, shape, true), places_(where_.place.places()), buffer_(upload(tw::to_vector(result))) {
    REQUIRE(result.shape() == where_.for_caller<Rank - 2>(shape));
  }

  template <int Dims>
  auto view(const tw::conv_options<Dims>& /*of_its_rank*/) {
    return tw::wrap(buffer_.data() + where_.place.offset, where_.for_caller<Dims>(where_.place.shape),
                    where_.for_caller<Dims>(where_.place.strides), buffer_.device());
  }

  [[nodiscard]] reals values() const {
    const std::vector<T> memory = tw::to_vector(buffer_);
    reals result(places_.size());
    for (std::size_t i = 0; i < result.size(); ++i)
      result[i] = static_cast<tw::detail::compute_t<T>>(memory[places_[i]]);
    return result;
  }

  /// Where the whole buffer first differs from one that holds `expected`.
  [[nodiscard]] std::string difference_from(const reals& expected) const {
    const std::string text = difference(tw::to_vector(buffer_), memory_of(expected));
    return text.empty() ? text : text + " in " + describe(where_.place);
  }

 private:
  /// With no values, it is all NaN.
  [[nodiscard]] std::vector<T> memory_of(const reals& values) const {
    std::vector<T> memory(static_cast<std::size_t>(where_.place.end), rounded<T>(std::nan("")));
    for (std::size_t i = 0; i < values.size(); ++i) memory[places_[i]] = rounded<T>(values[i]);
    return memory;
  }

  placement where_;
  std::vector<std::size_t> places_;
  tw::tensor<T, 1, device> buffer_;
};

inline reals magnitudes(reals values) {
  for (double& value : values) value = std::abs(value);
  return values;
}

/// How many results are further off than rounding explains. Each of `terms` additions may lose a unit in the last place
/// of the sum of the products' magnitudes (tensor cores truncate), and the reference's as much again; tf32 may cut each
/// factor to 11 bits; and the store rounds once, perhaps to a denormal.
template <class T>
int count_beyond_rounding(const reals& got, const reals& expected, const reals& magnitude_sums, std::int64_t terms,
                          tw::gemm_precision precision) {
  const double per_addition = 2 * std::numeric_limits<tw::detail::compute_t<T>>::epsilon();
  const double per_product = precision == tw::tf32 ? 0x1p-9 : 0;
  const double per_store = std::is_same_v<T, tw::float16> ? 0x1p-11 : std::is_same_v<T, tw::bfloat16> ? 0x1p-8 : 0;
  const double denormal = std::is_same_v<T, tw::float16> ? 0x1p-25 : 0;
  int count = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    const double in_sum = (static_cast<double>(terms) * per_addition + per_product) * magnitude_sums[i];
    const double bound = in_sum + per_store * (std::abs(expected[i]) + in_sum) + denormal;
    count += std::abs(got[i] - expected[i]) <= bound ? 0 : 1;
  }
  return count;
}

/// tf32 concerns only float.
template <class T>
std::vector<tw::gemm_precision> precisions_for() {
  if (std::is_same_v<T, float>) return {tw::exact, tw::tf32};
  return {tw::exact};
}

/// Devices that must give the same bits: the cpu with several thread counts, or the gpu again.
inline std::vector<device> equivalent_devices() {
#if defined(TENWELD_TEST_ON_GPU)
  return {device{}, device{}};
#else
  return {{.threads = 1}, {.threads = 2}, {.threads = 7}};
#endif
}

}  // namespace test
