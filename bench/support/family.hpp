// What a file in families/ needs to add its rows.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "support/data.hpp"
#include "support/peer.hpp"
#include "support/row.hpp"
#include "support/verify.hpp"
#include "tenweld/where.hpp"

namespace bench {

namespace tw = tenweld;

#if TENWELD_HAS_CUDA
inline tw::gpu device_with(int /*threads*/) { return {}; }
#else
inline tw::cpu device_with(int threads) { return {.threads = threads}; }
#endif

/// A size and thread count that each cpu row is measured at.
struct cpu_setting {
  std::string suffix;
  std::int64_t side;  ///< The size is its square.
  int threads;
};

inline std::vector<cpu_setting> cpu_settings() {
  return {{"_16K_1t", 1 << 7, 1},
          {"_16K_mt", 1 << 7, all_threads()},
          {"_16M_1t", 1 << 12, 1},
          {"_16M_mt", 1 << 12, all_threads()}};
}

/// About how many elements a `sweep` row has. On the cpu they fit a cache, so that memory's speed hides nothing.
inline constexpr std::int64_t sweep_size = on_gpu ? 1 << 25 : 1 << 16;

/// The side of a square that fits no cache, and of one with ten times the elements.
inline std::vector<std::pair<std::string, std::int64_t>> growth_sides() { return {{"_x1", 2560}, {"_x10", 8096}}; }

/// A copy that reads and writes `bytes` in all.
inline implementation copy_floor(std::int64_t bytes, int threads) {
  const std::int64_t half = bytes / 512 * 256;  // Keeps both ends aligned.
  return {"floor", [=] {
            char* memory = scratch(2 * half);
            copy_on_device(memory + half, memory, half, threads);
            return output{};
          }};
}

template <class Tensor>
inline std::optional<Tensor> kept_result;

/// Calls `make` for a new tensor, after dropping the last one as a caller's loop would.
template <class Make>
output keep(const Make& make) {
  auto& kept = kept_result<decltype(make())>;
  kept.reset();
  kept.emplace(make());
  return {.data = kept->data(), .size = kept->size()};
}

/// The row `name`, which is "family/case": the given implementations, ours first, and the workload's peers.
/// The caller sets its `verify`.
template <class Workload>
row row_with_peers(const std::string& name, const Workload& workload, std::vector<implementation> implementations,
                   timer time = device_time) {
  for (const auto& make_peer : peers_of<Workload>()) {
    if (auto made = make_peer(workload)) implementations.push_back(std::move(*made));
  }
  return {.name = (on_gpu ? "gpu/" : "cpu/") + name,
          .implementations = std::move(implementations),
          .time = time,
          .verify = nullptr};
}

/// Adds such a row. The workload has the row's output `out`, and the `tolerance` that results are compared with.
template <class Workload>
void add_row(const std::string& name, const Workload& workload, std::vector<implementation> implementations,
             timer time = device_time) {
  rows().push_back(row_with_peers(name, workload, std::move(implementations), time));
  rows().back().verify = [out = workload.out](const row& added) { verify(added, out, Workload::tolerance); };
}

}  // namespace bench
