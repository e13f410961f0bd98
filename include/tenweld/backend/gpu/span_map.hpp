// A list for each stretch of addresses.
#pragma once

#include "tenweld/layout/loop.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>

namespace tenweld::inline v1::detail {

/// `List` is copyable and has `empty()`. Every address starts with an empty one, which takes no room.
template <class List>
class span_map {
 public:
  [[nodiscard]] bool empty() const { return stretches_.empty(); }
  /// How many stretches have lists that are not empty.
  [[nodiscard]] std::size_t size() const { return stretches_.size(); }

  /// Calls `visit(list)` for each stretch that meets the span and whose list is not empty.
  template <class Visit>
  void for_each(byte_span span, const Visit& visit) const {
    if (span.begin >= span.end) return;
    for (auto at = stretches_.upper_bound(span.begin); at != stretches_.end() && at->second.begin < span.end; ++at) {
      visit(at->second.list);
    }
  }

  /// Calls `change(list)` on stretches that make up exactly the span.
  template <class Change>
  void update(byte_span span, const Change& change) {
    if (span.begin >= span.end) return;
    cut_at(span.begin);
    cut_at(span.end);
    for (std::intptr_t done = span.begin; done < span.end;) {
      auto at = stretches_.upper_bound(done);
      const std::intptr_t next = at == stretches_.end() ? span.end : lesser(at->second.begin, span.end);
      if (next > done) at = stretches_.emplace_hint(at, next, stretch{done, {}});
      done = at->first;
      change(at->second.list);
      if (at->second.list.empty()) stretches_.erase(at);
    }
  }

  /// Calls `change(first_address, list)` for each stretch whose list is not empty.
  template <class Change>
  void update_all(const Change& change) {
    for (auto at = stretches_.begin(); at != stretches_.end();) {
      change(address_of(at->second.begin), at->second.list);
      at = at->second.list.empty() ? stretches_.erase(at) : std::next(at);
    }
  }

 private:
  struct stretch {
    std::intptr_t begin;
    List list;
  };

  void cut_at(std::intptr_t address) {
    const auto at = stretches_.upper_bound(address);
    if (at == stretches_.end() || at->second.begin >= address) return;
    stretches_.emplace_hint(at, address, at->second);
    at->second.begin = address;
  }

  std::map<std::intptr_t, stretch> stretches_;  // by their ends
};

}  // namespace tenweld::inline v1::detail

#endif
