// What CUDA promises, and no more, on machines that only the stand-in runtime can be.
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "faults/op_families.hpp"
#include "faults/other_architecture.hpp"
#include "faults/runtime_shim.hpp"
#include "gpu/support.hpp"
#include "tenweld/tensor_array.hpp"

namespace {

namespace shim = test::shim;

__global__ void any_kernel(int /*unused*/) {}

}  // namespace

TEST_CASE("nothing is called on a stream that has been destroyed", "[.][alone][contracts]") {
  REQUIRE(shim::is_stand_in());
  shim::pretend().reuses_streams = GENERATE(false, true);
  tw::trim(tw::gpu{});
  const int held = shim::resources_held();
  for (const test::op_family& family : test::op_families()) {
    if (family.calls_cub) continue;
    INFO(family.name);
    std::optional<test::op_inputs> inputs;
    test::gpu_vector result;
    {
      const test::stream first;
      const test::stream second;
      result = family.run(inputs.emplace(first.device(), second.device()));
    }
    inputs.reset();
    result = {};
    CHECK(shim::contracts_broken() == 0);
  }
  tw::trim(tw::gpu{});
  CHECK(shim::contracts_broken() == 0);
  CHECK(shim::resources_held() == held);
}

TEST_CASE("a mirror is updated after a stream that asked is gone", "[.][alone][contracts]") {
  tw::mirrored<float, 1> table(tw::ones<float>({3}));
  for (int round = 0; round < 2; ++round) static_cast<void>(table.on(test::stream().device()));
  table.update(tw::zeros<float>({3}));
  CHECK_ELEMENTS(table.on(tw::gpu{}), {0, 0, 0});
  CHECK(shim::contracts_broken() == 0);
}

TEST_CASE("what waits for streams that are gone does not pile up", "[.][alone][contracts]") {
  shim::pretend().reuses_streams = GENERATE(false, true);
  const std::int64_t bytes = GENERATE(1, 64 << 20);
  tw::trim(tw::gpu{});
  const int held = shim::resources_held();
  const int limit = bytes == 1 ? 4200 : 6;
  int most = 0;
  for (int request = 0; request < 3 * limit; ++request) {
    static_cast<void>(tw::empty<std::uint8_t>({bytes}, test::stream().device()));
    most = tw::detail::greater(most, shim::resources_held() - held);
  }
  CHECK(most <= limit);
}

TEST_CASE("a copy between GPUs reaches the other's pool", "[.][alone][contracts]") {
  const auto x = tw::to(test::make({1.0F, 2.0F}), tw::gpu{.ordinal = 1});
  CHECK_ELEMENTS(x, {1, 2});
  auto back = tw::empty<float>({2}, tw::gpu{});
  REQUIRE(cudaMemcpyAsync(back.data(), x.data(), 8, cudaMemcpyDefault) != cudaSuccess);  // the control
  CHECK_ELEMENTS(tw::to(x, tw::gpu{}), {1, 2});
}

TEST_CASE("a table stays as it is until it has been copied", "[.][alone][contracts]") {
  const auto x = tw::empty<float>({500, 2}, tw::gpu{});
  shim::pretend().is_busy = true;
  for (int scale = 0; scale < 8; ++scale) {  // each table would take the memory of the one before
    static_cast<void>(tw::map_fn(tw::pure, [&](auto row) { return row * (row.data() != nullptr ? scale : 0); }, x));
  }
  tw::synchronize(tw::gpu{});
  shim::pretend().is_busy = false;
  CHECK(shim::contracts_broken() == 0);
}

TEST_CASE("the GPU is asked how large a cluster may be", "[.][alone][contracts]") {
  shim::pretend().largest_cluster = 2;
  const int largest =
      tw::detail::largest_cluster("test", tw::gpu{}, reinterpret_cast<const void*>(&any_kernel), 384, 0);
  CHECK(largest == 2);
}

TEST_CASE("files for different architectures share no op", "[.][alone][contracts]") {
  const bool is_merged = test::eval_for_other_architecture() == &tw::eval<test::gpu_vector>;
  CHECK(!is_merged);
}

TEST_CASE("a GPU without memory pools runs every op, and leaks nothing", "[.][alone][no_pools]") {
  REQUIRE(shim::is_stand_in());
  shim::pretend().has_pools = false;
  {
    const test::stream other;
    const test::op_inputs inputs({}, other.device());
    for (const test::op_family& family : test::op_families()) {
      if (!family.calls_cub) CHECK_NOTHROW(test::download(family.run(inputs)));
    }
    CHECK(shim::resources_held() > 0);
  }
  tw::trim(tw::gpu{});
  CHECK(shim::resources_held() == 0);
}
