// An implicit GEMM for layers of few channels, whose time goes to their bytes. Only the input passes through shared
// memory, and a block needs no tables of offsets.
#pragma once

#include "tenweld/backend/gpu/ptx/grid_dependency.hpp"
#include "tenweld/backend/gpu/runtime.hpp"
#include "tenweld/gemm/gpu/multistage.hpp"
#include "tenweld/ops/conv/gpu/thin/loader.hpp"
#include "tenweld/ops/conv/gpu/thin/mma.hpp"
#include "tenweld/ops/conv/gpu/thin/writer.hpp"
#include "tenweld/ops/conv/plan/kernel_plan.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

template <class T, bool Tf32x3, class Epilogue>
__global__ void __launch_bounds__(most_thin_threads, 2)
    thin_conv_kernel(const __grid_constant__ thin_conv conv, const __grid_constant__ Epilogue epilogue) {
  if constexpr (!is_turing) {
    extern __shared__ __align__(1024) std::byte thin_memory[];
    const thin_tile tile(conv);
    const quad_loader<T> loader(conv, tile);
    thin_mma<T, Tf32x3> mma(conv, tile);
    const quad_writer writer(conv, tile, epilogue, thin_memory + conv.tiling.staged_bytes());
    std::uint32_t loaded = 0;
    std::uint32_t added = 0;
    await_last_kernel();
    multistage_mainloop(
        conv.tiling.stages(),
        [&](int slot) { loader.start_copies({conv.tiling, loaded++}, thin_memory + slot * conv.tiling.stage_bytes()); },
        [&] { writer.prepare(); },
        [&](int slot) {
          const thin_stage stage(conv.tiling, added++);
          std::byte* const memory = thin_memory + slot * conv.tiling.stage_bytes();
          loader.finish(stage, memory, sizeof(T) == 4 && !Tf32x3);
          __syncthreads();
          mma.add_stage(stage, memory);
        });
    writer.write(mma.sums);
  }
}

template <class T, class Epilogue>
void launch_thin(const char* op, const gpu& device, const kernel_plan& plan, const chunk_source& x,
                 const activation& on_input, const void* weights, const Epilogue& epilogue) {
  const conv_problem& problem = plan.piece.problem;
  const std::int64_t tap_bytes = plan.thin.chunks * problem.out_channels * chunk_bytes;
  const std::int64_t first_tap = problem.transposed ? problem.taps() - 1 : 0;
  thin_conv conv{plan.thin,
                 x,
                 static_cast<const std::byte*>(weights) + first_tap * tap_bytes,
                 problem.transposed ? -tap_bytes : tap_bytes,
                 problem.taps() * tap_bytes,
                 static_cast<int>(problem.out_channels),
                 plan.tile.columns,
                 plan.channels_inner,
                 on_input,
                 {},
                 {}};
  const auto taps = static_cast<int>(problem.axes[0].kernel * problem.axes[1].kernel);
  for (int parity = 0; parity < 2; ++parity) {
    int2 last = conv.first_places[parity] = {plan.thin.offset_of(0, parity), plan.thin.offset_of(0, 2 + parity)};
    for (int tap = 0; tap < taps; ++tap) {
      const int2 next = {plan.thin.offset_of(tap + 1, parity), plan.thin.offset_of(tap + 1, 2 + parity)};
      conv.moves[tap][parity] = {next.x - last.x, next.y - last.y};
      last = next;
    }
  }
  launch(op, device, plan.tf32x3 ? &thin_conv_kernel < T, sizeof(T) == 4,
         Epilogue > : &thin_conv_kernel<T, false, Epilogue>,
         {plan.thin.blocks, thin_threads(plan.tile), static_cast<std::size_t>(plan.thin.shared_bytes),
          has_grid_dependencies},
         conv, epilogue);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
