// oneDNN's matmul primitive, on the caller's layouts.
#include <functional>
#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>

#include "families/matmul.hpp"

extern "C" void omp_set_num_threads(int);  // Not every compiler comes with <omp.h>.

namespace bench {
namespace {

std::function<output()> prepare(const matrix_product& w) {
  using tag = dnnl::memory::format_tag;
  constexpr auto f32 = dnnl::memory::data_type::f32;
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  omp_set_num_threads(w.threads);
  const dnnl::memory::desc a({w.batch, w.m, w.k}, f32, tag::abc);
  const dnnl::memory::desc b({w.batch, w.k, w.n}, f32, w.transposes_b ? tag::acb : tag::abc);
  const dnnl::memory::desc out({w.batch, w.m, w.n}, f32, tag::abc);
#if DNNL_VERSION_MAJOR >= 3
  const dnnl::matmul product({engine, a, b, out});
#else
  const dnnl::matmul product({dnnl::matmul::desc(a, b, out), engine});
#endif
  const std::unordered_map<int, dnnl::memory> arguments = {{DNNL_ARG_SRC, {a, engine, const_cast<void*>(w.a)}},
                                                           {DNNL_ARG_WEIGHTS, {b, engine, const_cast<void*>(w.b)}},
                                                           {DNNL_ARG_DST, {out, engine, w.out}}};
  return [=, stream = dnnl::stream(engine)]() mutable {
    omp_set_num_threads(w.threads);
    product.execute(stream, arguments);
    stream.wait();
    return w.finish();
  };
}

const prepared_peer<matrix_product> matmul_peer("onednn", prepare);

}  // namespace
}  // namespace bench
