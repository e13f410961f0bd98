// Small tensors on the device under test, and comparisons that say where they first differ.
#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <memory>
#include <random>
#include <sstream>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/device.hpp"
#include "tenweld/tensor.hpp"

namespace tw = tenweld;

namespace test {

using random_engine = std::mt19937_64;
using longs = std::vector<std::int64_t>;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr int thinning = 10;
#else
inline constexpr int thinning = 1;
#endif

/// How many random cases to try. Sanitized builds are tens of times slower, and try fewer.
constexpr int rounds(int wanted) { return (wanted + thinning - 1) / thinning; }

inline std::int64_t random_below(random_engine& random, std::int64_t bound) {
  return static_cast<std::int64_t>(random() % static_cast<std::uint64_t>(bound));
}

inline std::int64_t one_of(random_engine& random, std::initializer_list<std::int64_t> choices) {
  return choices.begin()[random() % choices.size()];
}

template <class T>
[[gnu::noinline]] tw::tensor<T, 1, device> upload(const std::vector<T>& values) {
  auto host = tw::empty<T>({values.size()});
  for (std::size_t i = 0; i < values.size(); ++i) host.data()[i] = values[i];
  return tw::to(host, device{});
}

template <class T>
[[gnu::noinline]] tw::tensor<T, 1, device> make(std::initializer_list<T> values) {
  return upload(std::vector<T>(values));
}

template <class X>
longs shape_of(const X& x) {
  return {x.shape().begin(), x.shape().end()};
}

/// Holds every element type exactly.
template <class T>
long double widened(T value) {
  return static_cast<long double>(static_cast<tw::detail::compute_t<T>>(value));
}

inline const std::string same;

[[gnu::noinline]] inline std::string mismatch(const std::string& what, long double got, long double expected) {
  std::ostringstream text;
  text.precision(20);
  text << what << ": got " << got << ", expected " << expected;
  return text.str();
}

/// Where the two first differ, with NaN equal to NaN: `CHECK(test::difference(got, expected) == test::same)`.
template <class T>
[[gnu::noinline]] std::string difference(const std::vector<T>& got, const std::vector<T>& expected) {
  if (got.size() != expected.size()) return mismatch("size", widened(got.size()), widened(expected.size()));
  for (std::size_t i = 0; i < got.size(); ++i) {
    using bits = tw::detail::unsigned_of_size<sizeof(T)>;
    if (std::bit_cast<bits, T>(got[i]) == std::bit_cast<bits, T>(expected[i])) continue;  // NaN is slow to widen
    const long double a = widened<T>(got[i]);
    const long double b = widened<T>(expected[i]);
    if (a != b && !(std::isnan(a) && std::isnan(b))) return mismatch("at " + std::to_string(i), a, b);
  }
  return same;
}

/// The message of the `Error` that `action` throws.
template <class Error, class Action>
std::string message_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

}  // namespace test

// Checks the type of an error and a part of its message.
#define CHECK_FAILS(Error, text, ...) \
  CHECK_THAT(test::message_of<Error>([&] { static_cast<void>(__VA_ARGS__); }), test::contains(text))

// Checks the elements of a tensor or expression against a braced list.
#define CHECK_ELEMENTS(x, ...) CHECK(test::difference(tw::to_vector(x), __VA_ARGS__) == test::same)
