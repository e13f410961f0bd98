// Random values from their positions, for both devices. Users rely on these values: none may ever change.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>

#include "tenweld/expr/conversions.hpp"
#include "tenweld/expr/terms.hpp"
#include "tenweld/layout/loop.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

template <class X, int Count>
struct several {
  X each[Count];
};

/// Philox4x32-10, from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3". `Words` holds uint32.
template <class Words>
TENWELD_GENERIC several<Words, 4> philox(const several<Words, 4>& counter, std::uint64_t key) {
  Words a = counter.each[0];
  Words b = counter.each[1];
  Words c = counter.each[2];
  Words d = counter.each[3];
  auto low_key = static_cast<std::uint32_t>(key);
  auto high_key = static_cast<std::uint32_t>(key >> 32);
  for (int round = 0; round < 10; ++round, low_key += 0x9e3779b9U, high_key += 0xbb67ae85U) {
    const Words first = multiply_high(c, 0xcd9e8d57U) ^ b ^ low_key;
    const Words third = multiply_high(a, 0xd2511f53U) ^ d ^ high_key;
    b = c * 0xcd9e8d57U;
    d = a * 0xd2511f53U;
    a = first;
    c = third;
  }
  return {{a, b, c, d}};
}

/// The top `Bits` of each word, as a Real.
template <class Real, int Bits, class Words>
TENWELD_GENERIC auto top_bits(const Words& x) {
  return convert<Real>(reinterpret<std::int32_t>(x >> (32 - Bits)));
}

/// A multiple of 2^-24 in [0, 1) from one word, or of 2^-53 from two.
template <class Real, class Words>
TENWELD_GENERIC auto fraction_of(const Words* words) {
  if constexpr (std::same_as<Real, float>) {
    return top_bits<float, 24>(words[0]) * 0x1p-24F;
  } else {
    return top_bits<double, 27>(words[0]) * 0x1p-27 + top_bits<double, 26>(words[1]) * 0x1p-53;
  }
}

// A distribution turns the words of two values, one each or two for a double, into those values.

template <class T>
struct uniform_distribution {
  static constexpr std::uint32_t stream = 0;

  template <class Words>
  TENWELD_GENERIC static auto pair_of(const Words* words) {
    using Real = compute_t<T>;
    using X = typename Words::template with<Real>;
    constexpr int words_each = sizeof(Real) / 4;
    return several<X, 2>{{cut(fraction_of<Real>(words)), cut(fraction_of<Real>(words + words_each))}};
  }

 private:
  /// Rounding to nearest could give 1.
  template <class X>
  TENWELD_GENERIC static X cut(const X& x) {
    if constexpr (short_floating<T>) {
      return reinterpret<float>(reinterpret<std::uint32_t>(x) & (~0U << (std::same_as<T, float16> ? 13 : 16)));
    } else {
      return x;
    }
  }
};

/// The Box-Muller transform.
template <class T>
struct normal_distribution {
  static constexpr std::uint32_t stream = 1;

  template <class Words>
  TENWELD_GENERIC static auto pair_of(const Words* words) {
    using X = typename Words::template with<Real>;
    const X radius = sqrt(log(positive_fraction_of(words)) * Real{-2});

    // The angle's top two bits pick a quadrant and the rest an offset from its middle, so nothing needs reducing.
    const Words quadrant = words[sizeof(Real) / 4];
    const Words rest[] = {quadrant << 2, words[2 * sizeof(Real) / 4 - 1]};
    const X offset = (fraction_of<Real>(rest) - Real{0.5}) * static_cast<Real>(1.5707963267948966);
    const X cosine = series<0>(offset * offset);
    const X sine = series<1>(offset * offset) * offset;
    const auto turns = (quadrant & 0x4000'0000U) != 0U;
    const X length = select((quadrant & 0x8000'0000U) != 0U, -radius, radius);
    return several<X, 2>{
        {rounded(length * select(turns, -sine, cosine)), rounded(length * select(turns, cosine, sine))}};
  }

 private:
  using Real = compute_t<T>;

  /// In (0, 1].
  template <class Words>
  TENWELD_GENERIC static auto positive_fraction_of(const Words* words) {
    if constexpr (std::same_as<Real, float>) {
      return (top_bits<float, 31>(words[0]) + 0.5F) * 0x1p-31F;
    } else {
      return fraction_of<double>(words) + 0x1p-53;
    }
  }

  /// 1 / power!, with its sign in the series of the sine or the cosine.
  template <int Power>
  static constexpr double coefficient = [] {
    double value = Power / 2 % 2 == 0 ? 1 : -1;
    for (int factor = 2; factor <= Power; ++factor) value /= factor;
    return value;
  }();

  /// Taylor's, from the term of `Power` on, for angles within pi / 4.
  template <int Power, class X>
  TENWELD_GENERIC static X series(const X& square) {
    constexpr auto own = static_cast<Real>(coefficient<Power>);
    if constexpr (Power + 2 > (sizeof(Real) == 4 ? 10 : 17)) {
      return X(own);
    } else {
      return fma(series<Power + 2>(square), square, X(own));
    }
  }

  template <class X>
  TENWELD_GENERIC static X rounded(const X& x) {
    if constexpr (short_floating<T>) {
      return round_to_op<T>{}(x);
    } else {
      return x;
    }
  }
};

/// A random value. Its one input is an address that is never read: `first_position`, plus the value's position. Views
/// thus work as on any leaf. A *block* is the values that one call of Philox gives.
template <floating T, class Distribution>
struct drawn {
  using value_type = T;
  using inputs = type_list<address_input>;
  using recipes = type_list<void>;
  static constexpr int widest = 8;
  static constexpr int cost = 200;

  /// Where no memory is, if a pointer can say so.
  static constexpr std::int64_t first_position = sizeof(void*) == 8 ? std::int64_t{1} << 62 : 0;
  static constexpr int block_size = 16 / sizeof(compute_t<T>);

  std::uint64_t seed;

  /// Of the blocks whose numbers have these halves.
  template <class Words>
  [[nodiscard]] TENWELD_GENERIC auto block_at(const Words& low, const Words& high) const {
    const several<Words, 4> words = words_at(low, high);
    auto front = Distribution::pair_of(words.each);
    if constexpr (block_size == 2) {
      return front;
    } else {
      const auto back = Distribution::pair_of(words.each + 2);
      return several<typename Words::template with<float>, 4>{
          {front.each[0], front.each[1], back.each[0], back.each[1]}};
    }
  }

  template <int Slot, class Source>
  [[nodiscard]] TENWELD_GENERIC auto evaluate(const Source& source) const {
    const auto position =
        reinterpret<std::uint64_t>(source.template read<Slot, address_input>() - std::int64_t{first_position});
    const auto block = position >> (block_size / 2);
    auto words = words_at(convert<std::uint32_t>(block), convert<std::uint32_t>(block >> 32));
    const auto place = convert<std::uint32_t>(position);
    if constexpr (block_size == 4) {
      const auto is_back = (place & 2U) != 0U;
      words.each[0] = select(is_back, words.each[2], words.each[0]);
      words.each[1] = select(is_back, words.each[3], words.each[1]);
    }
    const auto pair = Distribution::pair_of(words.each);
    return select((place & 1U) != 0U, pair.each[1], pair.each[0]);
  }

  /// The position of the first value, if a loop only stores consecutive ones side by side. Otherwise -1.
  static std::int64_t dense_start(const loop& nest) {
    const operand& places = nest.operands[1];
    const bool in_order = nest.rank == 1 && places.strides[0] == 1 && is_dense(nest.operands[0], nest);
    return in_order ? reinterpret_cast<std::intptr_t>(places.data) - first_position : -1;
  }

 private:
  template <class Words>
  [[nodiscard]] TENWELD_GENERIC several<Words, 4> words_at(const Words& low, const Words& high) const {
    return philox(several<Words, 4>{{low, high, Words(0U), Words(std::uint32_t{Distribution::stream})}}, seed);
  }
};

template <class T, class Distribution>
inline constexpr bool is_rounded<drawn<T, Distribution>> = true;

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
