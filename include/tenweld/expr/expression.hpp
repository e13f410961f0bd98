// An expression: a table of operands, all of one shape, and a term that turns their elements into a value.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "tenweld/base/device.hpp"
#include "tenweld/expr/terms.hpp"
#include "tenweld/layout/loop.hpp"
#include "tenweld/layout/reindex.hpp"
#include "tenweld/layout/shape.hpp"
#include "tenweld/tensor/concepts.hpp"
#include "tenweld/tensor/storage.hpp"

namespace tenweld::inline v1 {
namespace detail {

template <int Rank>
[[gnu::always_inline]] inline shape_t<Rank> broadcast_strides(int_list shape, int_list strides) {
  shape_t<Rank> result{};
  for (int axis = 0; axis < shape.size(); ++axis) {
    result.end()[axis - shape.size()] = shape[axis] == 1 ? 0 : strides[axis];
  }
  return result;
}

/// An operand of an expression, already broadcast to its shape.
template <int Rank, class Device>
struct leaf {
  std::shared_ptr<const void> owner;  ///< storage, or the recipe of a pending input
  const std::byte* data;
  std::int64_t element_size;
  shape_t<Rank> strides;
  indirection reach;

  /// All but the owner, from an operand that broadcasts to the expression's shape.
  [[gnu::always_inline]] void set(const void* first, std::int64_t size, int_list shape, int_list steps,
                                  const indirection& beyond) {
    data = static_cast<const std::byte*>(first);
    element_size = size;
    strides = broadcast_strides<Rank>(shape, steps);
    reach = {beyond.indirect, beyond.below, beyond.above};
  }

  /// Only if it is not pending.
  void note_read() const noexcept {
    if (owner) static_cast<const storage<Device>*>(owner.get())->note_read();
  }
};

template <class X, class Device>
concept located_on = tensor_like<X> && std::same_as<device_t<X>, Device>;

template <operand_like X>
int_list shape_of([[maybe_unused]] const X& x) {
  if constexpr (number<X>) {
    return {nullptr, 0};
  } else {
    return x.shape();
  }
}

/// The first operand that is more than a number.
template <class X, class... Rest>
constexpr const auto& first_tensor(const X& x, const Rest&... rest) {
  if constexpr (tensor_like<X>) {
    return x;
  } else {
    return first_tensor(rest...);
  }
}

/// Where an op on these operands runs. Throws state_error for mixed ordinals or streams.
template <class... Xs>
auto device_for(const char* op, const Xs&... xs) {
  auto device = first_tensor(xs...).device();
  const auto include = [&]<class X>(const X& x) {
    if constexpr (tensor_like<X>) {
      if (x.device() != device) [[unlikely]]
        device = common_device(op, device, x.device());
    }
  };
  (include(xs), ...);
  return device;
}

/// Writes the leaves of `x` at `next`, and advances it. It takes them from an expression that is about to die.
/// Those at `next` have no owners yet, so no code is needed to release any.
template <int Rank, class Device, operand_like X>
[[gnu::always_inline]] inline void append_leaves([[maybe_unused]] const char* op, [[maybe_unused]] X&& x,
                                                 [[maybe_unused]] leaf<Rank, Device>*& next) {
  if constexpr (stored<X>) {
    x.check_has_elements(op);
    std::construct_at(&next->owner, x.owner());
    next++->set(x.unwatched_data(), sizeof(value_t<X>), x.shape(), x.strides(), {});
  } else if constexpr (lazy<X>) {
    const auto shape = x.shape();
    for (auto& own : TENWELD_FORWARD(x).unwatched_leaves()) {
      std::construct_at(&next->owner, std::move(own.owner));
      next++->set(own.data, own.element_size, shape, own.strides, own.reach);
    }
  }
}

/// An expression without its term. Terms are many and these are few, so what is done with one is compiled out of line,
/// and a new expression costs the compiler little more than a call.
template <int Count, int Rank, class Device>
class operand_table : public lazy_base {
 public:
  using device_type = Device;
  using leaf_table = std::array<leaf<Rank, Device>, Count>;
  static constexpr int rank = Rank;

  operand_table(leaf_table&& leaves, const shape_t<Rank>& shape, const Device& device)
      : leaves_(std::move(leaves)), shape_(shape), device_(device) {}

  /// The leaves of `xs` in order. Throws shape_error unless they broadcast, and what `device_for` does.
  template <operand_like... Xs>
  [[gnu::noinline]] operand_table(const char* op, Xs&&... xs) : device_(device_for(op, xs...)) {
    const int_list first = first_tensor(xs...).shape();
    if (((number<Xs> || same_values(shape_of(xs), first)) && ...)) [[likely]] {
      for (int axis = 0; axis < Rank; ++axis) shape_.data()[axis] = first[axis];
    } else {
      const int_list shapes[] = {shape_of(xs)...};
      broadcast_shapes(op, shapes, sizeof...(Xs), shape_.data(), Rank);
    }
    leaf<Rank, Device>* next = leaves_.data();
    (append_leaves(op, static_cast<Xs&&>(xs), next), ...);
  }

  operand_table(const operand_table&) = default;
  operand_table(operand_table&&) noexcept = default;
  operand_table& operator=(const operand_table&) = delete;
  ~operand_table() = default;

  [[nodiscard]] const shape_t<Rank>& shape() const noexcept { return shape_; }
  [[nodiscard]] const Device& device() const noexcept { return device_; }

  /// Only if no input is pending, so that each owner is storage.
  [[nodiscard]] const leaf_table& leaves() const noexcept {
    for (const leaf<Rank, Device>& own : leaves_) own.note_read();
    return leaves_;
  }
  [[nodiscard]] const leaf_table& unwatched_leaves() const& noexcept { return leaves_; }
  [[nodiscard]] leaf_table&& unwatched_leaves() && noexcept { return std::move(leaves_); }

 private:
  leaf_table leaves_;
  shape_t<Rank> shape_;
  Device device_;
};

/// An operand without its term or its value: an expression's table, a tensor or view as it is, or 0 for a number.
template <operand_like X>
[[gnu::always_inline]] inline decltype(auto) without_term([[maybe_unused]] X&& x) {
  if constexpr (lazy<X>) {
    return TENWELD_FORWARD(x).table();
  } else if constexpr (stored<X>) {
    return static_cast<const std::remove_reference_t<X>&>(x);
  } else {
    return 0;
  }
}

}  // namespace detail

/// Lazy elementwise math. It keeps its operands' storage alive, and reads them when it is evaluated.
template <class Term, int Rank, device_tag Device>
class expression : public detail::lazy_base {
  static_assert(Rank <= max_rank, "tenweld: the rank must be 0 to 8.");

  using table_type = detail::operand_table<Term::inputs::size, Rank, Device>;

 public:
  using value_type = typename Term::value_type;
  using device_type = Device;
  using term_type = Term;
  using leaf_table = typename table_type::leaf_table;
  static constexpr int rank = Rank;

  expression(const Term& term, leaf_table&& leaves, const shape_t<Rank>& shape, const Device& device)
      : term_(term), table_(std::move(leaves), shape, device) {}

  /// `xs` are `without_term`.
  template <class... Xs>
  [[gnu::always_inline]] expression(const char* op, const Term& term, Xs&&... xs)
      : term_(term), table_(op, static_cast<Xs&&>(xs)...) {}

  expression(const expression&) = default;
  expression(expression&&) noexcept = default;
  expression& operator=(const expression&) = delete;  // an expression has no elements to write: eval it first
  ~expression() = default;

  [[nodiscard]] const shape_t<Rank>& shape() const noexcept { return table_.shape(); }
  [[nodiscard]] std::int64_t size() const noexcept { return detail::element_count(shape()); }
  [[nodiscard]] const Device& device() const noexcept { return table_.device(); }

  [[nodiscard]] const Term& term() const noexcept { return term_; }
  [[nodiscard]] const table_type& table() const& noexcept { return table_; }
  [[nodiscard]] table_type&& table() && noexcept { return std::move(table_); }
  [[nodiscard]] const leaf_table& leaves() const noexcept {
    note_reads(typename Term::recipes{});
    return unwatched_leaves();
  }
  /// For ops that read no element, and hand the leaves on. See tensor/stand_in.hpp.
  [[nodiscard]] const leaf_table& unwatched_leaves() const& noexcept { return table_.unwatched_leaves(); }
  [[nodiscard]] leaf_table&& unwatched_leaves() && noexcept { return std::move(table_).unwatched_leaves(); }

 private:
  /// The owner of a leaf without a recipe is storage.
  template <class... Recipes>
  void note_reads(detail::type_list<Recipes...> /*all*/) const noexcept {
    [[maybe_unused]] std::size_t slot = 0;
    (((std::is_void_v<Recipes> ? unwatched_leaves()[slot].note_read() : void()), ++slot), ...);
  }

  Term term_;
  table_type table_;
};

inline namespace TENWELD_CONFIG {
namespace impl {

/// The term that gives the elements of a tensor, view or expression.
template <tensor_like X>
auto term_of([[maybe_unused]] const X& x) {
  if constexpr (lazy<X>) {
    return x.term();
  } else {
    return input<value_t<X>>{};
  }
}

template <stored X>
byte_span bytes_of(const X& x) {
  return span_of(x.data(), sizeof(value_t<X>), x.shape(), x.strides());
}

/// Guards an op's body, so that mixed devices give one short error.
template <class... Xs>
constexpr bool on_one_device() {
  constexpr bool same_device = !((located_on<Xs, cpu> || ...) && (located_on<Xs, gpu> || ...));
  static_assert(same_device, "tenweld: the operands mix cpu and gpu. Move one with to(x, device).");
  return same_device;
}

/// Writes the operands that `x` reads at `next`, and advances it.
template <operand_like X>
[[gnu::flatten]] void append_operands([[maybe_unused]] const char* op, [[maybe_unused]] const X& x,
                                      [[maybe_unused]] operand*& next) {
  if constexpr (stored<X>) {
    x.check_has_elements(op);
    next++->set(x.data(), sizeof(value_t<X>), x.shape(), x.strides());
  } else if constexpr (lazy<X>) {
    for (const auto& leaf : x.leaves()) {
      next++->set(leaf.data, static_cast<std::size_t>(leaf.element_size), x.shape(), leaf.strides, leaf.reach);
    }
  }
}

/// The storage of a leaf that is not pending; null for the caller's own memory.
template <int Rank, class Device>
const storage<Device>* storage_of(const leaf<Rank, Device>& x) {
  return static_cast<const storage<Device>*>(x.owner.get());
}

/// Roughly how many bytes nothing holds but `x`, which has no pending inputs, and `others` more holders.
template <lazy X>
std::size_t temporary_bytes(const X& x, long others = 0) {
  std::size_t bytes = 0;
  for (const auto& own : x.leaves()) {
    long holders = own.owner.use_count() - others;
    if (!own.owner || holders > std::ssize(x.leaves())) continue;
    for (const auto& other : x.leaves()) holders -= other.owner == own.owner ? 1 : 0;
    bytes += holders == 0 ? storage_of(own)->bytes() : 0;
  }
  return bytes;
}

/// The expression of `term`, whose inputs are those of `xs` in order. Throws shape_error unless they broadcast.
template <class Term, class... Xs>
auto make_expression(const char* op, const Term& term, Xs&&... xs) {
  using device = std::conditional_t<(located_on<Xs, gpu> || ...), gpu, cpu>;
  return expression<Term, largest(0, rank_of<Xs>...), device>(op, term, without_term(static_cast<Xs&&>(xs))...);
}
// A number beside one other operand needs no table of its own.
template <class Term, tensor_like X, number Number>
auto make_expression(const char* op, const Term& term, X&& x, Number&& /*constant*/) {
  return expression<Term, rank_of<X>, device_t<X>>(op, term, without_term(static_cast<X&&>(x)));
}
template <class Term, number Number, tensor_like X>
auto make_expression(const char* op, const Term& term, Number&& /*constant*/, X&& x) {
  return expression<Term, rank_of<X>, device_t<X>>(op, term, without_term(static_cast<X&&>(x)));
}

}  // namespace impl
}  // namespace TENWELD_CONFIG
}  // namespace tenweld::inline v1
