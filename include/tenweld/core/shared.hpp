// Shared ownership. <memory> is slow to compile, and std::shared_ptr puts much code wherever one may die.
#pragma once

#include <concepts>
#include <cstddef>
#include <type_traits>

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

#include "tenweld/core/config.hpp"

namespace tenweld::inline v1::detail {

/// Counts who holds a value. The value dies with its last owner, and this with its last watcher.
class holders {
 public:
  holders() = default;
  holders(const holders&) = delete;
  holders& operator=(const holders&) = delete;
  virtual ~holders() = default;

  [[nodiscard]] int owners() const noexcept { return __atomic_load_n(&owners_, __ATOMIC_RELAXED); }

  void add_owner() noexcept { add(owners_, 1); }
  void add_watcher() noexcept { add(watchers_, 1); }

  /// False if the value has died.
  [[nodiscard]] bool try_add_owner() noexcept {
    for (int seen = owners(); seen != 0;) {
      if (__atomic_compare_exchange_n(&owners_, &seen, seen + 1, true, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED)) return true;
    }
    return false;
  }

  [[gnu::noinline]] void drop_owner() noexcept {
    if (add(owners_, -1) != 0) return;
    destroy_value();
    drop_watcher();
  }

  [[gnu::noinline]] void drop_watcher() noexcept {
    if (add(watchers_, -1) == 0) delete this;
  }

 private:
  /// Returns the sum. A process with one thread is spared the locked instruction.
  static int add(int& count, int change) noexcept {
#if __has_include(<sys/single_threaded.h>)
    if (__libc_single_threaded != 0) return count += change;
#endif
    return __atomic_add_fetch(&count, change, __ATOMIC_ACQ_REL);
  }

  virtual void destroy_value() noexcept = 0;

  int owners_ = 1;
  int watchers_ = 1;  // the owners together count as one
};

template <class T>
class held_value final : public holders {
 public:
  template <class... Arguments>
  explicit held_value(Arguments&&... arguments) : value(TENWELD_FORWARD(arguments)...) {}
  ~held_value() override {}  // NOLINT(modernize-use-equals-default): the union would delete that

  union {
    T value;
  };

 private:
  void destroy_value() noexcept override { value.~T(); }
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
  template <class>
  friend class weak_pointer;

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

/// As std::weak_ptr, for a value that exists when this is made.
template <class T>
class weak_pointer {
 public:
  template <class From>
  explicit weak_pointer(const shared_pointer<From>& owner) noexcept : value_(owner.value_), holders_(owner.holders_) {
    holders_->add_watcher();
  }
  weak_pointer(const weak_pointer& other) noexcept : value_(other.value_), holders_(other.holders_) {
    holders_->add_watcher();
  }
  weak_pointer& operator=(const weak_pointer&) = delete;
  ~weak_pointer() { holders_->drop_watcher(); }

  /// Null if the value has died.
  [[nodiscard]] shared_pointer<T> lock() const noexcept {
    return holders_->try_add_owner() ? shared_pointer<T>(value_, holders_) : nullptr;
  }

 private:
  T* value_;
  holders* holders_;
};

}  // namespace tenweld::inline v1::detail
