// Choosing, moving by index, and loops over rows. bench/torch/rows.py times PyTorch on the gpu's rows.
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "support/family.hpp"
#include "tenweld/axes.hpp"
#include "tenweld/tensor_array.hpp"

namespace bench {
namespace {

/// A row without peers. Its floor is a copy that moves `bytes`.
template <class Call>
void add(const std::string& name, std::int64_t bytes, const Call& call, timer time = device_time) {
  rows().push_back({.name = (on_gpu ? "gpu/select/" : "cpu/select/") + name,
                    .implementations = {{"tenweld", call}, copy_floor(bytes, 1)},
                    .time = time,
                    .verify = [](const row& /*only ours*/) {}});
}

/// Random indices below `bins`. About the fraction `crowded` of them are 0.
struct fill_indices {
  std::int64_t* out;
  float bins;
  float crowded;
  TENWELD_HOST_DEVICE void operator()(std::int64_t i) const {
    out[i] = uniform(i, 1) < crowded ? 0 : static_cast<std::int64_t>(uniform(i, 2) * (bins - 0.5F));
  }
};

auto random_indices(std::int64_t count, std::int64_t bins, float crowded = 0) {
  auto* const indices = allocate_elements<std::int64_t>(count);
  for_each_index(count, fill_indices{indices, static_cast<float>(bins), crowded});
  return tw::wrap(indices, {count}, device_with(1));
}

auto random_matrix(std::int64_t count, std::int64_t length) {
  return tw::wrap(shared_input<float>(count * length), {count, length}, device_with(1));
}

auto output_matrix(std::int64_t count, std::int64_t length) {
  return tw::wrap(shared_output<float>(count * length), {count, length}, device_with(1));
}

std::string text(std::int64_t count, std::int64_t length) {
  return std::to_string(count) + "x" + std::to_string(length);
}

void add_top_k(std::int64_t k, std::int64_t count, std::int64_t length) {
  add("top_" + std::to_string(k) + "_of_" + text(count, length), 4 * count * length,
      [=, x = random_matrix(count, length)] { return keep([&] { return tw::top_k(x, k, 1).values; }); });
}

void add_sort(std::int64_t count, std::int64_t length) {
  add("sort_" + text(count, length), 8 * count * length,
      [x = random_matrix(count, length)] { return keep([&] { return tw::sort(x, 1); }); });
}

void add_scatter(const std::string& name, std::int64_t count, std::int64_t width, std::int64_t bins, float crowded) {
  add("scatter_add_" + name, count * (4 * width + 8),
      [sums = output_matrix(bins, width), indices = random_indices(count, bins, crowded),
       x = random_matrix(count, width)] {
        tw::scatter_add(sums, indices, x);
        return output{};
      });
}

void add_gather(std::int64_t count, std::int64_t length) {
  add("gather_" + text(count, length), 8 * count * length,
      [y = output_matrix(count, length), x = random_matrix(count, length), indices = random_indices(count, count)] {
        y = tw::gather(x, indices);
        return output{};
      });
}

void add_rows() {
  constexpr std::int64_t cut = on_gpu ? 1 : 8;
  constexpr std::int64_t many = 10'000'000 / cut;
  add_top_k(100, 1, many);
  add_top_k(50, 64 / cut, 152064);
  add_top_k(8, 65536 / cut, 128);
  add_top_k(1000, 16 / cut, 200'000);
  add_top_k(10, 4096 / cut, 2000);
  add_sort(1, many);
  add_sort(4096 / cut, 1000);
  add_sort(64 / cut, 50'000);
  add(
      "unique_" + std::to_string(many), 8 * many,
      [x = random_matrix(1, many)] { return keep([&] { return tw::unique(x); }); }, wall_time);
  add_scatter("rows", many / 10, 64, many / 100, 0);
  add_scatter("bins", many, 1, 256, 0);
  add_scatter("crowded", many, 1, 256, 0.5F);
  add_gather(65536 / cut, 768);
  add_gather((1 << 20) / cut, 32);
  add(
      "map_fn_" + text(50'000, 96), 8 * 50'000 * 96,
      [x = random_matrix(50'000, 96)] {
        return keep([&] { return tw::map_fn(tw::pure, [](auto row) { return tw::tanh(row) * 2; }, x); });
      },
      wall_time);
  add(
      "scan_" + text(2000, 8192), std::int64_t{8} * 2000 * 8192,
      [x = random_matrix(2000, 8192)] {
        const auto step = [](auto h, auto row) { return tw::tanh(0.5F * h + row); };
        return keep([&] { return tw::scan(tw::pure, step, x, tw::slice(x, 0)); });
      },
      wall_time);
  constexpr std::int64_t size = (1 << 26) / cut;
  add("cumsum_" + text(1, size), 8 * size,
      [x = random_matrix(1, size)] { return keep([&] { return tw::cumsum(x, 1); }); });
  add("max_2x2", 5 * size,
      [x = tw::reshape(random_matrix(1, size), {-1, 2, 128, 2})] { return keep([&] { return tw::max(x, {1, 3}); }); });
}

const family rows_of_select(add_rows);

}  // namespace
}  // namespace bench
