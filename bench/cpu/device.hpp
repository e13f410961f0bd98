// Memory, loops and clocks on the cpu, made without tenweld so that they can check it. gpu/device.hpp is its twin.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <new>
#include <string>
#include <thread>
#include <vector>

#if defined(__linux__)
#include <sched.h>
#endif

#include "support/row.hpp"

namespace bench {

inline constexpr bool on_gpu = false;

inline void wait_for_device() {}

/// The threads that this process may use.
inline int all_threads() {
#if defined(__linux__)
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof(allowed), &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

inline std::string describe_device() {
  std::string model = "CPU";
  std::ifstream cpuinfo("/proc/cpuinfo");
  for (std::string line; std::getline(cpuinfo, line);) {
    if (line.starts_with("model name")) model = line.substr(line.find(':') + 2);
  }
  return model + ", " + std::to_string(all_threads()) + " threads";
}

inline void* allocate(std::int64_t bytes) {
  return operator new(static_cast<std::size_t>(bytes), std::align_val_t{64});
}
inline void deallocate(void* memory) { operator delete(memory, std::align_val_t{64}); }

inline void copy(void* destination, const void* source, std::int64_t bytes) {
  std::memcpy(destination, source, static_cast<std::size_t>(bytes));
}

/// The fastest plain copy on up to `threads` threads. Each needs megabytes to pay for its start.
inline void copy_on_device(char* destination, const char* source, std::int64_t bytes, int threads) {
  const std::int64_t parts = std::clamp<std::int64_t>(bytes >> 22, 1, threads);
  const std::int64_t share = bytes / parts;
  std::vector<std::jthread> workers;
  for (std::int64_t part = 0; part + 1 < parts; ++part, destination += share, source += share, bytes -= share) {
    workers.emplace_back(copy, destination, source, share);
  }
  copy(destination, source, bytes);
}

template <class F>
void for_each_index(std::int64_t size, F f) {
  for (std::int64_t i = 0; i < size; ++i) f(i);
}

inline double wall_time(const implementation& subject, std::int64_t times) {
  const auto start = std::chrono::steady_clock::now();
  subject.run(times);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline double device_time(const implementation& subject, std::int64_t times) { return wall_time(subject, times); }

}  // namespace bench
