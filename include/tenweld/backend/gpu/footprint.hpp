// What a gpu op reads and writes. Each op declares that, so that a graph keeps the memory that it uses, and a bad index
// is thrown at whoever reads its result. With no capture and no checked launch under way, it costs next to nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "tenweld/backend/gpu/in_flight.hpp"
#include "tenweld/backend/gpu/index_ledger.hpp"
#include "tenweld/backend/gpu/pool.hpp"
#include "tenweld/base/device.hpp"
#include "tenweld/base/new_shared.hpp"
#include "tenweld/base/tuple.hpp"
#include "tenweld/expr/index_check.hpp"
#include "tenweld/layout/loop.hpp"

namespace tenweld::inline v1::detail {

/// Calls `visit(check)` for each index_check within a term or program that may report.
template <class Node, class Visit>
void for_each_index_check([[maybe_unused]] Node& node, [[maybe_unused]] const Visit& visit) {
  [[maybe_unused]] const auto visit_all = [&]<int... Is, class... Terms>(indexed_tuple<indices<Is...>, Terms...>& all) {
    (for_each_index_check(item_at<Is>(all), visit), ...);
  };
  if constexpr (requires { node.check; }) {
    if (!node.fills) visit(node.check);
    for_each_index_check(node.values, visit);
    for_each_index_check(node.index, visit);
  } else if constexpr (requires { node.args; }) {
    visit_all(node.args);
  } else if constexpr (requires { node.terms; }) {
    visit_all(node.terms);
  }
}

/// Whether an op writes every byte of a span.
enum class covers : std::uint8_t { part, whole };

inline namespace TENWELD_CONFIG_STREAM {

/// It lives until the op's kernels are queued. Declare checks and reads before the writes that depend on them.
template <device_tag Device>
class footprint;

/// A cpu op throws at once, and has no graphs.
template <>
class footprint<cpu> {
 public:
  footprint(const char* op, const cpu& /*device*/) : op_(op) {}

  [[nodiscard]] index_check check(std::int64_t extent) const { return {op_, extent}; }
  template <class Code>
  static const Code& bind(const Code& code) {
    return code;  // NOLINT(bugprone-return-const-ref-from-parameter): no temporary is passed
  }
  static void reads(byte_span /*bytes*/) {}
  static void reads_inputs(const loop& /*nest*/) {}
  static void writes(byte_span /*bytes*/, covers /*how_much*/) {}
  static void writes_outputs(const loop& /*nest*/) {}
  static void deliver() {}

 private:
  const char* op_;
};

#if TENWELD_HAS_CUDA

/// Its members throw device_error.
template <>
class footprint<gpu> {
 public:
  footprint(const char* op, const gpu& device) : op_(op), device_{device.ordinal, stream_of(device)} {
    if (device_.stream != cudaStreamLegacy) find_own_capture();
  }
  footprint(const footprint&) = delete;
  footprint& operator=(const footprint&) = delete;
  ~footprint() {
    if (running_) hand_over();
  }

  /// For a kernel of this op to check indices with.
  [[nodiscard]] index_check check(std::int64_t extent) { return {op_, extent, fault()}; }

  /// A term or program whose gathers report to this op.
  template <class Code>
  [[nodiscard]] decltype(auto) bind(const Code& code) {
    if constexpr (gathers(typename Code::inputs{})) {
      Code bound = code;
      bind_in_place(bound);
      return bound;
    } else {
      return (code);
    }
  }

  template <class Code>
  void bind_in_place(Code& code) {
    for_each_index_check(code, [&](index_check& own) { own.fault = fault(); });
  }

  /// False if reads and writes need not be declared.
  [[nodiscard]] bool matters() const {
    return capture_.id != 0 || record_ || !causes_.empty() || index_ledger::has_suspects();
  }

  void reads(byte_span bytes) {
    if (matters()) note_read(bytes);
  }
  void reads_inputs(const loop& nest) {
    if (matters()) note_inputs(nest);
  }
  void writes(byte_span bytes, covers how_much) {
    if (matters()) note_write(bytes, how_much);
  }
  void writes_outputs(const loop& nest) {
    if (matters()) note_outputs(nest);
  }

  /// The next writes depend on none of the reads so far.
  void forget_reads() {
    causes_.clear();
    if (record_) causes_.push_back(record_);
  }

  /// For an op that hands a result to the host. If that rests on checked indices, waits, and throws index_error for a
  /// bad one.
  void deliver() {
    if (!causes_.empty()) wait_and_throw();
  }

 private:
  [[gnu::noinline]] void find_own_capture() {
    const device_scope scope(op_, device_);
    capture_ = capture_of(op_, device_.stream);
  }

  [[gnu::noinline]] index_fault* fault() {
    if (record_) return record_->fault();
    const device_scope scope(op_, device_);
    auto fresh = new_shared<index_record>(op_, device_, capture_, capture_.id != 0);
    if (capture_.id != 0) {
      detail::check(op_, "lending a record to the graph", keep_with_graph(capture_.graph, fresh->work().share()));
      detail::check(op_, "cudaMemsetAsync", cudaMemsetAsync(&fresh->fault()->is_current, 0, 1, device_.stream));
    } else {
      running_ = fresh->work().share();
    }
    index_ledger::instance().open(fresh);
    index_ledger::merge(causes_, {fresh});
    record_ = std::move(fresh);
    return record_->fault();
  }

  [[gnu::noinline]] void hand_over() {
    const device_scope scope(device_);
    in_flight::instance().keep(device_, record_->stream_id(), std::move(running_), 0);
  }

  void lend(byte_span bytes) const {
    if (capture_.id == 0 || bytes.begin >= bytes.end) return;
    const device_scope scope(op_, device_);
    device_pool::of(device_.ordinal).lend_to_capture(op_, address_of(bytes.begin), device_.stream, capture_);
  }

  [[gnu::noinline]] void note_read(byte_span bytes) {
    lend(bytes);
    if (index_ledger::has_suspects()) index_ledger::instance().collect(bytes, causes_);
  }

  [[gnu::noinline]] void note_write(byte_span bytes, covers how_much) const {
    lend(bytes);
    index_ledger::instance().note_write(bytes, how_much == covers::whole, causes_, capture_.id);
  }

  [[gnu::noinline]] void note_inputs(const loop& nest) {
    for (int k = nest.output_count; k < nest.operand_count; ++k) note_read(span_of(nest.operands[k], nest));
  }

  [[gnu::noinline]] void note_outputs(const loop& nest) const {
    for (int k = 0; k < nest.output_count; ++k) {
      const byte_span bytes = span_of(nest.operands[k], nest);
      const bool has_gaps = bytes.end - bytes.begin != nest.size() * nest.operands[k].element_size;
      note_write(bytes, has_gaps ? covers::part : covers::whole);
    }
  }

  [[gnu::noinline]] void wait_and_throw() {
    const device_scope scope(op_, device_);
    in_flight::instance().await(op_, device_);
    running_ = nullptr;
    index_ledger::instance().throw_for(causes_);
  }

  const char* op_;
  gpu device_;
  capture capture_;
  index_ledger::record record_;
  std::shared_ptr<const void> running_;  // a share of the record's work, outside a capture
  index_ledger::suspects causes_;
};

/// Has the gathers of a term that the caller's own kernels evaluate report to `synchronize` on the device's stream.
template <class Term>
void bind_to_stream(const char* op, const gpu& device, Term& term) {
  for_each_index_check(term, [&](index_check& own) {
    const device_scope scope(op, device);
    const cudaStream_t stream = stream_of(device);
    own.fault = index_ledger::instance().standing_fault(op, {device.ordinal, stream}, capture_of(op, stream));
  });
}

#endif

template <class Term>
void bind_to_stream(const char* /*op*/, const cpu& /*device*/, Term& /*term*/) {}

}  // namespace TENWELD_CONFIG_STREAM
}  // namespace tenweld::inline v1::detail
