// Evaluating expressions into memory.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "tenweld/backend/cpu/memory.hpp"
#include "tenweld/backend/gpu/memory.hpp"
#include "tenweld/base/tracing.hpp"
#include "tenweld/base/verbose.hpp"
#include "tenweld/expr/conversions.hpp"
#include "tenweld/expr/expression.hpp"
#include "tenweld/expr/numbers.hpp"
#include "tenweld/expr/pending.hpp"
#include "tenweld/layout/dense.hpp"
#include "tenweld/layout/overlap.hpp"
#include "tenweld/ops/elementwise/cpu/elementwise.hpp"
#include "tenweld/ops/elementwise/cpu/gathered_rows.hpp"
#include "tenweld/ops/elementwise/gpu/elementwise.hpp"
#include "tenweld/ops/elementwise/gpu/gathered_rows.hpp"
#include "tenweld/tensor/tensor.hpp"

namespace tenweld::inline v1 {

/// What `outputs` returns.
template <class... Views>
struct output_set {
  detail::tuple<Views...> views;
};

inline namespace TENWELD_CONFIG {
namespace impl {

template <element T, int Rank, class Device>
[[gnu::noinline]] tensor<T, Rank, Device> uninitialized(const char* op, const shape_t<Rank>& shape,
                                                        const Device& device) {
  check_shape(op, shape, sizeof(T));
  if constexpr (can_compute<Device>()) {
    return {allocate(device, static_cast<std::size_t>(element_count(shape)) * sizeof(T)), shape, device};
  } else {
    return {};
  }
}

/// A plain copy moves bits, so types of one size share a kernel.
template <class T>
using copy_term = input<unsigned_of_size<sizeof(T)>>;

/// The term that gives `x` to a store of T.
template <element T, operand_like X>
auto store_term([[maybe_unused]] const X& x) {
  if constexpr (number<X>) {
    return constant<T>{saturated<T>(x)};
  } else if constexpr (std::same_as<decltype(term_of(x)), input<T>>) {
    return copy_term<T>{};
  } else {
    return stored_as<T>(term_of(x));
  }
}

/// Computes into new memory and then copies, for outputs that overlap inputs.
template <class Device, class Program, class... Ts, int... Ks>
[[gnu::cold]] void run_through_temporaries(const char* op, const Device& device, loop& nest, const Program& code,
                                           type_list<Ts...> /*outputs*/, indices<Ks...> /*all*/) {
  const storage_ptr<Device> temporaries[] = {allocate(device, static_cast<std::size_t>(nest.size()) * sizeof(Ts))...};
  explain(op, "a temporary of ", nest.size(), " elements, since the destination overlaps an operand");
  operand pairs[][2] = {{nest.operands[Ks], dense_operand(temporaries[Ks]->data(), sizeof(Ts), nest)}...};
  loop copy = nest;
  copy.operand_count = 2;
  copy.output_count = 1;
  ((nest.operands[Ks] = pairs[Ks][1]), ...);
  run_elementwise(op, device, nest, code);
  ((copy.operands = pairs[Ks], copy_from_dense<Ts>(op, device, copy)), ...);
}

/// Orders and merges the axes of a loop over `shape` that is not empty, and says whether it can run in place.
/// Throws shape_error if the outputs overlap.
[[gnu::noinline]] inline bool plan_assignment(const char* op, loop& nest, int_list shape) {
  follow_memory_order(nest, nest.operands[0]);
  merge_axes(nest);
  check_outputs_distinct(op, nest, shape);
  return !outputs_clobber_inputs(nest);
}

/// Runs a planned loop and returns true, if its program only gathers whole rows.
template <class Device, class Program>
bool run_if_rows(const char* /*op*/, const Device& /*device*/, const loop& /*nest*/, const Program& /*code*/) {
  return false;
}
template <class Device, element T, class Index, integer I = typename plain_index<Index>::type>
  requires(!std::same_as<T, bool>)
bool run_if_rows(const char* op, const Device& device, const loop& nest,
                 const program<gathered<input<T>, Index>>& code) {
  const auto& term = item_at<0>(code.terms);
  return !term.fills && copy_rows(op, device, nest, gathered_rows<I>(nest, term.strides[0], term.check));
}

/// Runs a loop over `shape`.
template <class Device, class Program, class... Outputs>
[[gnu::noinline]] void plan_and_run(const char* op, const Device& device, int_list shape, operand* table, int count,
                                    const Program& code, type_list<Outputs...> outputs) {
  loop nest(shape, table, count, outputs.size);
  if (nest.size() == 0) return;
  if (!plan_assignment(op, nest, shape)) {
    run_through_temporaries(op, device, nest, code, outputs, indices_below<sizeof...(Outputs)>{});
  } else if (!run_if_rows(op, device, nest, code)) {
    run_elementwise(op, device, nest, code);
  }
}

template <class Program>
constexpr int operand_count_of() {
  static_assert(Program::operand_count <= max_operands, "tenweld: too many tensors in one expression. eval() a part.");
  return Program::operand_count;
}

/// Runs a program over `shape`. The table holds its outputs and then its inputs.
template <class Device, class Program>
void run_program(const char* op, const Device& device, int_list shape, operand* table, const Program& code) {
  constexpr int count = operand_count_of<Program>();
  if constexpr (gathers(typename Program::inputs{})) {  // Some of these have kernels of their own.
    plan_and_run(op, device, shape, table, count, code, typename Program::outputs{});
  } else {
    plan_and_run(op, device, shape, table, count, erase(device, code), typename Program::outputs{});
  }
}

template <operand_like X>
inline constexpr int input_count = stored<X> ? 1 : 0;
template <int Count, int Rank, class Device>
inline constexpr int input_count<operand_table<Count, Rank, Device>> = Count;

/// Runs the program and returns true, if its operands make a `dense_line`.
template <class Device, class Erased, class Destination, class Source>
[[gnu::always_inline]] inline bool run_if_dense(const char* op, const Device& device, const Erased& code,
                                                Destination& destination, [[maybe_unused]] const Source& source) {
  plane planes[1 + input_count<Source>];
  dense_line<rank_of<Destination>> line(planes, destination.data(), sizeof(value_t<Destination>), destination.shape());
  if (line.size() < 2 || !is_row_major(destination.shape(), destination.strides())) return false;
  if constexpr (stored<Source>) {
    source.check_has_elements(op);
    const auto strides = broadcast_strides<Source::rank>(source.shape(), source.strides());
    if (!line.add_input(source.data(), sizeof(value_t<Source>), strides)) return false;
  } else if constexpr (lazy<Source>) {
    for (const auto& leaf : source.unwatched_leaves()) {
      leaf.note_read();
      const auto strides = broadcast_strides<Source::rank>(source.shape(), leaf.strides);
      if (!line.add_input(leaf.data, leaf.element_size, strides)) return false;
    }
  }
  run_line(op, device, planes, line.size(), line.reads_output(), code);
  return true;
}

/// The memory of a destination that is not written by an elementwise loop.
struct region {
  operand only;
  loop nest;

  /// Throws shape_error if it overlaps itself.
  template <stored X>
  region(const char* op, const X& x)
      : only(make_operand(x.data(), sizeof(value_t<X>), x.shape(), x.strides())), nest(x.shape(), &only, 1, 1) {
    x.check_has_elements(op);
    if (nest.size() != 0) check_outputs_distinct(op, nest, x.shape());
  }
  region(const region&) = delete;
  region& operator=(const region&) = delete;
  ~region() = default;

  [[nodiscard]] bool may_overlap(const operand& other, const loop& other_nest) const {
    return nest.size() != 0 && other_nest.size() != 0 && detail::may_overlap(only, nest, other, other_nest);
  }
};

template <class X>
constexpr bool is_writable() {
  constexpr bool writable = !std::is_const_v<std::remove_pointer_t<decltype(std::declval<X&>().data())>>;
  static_assert(writable, "tenweld: the destination is const. Write to a tensor or view of mutable elements.");
  return writable;
}

template <class Destination, class Source>
constexpr bool can_assign() {
  constexpr bool rank_fits = rank_of<Source> <= rank_of<Destination>;
  static_assert(rank_fits, "tenweld: the right side has more axes than the destination. Use squeeze or expand_dims.");
  return rank_fits && is_writable<Destination>();
}

/// Out of line, to keep the way of a dense line short.
template <class Device, class Erased, class Destination, class Source>
[[gnu::noinline]] void assign_strided(const char* op, const Device& device, const Erased& code,
                                      Destination& destination, const Source& source) {
  operand table[1 + input_count<Source>];
  operand* next = table;
  append_operands(op, destination, next);
  append_operands(op, source, next);
  plan_and_run(op, device, destination.shape(), table, 1 + input_count<Source>, code,
               type_list<unsigned_of_size<sizeof(value_t<Destination>)>>{});
}

/// The usual assignment, with one output and no input that is pending or gathered. Neither `code` nor `source` has a
/// term in its type, so all expressions share this.
template <class Erased, class Destination, class Source>
[[gnu::noinline]] void assign_plainly(const char* op, const Erased& code, Destination& destination,
                                      const Source& source) {
  const auto device = device_for(op, destination, source);
  check_broadcasts_to(op, shape_of(source), destination.shape());
  const traced_op trace(op);
  if (!run_if_dense(op, device, code, destination, source)) assign_strided(op, device, code, destination, source);
}

/// `sources` has one entry for each of `destinations`.
template <int... Ks, class... Destinations, class... Sources>
void assign_each(const char* op, const indexed_tuple<indices<Ks...>, Destinations...>& destinations,
                 const Sources&... sources) {
  if constexpr ((can_assign<Destinations, Sources>() && ...) && on_one_device<Destinations..., Sources...>()) {
    using device_type = std::conditional_t<(located_on<Destinations, gpu> || ...), gpu, cpu>;
    if constexpr (can_compute<device_type>()) {
      using program_type = program<decltype(store_term<value_t<Destinations>>(sources))...>;
      const program_type code{{{store_term<value_t<Destinations>>(sources)}...}};
      [[maybe_unused]] constexpr int count = operand_count_of<program_type>();
      if constexpr (sizeof...(Sources) == 1 && !(has_pending_inputs<Sources> || ...) &&
                    !gathers(typename program_type::inputs{})) {
        assign_plainly(op, erase(device_type{}, code), item_at<0>(destinations), without_term(sources)...);
      } else {
        const device_type device = device_for(op, item_at<Ks>(destinations)..., sources...);
        const int_list shapes[] = {item_at<Ks>(destinations).shape()...};
        for (const int_list shape : shapes) {
          if (same_values(shape, shapes[0])) continue;
          fail<shape_error>(op, "the outputs have shapes ", shapes[0], " and ", shape, "; they must be equal");
        }
        (check_broadcasts_to(op, shape_of(sources), shapes[0]), ...);

        const traced_op trace(op);
        operand table[count];
        operand* next = table;
        (append_operands(op, item_at<Ks>(destinations), next), ...);
        (append_operands(op, sources, next), ...);
        pending_inputs<device_type, Sources...> unfinished(sources...);
        if (unfinished.fuse(op, device, shapes[0], table, code)) return;
        unfinished.compute(op, device, table + sizeof...(Destinations));
        run_program(op, device, shapes[0], table, code);
      }
    }
  }
}

/// `assign` under the name of the op whose result it fills.
template <stored Destination, operand_like Source>
void initialize(const char* op, Destination&& destination, const Source& source) {
  assign_each(op, tuple<Destination&>{{destination}}, source);
}

}  // namespace impl

/// Writes `source`, broadcast and converted as by `cast`, into the elements of `destination`. If the two overlap, the
/// result is as if `source` were read first; otherwise nothing is allocated.
/// Throws shape_error if `source` does not broadcast, or if `destination` overlaps itself.
template <write_target Destination, operand_like Source>
void assign(Destination&& destination, const Source& source) {
  impl::assign_each("assign", detail::tuple<Destination&>{{destination}}, source);
}

template <detail::temporary_tensor Result, class... Rest>
void assign(Result&&, const Rest&...) = delete;  // a new tensor would take the write: for a mask, say where(m, 0, x)

/// Names several destinations of one shape for `assign`.
template <write_target... Destinations>
  requires(sizeof...(Destinations) > 0)
output_set<view_t<Destinations>...> outputs(Destinations&&... destinations) {
  return {{{destinations}...}};
}

/// Fills each output from its own source, in one pass.
template <class... Views, operand_like... Sources>
void assign(const output_set<Views...>& destinations, const Sources&... sources) {
  constexpr bool one_source_each = sizeof...(Views) == sizeof...(Sources);
  static_assert(one_source_each, "tenweld: assign(outputs(...), ...) takes one expression for each output.");
  if constexpr (one_source_each) impl::assign_each("assign", destinations.views, sources...);
}

/// `eval` with a conversion. A tensor calls this to take a new shape.
template <element T, tensor_like Source>
auto eval_as(std::type_identity<T> /*type*/, const Source& source) {
  auto result = impl::uninitialized<T, Source::rank>("eval", source.shape(), source.device());
  impl::initialize("eval", result, source);
  return result;
}

/// A new tensor of the elements.
template <tensor_like Source>
auto eval(const Source& source) {
  return eval_as(std::type_identity<value_t<Source>>{}, source);
}

}  // namespace TENWELD_CONFIG
}  // namespace tenweld::inline v1
