// Spans, mdspans, half types and printing, on device memory.
#pragma once

#include <cuda/std/span>

#include "gpu/support.hpp"
#include "tenweld/interop/half.hpp"
#include "tenweld/interop/mdspan.hpp"
#include "tenweld/interop/print.hpp"

namespace test {

template <class Matrix>
__global__ void write_coordinates(Matrix m) {
  m(blockIdx.x, threadIdx.x) = static_cast<int>(10 * blockIdx.x + threadIdx.x);
}

template <class Half>
__global__ void square_natively(Half* values) {
  const auto ours = tw::from_cuda(__hmul(values[threadIdx.x], values[threadIdx.x]));
  values[threadIdx.x] = tw::to_cuda(ours);
}

}  // namespace test

TEST_CASE("a kernel writes through an mdspan of a view", "[mdspan]") {
  auto x = tw::empty<int>({2, 3}, tw::gpu{});
  const auto m = tw::as_cuda_mdspan(tw::transpose(x));
  test::write_coordinates<<<3, 2>>>(m);
  CHECK_ELEMENTS(tw::wrap(m, tw::gpu{}), {0, 1, 10, 11, 20, 21});
  CHECK_ELEMENTS(tw::wrap(cuda::std::span(x.data(), 3), tw::gpu{}), {0, 10, 20});
}

TEST_CASE("a kernel on CUDA's half type shares our elements", "[half]") {
  auto x = test::make({tw::float16(1.5F), tw::float16(-3.0F)});
  __half* const theirs = tw::to_cuda(x.data());
  test::square_natively<<<1, 2>>>(theirs);
  CHECK_ELEMENTS(tw::wrap(theirs, {2}, tw::gpu{}), {tw::float16(2.25F), tw::float16(9.0F)});
}

TEST_CASE("a gpu tensor prints", "[print]") {
  const auto x = tw::arange<int>(2000, tw::gpu{});
  CHECK(tw::to_string(tw::reshape(x, {2, -1}), {.edge_items = 1}) == "[[   0 ...  999]\n [1000 ... 1999]]");
}
