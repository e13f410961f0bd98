// The engines that the graph API's heuristics propose.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

#include "gpu/peers/cudnn/descriptor.hpp"
#include "gpu/peers/cudnn/problem.hpp"
#include "support/autotune.hpp"

namespace bench::cudnn {

inline constexpr std::int64_t long_side_id = 1;
inline constexpr std::int64_t filter_id = 2;
inline constexpr std::int64_t short_side_id = 3;

inline descriptor describe_tensor(const problem& p, const extents& shape, std::int64_t id) {
  return descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, p.type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
      .set(CUDNN_ATTR_TENSOR_STRIDES, dense_strides(shape, p.channels_last))
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, std::int64_t{32})
      .finalize();
}

/// The number of groups follows from the shapes.
inline descriptor describe_convolution(const problem& p) {
  return descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, p.sum_type)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, static_cast<std::int64_t>(p.stride.size()))
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, p.padding)
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, p.padding)
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, p.dilation)
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, p.stride)
      .finalize();
}

/// Each pass has its own names for the same attributes.
struct operation_names {
  cudnnBackendDescriptorType_t kind;
  descriptor::attribute long_side, filter, short_side, convolution, alpha, beta;
};

inline operation_names names_for(conv_pass pass) {
  if (pass == conv_pass::forward) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};
  }
  if (pass == conv_pass::input_gradient) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
  }
  return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};
}

inline descriptor describe_operation(const problem& p) {
  const operation_names names = names_for(p.pass);
  descriptor operation(names.kind);
  if (p.math == conv_math::f64) {
    operation.set(names.alpha, CUDNN_TYPE_DOUBLE, 1.0).set(names.beta, CUDNN_TYPE_DOUBLE, 0.0);
  } else {
    operation.set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F).set(names.beta, CUDNN_TYPE_FLOAT, 0.0F);
  }
  return operation.set(names.long_side, describe_tensor(p, p.long_shape, long_side_id))
      .set(names.filter, describe_tensor(p, p.filter_shape, filter_id))
      .set(names.short_side, describe_tensor(p, p.short_shape, short_side_id))
      .set(names.convolution, describe_convolution(p))
      .finalize();
}

inline descriptor describe_operands(const operands& set, void* scratch) {
  return descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
      .set_list(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
                std::vector{set.long_side, set.filter, set.short_side})
      .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, extents{long_side_id, filter_id, short_side_id})
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, scratch)
      .finalize();
}

/// Best first, by the heuristics' guess.
inline std::vector<descriptor> propose_configurations(const problem& p, bool exhaustive) {
  const descriptor graph = descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                               .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, describe_operation(p))
                               .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle())
                               .finalize();
  std::vector<descriptor> all;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    if (!all.empty() && !exhaustive) break;
    const descriptor heuristics = descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                      .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
                                      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
                                      .finalize();
    const auto found = heuristics.get_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                                            heuristics.count_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS));
    all.insert(all.end(), found.begin(), found.end());
  }
  return all;
}

inline bool is_precise_enough(const descriptor& engine, conv_math math) {
  const auto notes = engine.get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                std::vector<cudnnBackendNumericalNote_t>(CUDNN_NUMERICAL_NOTE_TYPE_COUNT));
  return std::ranges::none_of(notes, [math](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && math == conv_math::f32);
  });
}

inline bool needs_compiling(const descriptor& engine) {
  const auto notes = engine.get(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                                std::vector<cudnnBackendBehaviorNote_t>(CUDNN_BEHAVIOR_NOTE_TYPE_COUNT));
  return std::ranges::count(notes, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
}

inline descriptor make_plan(const descriptor& configuration) {
  descriptor plan = descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                        .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
                        .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle())
                        .finalize();
  if (plan.get_integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) > std::int64_t{workspace_bytes}) {
    throw std::runtime_error("the workspace is too small");
  }
  return plan;
}

/// The first ten that are precompiled and fit. With BENCH_CUDNN_EXHAUSTIVE set, all that fit.
inline std::vector<implementation> proposed_engines(const problem& p) {
  const bool exhaustive = std::getenv("BENCH_CUDNN_EXHAUSTIVE") != nullptr;
  std::vector<descriptor> sets;
  sets.reserve(p.sets.size());
  for (const operands& set : p.sets) sets.push_back(describe_operands(set, workspace()));

  std::vector<implementation> engines;
  for (const descriptor& configuration : propose_configurations(p, exhaustive)) {
    if (engines.size() == 10 && !exhaustive) break;
    try {
      const descriptor engine =
          configuration.get_parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
      if (!is_precise_enough(engine, p.math)) continue;
      if (!exhaustive && needs_compiling(engine)) throw std::runtime_error("it would have to be compiled");
      engines.emplace_back("engine_" + std::to_string(engine.get_integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)),
                           [plan = make_plan(configuration), sets, turns = p.turns] {
                             check(cudnnBackendExecute(handle(), plan.raw(), sets[turns->next()].raw()));
                             return output{};
                           });
    } catch (const std::exception& refusal) {
      note_tuning(std::string("Passed over an engine: ") + refusal.what());
    }
  }
  if (engines.empty()) throw std::runtime_error("no engine fits");
  return engines;
}

}  // namespace bench::cudnn
