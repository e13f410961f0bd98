// The exceptions. Each message names the op, the offending values and the way out.
#pragma once

#include <array>
#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <string_view>

#include "tenweld/core/config.hpp"

namespace tenweld::inline v1 {

class error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A shape, axis or option that the op cannot take.
class shape_error : public error {
 public:
  using error::error;
};

/// An index outside its axis.
class index_error : public error {
 public:
  using error::error;
};

/// A plain number that the element type cannot hold, where wrapping it would give a wrong answer.
class value_error : public error {
 public:
  using error::error;
};

/// A call that is wrong at this time or place, such as one that mixes streams.
class state_error : public error {
 public:
  using error::error;
};

/// A file that cannot be read or written, or that is damaged.
class io_error : public error {
 public:
  using error::error;
};

class out_of_memory : public error {
 public:
  using error::error;
};

/// A failed CUDA call.
class device_error : public error {
 public:
  device_error(const std::string& message, int code, bool fatal) : error(message), code_(code), fatal_(fatal) {}

  /// The `cudaError_t`.
  [[nodiscard]] int code() const noexcept { return code_; }
  /// Whether the process must restart before it can use the GPU again.
  [[nodiscard]] bool fatal() const noexcept { return fatal_; }

 private:
  int code_;
  bool fatal_;
};

/// Gets each error of a program that is built without exceptions. It must not return.
using error_handler = void (*)(const error&);

namespace detail {

inline std::atomic<error_handler> installed_handler = nullptr;

/// Throws. Without exceptions it calls the handler, and if that returns or is null, prints the message and aborts.
template <std::derived_from<error> Error>
[[noreturn]] void raise_error(const Error& failure) {
#if defined(__cpp_exceptions)
  throw failure;
#else
  if (const error_handler handler = installed_handler) handler(failure);
  static_cast<void>(std::fprintf(stderr, "%s\n", failure.what()));
  std::abort();
#endif
}

/// A borrowed list of extents, strides or axes. It lets code that is no template take any rank.
class int_list {
 public:
  constexpr int_list(const std::int64_t* values, int size) : values_(values), size_(size) {}
  template <std::size_t Size>
  constexpr int_list(const std::array<std::int64_t, Size>& values) : int_list(values.data(), static_cast<int>(Size)) {}

  [[nodiscard]] constexpr int size() const { return size_; }
  [[nodiscard]] constexpr const std::int64_t* begin() const { return values_; }
  [[nodiscard]] constexpr const std::int64_t* end() const { return values_ + size_; }
  constexpr std::int64_t operator[](int i) const { return values_[i]; }

 private:
  const std::int64_t* values_;
  int size_;
};

inline void append(std::string& message, std::string_view text) { message += text; }

template <std::integral Integer>
void append(std::string& message, Integer number) {
  message += std::to_string(number);
}

struct address {
  const void* pointer;
};

inline void append(std::string& message, address value) {
  std::array<char, 24> text{};
  static_cast<void>(std::snprintf(text.data(), text.size(), "0x%zx", reinterpret_cast<std::size_t>(value.pointer)));
  message += text.data();
}

inline void append(std::string& message, int_list list) {
  message += '[';
  for (int i = 0; i < list.size(); ++i) {
    message += i == 0 ? "" : ", ";
    append(message, list[i]);
  }
  message += ']';
}

/// "tenweld::op: " and then the parts: text, integers, addresses and shapes.
template <class... Parts>
std::string describe(std::string_view op, const Parts&... parts) {
  std::string message = "tenweld::";
  message += op;
  message += ": ";
  (append(message, parts), ...);
  return message;
}

template <std::derived_from<error> Error, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view op, const Parts&... parts) {
  raise_error(Error(describe(op, parts...)));
}

}  // namespace detail

/// Returns the handler that it replaces. A program that has exceptions never calls one.
inline error_handler set_error_handler(error_handler handler) { return detail::installed_handler.exchange(handler); }

}  // namespace tenweld::inline v1
