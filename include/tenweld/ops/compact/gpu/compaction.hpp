// Compaction on the GPU. A block evaluates the condition of one tile into bits in shared memory, learns from the tiles
// before it where its results start, and writes them. When the output must first be sized, one launch keeps the bits
// and a second writes from them.
#pragma once

#include "tenweld/backend/gpu/decoupled_lookback.hpp"
#include "tenweld/backend/gpu/evaluator.hpp"
#include "tenweld/backend/gpu/host_link.hpp"
#include "tenweld/backend/gpu/memory.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/ops/compact/gpu/markers.hpp"
#include "tenweld/ops/compact/gpu/writers.hpp"
#include "tenweld/ops/compact/plan.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace gpu_backend {

/// One launch's piece of the loop: some whole rows, or part of one.
struct compaction_piece {
  std::uint32_t words_per_thread;
  std::uint32_t columns;
  divider tiles_per_row;
  std::uint32_t tiles;
  std::int64_t first_tile;
  std::int64_t first_row;
  std::int64_t first_column;
  std::int64_t tiles_before;  ///< of the same row, in earlier pieces
  std::int64_t row_length;
  decoupled_lookback chain;
  compaction_counts counts;
};

/// The start of a block's shared memory. Each warp's staging follows, and then the tile's bits.
struct alignas(16) compaction_notes {
  decoupled_lookback::notes chain;
  int warp_counts[gpu_tuning::block_threads / warp_size];
};

/// A block's view of one tile of a piece, and of the shared memory that it is marked in.
struct compaction_tile {
  std::int64_t number;
  std::uint32_t word_count;
  std::uint32_t row;
  std::uint32_t column;
  std::uint32_t steps;
  std::int64_t tiles_before;
  std::uint32_t* bits;
  compaction_notes& notes;

  TENWELD_DEVICE compaction_tile(const compaction_piece& piece, std::uint32_t index, std::uint32_t* shared,
                                 compaction_notes& own)
      : number(piece.first_tile + index),
        word_count(piece.words_per_thread * blockDim.x),
        row(index),
        bits(shared),
        notes(own) {
    const std::uint32_t tile_in_row = piece.tiles_per_row.split(row);
    column = tile_in_row * word_count * 32;
    steps = lesser(piece.columns - column, word_count * 32);
    tiles_before = piece.tiles_before + tile_in_row;
  }

  /// Of the warps below `warp`.
  [[nodiscard]] TENWELD_DEVICE int count_before(int warp) const {
    return warp_sum(lane_index() < warp ? notes.warp_counts[lane_index()] : 0);
  }

  template <class Marker>
  TENWELD_DEVICE void mark(const Marker& marks, const compaction_piece& piece) const {
    marks.mark(bits, word_count, number * word_count, row * piece.columns + column, steps);
    __syncthreads();
    const std::uint32_t* own_words = bits + warp_index() * piece.words_per_thread * warp_size + lane_index();
    int count = 0;
    for (std::uint32_t i = 0; i < piece.words_per_thread; ++i) count += __popc(own_words[i * warp_size]);
    count = warp_sum(count);
    if (lane_index() == 0) notes.warp_counts[warp_index()] = count;
    __syncthreads();
    if constexpr (!Marker::replays) piece.chain.publish(number, tiles_before, count_before(warp_count()));
  }

  template <bool Replays, class Writer>
  TENWELD_DEVICE void write(const Writer& results, const compaction_piece& piece, std::byte* staging) const {
    std::int64_t first_result = count_before(warp_index());
    std::uint32_t lane_words = Writer::joins_stretches ? stretches_that_fit(piece) : 1;
    const std::uint32_t first_word = warp_index() * piece.words_per_thread * warp_size;
    int held = 0;
#pragma unroll 1
    for (std::uint32_t i = 0; i < piece.words_per_thread; i += lane_words) {
      lane_words = lesser(lane_words, piece.words_per_thread - i);
      const std::uint32_t word = first_word + i * warp_size;
      const stretch here{.row = piece.first_row + row,
                         .warp_column = piece.first_column + column + 32 * first_word,
                         .warp_steps = static_cast<int>(i) * stretch_length,
                         .first_step = row * piece.columns + column + 32 * word,
                         .first_word = number * word_count + word,
                         .held = held};
      int count = 0;
      for (;; lane_words = lane_words / 2 | 1) {  // one always fits
        count = results.stage(here, bits + word + lane_index() * lane_words, lane_words, staging);
        if (!Writer::joins_stretches || count != too_full) break;
      }
      // After the first staging, which gives the earlier tiles time to finish.
      if (i == 0) first_result += Replays ? piece.chain.recall(number, tiles_before) : find_start(piece);
      // Writing part of a sector makes memory read the rest, which stalls all writes. So a ragged end waits for more.
      const bool holds = Writer::joins_stretches && i + lane_words < piece.words_per_thread;
      held = holds ? lesser(static_cast<int>((first_result + count) & (warp_size - 1)), count) : 0;
      __syncwarp();
      results.flush(here, first_result, count - held, staging);
      if constexpr (Writer::joins_stretches) results.hold(count - held, held, staging);
      __syncwarp();
      first_result += count - held;
    }
  }

 private:
  /// Staging sparse stretches together saves most of the work, and fills more of each cache line. This many would fit
  /// at the warp's mean density. An odd number keeps its lanes in different banks.
  [[nodiscard]] TENWELD_DEVICE std::uint32_t stretches_that_fit(const compaction_piece& piece) const {
    const auto count = static_cast<std::uint32_t>(notes.warp_counts[warp_index()]);
    if (count <= stretch_length) return piece.words_per_thread;
    return (greater(piece.words_per_thread * gpu_tuning::joined_results / count, 1U) - 1) | 1;
  }

  /// Where the tile's results start. The last tile of a row reports the row's count.
  [[nodiscard]] TENWELD_DEVICE std::int64_t find_start(const compaction_piece& piece) const {
    const int count = count_before(warp_count());
    const std::int64_t start = piece.chain.sum_before(number, tiles_before, count, notes.chain);
    if (piece.first_column + column + steps == piece.row_length && threadIdx.x == 0) {
      piece.counts.data[(piece.first_row + row) * piece.counts.stride] = start + count;
    }
    return start;
  }
};

template <class Marker, class Writer>
__global__ void __launch_bounds__(gpu_tuning::block_threads, gpu_tuning::compaction_blocks)
    compaction_kernel(const __grid_constant__ Marker marks, const __grid_constant__ Writer results,
                      const __grid_constant__ compaction_piece piece) {
  extern __shared__ __align__(16) std::byte shared[];
  auto& notes = *reinterpret_cast<compaction_notes*>(shared);
  std::byte* const staging = shared + sizeof(compaction_notes);
  auto* bits = reinterpret_cast<std::uint32_t*>(staging + warp_count() * Writer::staging_bytes);
  std::uint32_t index = blockIdx.x;
  if constexpr (!Marker::replays) {
    marks.prefetch(32 * piece.words_per_thread * blockDim.x);
    if (piece.chain.exists())
      index = static_cast<std::uint32_t>(piece.chain.take_ticket(notes.chain) - piece.first_tile);
  }
  const compaction_tile tile(piece, index, bits, notes);
  tile.mark(marks, piece);
  tile.template write<Marker::replays>(results, piece, staging + warp_index() * Writer::staging_bytes);
}

/// Cuts a loop into tiles, and owns the scratch memory that they share.
class compaction_plan {
 public:
  /// `rereads` says that results are picked from what the same launch has just read, and so should find it in cache.
  template <class Writer>
  compaction_plan(const char* op, const gpu& device, loop& nest, std::int64_t row_length, type_list<Writer> /*writer*/,
                  bool rereads)
      : op_(op), device_(device), nest_(nest), row_length_(row_length), rereads_(rereads) {
    const int most_threads = gpu_tuning::compaction_threads / (Writer::staging_bytes > 4096 ? 2 : 1);
    // A short row gets a thread for every few steps, since its time is all latency.
    threads_ = static_cast<int>(lesser<std::int64_t>(divide_up(row_length, 8 * warp_size) * warp_size, most_threads));
    const std::int64_t row_words = divide_up(row_length, 32 * threads_);
    if (row_words <= (Writer::picks_values ? 1 : gpu_tuning::most_words_in_lone_tile)) {
      words_per_thread_ = static_cast<int>(row_words);
    } else if (!rereads) {
      // Memory is much faster when it is only read or only written. Blocks that start together stay in step, so the
      // tiles fill as few rounds as shared memory allows. Picking values needs more loads in flight.
      const int blocks = Writer::picks_values ? gpu_tuning::compaction_blocks : gpu_tuning::compaction_large_tiles;
      const int share = shared_memory_limit(op, device) / blocks - (2 << 10);
      const int room = (share - threads_ / warp_size * Writer::staging_bytes) / (4 * threads_);
      const int most_words =
          greater(lesser(room, gpu_tuning::most_words_per_thread), gpu_tuning::most_words_in_lone_tile);
      const std::int64_t resident = blocks * multiprocessor_count(op, device);
      const std::int64_t block_words = divide_up(nest.size(), 32 * threads_ * resident);
      words_per_thread_ = static_cast<int>(evened(row_words, evened(block_words, most_words)));
      // Lanes that stage several words at once are that many apart, so a multiple of four would crowd the banks.
      if (Writer::joins_stretches && words_per_thread_ % 4 == 0) ++words_per_thread_;
    }
    for_each_launch([&](const compaction_piece& piece) { tiles_ += piece.tiles; });
  }

  [[nodiscard]] bool is_one_tile() const { return tiles_ == 1; }

  /// Allocates the chain if a row has several tiles, and room for the bits if they are to be kept, which it returns.
  std::uint32_t* allocate_scratch(bool keeps_bits) {
    const auto chain_bytes = static_cast<std::size_t>(row_length_ > tile_length() ? divide_up(tiles_ + 1, 2) * 16 : 0);
    scratch_ = allocate(device_, chain_bytes + static_cast<std::size_t>(keeps_bits ? tiles_ * tile_length() / 8 : 0));
    if (!scratch_) return nullptr;
    if (chain_bytes != 0) {
      queue_zeroing(op_, device_, scratch_->data(), chain_bytes);
      chain_ = decoupled_lookback(scratch_->data());
    }
    return static_cast<std::uint32_t*>(scratch_->data()) + chain_bytes / 4;
  }

  /// `make_writer()` is called with the loop cut down to each piece.
  template <class Program, class MakeWriter>
  void evaluate(const Program& program, const MakeWriter& make_writer, const compaction_counts& counts) {
    counts_ = counts;
    for_each_launch([&](const compaction_piece& piece) {
      const evaluator<Program> condition(program, nest_);
      const bool rows_aligned = piece.columns == nest_.size() || piece.columns % condition.length == 0;
      if (rows_aligned && condition.is_dense_from(condition.first_input)) {
        queue(marker<Program, access::dense>{condition, rereads_ && piece.columns == nest_.size()}, make_writer(),
              piece);
      } else {
        queue(marker<Program, access::strided>{condition}, make_writer(), piece);
      }
    });
  }

  template <class Sink>
  void replay(const std::uint32_t* bits, const Sink& sink) {
    for_each_launch([&](const compaction_piece& piece) { queue(replayer{bits}, writer<Sink>(sink, nest_), piece); });
  }

 private:
  [[nodiscard]] std::int64_t tile_length() const { return std::int64_t{32} * threads_ * words_per_thread_; }

  template <class Visit>
  void for_each_launch(const Visit& visit) {
    std::int64_t first_tile = 0;
    std::int64_t tiles_before = 0;
    for_each_piece(nest_, max_kernel_steps, [&](std::int64_t first_step) {
      const std::int64_t columns = lesser(nest_.size(), row_length_);
      const std::int64_t tiles_per_row = divide_up(columns, tile_length());
      const std::int64_t tiles = nest_.size() / columns * tiles_per_row;
      if (first_step % row_length_ == 0) tiles_before = 0;
      visit(compaction_piece{static_cast<std::uint32_t>(words_per_thread_), static_cast<std::uint32_t>(columns),
                             divider(tiles_per_row), static_cast<std::uint32_t>(tiles), first_tile,
                             first_step / row_length_, first_step % row_length_, tiles_before, row_length_, chain_,
                             counts_});
      first_tile += tiles;
      tiles_before += tiles;
    });
  }

  template <class Marker, class Writer>
  void queue(const Marker& marks, const Writer& results, const compaction_piece& piece) const {
    const auto shared_bytes =
        sizeof(compaction_notes) +
        static_cast<std::size_t>(tile_length() / 8 + threads_ / warp_size * Writer::staging_bytes);
    launch(op_, device_, &compaction_kernel<Marker, Writer>, {piece.tiles, threads_, shared_bytes}, marks, results,
           piece);
  }

  const char* op_;
  gpu device_;
  loop& nest_;
  std::int64_t row_length_;
  bool rereads_;
  int threads_ = 0;
  int words_per_thread_ = 1;
  std::int64_t tiles_ = 0;
  storage_ptr<gpu> scratch_;
  decoupled_lookback chain_;
  compaction_counts counts_;
};

}  // namespace gpu_backend

/// Compacts each row of a loop that is not empty. Does not wait. Unless there is one row, axes 0 and 1 are not merged.
template <class Program, class Sink>
void compact_into(const char* op, const gpu& device, loop& nest, const Program& condition, std::int64_t row_length,
                  const Sink& sink, const compaction_counts& counts) {
  gpu_backend::compaction_plan plan(op, device, nest, row_length, type_list<gpu_backend::writer<Sink>>{},
                                    gpu_backend::writer<Sink>::picks_values);
  plan.allocate_scratch(false);
  plan.evaluate(condition, [&] { return gpu_backend::writer<Sink>(sink, nest); }, counts);
}

/// Compacts a loop of one row that is not empty into `make_sink(capacity)`, and waits for the count.
template <class Program, class MakeSink>
std::int64_t compact(const char* op, const gpu& device, loop& nest, const Program& condition,
                     const MakeSink& make_sink) {
  const device_scope scope(op, device);
  refuse_capture(op, device);
  awaited_count total(op);
  gpu_backend::compaction_plan plan(op, device, nest, nest.size(),
                                    type_list<gpu_backend::writer<decltype(make_sink(0))>>{}, false);
  if (plan.is_one_tile()) {  // room for every step costs less than a second launch
    compact_into(op, device, nest, condition, nest.size(), make_sink(nest.size()), {total.place()});
    return total.get(op, device);
  }
  std::uint32_t* bits = plan.allocate_scratch(true);
  plan.evaluate(condition, [&] { return gpu_backend::bit_writer{bits}; }, {total.place()});
  const std::int64_t count = total.get(op, device);
  const auto sink = make_sink(count);
  if (count != 0) plan.replay(bits, sink);
  return count;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
