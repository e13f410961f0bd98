// oneDNN's softmax and norms, on the caller's layout.
#include <functional>
#include <oneapi/dnnl/dnnl.hpp>
#include <optional>
#include <unordered_map>

#include "families/rows.hpp"

extern "C" void omp_set_num_threads(int);  // Not every compiler comes with <omp.h>.

namespace bench {
namespace {

using workload = normalized_rows<float>;
using tag = dnnl::memory::format_tag;
constexpr auto f32 = dnnl::memory::data_type::f32;
constexpr auto inference = dnnl::prop_kind::forward_inference;

/// Whether this version has the op.
bool serves(const workload& w) {
  constexpr int version = DNNL_VERSION_MAJOR * 100 + DNNL_VERSION_MINOR;
  if (w.op == row_op::layer_norm) return w.inner == 1;
  return w.op == row_op::softmax || w.op == row_op::log_softmax || version >= 309;
}

dnnl::primitive primitive_for(const workload& w, const dnnl::memory::desc& data, const dnnl::engine& engine) {
  const auto affine = dnnl::normalization_flags::use_scale | dnnl::normalization_flags::use_shift;
  const auto kind = w.op == row_op::softmax ? dnnl::algorithm::softmax_accurate : dnnl::algorithm::softmax_log;
#if DNNL_VERSION_MAJOR * 100 + DNNL_VERSION_MINOR >= 309
  if (w.op == row_op::rms_norm) {
    const auto flags = dnnl::normalization_flags::use_scale | dnnl::normalization_flags::rms_norm;
    return dnnl::layer_normalization_forward({engine, inference, data, data, norm_eps, flags});
  }
  if (w.op == row_op::group_norm_first || w.op == row_op::group_norm_last) {
    return dnnl::group_normalization_forward({engine, inference, data, data, channel_groups, norm_eps, affine});
  }
#endif
#if DNNL_VERSION_MAJOR >= 3
  if (w.op == row_op::layer_norm) {
    return dnnl::layer_normalization_forward({engine, inference, data, data, norm_eps, affine});
  }
  return dnnl::softmax_forward({engine, inference, kind, data, data, 1});
#else
  if (w.op == row_op::layer_norm)
    return dnnl::layer_normalization_forward({{inference, data, norm_eps, affine}, engine});
  return dnnl::softmax_v2_forward({{inference, kind, data, data, 1}, engine});
#endif
}

std::function<output()> prepare(const workload& w) {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  omp_set_num_threads(w.threads);
  const auto data = w.inner == 1 ? dnnl::memory::desc({w.count, w.length}, f32, tag::ab)
                                 : dnnl::memory::desc({w.count, w.length, w.inner}, f32,
                                                      w.op == row_op::group_norm_last ? tag::acb : tag::abc);
  const dnnl::memory::desc line({w.length}, f32, tag::a);
  std::unordered_map<int, dnnl::memory> arguments = {{DNNL_ARG_SRC, {data, engine, const_cast<float*>(w.x)}},
                                                     {DNNL_ARG_DST, {data, engine, w.out}}};
  if (w.op != row_op::softmax && w.op != row_op::log_softmax) {
    arguments[DNNL_ARG_SCALE] = {line, engine, const_cast<float*>(w.scale)};
    arguments[DNNL_ARG_SHIFT] = {line, engine, const_cast<float*>(w.bias)};
  }
  return [=, primitive = primitive_for(w, data, engine), stream = dnnl::stream(engine)]() mutable {
    omp_set_num_threads(w.threads);
    primitive.execute(stream, arguments);
    stream.wait();
    return output{.data = w.out, .size = w.size};
  };
}

std::optional<implementation> join(const workload& w) {
  if (!serves(w)) return std::nullopt;
  return prepared_when_used("onednn", [=] { return prepare(w); });
}

const bool joined = (peers_of<workload>().emplace_back(join), true);

}  // namespace
}  // namespace bench
