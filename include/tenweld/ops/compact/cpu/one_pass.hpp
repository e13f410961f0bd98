// Compaction in one pass, for one thread, a cheap condition and contiguous operands. The truth of 64 steps is a word,
// and what a few words pick is written at once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "tenweld/backend/cpu/bit_lists.hpp"
#include "tenweld/backend/cpu/line_kernel.hpp"
#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/layout/loop.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host {

inline constexpr std::int64_t word_steps = 64;

template <class Program, class Picker>
struct one_pass_compaction {
  using item = typename Picker::item;
  /// Takes the condition's inputs, at least word_steps steps, and an output with its capacity. Returns the true total.
  using signature = std::int64_t(const Program&, const operand*, std::int64_t, Picker, item*, std::int64_t);

  template <class Isa>
  TENWELD_INLINE static std::int64_t run(const Program& shared, const operand* inputs, std::int64_t length,
                                         Picker picker, item* out, std::int64_t capacity) {
    using lanes = simd::lanes<Isa, Isa::bytes / Program::widest>;
    constexpr int part = Picker::template part_bits<Isa>;
    const Program condition = shared;  // no store can alias it, so its constants stay in registers
    source<lanes> steps{};
    for (int k = 0; k < Program::inputs::size; ++k) steps.inputs[k] = inputs[k].data;
    std::int64_t total = 0;
    for (std::int64_t first = 0; first < length;) {
      // The last word overlaps the one before it, and comes by itself.
      const auto skipped = greater<std::int64_t>(first + word_steps - length, 0);
      first -= skipped;
      const std::int64_t count = lesser((length - first) / word_steps, cpu_tuning::words_picked_together);
      std::uint64_t words[cpu_tuning::words_picked_together];
      std::int64_t hits = 0;
      for (std::int64_t i = 0; i < count; ++i) {
        steps.first = first + i * word_steps;
        words[i] = word_at(condition, steps, indices_below<word_steps / lanes::count>{}) >> skipped << skipped;
        hits += __builtin_popcountll(words[i]);
      }
      if (total + hits + part > capacity) [[unlikely]] {
        pick_fitting(picker, first, words, count, out + lesser(total, capacity), out + capacity);
      } else if (hits * cpu_tuning::compaction_block > count * word_steps * cpu_tuning::sparse_block_hits) {
        pick_many<Isa>(picker, first, words, count, out + total, out + total + hits,
                       result_prefetch(total * std::int64_t{sizeof(item)}));
      } else if (hits > 0) {
        pick_few(picker, first, words, count, out + total, out + total + hits);
      }
      total += hits;
      first += count * word_steps;
    }
    return total;
  }

 private:
  template <class Lanes>
  struct source {
    template <class T>
    using value = simd::pack<T, Lanes>;

    const std::byte* inputs[Program::inputs::size + 1];
    std::int64_t first;

    template <int Slot, class T>
    [[nodiscard]] TENWELD_INLINE auto read() const {
      return simd::load_elements<T, Lanes>(inputs[Slot] + first * std::int64_t{sizeof(T)});
    }
  };

  template <int Pack, class Lanes>
  TENWELD_INLINE static auto truth_at(const Program& condition, source<Lanes> steps) {
    steps.first += Pack * Lanes::count;
    for (int k = 0; k < Program::inputs::size; ++k) {
      const std::int64_t size = element_sizes<typename Program::operands>::values[k + 1];
      if (Pack * Lanes::count * size % pack_bytes == 0)
        simd::prefetch(steps.inputs[k] + steps.first * size, cpu_tuning::prefetch_bytes);
    }
    return item_at<0>(condition.terms).template evaluate<0>(steps);
  }

  template <class Lanes, int... Packs>
  TENWELD_INLINE static std::uint64_t word_at(const Program& condition, const source<Lanes>& steps,
                                              indices<Packs...> /*all*/) {
    using isa = typename Lanes::isa;
    if constexpr (isa::has_signs) {
      return ((isa::signs(truth_at<Packs>(condition, steps).value) << Packs * Lanes::count) | ...);
    } else {
      alignas(pack_bytes) std::uint8_t truths[word_steps];
      (simd::as_elements<bool, Lanes>(truth_at<Packs>(condition, steps)).store(truths + Packs * Lanes::count), ...);
      return simd::bits_of_bytes(isa{}, truths);
    }
  }

  TENWELD_INLINE static void put_lowest(const Picker& picker, std::int64_t first, std::uint64_t& word, item* target) {
    const item value = picker.one(first + __builtin_ctzll(word | std::uint64_t{1} << 63));
    std::memcpy(target, &value, sizeof(value));  // the elements may be floats
    word &= word - 1;
  }

  TENWELD_INLINE static void pick_fitting(const Picker& picker, std::int64_t first, std::uint64_t* words,
                                          std::int64_t count, item* out, const item* end) {
    for (std::int64_t i = 0; i < count; ++i) {
      while (words[i] != 0 && out != end) put_lowest(picker, first + i * word_steps, words[i], out++);
    }
  }

  /// Whole registers overshoot the `end` of the results, and what lies there is the caller's.
  template <class Isa>
  TENWELD_INLINE static void pick_many(const Picker& picker, std::int64_t first, const std::uint64_t* words,
                                       std::int64_t count, item* out, item* end, std::int64_t ahead) {
    constexpr int part = Picker::template part_bits<Isa>;
    item kept[part];
    std::memcpy(kept, end, sizeof(kept));
    for (std::int64_t i = 0; i < count; ++i) {
      out = pick_bits<Picker>::template pick_parts<Isa>(picker, first + i * word_steps, words[i], out, ahead,
                                                        indices_below<word_steps / part>{});
    }
    std::memcpy(end, kept, sizeof(kept));
  }

  /// A word's first two are written even if they do not exist, since a branch on that would be mispredicted.
  TENWELD_INLINE static void pick_few(const Picker& picker, std::int64_t first, const std::uint64_t* words,
                                      std::int64_t count, item* out, item* end) {
    item kept[2];
    std::memcpy(kept, end, sizeof(kept));
    for (std::int64_t i = 0; i < count; ++i, first += word_steps) {
      std::uint64_t word = words[i];
      item* const own = std::exchange(out, out + __builtin_popcountll(word));
      put_lowest(picker, first, word, own);
      put_lowest(picker, first, word, own + 1);
      for (std::int64_t k = 2; word != 0; ++k) put_lowest(picker, first, word, own + k);
    }
    std::memcpy(end, kept, sizeof(kept));
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host
