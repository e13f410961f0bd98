// The system's threads. MinGW-w64 has POSIX's, but neither signals nor fork.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <csignal>
#include <cstddef>
#include <initializer_list>

#include "tenweld/base/config.hpp"
#include "tenweld/base/os/cgroup.hpp"

#if defined(_WIN32)
// As <windows.h> has them, which would bring its macros.
struct HINSTANCE__;
extern "C" __declspec(dllimport) int __stdcall GetModuleHandleExW(unsigned long, const wchar_t*, HINSTANCE__**);
#endif

namespace tenweld::inline v1::detail::os {

using thread_id = pthread_t;

inline thread_id this_thread() { return pthread_self(); }
inline void join(thread_id thread) { pthread_join(thread, nullptr); }
inline void yield() { sched_yield(); }

/// A mutex and a condition variable that can be constant-initialised and are never destroyed, as MinGW's std::mutex
/// cannot.
class monitor {
 public:
  void lock() { pthread_mutex_lock(&mutex_); }
  bool try_lock() { return pthread_mutex_trylock(&mutex_) == 0; }
  void unlock() { pthread_mutex_unlock(&mutex_); }

  /// The caller holds the lock.
  void wait() { pthread_cond_wait(&condition_, &mutex_); }
  void wake_all() { pthread_cond_broadcast(&condition_); }

 private:
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t condition_ = PTHREAD_COND_INITIALIZER;
};

/// The C library forgets the action of a library that it unloads.
TENWELD_HIDDEN inline void call_in_forked_children([[maybe_unused]] void (*action)()) {
#if !defined(_WIN32)
  pthread_atfork(nullptr, nullptr, action);
#endif
}

/// Whether a static destructor can join a thread. That of a DLL cannot: it holds a lock that the thread needs to end,
/// or the system has killed the thread already. So this keeps the DLL that holds `code` loaded instead.
inline bool prepare_to_join_at_unload([[maybe_unused]] void (*code)()) {
#if defined(_WIN32)
  constexpr unsigned long pin_by_address = 5;
  HINSTANCE__* library = nullptr;
  ::GetModuleHandleExW(pin_by_address, reinterpret_cast<const wchar_t*>(code), &library);
  return false;
#else
  return true;
#endif
}

#if defined(__linux__)

/// Where and how the process was told to run, as by taskset or chrt. Linux keeps that only for each thread.
struct placement {
  cpu_set_t cpus{};
  int policy = SCHED_OTHER;
  sched_param priority{};

  [[gnu::cold]] static placement of_main_thread() noexcept {
    placement found;
    sched_getaffinity(getpid(), sizeof(found.cpus), &found.cpus);
    if (const int own = sched_getscheduler(getpid()); own >= 0) found.policy = own;
    sched_getparam(getpid(), &found.priority);
    return found;
  }
};

/// Taken when the program or library is loaded, before its code can pin the main thread.
TENWELD_HIDDEN inline const placement placement_at_load = placement::of_main_thread();

/// Those that the process had at first, and any that its main thread or this one have gained. Empty if not known.
[[gnu::cold]] inline cpu_set_t process_cpus() {
  cpu_set_t all = placement_at_load.cpus;
  for (const pid_t thread : {getpid(), pid_t{0}}) {
    cpu_set_t own{};
    sched_getaffinity(thread, sizeof(own), &own);
    CPU_OR(&all, &all, &own);
  }
  return all;
}

#endif

/// How many threads the process may run at once.
inline int usable_cpus() {
  static const int count = [] {
#if defined(_WIN32)
    int cpus = pthread_num_processors_np();
#else
    auto cpus = static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
#endif
#if defined(__linux__)
    if (const cpu_set_t allowed = process_cpus(); CPU_COUNT(&allowed) != 0) cpus = CPU_COUNT(&allowed);
    cpus = cgroup::limit_cpus(cpus);
#endif
    return cpus > 1 ? cpus : 1;
  }();
  return count;
}

/// While it lives, this thread blocks all signals but those of its own faults. A thread that it starts inherits that,
/// so the program's own threads get them.
class blocked_signals {
#if !defined(_WIN32) && !defined(__EMSCRIPTEN__)
 public:
  blocked_signals() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &before_);
  }
  blocked_signals(const blocked_signals&) = delete;
  blocked_signals& operator=(const blocked_signals&) = delete;
  ~blocked_signals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_;
#endif
};

/// Starts a joinable thread that belongs to the process, and takes after no thread that happens to start it. False if
/// the system refuses.
[[gnu::cold]] inline bool start_worker(void* (*run)(void*), void* argument, std::size_t least_stack_bytes) {
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes) != 0) return false;
  std::size_t usual_bytes = 0;
  pthread_attr_getstacksize(&attributes, &usual_bytes);
  if (usual_bytes < least_stack_bytes) pthread_attr_setstacksize(&attributes, least_stack_bytes);

  [[maybe_unused]] const blocked_signals inherited;
  pthread_t thread{};
  const bool started = pthread_create(&thread, &attributes, run, argument) == 0;
  pthread_attr_destroy(&attributes);

#if defined(__linux__)
  if (started) {  // A sandbox may refuse these, which costs only speed.
    const cpu_set_t cpus = process_cpus();
    pthread_setaffinity_np(thread, sizeof(cpus), &cpus);
    pthread_setschedparam(thread, placement_at_load.policy, &placement_at_load.priority);
  }
#endif
  return started;
}

}  // namespace tenweld::inline v1::detail::os
