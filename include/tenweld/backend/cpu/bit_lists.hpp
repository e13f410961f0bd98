// Truth values as bytes, as bits, and as lists of what they pick.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "tenweld/backend/cpu/simd/bulk.hpp"
#include "tenweld/backend/cpu/simd/dispatch.hpp"
#include "tenweld/backend/cpu/simd/vector.hpp"
#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/base/tuple.hpp"
#include "tenweld/layout/shape.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host {

/// Packs 64 bytes of 0 or 1 into each word, and returns the number of ones.
struct pack_bits {
  using signature = std::int64_t(const std::uint8_t*, std::uint64_t*, std::int64_t);

  template <class Isa>
  TENWELD_INLINE static std::int64_t run(const std::uint8_t* bytes, std::uint64_t* words, std::int64_t word_count) {
    std::int64_t ones = 0;
    for (std::int64_t i = 0; i < word_count; ++i) {
      words[i] = simd::bits_of_bytes(Isa{}, bytes + 64 * i);
      ones += __builtin_popcountll(words[i]);
    }
    return ones;
  }
};

/// For each byte, the positions of its set bits.
struct bit_position_table {
  std::uint8_t positions[256][8] = {};
  std::uint8_t counts[256] = {};

  constexpr bit_position_table() {
    for (unsigned byte = 0; byte < 256; ++byte) {
      for (std::uint8_t bit = 0; bit < 8; ++bit) {
        if ((byte >> bit & 1U) != 0) positions[byte][counts[byte]++] = bit;
      }
    }
  }
};

inline constexpr bit_position_table bit_positions{};

/// The address of the next store depends on it, so it is no load where the instruction set can count.
template <class Isa>
TENWELD_INLINE int count_of_byte(unsigned bits) {
  return Isa::bytes > 16 ? __builtin_popcount(bits) : bit_positions.counts[bits];
}

// A picker's `pick` takes the part of a word's bits that starts at bit `skipped`, and the word starts at step `first`.
// It writes `part_bits` items, of which those that the bits pick come first, and returns their number.

/// Picks `base + position`.
template <class Index>
struct position_picker {
  using item = Index;
  Index base;

  [[nodiscard]] TENWELD_INLINE Index one(std::int64_t position) const { return static_cast<Index>(base + position); }

  template <class Isa>
  static constexpr int part_bits = 8;

  template <class Isa>
  TENWELD_INLINE int pick(std::int64_t first, int skipped, unsigned bits, Index* out) const {
    constexpr int lanes = lesser<int>(Isa::bytes / sizeof(Index), 8);
    const auto start = Isa::template splat<lanes>(one(first));
    const auto offset = Isa::template splat<lanes>(static_cast<Index>(skipped));
    for (int i = 0; i < 8; i += lanes) {
      const auto positions = simd::reg<std::uint8_t, lanes>::load(bit_positions.positions[bits] + i);
      simd::reg<Index, lanes>(*start + *offset + *Isa::template resize<Index>(positions)).store(out + i);
    }
    return count_of_byte<Isa>(bits);
  }
};

/// Picks `values[position]`.
template <class Word>
struct value_picker {
  using item = Word;
  const std::byte* values;

  [[nodiscard]] TENWELD_INLINE Word one(std::int64_t position) const {
    Word value = 0;
    std::memcpy(&value, values + position * std::int64_t{sizeof(Word)}, sizeof(Word));
    return value;
  }

  template <class Isa>
  static constexpr bool compresses = Isa::has_compress && sizeof(Word) >= 4;
  template <class Isa>
  static constexpr int part_bits = compresses<Isa> ? Isa::bytes / int{sizeof(Word)} : 8;

  template <class Isa>
  TENWELD_INLINE int pick(std::int64_t first, int skipped, unsigned bits, Word* out) const {
    const std::byte* part = values + (first + skipped) * std::int64_t{sizeof(Word)};
    if constexpr (compresses<Isa>) {
      Isa::compress(simd::reg<Word, part_bits<Isa>>::load(part), bits).store(out);
      return __builtin_popcount(bits);
    } else {
      simd::pick_eight<sizeof(Word)>(Isa{}, part, bit_positions.positions[bits], out);
      return count_of_byte<Isa>(bits);
    }
  }
};

/// The truth of some steps, and how much of what they pick to write.
struct bit_list {
  const std::uint64_t* words;
  std::int64_t length;  ///< in steps
  std::int64_t count;   ///< the results to write; if the bits pick more, it must equal `room`
  std::int64_t room;    ///< the results that may be overwritten, at least `count`
  std::int64_t ahead;   ///< bytes past each result to prefetch
};

/// How far to prefetch results that start so many bytes into their output. Stores alone keep too few misses in flight
/// on some processors. A small output gains nothing, and asking for the untouched page after its end is very slow.
inline std::int64_t result_prefetch(std::int64_t bytes_before) {
  return bytes_before < cpu_tuning::cached_bytes ? 0 : cpu_tuning::result_prefetch_bytes;
}

template <class Picker>
struct pick_bits {
  using item = typename Picker::item;
  using signature = void(Picker, const bit_list&, item*);

  template <class Isa>
  TENWELD_INLINE static void run(Picker picker, const bit_list& list, item* out) {
    const auto [words, length, count, room, ahead] = list;
    item* const end = out + count;
    const auto put = [&](std::int64_t position) {
      const item value = picker.one(position);
      std::memcpy(out, &value, sizeof(value));  // the elements may be floats
    };
    // Both loops write results that may not exist, which later ones replace: a branch on that would be mispredicted.
    constexpr int part = Picker::template part_bits<Isa>;
    const std::int64_t in_parts = count > cpu_tuning::sparse_block_hits ? length & -64 : 0;
    std::int64_t first = 0;
    for (const item* const limit = out + room; first < in_parts; first += 64) {
      const std::uint64_t word = words[first >> 6];
      if (limit - out < 64 && limit - out < part + __builtin_popcountll(word)) break;
      out = pick_parts<Isa>(picker, first, word, out, ahead, indices_below<64 / part>{});
    }
    const bool are_rare = count * cpu_tuning::steps_per_rare_hit <= length;
    for (; out != end; first += 64) {
      std::uint64_t word = words[first / 64];
      const auto take_lowest = [&] {
        std::int64_t found = word != 0 ? 1 : 0;
        simd::make_opaque(found);  // or g++ branches on it
        put(first + (__builtin_ctzll(word | std::uint64_t{1} << 63) & -found));
        out += found;
        word &= word - 1;
      };
      if (!are_rare && end - out >= 2) take_lowest(), take_lowest();
      while (word != 0 && out != end) take_lowest();
    }
  }

  template <class Isa, int... Parts>
  TENWELD_INLINE static item* pick_parts(const Picker& picker, std::int64_t first, std::uint64_t word, item* out,
                                         std::int64_t ahead, indices<Parts...> /*all*/) {
    constexpr int part = 64 / sizeof...(Parts);
    ((Parts * part * sizeof(item) % 64 == 0 ? simd::prefetch(out, ahead) : void(),
      out += picker.template pick<Isa>(first, part * Parts,
                                       static_cast<unsigned_of_size<part / 8>>(word >> part * Parts), out)),
     ...);
    return out;
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host
