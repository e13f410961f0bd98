// Shared ownership. <memory> is slow to compile, and std::shared_ptr puts much code wherever one may die.
#pragma once

#include <concepts>
#include <cstddef>
#include <type_traits>

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

#include "tenweld/base/config.hpp"

namespace tenweld::inline v1::detail {

/// Counts who holds a value, and dies with it.
class holders {
 public:
  holders() = default;
  holders(const holders&) = delete;
  holders& operator=(const holders&) = delete;
  virtual ~holders() = default;

  /// What owners did before they let go is visible afterwards.
  [[nodiscard]] int owners() const noexcept { return __atomic_load_n(&owners_, __ATOMIC_ACQUIRE); }

  void add_owner() noexcept { add(1); }

  [[gnu::noinline]] void drop_owner() noexcept {
    if (add(-1) == 0) delete this;
  }

 private:
  /// Returns the sum. A process with one thread is spared the locked instruction.
  int add(int change) noexcept {
#if __has_include(<sys/single_threaded.h>)
    if (__libc_single_threaded != 0) return owners_ += change;
#endif
    return __atomic_add_fetch(&owners_, change, __ATOMIC_ACQ_REL);
  }

  int owners_ = 1;
};

template <class T>
class held_value final : public holders {
 public:
  template <class... Arguments>
  explicit held_value(Arguments&&... arguments) : value(TENWELD_FORWARD(arguments)...) {}

  T value;
};

/// As std::shared_ptr.
template <class T>
class shared_pointer {
 public:
  shared_pointer() = default;
  shared_pointer(std::nullptr_t /*none*/) noexcept {}

  shared_pointer(const shared_pointer& other) noexcept : shared_pointer(other, other.value_) {}
  shared_pointer(shared_pointer&& other) noexcept : value_(other.value_), holders_(other.give_up()) {}

  template <class From>
    requires std::convertible_to<From*, T*>
  shared_pointer(const shared_pointer<From>& other) noexcept : shared_pointer(other, other.value_) {}
  template <class From>
    requires std::convertible_to<From*, T*>
  shared_pointer(shared_pointer<From>&& other) noexcept : value_(other.value_), holders_(other.give_up()) {}

  shared_pointer& operator=(shared_pointer other) noexcept {
    holders* const previous = holders_;
    value_ = other.value_;
    holders_ = other.holders_;
    other.holders_ = previous;
    return *this;
  }

  ~shared_pointer() {
    if (holders_ != nullptr) holders_->drop_owner();
  }

  template <class... Arguments>
  static shared_pointer make(Arguments&&... arguments) {
    auto* const held = new held_value<T>(TENWELD_FORWARD(arguments)...);
    return shared_pointer(&held->value, held);
  }

  /// As std::static_pointer_cast.
  template <class Derived>
  [[nodiscard]] shared_pointer<Derived> as() const noexcept {
    return shared_pointer<Derived>(*this, static_cast<Derived*>(value_));
  }

  [[nodiscard]] T* get() const noexcept { return value_; }
  T* operator->() const noexcept { return value_; }
  std::add_lvalue_reference_t<T> operator*() const noexcept { return *value_; }
  explicit operator bool() const noexcept { return value_ != nullptr; }
  bool operator==(const shared_pointer& other) const noexcept { return value_ == other.value_; }

  [[nodiscard]] long use_count() const noexcept { return holders_ != nullptr ? holders_->owners() : 0; }

 private:
  template <class>
  friend class shared_pointer;

  /// Takes over an owner that has been counted.
  shared_pointer(T* value, holders* counted) noexcept : value_(value), holders_(counted) {}

  template <class From>
  shared_pointer(const shared_pointer<From>& other, T* value) noexcept : value_(value), holders_(other.holders_) {
    if (holders_ != nullptr) holders_->add_owner();
  }

  holders* give_up() noexcept {
    holders* const counted = holders_;
    value_ = nullptr;
    holders_ = nullptr;
    return counted;
  }

  T* value_ = nullptr;
  holders* holders_ = nullptr;
};

}  // namespace tenweld::inline v1::detail
