#include "families/axes.hpp"

#include <array>
#include <cstdint>
#include <string>

#include "support/family.hpp"
#include "tenweld/axes.hpp"

namespace bench {
namespace {

/// Adds a row in which we call `op` on x in `shape`, which allocates its result.
template <class Workload, std::size_t Rank, class Op>
void add(const std::string& name, const Workload& w, const std::array<std::int64_t, Rank>& shape, const Op& op) {
  const auto x = tw::wrap(w.x, shape, device_with(w.threads));
  const auto bytes =
      static_cast<std::int64_t>(sizeof(float)) * x.size() + static_cast<std::int64_t>(sizeof(*w.out)) * w.size;
  add_row(name, w, {{"tenweld", [=] { return keep([&] { return op(x); }); }}, copy_floor(bytes, w.threads)});
}

/// The rows over one matrix.
struct matrix {
  std::int64_t rows;
  std::int64_t columns;
  int threads;

  template <class T = float>
  [[nodiscard]] along_axes<T> giving(std::int64_t results) const {
    return {shared_output<T>(results), results, threads, shared_input<float>(rows * columns), rows, columns};
  }
  [[nodiscard]] std::array<std::int64_t, 2> shape() const { return {rows, columns}; }

  void add_row_sums(const std::string& name) const {
    add(name, row_sums{giving(rows)}, shape(), [](const auto& x) { return tw::sum(x, 1); });
  }
  void add_column_sums(const std::string& name) const {
    add(name, column_sums{giving(columns)}, shape(), [](const auto& x) { return tw::sum(x, 0); });
  }
  void add_sums_of_exp(const std::string& name) const {
    add(name, row_sums_of_exp{giving(rows)}, shape(), [](const auto& x) { return tw::sum(tw::exp(x), 1); });
  }
  void add_argmax(const std::string& name) const {
    add(name, row_argmax{giving<std::int64_t>(rows)}, shape(), [](const auto& x) { return tw::argmax(x, 1); });
  }
  void add_cumsum(const std::string& name) const {
    add(name, row_cumsum{giving(rows * columns)}, shape(), [](const auto& x) { return tw::cumsum(x, 1); });
  }
};

/// Every row has side * side elements.
void add_all(const std::string& suffix, std::int64_t side, int threads) {
  const std::int64_t size = side * side;
  const matrix square{side, side, threads};
  add("axes/sum_all" + suffix, row_sums{matrix{1, size, threads}.giving(1)}, square.shape(),
      [](const auto& x) { return tw::sum(x); });
  square.add_column_sums("axes/sum_axis_0" + suffix);
  square.add_row_sums("axes/sum_axis_1" + suffix);
  matrix{size / 16, 16, threads}.add_row_sums("axes/sum_short_rows" + suffix);
  matrix{size / 4, 4, threads}.add_column_sums("axes/sum_few_columns" + suffix);
  const std::int64_t channels = side / 32;
  const channel_sums images{
      {shared_output<float>(channels), channels, threads, shared_input<float>(size), channels, side / 2}, 64};
  add("axes/sum_axes_023" + suffix, images, std::array<std::int64_t, 4>{64, channels, 64, side / 128},
      [](const auto& x) { return tw::sum(x, {0, 2, 3}); });
  matrix{size / 1024, 1024, threads}.add_sums_of_exp("axes/sum_of_exp" + suffix);
  square.add_argmax("axes/argmax_axis_1" + suffix);
  square.add_cumsum("axes/cumsum_axis_1" + suffix);
}

void add_sweep() {
  for (const std::int64_t columns : {1, 3, 7, 17, 67, 257, 2048, 16381}) {
    const matrix x{sweep_size / columns, columns, 1};
    const std::string suffix = "_" + std::to_string(columns);
    x.add_row_sums("sweep/sum_axis_1" + suffix);
    x.add_column_sums("sweep/sum_axis_0" + suffix);
    x.add_argmax("sweep/argmax" + suffix);
    x.add_cumsum("sweep/cumsum" + suffix);
  }
  for (const auto& [suffix, side] : growth_sides()) {
    matrix{side, side, 1}.add_column_sums("sweep/sum_axis_0" + suffix);
    matrix{side, side, 1}.add_cumsum("sweep/cumsum" + suffix);
  }
}

void add_gpu_rows() { add_all("", 8192, 1); }

void add_cpu_rows() {
  for (const auto& [suffix, side, threads] : cpu_settings()) add_all(suffix, side, threads);
}

const family rows_of_axes(on_gpu ? add_gpu_rows : add_cpu_rows);
const family sweep_of_axes(add_sweep);

}  // namespace
}  // namespace bench
