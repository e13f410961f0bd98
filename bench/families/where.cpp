#include "families/where.hpp"

#include <array>
#include <cstdint>
#include <string>

#include "support/family.hpp"

namespace bench {
namespace {

/// What the rows of one density have in common.
struct density {
  std::string family;
  std::string suffix;
  float fraction;
  int threads;

  [[nodiscard]] std::string name(const char* call) const { return family + "/" + call + suffix; }

  /// A copy of as many bytes as `size` elements read and their true ones write.
  [[nodiscard]] implementation floor(std::int64_t size, int bytes_read, int bytes_written) const {
    const auto trues = static_cast<std::int64_t>(static_cast<float>(size) * fraction);
    return copy_floor((size * bytes_read) + (trues * bytes_written), threads);
  }
};

template <class T>
compaction<T> compacting(std::int64_t size, int width = 1) {
  return {.out = shared_output<T>(size * width), .size = size, .count = shared_output<std::int64_t>(1)};
}

/// `condition()` makes the expression anew, as each call of a user's would.
template <class Workload, class Condition>
void add_indices(const char* call, const Workload& w, const density& at, int bytes_read, const Condition& condition) {
  const auto out = tw::wrap(w.out, {w.size}, device_with(at.threads));
  const auto count = tw::wrap(w.count, {}, device_with(at.threads));
  const auto allocating = [=] { return keep([&] { return tw::flatnonzero(condition()); }); };
  const auto into = [=] {
    tw::flatnonzero_into(out, count, condition());
    return output{.data = w.out, .size = 1, .count = w.count};
  };
  add_row(at.name(call), w, {{"tenweld", allocating}, {"tenweld_into", into}, at.floor(w.size, bytes_read, 8)});
}

void add_indices_below(std::int64_t size, const density& at) {
  const indices_below w{compacting<std::int64_t>(size), random_input<float>(size), quantile(at.fraction)};
  const auto x = tw::wrap(w.x, {size}, device_with(at.threads));
  add_indices("index_less", w, at, 4, [=] { return x < w.limit; });
}

void add_indices_of_mask(std::int64_t size, const density& at, std::int64_t cluster = 1) {
  const indices_of_mask w{compacting<std::int64_t>(size), random_mask(size, at.fraction, cluster)};
  auto mask = tw::wrap(w.mask, {size}, device_with(at.threads));
  add_indices("index_mask", w, at, 1, [=] { return mask; });
}

void add_coordinates(const std::array<std::int64_t, 3>& shape, const density& at) {
  const std::int64_t size = shape[0] * shape[1] * shape[2];
  const coordinates_below w{compacting<std::int64_t>(size, 3), shared_input<float>(size), quantile(at.fraction), shape};
  const auto x = tw::wrap(w.x, shape, device_with(at.threads));
  const auto out = tw::wrap(w.out, {size, 3}, device_with(at.threads));
  const auto count = tw::wrap(w.count, {}, device_with(at.threads));
  const auto allocating = [=] { return keep([&] { return tw::where(x < w.limit); }); };
  const auto into = [=] {
    tw::where_into(out, count, x < w.limit);
    return output{.data = w.out, .size = 3, .count = w.count};
  };
  add_row(at.name("coords_less"), w, {{"tenweld", allocating}, {"tenweld_into", into}, at.floor(size, 4, 24)});
}

void add_values(std::int64_t size, const density& at) {
  const values_below w{compacting<float>(size), random_input<float>(size), quantile(at.fraction)};
  const auto x = tw::wrap(w.x, {size}, device_with(at.threads));
  const auto out = tw::wrap(w.out, {size}, device_with(at.threads));
  const auto count = tw::wrap(w.count, {}, device_with(at.threads));
  const auto allocating = [=] { return keep([&] { return tw::boolean_mask(x, x < w.limit); }); };
  const auto into = [=] {
    tw::boolean_mask_into(out, count, x, x < w.limit);
    return output{.data = w.out, .size = 1, .count = w.count};
  };
  add_row(at.name("value_less"), w, {{"tenweld", allocating}, {"tenweld_into", into}, at.floor(size, 4, 4)});
}

void add_all(const std::string& suffix, std::int64_t size, const std::array<std::int64_t, 3>& shape, int threads) {
  const density densities[] = {{"where", "_1" + suffix, 0.01F, threads},
                               {"where", "_50" + suffix, 0.5F, threads},
                               {"where", "_99" + suffix, 0.99F, threads}};
  for (const density& at : densities) add_indices_below(size, at);
  for (const density& at : densities) add_indices_of_mask(size, at);
  for (const density& at : densities) add_values(size, at);
  for (const density& at : densities) add_coordinates(shape, at);
}

void add_sweep() {
  const auto at = [](const std::string& suffix, float fraction) { return density{"sweep", suffix, fraction, 1}; };
  for (const std::int64_t cluster : {37, 1009}) {
    add_indices_of_mask(sweep_size, at("_5_clusters_" + std::to_string(cluster), 0.05F), cluster);
    add_indices_of_mask(sweep_size, at("_50_clusters_" + std::to_string(cluster), 0.5F), cluster);
  }
  for (const int percent : {0, 4, 10, 100}) {
    const density even = at("_" + std::to_string(percent), static_cast<float>(percent) / 100);
    add_indices_below(sweep_size, even);
    add_values(sweep_size, even);
  }
  for (const std::int64_t width : {1, 3, 17, 4099}) {
    add_coordinates({sweep_size / width / 7, 7, width}, at("_50_width_" + std::to_string(width), 0.5F));
  }
  for (const auto& [suffix, side] : growth_sides()) add_indices_of_mask(side * side, at("_50" + suffix, 0.5F));
}

void add_gpu_rows() { add_all("", 1 << 28, {64, 1024, 1024}, 1); }

void add_cpu_rows() {
  for (const auto& [suffix, side, threads] : cpu_settings()) {
    add_all(suffix, side * side, {16, side / 4, side / 4}, threads);
  }
}

const family rows_of_where(on_gpu ? add_gpu_rows : add_cpu_rows);
const family sweep_of_where(add_sweep);

}  // namespace
}  // namespace bench
