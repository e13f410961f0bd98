// An element type as a value.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "tenweld/base/elements.hpp"

namespace tenweld::inline v1::detail {

struct npy_type {
  char kind;  ///< NumPy's letter: 'b' for bool, 'i', 'u', 'f', or 'V' for raw bytes.
  int bytes;
  const char* name;
};

template <element T>
constexpr npy_type npy_type_of() {
  constexpr char integer_kind = std::same_as<T, bool> ? 'b' : std::is_signed_v<T> ? 'i' : 'u';
  constexpr char float_kind = std::same_as<T, bfloat16> ? 'V' : 'f';
  return {.kind = floating<T> ? float_kind : integer_kind, .bytes = sizeof(T), .name = element_name<T>()};
}

/// The types that a file may hold. NumPy has no bfloat16, and writes that of ml_dtypes as two raw bytes.
using npy_types = type_list<bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t, std::uint16_t,
                            std::uint32_t, std::uint64_t, float16, bfloat16, float, double>;

/// Calls `f(T{})` for the type in the list that has this kind and size. Returns whether there is one.
template <class... Types, class F>
bool visit_npy_type(type_list<Types...> /*types*/, char kind, int bytes, const F& f) {
  const auto matches = [&](npy_type type) { return type.kind == kind && type.bytes == bytes; };
  return ((matches(npy_type_of<Types>()) && (f(Types{}), true)) || ...);
}

}  // namespace tenweld::inline v1::detail
