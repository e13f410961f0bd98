// The exceptions. Each message names the op, the offending values and the way out.
#pragma once

#include <array>
#include <atomic>
#include <concepts>
#include <cstdarg>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>

#include "tenweld/base/config.hpp"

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
  device_error(const char* message, int code, bool fatal) : error(message), code_(code), fatal_(fatal) {}
  device_error(const std::string& message, int code, bool fatal) : device_error(message.c_str(), code, fatal) {}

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
struct message_part {
  enum class kind : std::uint8_t { text, integer, natural, address, list };

  message_part(const char* text) : what(kind::text), pointer(text), number(-1) {}
  message_part(std::string_view text) : what(kind::text), pointer(text.data()), number(std::ssize(text)) {}
  message_part(const std::string& text) : message_part(text.c_str()) {}
  message_part(address value) : what(kind::address), number(reinterpret_cast<std::intptr_t>(value.pointer)) {}
  message_part(int_list list) : what(kind::list), pointer(list.begin()), number(list.size()) {}
  template <std::size_t Size>
  message_part(const std::array<std::int64_t, Size>& list) : message_part(int_list(list)) {}
  template <std::integral Integer>
  message_part(Integer value)
      : what(std::signed_integral<Integer> ? kind::integer : kind::natural), number(static_cast<long long>(value)) {}

  kind what;
  const void* pointer = nullptr;
  long long number;  ///< for text its length, or -1 if it ends with a null
};

/// "tenweld::op: " and then the parts. It is no std::string, whose members each file would have to compile.
class message {
 public:
  [[gnu::cold, gnu::noinline]] message(const char* op, std::initializer_list<message_part> parts) {
    print("tenweld::%s: ", op);
    for (const message_part& part : parts) append(part);
  }

  [[nodiscard]] const char* text() const { return text_; }

 private:
  void append(const message_part& part) {
    using kind = message_part::kind;
    if (part.what == kind::text) {
      if (part.number != 0) print("%.*s", static_cast<int>(part.number), static_cast<const char*>(part.pointer));
    } else if (part.what == kind::list) {
      print("[");
      for (long long i = 0; i < part.number; ++i) {
        print(i == 0 ? "%lld" : ", %lld", static_cast<long long>(static_cast<const std::int64_t*>(part.pointer)[i]));
      }
      print("]");
    } else {
      print(part.what == kind::address ? "0x%llx" : part.what == kind::integer ? "%lld" : "%llu", part.number);
    }
  }

  // NOLINTNEXTLINE(modernize-avoid-variadic-functions): one copy serves all types, and the compiler checks the format
  [[gnu::cold, gnu::format(printf, 2, 3)]] void print(const char* format, ...) {
    const std::size_t length = std::strlen(text_);
    std::va_list values;
    va_start(values, format);
    static_cast<void>(std::vsnprintf(text_ + length, sizeof(text_) - length, format, values));
    va_end(values);
  }

  char text_[8192] = {};  // room for the longest path, and as much again
};

template <std::derived_from<error> Error>
[[noreturn, gnu::cold, gnu::noinline]] void fail_with(const char* op, std::initializer_list<message_part> parts) {
  raise_error(Error(message(op, parts).text()));
}

template <std::derived_from<error> Error, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const char* op, const Parts&... parts) {
  fail_with<Error>(op, {parts...});
}

}  // namespace detail

/// Returns the handler that it replaces. A program that has exceptions never calls one.
inline error_handler set_error_handler(error_handler handler) { return detail::installed_handler.exchange(handler); }

}  // namespace tenweld::inline v1
