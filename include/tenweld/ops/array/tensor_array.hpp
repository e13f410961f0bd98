#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "tenweld/base/new_shared.hpp"
#include "tenweld/ops/array/options.hpp"
#include "tenweld/ops/array/reads.hpp"
#include "tenweld/ops/array/state.hpp"
#include "tenweld/ops/array/writes.hpp"
#include "tenweld/ops/elementwise/transfer.hpp"

namespace tenweld::inline v1 {

/// Numbered slots for tensors of one rank, as TensorFlow's TensorArray. Many threads may use one, and no call waits for
/// the GPU. A call that throws has changed nothing.
///
/// What it hands out is a read-only snapshot on its own stream, which later writes, growth and its destruction never
/// change. What it is given may be on any stream of its GPU, and is converted as by `cast`.
template <element T, int ElementRank, device_tag Device = cpu>
class tensor_array {
  static_assert(ElementRank >= 0 && ElementRank < max_rank, "tenweld: the elements of an array have rank 0 to 7.");
  using state = detail::array_state<T, ElementRank, Device>;
  using indices = std::vector<std::int64_t>;

 public:
  using value_type = T;
  using device_type = Device;
  using options = array_options<ElementRank>;
  using element_view = view<const T, ElementRank, Device>;
  using stacked_view = view<const T, ElementRank + 1, Device>;

  /// Touches no device. Throws shape_error for a negative size or extent.
  explicit tensor_array(detail::list_entry size, const options& chosen = {}, const Device& device = {})
      : state_(detail::new_shared<state>(size.value, chosen, device)) {
    constexpr const char* op = "tensor_array";
    if (size.value < 0) detail::fail<shape_error>(op, "the size is ", size.value, "; sizes start at 0");
    if (const auto& shape = chosen.element_shape.value) detail::check_shape(op, *shape, sizeof(T));
  }

  [[nodiscard]] std::int64_t size() const {
    const std::lock_guard guard(alive("tensor_array::size").root.lock);
    return state_->root.size;
  }

  [[nodiscard]] const Device& device() const { return alive("tensor_array::device").device; }

  /// Evaluates `element` straight into the slot. Throws index_error for a negative index, or one past the end unless
  /// `dynamic_size`; state_error for a refused rewrite; and shape_error for another shape unless `ragged`.
  template <operand_like Element, class = impl::configuration>
  void write(detail::list_entry index, const Element& element) {
    store<ElementRank>("tensor_array::write", element, [&](auto& array, const char* op, const auto& shape) {
      return impl::array_write(op, array, {1, index.value}, shape);
    });
  }

  /// `write(size(), element)`, as one step.
  template <operand_like Element, class = impl::configuration>
  void push_back(const Element& element) {
    store<ElementRank>("tensor_array::push_back", element, [&](auto& array, const char* op, const auto& shape) {
      return impl::array_write(op, array, {1, array.root.size}, shape);
    });
  }

  /// Writes row i to slot i, and keeps any later slots.
  template <tensor_like Rows, class = impl::configuration>
  void unstack(const Rows& rows) {
    store<ElementRank + 1>("tensor_array::unstack", rows, [&](auto& array, const char* op, const auto& shape) {
      return impl::array_write(op, array, {shape[0]}, detail::without_first(shape));
    });
  }

  /// Writes row k to slot `slots[k]`, in order.
  template <tensor_like Rows, class = impl::configuration>
  void scatter(const indices& slot_ids, const Rows& rows) {
    store<ElementRank + 1>("tensor_array::scatter", rows, [&](auto& array, const char* op, const auto& shape) {
      if (shape[0] != std::ssize(slot_ids)) {
        detail::fail<shape_error>(op, "there are ", slot_ids.size(), " indices for shape ", shape,
                                  "; give one for each row");
      }
      return impl::array_write(op, array, detail::listed_slots(slot_ids), detail::without_first(shape));
    });
  }

  /// Cuts the first axis, and writes the next `lengths[i]` rows to slot i. Every slot needs a piece.
  template <tensor_like Rows, class = impl::configuration>
  void split(const Rows& rows, const indices& lengths) {
    if constexpr (impl::has_an_axis<ElementRank>()) {
      store<ElementRank>("tensor_array::split", rows, [&](auto& array, const char* op, const auto& shape) {
        detail::check_split(op, lengths, shape[0], array.root.size);
        return impl::array_write(op, array, {std::ssize(lengths)}, shape,
                                 lengths.empty() ? shape.data() : lengths.data());
      });
    }
  }

  /// An unwritten slot gives zeros. Throws state_error if their shape is unknown or the slot was cleared, and
  /// index_error for an index that is negative or past the end.
  template <class = impl::configuration>
  element_view read(detail::list_entry index) const {  // NOLINT(modernize-use-nodiscard): it may be called to clear
    return snapshot("tensor_array::read",
                    [&](auto& array, const char* op) { return impl::read_slot(op, array, index.value); });
  }

  // These never clear, and throw as `read` does for any of their slots.

  /// All elements, along a new first axis. Unless the array is ragged, it copies at most what was written since
  /// the last stack, or everything if older snapshots still share its memory.
  template <class = impl::configuration>
  [[nodiscard]] stacked_view stack() const {
    return snapshot("tensor_array::stack", [](auto& array, const char* op) { return impl::stack_slots(op, array); });
  }

  template <class = impl::configuration>
  [[nodiscard]] stacked_view gather(const indices& slot_ids) const {
    return snapshot("tensor_array::gather", [&](auto& array, const char* op) {
      return impl::gather_slots(op, array, detail::listed_slots(slot_ids));
    });
  }

  /// All elements, joined along their first axis.
  template <class = impl::configuration>
  [[nodiscard]] element_view concat() const {
    if constexpr (impl::has_an_axis<ElementRank>()) {
      return snapshot("tensor_array::concat",
                      [](auto& array, const char* op) { return impl::concat_slots(op, array); });
    }
  }

  /// The companion for gradients, which lives as long as this array and follows its size and shapes. Its writes add
  /// up, and its unwritten slots are zeros. If `ragged`, a write throws state_error where the slot has no shape yet.
  tensor_array& grad() {
    const std::lock_guard guard(alive("tensor_array::grad").root.lock);
    if (!gradient_) {
      const options adding{.ragged = state_->options.ragged, .on_rewrite = rewrite::accumulate};
      auto companion = std::make_unique<tensor_array>(0);
      companion->state_ = detail::new_shared<state>(0, adding, state_->device, state_);
      gradient_ = std::move(companion);
    }
    return *gradient_;
  }

 private:
  state& alive(const char* op) const {
    if (!state_) detail::fail<state_error>(op, "the array was moved from; assign another to it first");
    return *state_;
  }

  template <class Action>
  auto locked(const char* op, const Action& action) const {
    const std::lock_guard guard(alive(op).root.lock);
    if constexpr (impl::can_compute<Device>()) {
      detail::order_after(op, state_->device, state_->device);  // cudaStreamPerThread is another stream on each thread
      return action(*state_, op);
    }
  }

  /// `locked` for an action that gives a snapshot. A graph that is being captured keeps it, whoever's kernel reads it.
  template <class Action>
  auto snapshot(const char* op, const Action& action) const {
    return locked(op, [&](auto& array, const char* /*op*/) {
      auto elements = action(array, op);
      detail::footprint<Device>(op, array.device).reads(impl::bytes_of(elements));
      return elements;
    });
  }

  /// `plan(array, op, shape)` makes the array_write for a source of that shape.
  template <int Rank, class Source, class Plan>
  void store(const char* op, const Source& source, const Plan& plan) {
    constexpr bool rank_fits = rank_of<Source> == Rank;
    static_assert(rank_fits,
                  "tenweld: write, push_back and split take the rank of an element, and unstack and scatter one more.");
    if constexpr (rank_fits && impl::on_one_device<element_view, Source>()) {
      if constexpr (impl::has_pending_inputs<Source>) {  // such an op works on its own operands' stream
        if (!impl::same_place(source.device(), device())) return store<Rank>(op, eval(source), plan);
      }
      const auto values = impl::as_expression(op, impl::as_tensor_like(source, alive(op).device));
      locked(op, [&](auto& array, const char*) { plan(array, op, values.shape()).run(values); });
    }
  }

  std::shared_ptr<state> state_;
  std::unique_ptr<tensor_array> gradient_;
};

}  // namespace tenweld::inline v1
