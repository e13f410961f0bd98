// Reads a row at positions that are the same for many rows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "tenweld/backend/cpu/simd/dispatch.hpp"
#include "tenweld/layout/shape.hpp"
#include "tenweld/ops/layers/tuning.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host {

/// Where each register of results lies within one register of the source, as when upsampling, it is one permutation.
template <class Word>
class picker {
 public:
  /// Picks `items` of `words` each, at most `layer_tuning::segment` words in all, from rows of `length` items.
  template <class PlaceOf>
  picker(std::int64_t items, std::int64_t words, std::int64_t length, const PlaceOf& place_of) : count_(items * words) {
    for (std::int64_t item = 0; item < items; ++item) {
      const std::int64_t first = place_of(item) * words;
      for (std::int64_t word = 0; word < words; ++word) places_[item * words + word] = first + word;
    }
    if constexpr (sizeof(Word) == 4) {
      for (int bytes = simd::vector_bytes(); bytes > 16 && permute_ == nullptr; bytes /= 2) {
        if (find_lanes(bytes / 4, length * words)) permute_ = simd::dispatch<permuting>(bytes);
      }
    }
  }

  /// Returns whether it also wrote the results `twin` bytes on, unless that is 0. It does where that is nearly free.
  bool operator()(void* out, const void* row, std::int64_t twin = 0) const {
    if (permute_ != nullptr) {
      permute_(*this, static_cast<std::byte*>(out), static_cast<const std::byte*>(row), twin);
      return twin != 0;
    }
    pick_runs<1>(out, row);
    return false;
  }

  /// Picks the `Words` from each place on.
  template <int Words>
  void pick_runs(void* out, const void* row) const {
    const std::int64_t count = count_;
    const auto pick = [&](std::int64_t i) {
      std::memcpy(static_cast<std::byte*>(out) + i * Words * size,
                  static_cast<const std::byte*>(row) + places_[i] * size, Words * size);
    };
    std::int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
      pick(i);
      pick(i + 1);
      pick(i + 2);
      pick(i + 3);
    }
    for (; i < count; ++i) pick(i);
  }

 private:
  static constexpr std::int64_t size = sizeof(Word);

  struct permuting {
    using signature = void(const picker&, std::byte*, const std::byte*, std::int64_t);

    template <class Isa>
    TENWELD_INLINE static void run([[maybe_unused]] const picker& table, [[maybe_unused]] std::byte* to,
                                   [[maybe_unused]] const std::byte* from, [[maybe_unused]] std::int64_t twin) {
      if constexpr (Isa::has_permute) {
        constexpr std::int64_t lanes = Isa::bytes / 4;
        using words = simd::full_reg<std::uint32_t, Isa>;
        const std::int64_t count = table.count_;
        for (std::int64_t i = 0; i < count; i += lanes) {
          const words nearby = words::load(from + table.starts_[i / lanes] * size);
          const words picked = Isa::permute(nearby, words::load(table.lanes_ + i));
          std::byte* const place = to + lesser(i, count - lanes) * size;
          picked.store(place);
          if (twin != 0) picked.store(place + twin);
        }
      }
    }
  };

  /// The last register overlaps the one before it.
  bool find_lanes(std::int64_t lanes, std::int64_t length) {
    if (count_ < lanes || length < lanes) return false;
    for (std::int64_t i = 0; i < count_; i += lanes) {
      const std::int64_t* const own = places_ + lesser(i, count_ - lanes);
      std::int64_t start = length - lanes;
      for (int lane = 0; lane < lanes; ++lane) start = lesser(start, own[lane]);
      starts_[i / lanes] = start;
      for (int lane = 0; lane < lanes; ++lane) {
        if (own[lane] - start >= lanes) return false;
        lanes_[i + lane] = static_cast<std::uint32_t>(own[lane] - start);
      }
    }
    return true;
  }

  std::int64_t count_;
  typename permuting::signature* permute_ = nullptr;
  std::int64_t places_[layer_tuning::segment];
  std::int64_t starts_[layer_tuning::segment / 8];
  std::uint32_t lanes_[layer_tuning::segment];
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host
