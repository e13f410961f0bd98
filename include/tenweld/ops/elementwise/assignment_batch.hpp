#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "tenweld/expr/apply.hpp"
#include "tenweld/expr/batch.hpp"
#include "tenweld/ops/elementwise/assign.hpp"
#include "tenweld/ops/elementwise/cpu/batch.hpp"
#include "tenweld/ops/elementwise/gpu/batch.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

template <tensor_like X>
decltype(auto) as_expression([[maybe_unused]] const char* op, const X& x) {
  if constexpr (lazy<X>) {
    return (x);
  } else {
    return make_expression(op, term_of(x), x);
  }
}

/// A plain number becomes an expression of rank 0 on `device`. Anything else stays as it is.
template <operand_like X, class Device>
decltype(auto) as_tensor_like(X&& x, [[maybe_unused]] const Device& device) {
  if constexpr (number<X>) {
    using T = element_of_t<X>;
    return expression<constant<T>, 0, Device>(store_term<T>(x), {}, {}, device);
  } else {
    return TENWELD_FORWARD(x);
  }
}

/// Many assignments of one type of source, run as one launch or one parallel region. Each fills row-major memory that
/// no other of them
/// reads or writes. The sources have no pending inputs.
template <element T, tensor_like Source>
class assignment_batch {
  using code = program<decltype(store_term<T>(std::declval<Source>()))>;

 public:
  explicit assignment_batch(const char* op) : op_(op) {}

  void reserve(std::size_t rows) { rows_.reserve(rows); }

  /// Keeps what `source` reads alive.
  void add(T* target, const Source& source) {
    if (source.size() == 0) return;
    const auto& x = as_expression(op_, source);
    const void** last = last_owners_.data();
    for (const auto& leaf : x.leaves()) {
      if (leaf.owner.get() != *last) owners_.push_back(leaf.owner);
      *last++ = leaf.owner.get();
    }
    rows_.emplace_back(code{{{store_term<T>(source)}}}, target, x).lengthen_last_axis();
  }

  /// Runs and forgets what was added.
  void run(const device_t<Source>& device) {
    if (rows_.empty()) return;
    const traced_op trace(op_);
    run_batch(op_, device, rows_);
    rows_.clear();
    owners_.clear();
    last_owners_ = {};
  }

 private:
  const char* op_;
  batch<code, largest(1, Source::rank)> rows_;
  std::vector<std::shared_ptr<const void>> owners_;
  std::array<const void*, code::inputs::size> last_owners_{};  // rows mostly read the same tensors
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
