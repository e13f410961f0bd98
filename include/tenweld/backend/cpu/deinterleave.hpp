// Reads interleaved channels, and reversed rows, with shuffles.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/backend/cpu/simd/bulk.hpp"
#include "tenweld/backend/cpu/simd/dispatch.hpp"
#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/base/tuple.hpp"
#include "tenweld/layout/plane.hpp"
#include "tenweld/layout/shape.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host {

#if defined(__x86_64__)

/// How far ahead to fetch when reading every Step-th element of rows that lie apart.
template <int Size, int Step>
std::int64_t read_ahead(const plane& from, std::int64_t rows, std::int64_t columns) {
  const bool short_rows = rows > 1 && columns * magnitude(Step) * Size <= cpu_tuning::prefetch_bytes;
  return short_rows ? cpu_tuning::prefetch_rows * from.row_stride : Step * cpu_tuning::staged_bytes_ahead;
}

/// Copies every Step-th element of Size bytes.
template <int Size, int Step>
class channel_reader {
 public:
  /// Returns how many columns it copied.
  [[gnu::flatten]] TENWELD_AVX2 static std::int64_t copy(plane to, plane from, std::int64_t rows,
                                                         std::int64_t columns) {
    // Unless it reads every byte, the last element is left over, because its register would reach past the end.
    const bool every_channel = Step > 0 && rows == Step && from.row_stride == Size;
    const std::int64_t count = every_channel || Step == -1 ? columns : columns - 1;
    const std::int64_t ahead = read_ahead<Size, Step>(from, every_channel ? 1 : rows, columns);
    if (every_channel) {
      copy_channels(to, from.data, count, ahead, indices_below<reads>{}, indices_below<reads>{});
    } else {
      for (std::int64_t row = 0; row < rows; ++row) {
        copy_channels(to.from(row, 0), from.at(row, 0), count, ahead, indices<0>{}, indices_below<reads>{});
      }
    }
    return count;
  }

 private:
  static constexpr int reads = magnitude(Step);
  static constexpr int first_byte = Step < 0 ? Size - 16 : 0;

  /// For each channel and each 16 bytes that are read: which of them are among the 16 that are written.
  struct pick_table {
    std::int8_t picks[reads][reads][32] = {};

    constexpr pick_table() {
      for (int channel = 0; channel < reads; ++channel) {
        for (int i = 0; i < 32 * reads; ++i) {
          const int source = (i % 16 / Size * Step + channel) * Size + i % Size - first_byte;
          picks[channel][i / 32][i % 32] = static_cast<std::int8_t>(source / 16 == i / 32 ? source % 16 : -1);
        }
      }
    }
  };

  template <int Channel, int... Reads>
  TENWELD_AVX2 static simd::bytes32 channel_of(const simd::bytes32* read, indices<Reads...> /*all*/) {
    static constexpr pick_table table;
    return simd::bytes32((*simd::shuffle_halves(read[Reads], simd::bytes32::load(table.picks[Channel][Reads])) | ...));
  }

  template <int... Channels, int... Reads>
  TENWELD_AVX2 static void copy_channels(plane to, const std::byte* from, std::int64_t count, std::int64_t ahead,
                                         indices<Channels...> /*wanted*/, indices<Reads...> all) {
    std::byte* target = to.data;
    std::byte* const last = target + count * Size - 32;
    for (from += first_byte;; target = last) {
      do {
        simd::prefetch(from, ahead);
        const simd::bytes32 read[] = {simd::load_halves(from + 16 * Reads, from + 16 * (Step + Reads))...};
        (channel_of<Channels>(read, all).store(target + Channels * to.row_stride), ...);
        from += 32 * Step;
        target += 32;
      } while (target <= last);
      if (target == last + 32) return;
      from -= (target - last) * Step;  // the last register overlaps the one before
    }
  }
};

/// Copies rows that run backward, of elements of 4 or 8 bytes: one permutation reverses a register of those.
template <int Size>
struct row_reverser {
  /// Returns how many columns it copied: all, or none if they do not fill a register.
  using signature = std::int64_t(const plane&, const plane&, std::int64_t, std::int64_t);

  template <class Isa>
  TENWELD_INLINE static std::int64_t run([[maybe_unused]] const plane& to, [[maybe_unused]] const plane& from,
                                         [[maybe_unused]] std::int64_t rows, [[maybe_unused]] std::int64_t columns) {
    if constexpr (Isa::has_permute) {
      if (columns * Size >= Isa::bytes) {
        copy<Isa>(to, from, rows, columns, indices_below<Isa::bytes / 4>{});
        return columns;
      }
    }
    return 0;
  }

 private:
  template <class Isa, int... Lanes>
  TENWELD_INLINE static void copy(plane to, plane from, std::int64_t rows, std::int64_t columns,
                                  indices<Lanes...> /*all*/) {
    using words = simd::reg<std::uint32_t, sizeof...(Lanes)>;
    // Reverses the elements, and keeps the words of each in order.
    static constexpr std::uint32_t mirrored[] = {(Lanes ^ ((Isa::bytes - Size) / 4))...};
    const words order = words::load(mirrored);
    const std::int64_t ahead = read_ahead<Size, -1>(from, rows, columns);
    const std::int64_t last = columns * Size - Isa::bytes;
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::byte* const source = from.at(row, 0) + Size - Isa::bytes;
      std::byte* const target = to.at(row, 0);
      for (std::int64_t offset = 0; offset < last; offset += Isa::bytes) {
        simd::prefetch(source - offset, ahead);
        Isa::permute(words::load(source - offset), order).store(target + offset);
      }
      Isa::permute(words::load(source - last), order).store(target + last);
    }
  }
};

#endif

/// Copies as many leading columns into contiguous rows as the strides and the CPU allow, and returns that number.
template <int Size>
std::int64_t deinterleave([[maybe_unused]] plane to, [[maybe_unused]] plane from, [[maybe_unused]] std::int64_t rows,
                          [[maybe_unused]] std::int64_t columns) {
#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
  if (columns <= 32 / Size || simd::vector_bytes() < simd::avx2::bytes) return 0;
  if constexpr (Size < 4) {
    if (from.column_stride == -Size) return channel_reader<Size, -1>::copy(to, from, rows, columns);
  } else if (from.column_stride == -Size) {
    const int bytes = columns * Size >= simd::vector_bytes() ? simd::vector_bytes() : simd::avx2::bytes;
    return simd::dispatch<row_reverser<Size>>(bytes)(to, from, rows, columns);
  }
  if constexpr (Size <= 4) {
    if (from.column_stride == 2 * Size) return channel_reader<Size, 2>::copy(to, from, rows, columns);
    if (from.column_stride == 3 * Size) return channel_reader<Size, 3>::copy(to, from, rows, columns);
    if (from.column_stride == 4 * Size) return channel_reader<Size, 4>::copy(to, from, rows, columns);
  }
#endif
  return 0;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host
