#include "families/matmul.hpp"

#include <cmath>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "support/family.hpp"
#include "tenweld/matmul.hpp"

namespace bench {
namespace {

template <class T>
void add_product(const std::string& name, matrix_product w, bool fuses) {
  T* const out = shared_output<T>(w.batch * w.m * w.n);
  const auto device = device_with(w.threads);
  const auto a = tw::wrap(shared_input<T>(w.batch * w.m * w.k, 1), {w.batch, w.m, w.k}, device);
  const auto b = tw::wrap(shared_input<T>(w.batch * w.k * w.n, 2), {w.batch, w.k, w.n},
                          {w.k * w.n, w.transposes_b ? 1 : w.n, w.transposes_b ? w.k : 1}, device);
  const auto bias = tw::wrap(shared_input<T>(w.n, 3), {w.n}, device);
  const auto y = tw::wrap(out, {w.batch, w.m, w.n}, device);
  w.a = a.data();
  w.b = b.data();
  w.out = out;
  if (fuses) w.pass = [=] { tw::assign(y, tw::gelu(y + bias)); };
  const auto ours = [=, precision = w.math == conv_math::tf32 ? tw::tf32 : tw::exact] {
    const auto product = tw::matmul(a, b, precision);
    fuses ? tw::assign(y, tw::gelu(product + bias)) : tw::assign(y, product);
    return output{.data = out, .size = y.size()};
  };
  rows().push_back(row_with_peers("matmul/" + name, w, {{"tenweld", ours}}));
  // Errors grow as the sums do.
  const margin allowed{w.math == conv_math::f32 ? 1e-4F : 5e-3F, random_limit * std::sqrt(static_cast<float>(w.k))};
  rows().back().verify = [=](const row& added) {
    const std::span<T> expected = save_result<T>(added.implementations.front());
    for (const implementation& other : added.implementations) expect_result(other, expected, out, allowed);
  };
}

/// With B as it is stored, and with B transposed, as a linear layer's weights are.
void add_variants(const std::string& name, matrix_product w, bool fuses = false) {
  for (const auto& [transposes_b, layout] : {std::pair{false, "_nn"}, {true, "_nt"}}) {
    w.transposes_b = transposes_b;
    const auto add = [&, stem = name + layout]<class T>(T /*type*/, conv_math math, int threads, const char* suffix) {
      w.math = math;
      w.threads = threads;
      add_product<T>(stem + suffix, w, fuses);
    };
#if TENWELD_HAS_CUDA
    add(0.0F, conv_math::f32, 1, "_f32");
    add(0.0F, conv_math::tf32, 1, "_tf32");
    add(tw::float16{}, conv_math::f16, 1, "_f16");
#else
    add(0.0F, conv_math::f32, 1, "_1t");
    add(0.0F, conv_math::f32, all_threads(), "_mt");
#endif
  }
}

void add_rows() {
  constexpr std::int64_t scale = on_gpu ? 4 : 1;
  add_variants("square_small", {1, 256 * scale, 256 * scale, 256 * scale});
  add_variants("square_large", {1, 1024 * scale, 1024 * scale, 1024 * scale});
  add_variants("tall", {1, 16384 * scale, 96 * scale, 128 * scale});
  add_variants("batched", {24 * scale, 128 * scale, 128 * scale, 64});
  add_variants("one_row", {1, 1, 4096, 3584 * scale});
  add_variants("bias_gelu", {1, 2048 * scale, 768 * scale, 192 * scale}, true);
}

const family rows_of_matmul(add_rows);

}  // namespace
}  // namespace bench
