#include "families/elementwise.hpp"

#include <array>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "support/family.hpp"

namespace bench {
namespace {

using shape4 = std::array<std::int64_t, 4>;

template <class T>
elementwise<T> filling(std::int64_t size, int threads) {
  return {.out = shared_output<T>(size), .size = size, .threads = threads};
}

/// Adds a row in which we assign `expression()` to `out`. An element moves `bytes` to and from memory.
template <class Workload, class View, class Expression>
void add(const std::string& name, const Workload& w, std::int64_t bytes, const View& out,
         const Expression& expression) {
  const auto ours = [=] {
    tw::assign(out, expression());
    return output{.data = w.out, .size = w.size};
  };
  add_row(name, w, {{"tenweld", ours}, copy_floor(w.size * bytes, w.threads)});
}

/// Every operand starts `skew` elements past a cache line.
void add_multiply_add(const std::string& name, std::int64_t size, int threads, std::int64_t skew = 0) {
  const auto input = [&](int seed) { return shared_input<float>(size + skew, seed) + skew; };
  const multiply_add w{{shared_output<float>(size + skew) + skew, size, threads}, input(0), input(1), input(2)};
  const auto flat = [&](auto* elements) { return tw::wrap(elements, {size}, device_with(threads)); };
  add(name, w, 4 * sizeof(float), flat(w.out), [a = flat(w.a), b = flat(w.b), c = flat(w.c)] { return a * b + c; });
}

void add_gelu(const std::string& name, std::int64_t size, int threads) {
  const gelu w{filling<activation>(size, threads), random_input<activation>(size)};
  const auto flat = [&](auto* elements) { return tw::wrap(elements, {size}, device_with(threads)); };
  add(name, w, 2 * sizeof(activation), flat(w.out), [x = flat(w.x)] {
    return 0.5F * x * (1.0F + tw::tanh(float{gelu::scale} * (x + float{gelu::cubic} * x * x * x)));
  });
}

void add_channel_sigmoid(const std::string& name, const shape4& shape, std::size_t channel_axis, int threads) {
  const std::int64_t size = shape[0] * shape[1] * shape[2] * shape[3];
  const std::int64_t channels = shape[channel_axis];
  const std::int64_t inner = channel_axis == 1 ? shape[2] * shape[3] : 1;
  const channel_sigmoid w{filling<activation>(size, threads),
                          shared_input<activation>(size),
                          random_input<activation>(channels, 1),
                          random_input<activation>(channels, 2),
                          size / channels / inner,
                          channels,
                          inner};

  shape4 per_channel = {1, 1, 1, 1};
  per_channel[channel_axis] = channels;
  const auto device = device_with(threads);
  const auto x = tw::wrap(w.x, shape, device);
  const auto scale = tw::wrap(w.scale, per_channel, device);
  const auto bias = tw::wrap(w.bias, per_channel, device);
  add(name, w, 2 * sizeof(activation), tw::wrap(w.out, shape, device), [=] { return tw::sigmoid(x * scale + bias); });
}

void add_normalize(const std::string& name, std::int64_t images, std::int64_t height, std::int64_t width, int threads) {
  const std::int64_t size = images * height * width * 3;
  const normalize w{filling<float>(size, threads),
                    random_input<std::uint8_t>(size),
                    constants({123.7F, 116.3F, 103.5F}),
                    constants({58.4F, 57.1F, 57.4F}),
                    images,
                    height * width};

  const auto device = device_with(threads);
  const auto x = tw::wrap(w.x, {images, height, width, 3}, device);
  const auto mean = tw::wrap(w.mean, {3, 1, 1}, device);
  const auto deviation = tw::wrap(w.deviation, {3, 1, 1}, device);
  add(name, w, 1 + sizeof(float), tw::wrap(w.out, {images, 3, height, width}, device),
      [=] { return (tw::permute(x, {0, 3, 1, 2}) - mean) / deviation; });
}

void add_transposed_sum(const std::string& name, std::int64_t side, int threads) {
  const std::int64_t size = side * side;
  const transposed_sum w{filling<float>(size, threads), shared_input<float>(size, 0), shared_input<float>(size, 1),
                         side};
  const auto square = [&](auto* elements) { return tw::wrap(elements, {side, side}, device_with(threads)); };
  add(name, w, 3 * sizeof(float), square(w.out), [a = square(w.a), b = square(w.b)] { return a + tw::transpose(b); });
}

void add_difference(const std::string& name, std::int64_t size, int threads) {
  const difference w{filling<activation>(size - 1, threads), random_input<activation>(size)};
  const auto device = device_with(threads);
  add(name, w, 2 * sizeof(activation), tw::wrap(w.out, {w.size}, device), [a = tw::wrap(w.a, {size}, device)] {
    return tw::slice(a, tw::range{1, tw::none}) - tw::slice(a, tw::range{0, -1});
  });
}

using shape6 = std::array<std::int64_t, 6>;

/// `a` is row-major in `shape`, and `b` has `b_strides`.
template <class T = float>
void add_strided_sum(const std::string& name, const shape6& shape, const shape6& b_strides) {
  std::int64_t size = 1;
  std::int64_t b_below = 0;
  std::int64_t b_size = 1;
  shape6 a_strides{};
  for (std::size_t axis = shape.size(); axis-- > 0; size *= shape[axis]) {
    a_strides[axis] = size;
    const std::int64_t reach = std::abs(b_strides[axis]) * (shape[axis] - 1);
    b_below += b_strides[axis] < 0 ? reach : 0;
    b_size += reach;
  }
  const strided_sum<T> w{
      filling<T>(size, 1), shape, shared_input<T>(size, 0), a_strides, shared_input<T>(b_size, 1) + b_below, b_strides};
  const auto device = device_with(1);
  add("sweep/" + name, w, 3 * sizeof(T), tw::wrap(w.out, shape, device),
      [a = tw::wrap(w.a, shape, device), b = tw::wrap(w.b, shape, b_strides, device)] { return a + b; });
}

/// The same for a matrix of about `sweep_size` elements.
template <class T = float>
void add_matrix_sum(const std::string& name, std::int64_t columns, std::int64_t row_stride,
                    std::int64_t column_stride) {
  add_strided_sum<T>(name, {1, 1, 1, 1, sweep_size / columns, columns}, {0, 0, 0, 0, row_stride, column_stride});
}

template <class T>
void add_sums_of_type(const std::string& type) {
  add_matrix_sum<T>("add_" + type, sweep_size, 0, 1);
  add_matrix_sum<T>("add_reversed_" + type, sweep_size, 0, -1);
  add_matrix_sum<T>("add_every_other_" + type, sweep_size, 0, 2);
  add_matrix_sum<T>("add_transposed_" + type, 251, 1, sweep_size / 251);
}

void add_sweep() {
  add_multiply_add("sweep/multiply_add_misaligned", sweep_size - 15, 1, 1);
  for (const std::int64_t channels : {1, 2, 7, 17, 67, 257, 2048}) {
    const std::int64_t pixels = sweep_size / channels - 1;
    add_channel_sigmoid("sweep/sigmoid_first_" + std::to_string(channels), {1, channels, 1, pixels}, 1, 1);
    add_channel_sigmoid("sweep/sigmoid_last_" + std::to_string(channels), {1, 1, pixels, channels}, 3, 1);
  }
  add_channel_sigmoid("sweep/sigmoid_first_7x7", {sweep_size >> 15, 512, 7, 7}, 1, 1);
  add_sums_of_type<float>("f32");
  add_sums_of_type<double>("f64");
  add_sums_of_type<tw::bfloat16>("bf16");
  for (const std::int64_t columns : {3, 19, 131}) {
    add_matrix_sum("add_cropped_" + std::to_string(columns), columns, columns + 2, 1);
    add_matrix_sum("add_column_" + std::to_string(columns), columns, 1, 0);
    add_matrix_sum("add_mirrored_" + std::to_string(columns), columns, columns, -1);
  }
  add_matrix_sum("add_interleaving_3", 3, 1, sweep_size / 3);
  const shape6 rank_6{sweep_size / 15015, 3, 5, 7, 11, 13};
  add_strided_sum("add_rank_6_broadcast", rank_6, {0, 91, 0, 13, 0, 1});
  add_strided_sum("add_rank_6_permuted", rank_6, {15015, 1, 3, 15, 105, 1155});
  for (const auto& [suffix, side] : growth_sides()) {
    add_multiply_add("sweep/multiply_add" + suffix, side * side, 1);
    add_transposed_sum("sweep/transposed_sum" + suffix, side, 1);
  }
}

void add_gpu_rows() {
  add_multiply_add("elementwise/multiply_add", 1 << 26, 1);
  add_gelu("elementwise/gelu", 1 << 26, 1);
  add_channel_sigmoid("elementwise/sigmoid_channels_first", {256, 256, 31, 33}, 1, 1);
  add_normalize("elementwise/normalize", 32, 720, 1280, 1);
  add_transposed_sum("elementwise/transposed_sum", 8192, 1);
  add_difference("elementwise/difference", 1 << 26, 1);
}

void add_cpu_rows() {
  for (const auto& [suffix, side, threads] : cpu_settings()) {
    add_multiply_add("elementwise/multiply_add" + suffix, side * side, threads);
    add_gelu("elementwise/gelu" + suffix, side * side, threads);
    add_channel_sigmoid("elementwise/sigmoid_channels_first" + suffix, {1, 64, side / 8, side / 8}, 1, threads);
    add_channel_sigmoid("elementwise/sigmoid_channels_last_3" + suffix, {1, side, side / 3, 3}, 3, threads);
    add_channel_sigmoid("elementwise/sigmoid_channels_last_64" + suffix, {1, side / 8, side / 8, 64}, 3, threads);
    add_normalize("elementwise/normalize" + suffix, 1, side, side / 3, threads);
    add_transposed_sum("elementwise/transposed_sum" + suffix, side, threads);
    add_difference("elementwise/difference" + suffix, side * side, threads);
  }
}

const family rows_of_elementwise(on_gpu ? add_gpu_rows : add_cpu_rows);
const family sweep_of_elementwise(add_sweep);

}  // namespace
}  // namespace bench
