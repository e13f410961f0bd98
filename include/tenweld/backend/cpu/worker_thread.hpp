// Starting a thread that belongs to the process, and takes after no thread that happens to start it.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <csignal>
#include <cstddef>
#include <initializer_list>

#include "tenweld/backend/cpu/cgroup.hpp"
#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/layout/shape.hpp"

namespace tenweld::inline v1::detail {

#if defined(__linux__)

/// Where and how the process was told to run, as by taskset or chrt. Linux keeps that only for each thread.
struct placement {
  cpu_set_t cpus{};
  int policy = SCHED_OTHER;
  sched_param priority{};

  [[gnu::cold]] static placement of_main_thread() noexcept {
    placement found;
    sched_getaffinity(getpid(), sizeof(found.cpus), &found.cpus);
    found.policy = greater(sched_getscheduler(getpid()), int{SCHED_OTHER});
    sched_getparam(getpid(), &found.priority);
    return found;
  }
};

/// Taken when the program or library is loaded, before its code can pin the main thread.
[[gnu::visibility("hidden")]] inline const placement placement_at_load = placement::of_main_thread();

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
    auto cpus = static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
#if defined(__linux__)
    if (const cpu_set_t allowed = process_cpus(); CPU_COUNT(&allowed) != 0) cpus = CPU_COUNT(&allowed);
#endif
    return greater(cgroup::limit_cpus(cpus), 1);
  }();
  return count;
}

/// Starts a joinable thread with a large stack and the process's placement. It blocks all signals but those of its own
/// faults, so that the program's threads get them. False if the system refuses.
[[gnu::cold]] inline bool start_worker(void* (*run)(void*), void* argument) {
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes) != 0) return false;
  std::size_t usual_bytes = 0;
  pthread_attr_getstacksize(&attributes, &usual_bytes);
  pthread_attr_setstacksize(&attributes, greater(usual_bytes, cpu_tuning::worker_stack_bytes));

  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);  // a thread inherits this, so there is no moment without it
  pthread_t thread{};
  const bool started = pthread_create(&thread, &attributes, run, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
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

}  // namespace tenweld::inline v1::detail
