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

gpu_vector unmask(const op_inputs& in) { return tw::unmask(in.x, in.x > 0); }

gpu_vector reduce(const op_inputs& in) { return tw::sum(matrix(in), 0) + tw::sum(in.x); }

gpu_vector running_sum(const op_inputs& in) { return tw::cumsum(in.x, 0); }

gpu_vector sort_short(const op_inputs& in) { return flat(tw::argsort(matrix(in), 1)); }

gpu_vector sort_long(const op_inputs& in) { return tw::argsort(in.x, 0); }

gpu_vector gather_and_scatter(const op_inputs& in) {
  auto y = in.x;
  tw::scatter_add(y, in.indices, tw::gather(in.x, in.indices), 0);
  return y;
}

gpu_vector convolve(const op_inputs& in) {
  return flat(tw::eval(tw::conv_transpose(images(in), weights(in), {.stride = 2})));
}

gpu_vector weight_gradient(const op_inputs& in) {
  const auto dy = tw::reshape(tw::slice(in.x, range{0, 4 * 8 * 18 * 18}), {4, 8, 18, 18});
  return flat(tw::conv_transpose_grad_weight(images(in), dy, weights(in).shape(), {}));
}

gpu_vector array(const op_inputs& in) {
  tw::tensor_array<float, 1, tw::gpu> rows(0, {.dynamic_size = true}, in.x.device());
  rows.unstack(matrix(in));
  rows.push_back(tw::on(tw::slice(matrix(in), 0), in.other));
  rows.grad().scatter({7, 3, 7}, rows.gather({side, 2, 1}));
  return rows.grad().concat();
}

gpu_vector map_rows(const op_inputs& in) {
  const auto sums = tw::map_fn([](auto row) { return tw::sum(row); }, matrix(in));
  return flat(tw::map_fn([](auto row, auto total) { return row + total; }, matrix(in), sums));
}

}  // namespace

op_inputs::op_inputs(const tw::gpu& device, const tw::gpu& second)
    : x(tw::generate<float>({side * side}, pattern{0}, device)),
      indices(tw::generate<int>({5000}, pattern{1}, device)),
      other(second) {}

void op_inputs::reseed(int seed) { x = tw::generate<float>({side * side}, pattern{seed}, x.device()); }

std::span<const op_family> op_families() {
  static constexpr op_family all[] = {{"elementwise", elementwise},
                                      {"other stream", other_stream},
                                      {"through the host", through_host, true},
                                      {"mirror", mirror, true},
                                      {"where", where, true},
                                      {"mask", mask, true},
                                      {"where_into", where_into},
                                      {"unmask", unmask},
                                      {"reduce", reduce},
                                      {"cumsum", running_sum},
                                      {"sort of short rows", sort_short},
                                      {"sort of a long row", sort_long, false, true},
                                      {"gather and scatter", gather_and_scatter, false, true},
                                      {"conv_transpose", convolve},
                                      {"weight gradient", weight_gradient},
                                      {"tensor_array", array},
                                      {"map_fn", map_rows}};
  return all;
}

std::vector<float> download(const gpu_vector& x) { return tw::to_vector(x); }

}  // namespace test
