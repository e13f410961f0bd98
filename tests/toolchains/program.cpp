// One op of each family, checked. .ci/toolchains gives it to each compiler and system, and it needs no test framework.
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <sstream>
#include <string>
#include <type_traits>
#include <vector>

#include "tenweld/interop/print.hpp"
#include "tenweld/interop/span.hpp"
#include "tenweld/tenweld.hpp"

namespace tw = tenweld;

namespace {

using floats = std::vector<float>;
using integers = std::vector<std::int64_t>;

constexpr std::conditional_t<TENWELD_HAS_CUDA, tw::gpu, tw::cpu> device;
int failures = 0;

void expect(bool holds, const char* what) {
  if (!holds) std::printf("wrong: %s\n", what);
  failures += holds ? 0 : 1;
}

void check_math() {
  floats own = {1, 2, 3, 4, 5, 6};
  const auto x = tw::to(tw::wrap(own.data(), {2, 3}, tw::cpu{}), device);
  expect(tw::to_vector(tw::sqrt(x * x) / 2 + 1) == floats{1.5, 2, 2.5, 3, 3.5, 4}, "arithmetic");
  expect(tw::to_vector(tw::transpose(x)) == floats{1, 4, 2, 5, 3, 6}, "transpose");
  expect(tw::to_vector(tw::where(x > 4.5F)) == integers{1, 1, 1, 2}, "where");
  expect(tw::to_vector(tw::sum(x, 0)) == floats{5, 7, 9}, "sum");
  expect(tw::item((tw::max)(x)) == 6, "max");
  expect(std::abs(tw::to_vector(tw::softmax(x, 1))[2] - 0.66524F) < 1e-5F, "softmax");
  const auto order = tw::argsort(tw::slice(x, 0), 0, tw::descending);
  expect(tw::to_vector(tw::gather(x, order, 1)) == floats{3, 2, 1, 6, 5, 4}, "argsort and gather");
  expect(tw::to_vector(tw::matmul(x, tw::transpose(x))) == floats{14, 32, 32, 77}, "matmul");
  const auto signal = tw::reshape(x, {1, 1, 6});
  expect(tw::to_vector(tw::conv(signal, tw::ones<float>({1, 1, 3}, device))) == floats{6, 9, 12, 15}, "conv");
  expect(tw::to_vector(tw::max_pool(signal, {.size = 2})) == floats{2, 4, 6}, "max_pool");
  expect(std::abs(tw::to_vector(tw::uniform<float>({4}, 42, device))[1] - 0.468587F) < 1e-6F, "uniform");
  expect(tw::to_vector(tw::map_fn([](auto row) { return tw::flip(row, 0); }, x)) == floats{3, 2, 1, 6, 5, 4}, "map_fn");
}

void check_the_system() {
  const auto many = tw::arange<float>(1 << 21, tw::cpu{.threads = 4});
  expect(tw::to_vector(tw::where(many > 2097150.5F)) == integers{2097151}, "threads");

  const std::filesystem::path file = std::filesystem::temp_directory_path() / u8"tenweld-\u00fc\u03c0.npy";
  tw::save_npy(file, many);
  tw::save_npy(file, tw::arange<float>(3));
  std::ostringstream text;
  text << tw::load_npy<float, 1>(file);
  expect(std::filesystem::remove(file) && text.str() == "[0. 1. 2.]", "files and printing");
}

}  // namespace

int main() {
  if (TENWELD_HAS_CUDA == 0 || tw::gpu_count() > 0) check_math();
  check_the_system();
  return failures;
}
