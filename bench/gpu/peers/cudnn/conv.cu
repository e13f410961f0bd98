// cuDNN, with the fastest of what its two APIs offer.
#if __has_include(<cudnn_graph.h>)  // The linter reads this file even where cuDNN is absent.

#include <cstdint>
#include <cstdio>
#include <exception>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "families/conv.hpp"
#include "gpu/peers/cudnn/graph_api.hpp"
#include "gpu/peers/cudnn/legacy_api.hpp"
#include "support/autotune.hpp"

namespace bench::cudnn {
namespace {

/// From [outer, rows, columns] to [outer, columns, rows].
template <class Bits>
struct transpose {
  const Bits* from;
  Bits* to;
  std::int64_t rows;
  std::int64_t columns;

  __device__ void operator()(std::int64_t i) const {
    const std::int64_t within = i % (rows * columns);
    to[i - within + within % columns * rows + within / columns] = from[i];
  }
};

enum class direction { to_cudnn, from_cudnn };

template <class Bits>
void copy_weights_as(const convolution& c, const void* from, void* to, direction way) {
  std::int64_t rows = c.channels_last ? c.layer.w_shape()[1] : 1;
  std::int64_t columns = product(c.layer.on_each_axis(c.layer.kernel));
  if (way == direction::from_cudnn) std::swap(rows, columns);
  for_each_index(product(c.layer.w_shape()),
                 transpose<Bits>{static_cast<const Bits*>(from), static_cast<Bits*>(to), rows, columns});
}

void copy_weights(const convolution& c, const void* from, void* to, direction way) {
  if (element_bytes(c.math) == 2) return copy_weights_as<std::uint16_t>(c, from, to, way);
  if (element_bytes(c.math) == 8) return copy_weights_as<std::uint64_t>(c, from, to, way);
  copy_weights_as<std::uint32_t>(c, from, to, way);
}

/// Either API may fail without the other.
template <class Work>
void try_api(const convolution& c, const char* api, const Work& work) try {
  work();
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s: cuDNN runs without its %s API: %s\n", c.name.c_str(), api, failure.what());
}

implementation tune(const convolution& c, void* filter) {
  const problem p(c, filter);
  std::vector<implementation> ways;
  try_api(c, "legacy", [&] { ways.push_back(legacy_convolution(p).find_fastest()); });
  try_api(c, "graph", [&] {
    for (implementation& engine : proposed_engines(p)) ways.push_back(std::move(engine));
  });
  implementation best = fastest(c.name, ways, device_time);
  cudaGetLastError();  // A way that was refused may have left one.
  return best;
}

std::function<output()> prepare(const convolution& c) {
  const conv_buffers first = c.turns->sets().front();
  const bool makes_weights = c.pass == conv_pass::weight_gradient;

  const std::shared_ptr<void> filter(allocate(product(c.layer.w_shape()) * element_bytes(c.math)), cudaFree);
  if (!makes_weights) copy_weights(c, first.second, filter.get(), direction::to_cudnn);
  const implementation best = tune(c, filter.get());
  const output result{.data = first.out, .size = product(c.out_shape())};
  return [=] {
    best.run();
    if (makes_weights && c.turns->verifying) copy_weights(c, filter.get(), first.out, direction::from_cudnn);
    return result;
  };
}

const prepared_peer<convolution> the_peer("cudnn", prepare);

}  // namespace
}  // namespace bench::cudnn

#endif
