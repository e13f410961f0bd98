// The rows' data, in the device's memory. Rows take turns, so they share it, and it lasts as long as the program.
#pragma once

#include <bit>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <tuple>
#include <type_traits>

#include "support/device.hpp"

namespace bench {

/// Random floats are uniform in [-random_limit, random_limit).
inline constexpr float random_limit = 4;

/// The number that this fraction of the random floats lie below.
constexpr float quantile(float fraction) { return random_limit * ((2 * fraction) - 1); }

/// A number in [0, 1) that depends on nothing but its arguments: SplitMix64's mixing steps.
TENWELD_HOST_DEVICE inline float uniform(std::int64_t index, int seed) {
  auto bits = static_cast<std::uint64_t>(index + (std::int64_t{seed} << 40)) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
  return static_cast<float>(bits >> 40) * 0x1p-24F;
}

template <class T>
struct fill_random {
  T* out;
  int seed;
  TENWELD_HOST_DEVICE void operator()(std::int64_t i) const {
    const float u = uniform(i, seed);
    out[i] = static_cast<T>(std::is_integral_v<T> ? 256 * u : random_limit * ((2 * u) - 1));
  }
};

struct fill_mask {
  std::uint8_t* out;
  float fraction;
  std::int64_t cluster;
  TENWELD_HOST_DEVICE void operator()(std::int64_t i) const { out[i] = uniform(i / cluster, 0) < fraction ? 1 : 0; }
};

template <class T>
T* allocate_elements(std::int64_t size) {
  return static_cast<T*>(allocate(size * std::int64_t{sizeof(T)}));
}

/// Random floats, or random bytes for `std::uint8_t`.
template <class T>
const T* random_input(std::int64_t size, int seed = 0) {
  static std::map<std::tuple<std::int64_t, int>, T*> made;
  T*& elements = made[{size, seed}];
  if (elements == nullptr) {
    elements = allocate_elements<T>(size);
    for_each_index(size, fill_random<T>{elements, seed});
  }
  return elements;
}

/// `random_input`, shared with the other rows of about this size.
template <class T>
const T* shared_input(std::int64_t size, int seed = 0) {
  return random_input<T>(static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(size))), seed);
}

/// Bytes of which about `fraction` are 1, and the rest 0. They come in clusters of equal ones.
inline const std::uint8_t* random_mask(std::int64_t size, float fraction, std::int64_t cluster = 1) {
  static std::map<std::tuple<std::int64_t, float, std::int64_t>, std::uint8_t*> made;
  std::uint8_t*& bytes = made[{size, fraction, cluster}];
  if (bytes == nullptr) {
    bytes = allocate_elements<std::uint8_t>(size);
    for_each_index(size, fill_mask{bytes, fraction, cluster});
  }
  return bytes;
}

inline const float* constants(std::initializer_list<float> values) {
  auto* elements = allocate_elements<float>(std::ssize(values));
  copy(elements, values.begin(), std::ssize(values) * std::int64_t{sizeof(float)});
  return elements;
}

inline void* shared_output_bytes(std::int64_t bytes) {
  static std::map<std::int64_t, void*> made;
  const auto rounded = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(bytes)));
  void*& memory = made[rounded];
  if (memory == nullptr) memory = allocate(rounded);
  return memory;
}

/// Room for a result, shared with the other rows of about this size.
template <class T>
T* shared_output(std::int64_t size) {
  return static_cast<T*>(shared_output_bytes(size * std::int64_t{sizeof(T)}));
}

/// Bytes that are the caller's until the next call. They are filled, since untouched pages read faster than real ones.
inline char* scratch(std::int64_t bytes) {
  static std::uint8_t* memory = nullptr;
  static std::int64_t capacity = 0;
  if (bytes > capacity) {
    deallocate(memory);
    memory = allocate_elements<std::uint8_t>(bytes);
    capacity = bytes;
    for_each_index(bytes, fill_random<std::uint8_t>{memory, 0});
  }
  return reinterpret_cast<char*>(memory);
}

}  // namespace bench
