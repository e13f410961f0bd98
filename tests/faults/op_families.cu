#include <cstdint>

#include "faults/op_families.hpp"
#include "tenweld/tenweld.hpp"

namespace tw = tenweld;

namespace test {
namespace {

using tw::range;

constexpr std::int64_t side = 256;

struct pattern {
  int seed;
  TENWELD_HOST_DEVICE std::int64_t operator()(std::int64_t i) const { return (i * i + seed * i) / 3 % 7 - 3; }
};

auto matrix(const op_inputs& in) { return tw::reshape(in.x, {side, side}); }
auto images(const op_inputs& in) { return tw::reshape(in.x, {4, 64, 16, 16}); }
auto weights(const op_inputs& in) { return tw::reshape(tw::slice(in.x, range{0, 64 * 8 * 9}), {64, 8, 3, 3}); }

template <class X>
gpu_vector flat(const X& x) {
  return tw::reshape(x, {-1});
}

gpu_vector elementwise(const op_inputs& in) {
  auto y = tw::eval(matrix(in));
  y += tw::transpose(y);  // which overlaps, and so takes a temporary
  return flat(y);
}

gpu_vector other_stream(const op_inputs& in) { return tw::to(tw::eval(tw::on(in.x, in.other)), in.x.device()); }

gpu_vector through_host(const op_inputs& in) { return tw::to(tw::to(in.x, tw::cpu{}), in.x.device()); }

gpu_vector mirror(const op_inputs& in) {
  const tw::mirrored table(in.x);
  static_cast<void>(table.on(in.other));
  return table.on(in.x.device());
}

gpu_vector where(const op_inputs& in) { return tw::flatnonzero(in.x > 0); }

gpu_vector mask(const op_inputs& in) { return tw::boolean_mask(in.x, in.x > 0); }

gpu_vector where_into(const op_inputs& in) {
  auto out = tw::zeros<std::int64_t>({side * side}, in.x.device());
  tw::flatnonzero_into(tw::slice(out, range{1, tw::none}), tw::slice(out, 0), in.x > 0);
  return out;
}

gpu_vector rows_into(const op_inputs& in) {
  auto out = tw::zeros<std::int64_t>({side, side}, in.x.device());
  tw::where_rows_into(tw::slice(out, range{}, range{1, tw::none}), tw::slice(out, range{}, 0), matrix(in) > 0);
  auto values = in.x;
  tw::boolean_mask_into(values, tw::slice(out, 0, 0), in.x, in.x > 0);
  return flat(out) + values;
}

gpu_vector unmask(const op_inputs& in) { return tw::unmask(in.x, in.x > 0); }

gpu_vector reduce(const op_inputs& in) { return tw::sum(matrix(in), 0) + tw::sum(in.x); }

gpu_vector fused_reduce(const op_inputs& in) { return flat(tw::eval(tw::max(matrix(in), 1, tw::keepdims))); }

gpu_vector running_sum(const op_inputs& in) { return tw::cumsum(in.x, 0); }

gpu_vector sort_short(const op_inputs& in) { return flat(tw::argsort(matrix(in), 1)); }

gpu_vector sort_long(const op_inputs& in) { return tw::argsort(in.x, 0); }

gpu_vector gather_and_scatter(const op_inputs& in) {
  auto y = in.x;
  tw::scatter_add(y, in.indices, tw::gather(in.x, in.indices), 0);
  return y;
}

gpu_vector top_and_put(const op_inputs& in) {
  auto y = tw::eval(matrix(in));
  const auto top = tw::top_k(y, 5, 1);
  tw::put_along_axis(y, top.indices, tw::flip(top.values, 0), 1);
  return flat(y);
}

gpu_vector convolve(const op_inputs& in) {
  return flat(tw::eval(tw::conv_transpose(images(in), weights(in), {.stride = 2})));
}

gpu_vector weight_gradient(const op_inputs& in) {
  const auto dy = tw::reshape(tw::slice(in.x, range{0, 4 * 8 * 18 * 18}), {4, 8, 18, 18});
  return flat(tw::conv_transpose_grad_weight(images(in), dy, weights(in).shape(), {}));
}

/// A thin layer on the tensor cores, with packed weights, and then back through its input's gradient.
gpu_vector convolve_halves(const op_inputs& in) {
  const tw::tensor<tw::float16, 4, tw::gpu> x = images(in);
  const tw::tensor<tw::float16, 4, tw::gpu> w = tw::slice(weights(in), range{}, range{0, 3});
  const auto y = tw::eval(tw::conv_transpose(x, tw::pack_weights(w, {.stride = 2}), {.stride = 2}));
  return flat(tw::conv_transpose_grad_input(y, w, x.shape(), {.stride = 2}));
}

/// Its K is so long that it is split.
gpu_vector multiply(const op_inputs& in) {
  const auto rows = tw::reshape(in.x, {8, -1});
  return flat(tw::eval(tw::matmul(rows, tw::transpose(rows))));
}

gpu_vector layers(const op_inputs& in) {
  const auto pooled = tw::max_pool(tw::pad(images(in), 3, 1, 1, tw::reflect), {.size = 2});
  return flat(tw::eval(tw::resize(pooled, {16, 18}, tw::nearest)));
}

gpu_vector suppress(const op_inputs& in) {
  auto out = tw::zeros<std::int64_t>({2000}, in.x.device());
  const auto boxes = tw::slice(tw::reshape(in.x, {-1, 4}), range{0, 1500});
  tw::nms_into(tw::slice(out, range{1, tw::none}), tw::slice(out, 0), boxes, tw::slice(in.x, range{0, 1500}), 0.5);
  return out;
}

gpu_vector ragged_array(const op_inputs& in) {
  tw::tensor_array<float, 1, tw::gpu> pieces(3, {.ragged = true}, in.x.device());
  pieces.split(in.x, {5, side * side - 8, 3});
  return tw::concat(0, pieces.read(2), pieces.concat());
}

gpu_vector fold(const op_inputs& in) {
  const auto add = [](auto total, auto row) { return total + row; };
  const auto rows = tw::slice(matrix(in), range{0, 3});
  return tw::foldl(add, tw::scan(tw::pure, add, rows, tw::slice(rows, 0)), tw::slice(rows, 1));
}

gpu_vector array(const op_inputs& in) {
  tw::tensor_array<float, 1, tw::gpu> rows(0, {.dynamic_size = true}, in.x.device());
  rows.unstack(matrix(in));
  rows.push_back(tw::on(tw::slice(matrix(in), 0), in.other));
  rows.grad().scatter({7, 3, 7}, rows.gather({side, 2, 1}));
  return rows.grad().concat();
}

gpu_vector map_rows(const op_inputs& in) {
  const auto sums = tw::map_fn(tw::pure, [](auto row) { return tw::sum(row); }, matrix(in));
  return flat(tw::map_fn(tw::pure, [](auto row, auto total) { return row + total; }, matrix(in), sums));
}

}  // namespace

op_inputs::op_inputs(const tw::gpu& device, const tw::gpu& second)
    : x(tw::generate<float>({side * side}, pattern{0}, device)),
      indices(tw::generate<int>({5000}, pattern{1}, device)),
      other(second) {}

void op_inputs::reseed(int seed) { tw::assign(x, tw::generate<float>({side * side}, pattern{seed}, x.device())); }

std::span<const op_family> op_families() {
  static constexpr op_family all[] = {{"elementwise", elementwise},
                                      {"other stream", other_stream},
                                      {"through the host", through_host, true},
                                      {"mirror", mirror, true},
                                      {"where", where, true},
                                      {"mask", mask, true},
                                      {"where_into", where_into},
                                      {"the other _into forms", rows_into},
                                      {"unmask", unmask},
                                      {"reduce", reduce},
                                      {"fused reduce", fused_reduce},
                                      {"cumsum", running_sum},
                                      {"sort of short rows", sort_short},
                                      {"sort of a long row", sort_long, false, true},
                                      {"gather and scatter", gather_and_scatter, false, true},
                                      {"top_k and put_along_axis", top_and_put, false, true},
                                      {"conv_transpose", convolve},
                                      {"float16 convolutions", convolve_halves},
                                      {"weight gradient", weight_gradient},
                                      {"matmul", multiply},
                                      {"layers", layers},
                                      {"nms_into", suppress},
                                      {"tensor_array", array},
                                      {"ragged array", ragged_array},
                                      {"scan and foldl", fold},
                                      {"map_fn", map_rows}};
  return all;
}

std::vector<float> download(const gpu_vector& x) { return tw::to_vector(x); }

}  // namespace test
