// The exceptions. Each message names the op, the offending values and the way out.
#pragma once

#include <array>
#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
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

struct address {
  const void* pointer;
};

/// Borrowed text, an integer, an address or a shape. Messages are put together by one function, which keeps the many
/// places that can fail cheap to compile.
class message_part {
 public:
  message_part(std::string_view text) : kind_(kind::text), pointer_(text.data()), number_(std::ssize(text)) {}
  message_part(const char* text) : message_part(std::string_view(text)) {}
  message_part(const std::string& text) : message_part(std::string_view(text)) {}
  message_part(address value) : kind_(kind::address), pointer_(value.pointer) {}
  message_part(int_list list) : kind_(kind::list), pointer_(list.begin()), number_(list.size()) {}
  template <std::size_t Size>
  message_part(const std::array<std::int64_t, Size>& list) : message_part(int_list(list)) {}
  template <std::integral Integer>
  message_part(Integer number)
      : kind_(std::signed_integral<Integer> ? kind::integer : kind::natural), number_(static_cast<long long>(number)) {}

  [[gnu::cold]] void append_to(std::string& message) const {
    if (kind_ == kind::text) {
      message.append(static_cast<const char*>(pointer_), static_cast<std::size_t>(number_));
    } else if (kind_ == kind::list) {
      message += "[";
      for (long long i = 0; i < number_; ++i) {
        append_number(message, i == 0 ? "%lld" : ", %lld", static_cast<const std::int64_t*>(pointer_)[i]);
      }
      message += "]";
    } else if (kind_ == kind::address) {
      append_number(message, "0x%llx", reinterpret_cast<std::intptr_t>(pointer_));
    } else {
      append_number(message, kind_ == kind::integer ? "%lld" : "%llu", number_);
    }
  }

 private:
  enum class kind : std::uint8_t { text, integer, natural, address, list };

  [[gnu::cold]] static void append_number(std::string& message, const char* format, long long number) {
    char digits[32] = {};
    static_cast<void>(std::snprintf(digits, sizeof(digits), format, number));
    message += digits;
  }

  kind kind_;
  const void* pointer_ = nullptr;
  long long number_ = 0;
};

/// "tenweld::op: " and then the parts.
[[gnu::cold, gnu::noinline]] inline std::string describe(const char* op, std::initializer_list<message_part> parts) {
  std::string message;
  for (const message_part part : {"tenweld::", op, ": "}) part.append_to(message);
  for (const message_part& part : parts) part.append_to(message);
  return message;
}

template <std::derived_from<error> Error>
[[noreturn, gnu::cold, gnu::noinline]] void fail_with(const char* op, std::initializer_list<message_part> parts) {
  raise_error(Error(describe(op, parts)));
}

template <std::derived_from<error> Error, std::convertible_to<message_part>... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const char* op, const Parts&... parts) {
  fail_with<Error>(op, {parts...});
}

}  // namespace detail

/// Returns the handler that it replaces. A program that has exceptions never calls one.
inline error_handler set_error_handler(error_handler handler) { return detail::installed_handler.exchange(handler); }

}  // namespace tenweld::inline v1
