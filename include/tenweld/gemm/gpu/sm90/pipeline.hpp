// The frame of a kernel for sm_90a: up to four warps fill a ring of stages, mostly through TMA, and eight
// others multiply them.
#pragma once

#include "tenweld/gemm/gpu/sm90/tensor_map.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
inline constexpr bool compiling_for_hopper = true;
#else
inline constexpr bool compiling_for_hopper = false;
#endif

inline constexpr int consumer_warps = 8;
inline constexpr int producer_warps = 4;  ///< which give up most of their registers to the others
inline constexpr int sm90_threads = (consumer_warps + producer_warps) * warp_size;
/// For other targets such a kernel is empty, and this bound is how the host can tell.
inline constexpr int sm90_thread_bound = compiling_for_hopper ? sm90_threads : warp_size;

/// Whether the device would run the sm_90a form of `kernel`. Leaves the context current, as tensor maps need.
template <class... Parameters>
bool runs_on_hopper(const char* op, void (*kernel)(Parameters...)) {
  cudaFuncAttributes attributes{};
  check(op, "cudaFuncGetAttributes", cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(kernel)));
  // With fewer registers, as some flags might leave it, the consumer warps would wait for theirs for ever.
  return attributes.maxThreadsPerBlock == sm90_threads && attributes.numRegs >= 168;
}

/// A warp's place in the pipeline. Each stage has a barrier that says it is full, and one that says it is free.
class tma_pipeline {
 public:
  static constexpr int stages_bytes = 192 << 10;
  static constexpr int most_stages = 8;
  static constexpr int bytes = stages_bytes + 2 * most_stages * 8;

  /// How many threads say that a stage is full, and how many lanes of each consumer warp that it is free. One could
  /// speak for its warp, but where lanes touch the stage themselves compute-sanitizer would take that for a race.
  struct signals {
    int producer_threads;
    int freeing_lanes;
  };

  /// Calls `fill(pipeline)` in the warps of the producer threads, and `sum(pipeline)` in the consumer ones. `memory` is
  /// aligned to 1024 bytes. The kernel may start early.
  template <class Produce, class Sum>
  TENWELD_DEVICE static void run(std::byte* memory, int stage_bytes, const signals& who, const Produce& fill,
                                 const Sum& sum) {
    tma_pipeline pipeline(memory, stage_bytes, who.freeing_lanes);
    if (threadIdx.x < most_stages) {
      asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(pipeline.full(lane_index())), "r"(who.producer_threads));
      asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(pipeline.free(lane_index())),
                   "r"(consumer_warps * who.freeing_lanes));
      asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    }
    __syncthreads();
    await_last_kernel();
    if (const int warp = kept(warp_index()); warp >= consumer_warps) {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 72;");
      if ((warp - consumer_warps) * warp_size < who.producer_threads) fill(pipeline);
    } else {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 216;");
      sum(pipeline);
    }
  }

  /// Waits for a free stage.
  TENWELD_DEVICE copy_target producer_acquire() {
    await(free(slot_), round_ ^ 1);
    const copy_target target{shared_address(memory_ + slot_ * stage_bytes_), full(slot_)};
    advance();
    return target;
  }

  /// Each producer thread calls this. The stage is then full once TMA has copied all their `copied_bytes`.
  TENWELD_DEVICE static void producer_commit(const copy_target& stage, int copied_bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(stage.barrier), "r"(copied_bytes)
                 : "memory");
  }

  /// Waits for the next stage to be full.
  TENWELD_DEVICE std::byte* consumer_wait() {
    await(full(slot_), round_);
    std::byte* stage = memory_ + slot_ * stage_bytes_;
    advance();
    return stage;
  }

  /// This warp has finished with the oldest stage that it holds.
  TENWELD_DEVICE void consumer_release() {
    __syncwarp();
    if (lane_index() < freeing_lanes_)
      asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(free(oldest_)) : "memory");
    oldest_ = oldest_ + 1 == count_ ? 0 : oldest_ + 1;
  }

 private:
  TENWELD_DEVICE tma_pipeline(std::byte* memory, int stage_bytes, int freeing_lanes)
      : memory_(memory),
        stage_bytes_(stage_bytes),
        freeing_lanes_(freeing_lanes),
        count_(lesser(stages_bytes / stage_bytes, most_stages)) {}

  [[nodiscard]] TENWELD_DEVICE std::uint32_t full(int slot) const {
    return shared_address(memory_ + stages_bytes + 8 * slot);
  }
  [[nodiscard]] TENWELD_DEVICE std::uint32_t free(int slot) const { return full(most_stages + slot); }

  TENWELD_DEVICE static void await(std::uint32_t barrier, int round) {
    asm volatile(
        "{ .reg .pred passed; again: mbarrier.try_wait.parity.shared.b64 passed, [%0], %1; @!passed bra again; }" ::"r"(
            barrier),
        "r"(round)
        : "memory");
  }

  TENWELD_DEVICE void advance() {
    if (++slot_ != count_) return;
    slot_ = 0;
    round_ ^= 1;
  }

  std::byte* memory_;
  int stage_bytes_;
  int freeing_lanes_;
  int count_;
  int slot_ = 0;
  int round_ = 0;
  int oldest_ = 0;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
