// A mutex and its guards, since <mutex> is slow to compile.
#pragma once

#include <pthread.h>

#include "tenweld/base/config.hpp"

namespace tenweld::inline v1::detail {

/// It needs no destructor, so a static one outlasts every tensor.
class mutex {
 public:
  constexpr mutex() = default;
  mutex(const mutex&) = delete;
  mutex& operator=(const mutex&) = delete;
  ~mutex() = default;

  pthread_mutex_t* native_handle() { return &handle_; }

 private:
  pthread_mutex_t handle_ = PTHREAD_MUTEX_INITIALIZER;
};

/// Holds a mutex for a scope.
class lock_guard {
 public:
  explicit lock_guard(mutex& lock) : held_(lock.native_handle()) { pthread_mutex_lock(held_); }
  lock_guard(const lock_guard&) = delete;
  lock_guard& operator=(const lock_guard&) = delete;
  ~lock_guard() { pthread_mutex_unlock(held_); }

 private:
  pthread_mutex_t* held_;
};

/// Holds a mutex for a scope, if it is free. Never waits.
class lock_attempt {
 public:
  explicit lock_attempt(mutex& lock)
      : held_(pthread_mutex_trylock(lock.native_handle()) == 0 ? lock.native_handle() : nullptr) {}
  lock_attempt(const lock_attempt&) = delete;
  lock_attempt& operator=(const lock_attempt&) = delete;
  ~lock_attempt() {
    if (succeeded()) pthread_mutex_unlock(held_);
  }

  [[nodiscard]] bool succeeded() const { return held_ != nullptr; }

 private:
  pthread_mutex_t* held_;
};

}  // namespace tenweld::inline v1::detail
