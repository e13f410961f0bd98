// The frame of a warp-specialised kernel: up to four producer warps fill a ring of stages, on Hopper mostly through
// TMA, and two consumer warpgroups multiply them.
#pragma once

#include "tenweld/backend/gpu/ptx/grid_dependency.hpp"
#include "tenweld/backend/gpu/warp.hpp"
#include "tenweld/gemm/gpu/sm90/tensor_map.hpp"
#include "tenweld/gemm/tuning.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <iterator>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

inline constexpr int consumer_warps = 8;
inline constexpr int producer_warps = 4;  ///< which give up most of their registers to the others
inline constexpr int sm90_threads = (consumer_warps + producer_warps) * warp_size;
// The host cannot see what a kernel was built for, so its launch bound says. A kernel that is empty has one warp.
inline constexpr int plain_sm90_bound = sm90_threads + warp_size;
inline constexpr int sm90_thread_bound = compiling_for_hopper ? sm90_threads : warp_size;
/// Of a kernel that also has a form on mma.sync.
inline constexpr int any_sm90_thread_bound =
    compiling_for_sm90 && !compiling_for_hopper ? plain_sm90_bound : sm90_thread_bound;

enum class sm90_form : std::uint8_t { empty, cp_async, mma_sync, wgmma };

struct kernel_build {
  sm90_form form = sm90_form::empty;
  bool is_for_turing = true;
};

/// Which build of a kernel the device would run. Asking takes as long as planning, so each thread keeps its latest
/// answers. Its first question also makes the context current, as tensor maps need.
inline kernel_build build_of(const char* op, const gpu& device, const void* kernel) {
  struct answer {
    const void* kernel = nullptr;
    int ordinal = 0;
    kernel_build build;
  };
  thread_local answer known[31] = {};
  answer& own = known[reinterpret_cast<std::uintptr_t>(kernel) % std::size(known)];
  if (own.kernel == kernel && own.ordinal == device.ordinal) return own.build;
  cudaFuncAttributes attributes{};
  check(op, "cudaFuncGetAttributes", cudaFuncGetAttributes(&attributes, kernel));
  // The forms on cp.async and on wgmma have one bound. If some flag left the latter fewer registers, its consumers
  // would wait for theirs for ever.
  const sm90_form form = attributes.maxThreadsPerBlock == plain_sm90_bound ? sm90_form::mma_sync
                         : attributes.maxThreadsPerBlock != sm90_threads   ? sm90_form::empty
                         : attributes.ptxVersion != 90                     ? sm90_form::cp_async
                         : attributes.numRegs >= 168                       ? sm90_form::wgmma
                                                                           : sm90_form::empty;
  own = {kernel, device.ordinal, {form, attributes.ptxVersion < 80}};
  return own.build;
}

/// Null if an op has no sm_90 kernel for its types. A caller takes it once, both to ask `caps_for` and to launch: in a
/// program with files for sm_90 and for sm_90a, each function may name another copy.
template <class Job, class Epilogue>
using sm90_kernel = void (*)(Job, Epilogue);

/// Of the device, which is current. It has TMA if there are `kernels`, and it runs one form of them all.
template <class... Kernels>
gpu_caps caps_for(const char* op, const gpu& device, Kernels*... kernels) {
  gpu_caps caps{multiprocessor_count(op, device), shared_memory_limit(op, device)};
  // The GPUs for data centres, whose minor version is below 6, have at least seven times the rate of their FMAs.
  const int major = device_attribute<cudaDevAttrComputeCapabilityMajor>(op, device);
  caps.has_fast_tf32 = major >= 8 && major <= 10 && device_attribute<cudaDevAttrComputeCapabilityMinor>(op, device) < 6;
  const void* const all[] = {reinterpret_cast<const void*>(kernels)..., nullptr};
  const auto [form, is_for_turing] = all[0] == nullptr ? kernel_build{} : build_of(op, device, all[0]);
  caps.has_ampere_mma = !is_for_turing;
  for (const void* const* other = all; *other != nullptr; ++other) {
    if (form == sm90_form::empty || build_of(op, device, *other).form != form) return caps;
  }
  // The driver also compiles these kernels for later GPUs, which may lack the shared memory.
  if (caps.shared_bytes < (form == sm90_form::cp_async ? least_ring_bytes : most_ring_bytes) + beside_ring_bytes)
    return caps;
  // Each such kernel takes a multiprocessor's shared memory, so one speaks for all.
  if (form >= sm90_form::mma_sync)
    caps.cluster_blocks = largest_cluster(op, device, all[0], sm90_threads, caps.shared_bytes);
  caps.has_wgmma = form == sm90_form::wgmma;
  caps.has_cp_async_producers = form == sm90_form::cp_async;
  return caps;
}

/// A warp's place in the pipeline. Each stage has a barrier that says it is full, and one that says it is free.
class tma_pipeline {
 public:
  static constexpr int most_stages = 8;
  static constexpr int barrier_bytes = 2 * most_stages * 8;
  static constexpr int bytes = most_ring_bytes + barrier_bytes;

  /// How many threads say that a stage is full, and how many lanes of each consumer warp that it is free. One could
  /// speak for its warp, but where lanes touch the stage themselves compute-sanitizer would take that for a race.
  struct arrivals {
    int producer_threads;
    int freeing_lanes;
  };

  /// Calls `produce(pipeline)` in the warps of the producer threads, and `consume(pipeline)` in the consumer ones.
  /// `memory` is aligned to 1024 bytes, and the barriers follow its ring of stages. The kernel may start early.
  template <class Produce, class Consume>
  TENWELD_DEVICE static void run(std::byte* memory, int stage_bytes, const arrivals& who, const Produce& produce,
                                 const Consume& consume, int ring_bytes = most_ring_bytes) {
    tma_pipeline pipeline(memory, ring_bytes, stage_bytes, who.freeing_lanes);
    if (threadIdx.x < most_stages) {
      mbarrier_init(pipeline.full(lane_index()), who.producer_threads);
      mbarrier_init(pipeline.free(lane_index()), consumer_warps * who.freeing_lanes);
      fence_proxy_async();
    }
    __syncthreads();
    await_last_kernel();
    if (const int warp = kept(warp_index()); warp >= consumer_warps) {
      if constexpr (compiling_for_hopper) setmaxnreg_dec<72>();
      if ((warp - consumer_warps) * warp_size < who.producer_threads) produce(pipeline);
    } else {
      if constexpr (compiling_for_hopper) setmaxnreg_inc<216>();
      consume(pipeline);
    }
  }

  /// Waits for a free stage.
  TENWELD_DEVICE copy_target producer_acquire() {
    mbarrier_wait<gpu_tuning::producer_sleep>(free(slot_), round_ ^ 1);
    const copy_target target{shared_address(memory_ + slot_ * stage_bytes_), full(slot_)};
    advance();
    return target;
  }

  /// Each producer thread calls this. The stage is then full once TMA has copied all their `copied_bytes`.
  TENWELD_DEVICE static void producer_commit(const copy_target& stage, int copied_bytes) {
    mbarrier_arrive_expect_tx(stage.barrier, copied_bytes);
  }

  /// Waits for the next stage to be full.
  TENWELD_DEVICE std::byte* consumer_wait() {
    mbarrier_wait(full(slot_), round_);
    std::byte* stage = memory_ + slot_ * stage_bytes_;
    advance();
    return stage;
  }

  /// This warp has finished with the oldest stage that it holds.
  TENWELD_DEVICE void consumer_release() {
    __syncwarp();
    if (lane_index() < freeing_lanes_) mbarrier_arrive(free(oldest_));
    oldest_ = oldest_ + 1 == count_ ? 0 : oldest_ + 1;
  }

  /// Likewise, where its loads may still be on their way. TMA would overtake those that queue behind an epilogue's
  /// stores.
  TENWELD_DEVICE void consumer_release_after_loads() {
    fence_proxy_async();
    consumer_release();
  }

 private:
  TENWELD_DEVICE tma_pipeline(std::byte* memory, int ring_bytes, int stage_bytes, int freeing_lanes)
      : memory_(memory),
        ring_bytes_(ring_bytes),
        stage_bytes_(stage_bytes),
        freeing_lanes_(freeing_lanes),
        count_(lesser(ring_bytes / stage_bytes, most_stages)) {}

  [[nodiscard]] TENWELD_DEVICE std::uint32_t full(int slot) const {
    return shared_address(memory_ + ring_bytes_ + 8 * slot);
  }
  [[nodiscard]] TENWELD_DEVICE std::uint32_t free(int slot) const { return full(most_stages + slot); }

  TENWELD_DEVICE void advance() {
    if (++slot_ != count_) return;
    slot_ = 0;
    round_ ^= 1;
  }

  std::byte* memory_;
  int ring_bytes_;
  int stage_bytes_;
  int freeing_lanes_;
  int count_;
  int slot_ = 0;
  int round_ = 0;
  int oldest_ = 0;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
