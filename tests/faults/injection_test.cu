// CUDA calls and allocators that fail. Tests tagged [alone] need a process of their own.
#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "faults/op_families.hpp"
#include "faults/runtime_shim.hpp"
#include "gpu/support.hpp"

namespace {

namespace shim = test::shim;
using test::download;

/// Takes its memory from a pool of the library's, so that it works on the stand-in too.
class refusing_allocator : public tw::allocator {
 public:
  int served_before_refusal = -1;
  bool throws = false;
  std::vector<tw::tensor<std::uint8_t, 1, tw::gpu>> blocks;

  void* allocate(std::size_t bytes, cudaStream_t stream) override {
    if (served_before_refusal-- == 0) return throws ? throw tw::out_of_memory("refused") : nullptr;
    return blocks.emplace_back(tw::empty<std::uint8_t>({bytes}, tw::gpu{.stream = stream})).data();
  }

  void deallocate(void* pointer, std::size_t /*bytes*/, cudaStream_t /*stream*/) override {
    for (auto& block : blocks) {
      if (block.data() == pointer) block = {};
    }
  }

  [[nodiscard]] bool holds_just(std::size_t count) const {
    for (const auto& block : blocks) count -= block.size() != 0 ? 1 : 0;
    return count == 0;
  }
};

/// Runs a family under a fault, and checks what is left.
class trial {
 public:
  trial(const test::op_family& family, const test::op_inputs& inputs)
      : family_(family),
        inputs_(inputs),
        x_(download(inputs.x)),
        expected_(download(family.run(inputs))),
        held_(settled()) {}

  /// `arm()` gives an object that keeps the fault in place.
  template <class Error, class Arm>
  void run(const Arm& arm) const {
    std::optional<std::vector<float>> got;
    try {
      const auto fault = arm();
      got = download(family_.run(inputs_));
    } catch (const Error& failure) {
      CHECK_THAT(failure.what(), test::contains("tenweld::") || test::contains("refused"));
    }
    CHECK(settled() == held_);
    const std::vector<float> next = download(family_.run(inputs_));
    CHECK((download(inputs_.x) == x_));
    if (!shim::is_stand_in()) CHECK((next == expected_ && got.value_or(expected_) == expected_));
  }

 private:
  [[nodiscard]] int settled() const {
    tw::trim(inputs_.x.device());
    return shim::resources_held();
  }

  const test::op_family& family_;
  const test::op_inputs& inputs_;
  std::vector<float> x_;
  std::vector<float> expected_;
  int held_;
};

/// A shim::fault that says afterwards what it hit.
struct watched_fault : shim::fault {
  std::string& hit;

  watched_fault(int skipped, std::string& victim) : fault(skipped), hit(victim) {}
  ~watched_fault() { hit = victim(); }
};

}  // namespace

TEST_CASE("each CUDA call of each op family fails in turn", "[faults]") {
  const test::stream first;
  const test::stream second;
  const test::op_inputs inputs(first.device(), second.device());
  std::set<std::string> victims;
  for (const test::op_family& family : test::op_families()) {
    if (family.calls_cub && shim::is_stand_in()) continue;
    const trial under_fault(family, inputs);
    std::string victim = "none yet";
    for (int call = 0; !victim.empty(); ++call) {
      INFO(family.name << ", call " << call);
      under_fault.run<tw::device_error>([&] { return watched_fault(call, victim); });
      victims.insert(victim);
    }
  }
  for (const char* function : {"cudaLaunchKernel", "cudaMallocFromPoolAsync", "cudaFreeAsync", "cudaMemcpyAsync",
                               "cudaStreamSynchronize", "cudaStreamWaitEvent"}) {
    CHECK(victims.contains(function));
  }
}

TEST_CASE("each allocation of each op family is refused in turn", "[faults]") {
  refusing_allocator memory;
  memory.throws = GENERATE(false, true);
  const test::stream first;
  const test::stream second;
  const test::op_inputs inputs({0, first.device().stream, &memory}, {0, second.device().stream, &memory});
  for (const test::op_family& family : test::op_families()) {
    if (family.calls_cub && shim::is_stand_in()) continue;
    const trial under_fault(family, inputs);
    const std::size_t before = memory.blocks.size();
    static_cast<void>(family.run(inputs));
    const auto allocations = static_cast<int>(memory.blocks.size() - before);
    CHECK(allocations > 0);
    for (int served = 0; served < allocations; ++served) {
      INFO(family.name << ", allocation " << served);
      under_fault.run<tw::out_of_memory>([&] { return memory.served_before_refusal = served; });
      CHECK(memory.holds_just(2));
    }
  }
}

TEST_CASE("a failed call during a capture leaves it usable", "[faults][gpu]") {
  const test::stream first;
  const test::op_inputs inputs(first.device(), first.device());
  const test::op_family& family = test::op_families().back();
  const std::vector<float> expected = download(family.run(inputs));
  std::string victim = "none yet";
  for (int call = 0; !victim.empty(); ++call) {
    INFO("call " << call);
    test::gpu_vector result;
    const test::graph graph(first.device(), [&] {
      static_cast<void>(test::message_of<tw::device_error>([&] {
        const watched_fault fault(call, victim);
        static_cast<void>(family.run(inputs));
      }));
      result = family.run(inputs);
    });
    graph.replay();
    CHECK((download(result) == expected));
  }
}

TEST_CASE("a full pool is trimmed and asked again, and then the error gives the sizes", "[faults]") {
  const int trims = shim::trims();
  {
    const shim::fault once(0, cudaErrorMemoryAllocation, "cudaMallocFromPoolAsync");
    CHECK(tw::empty<float>({250}, tw::gpu{}).data() != nullptr);
  }
  CHECK(shim::trims() == trims + 1);
  const shim::fault twice(0, cudaErrorMemoryAllocation, "cudaMallocFromPoolAsync", 2);
  CHECK_FAILS(tw::out_of_memory, "no room for 1000 bytes, and tensors hold ", tw::empty<float>({250}, tw::gpu{}));
}

TEST_CASE("each way in which a GPU can be unusable has its own advice", "[faults]") {
  const auto [code, advice] =
      GENERATE(table<cudaError_t, const char*>({{cudaErrorInsufficientDriver, "install an NVIDIA driver"},
                                                {cudaErrorNoDevice, "CUDA_VISIBLE_DEVICES"},
                                                {cudaErrorInvalidDevice, "below gpu_count()"},
                                                {cudaErrorNoKernelImageForDevice, "-arch=native"},
                                                {cudaErrorInitializationError, "fork"},
                                                {cudaErrorIllegalAddress, "restart the process"}}));
  const shim::fault fault(0, code);
  try {
    static_cast<void>(tw::empty<float>({1}, tw::gpu{}));
    FAIL("nothing was thrown");
  } catch (const tw::device_error& failure) {
    CHECK_THAT(failure.what(), test::contains(advice));
    CHECK(failure.code() == code);
    CHECK(failure.fatal() == (code == cudaErrorIllegalAddress));
  }
}

// tensorflow#31795
TEST_CASE("a failure while opening the device throws, and is not remembered", "[.][alone][opening][reports]") {
  const auto open = [] {
    const test::op_inputs inputs({}, {});
    for (const test::op_family& family : test::op_families()) {
      if (!family.calls_cub) static_cast<void>(download(family.run(inputs)));
    }
  };
  const auto remembering = [] {
    static int value = 0;
    static const cudaError_t status = cudaDeviceGetAttribute(&value, cudaDevAttrMultiProcessorCount, 0);
    return status;
  };
  {
    const shim::fault control(0, cudaErrorUnknown, "cudaDeviceGetAttribute");
    static_cast<void>(remembering());
  }
  CHECK(remembering() == cudaErrorUnknown);

  for (const char* function :
       {"cudaMemPoolCreate", "cudaMemPoolSetAttribute", "cudaHostAlloc", "cudaDeviceGetAttribute"}) {
    const shim::fault fault(0, cudaErrorUnknown, function);
    CHECK_FAILS(tw::device_error, function, open());
  }
  CHECK_NOTHROW(open());
  CHECK(shim::resources_held() == 1);  // the pool, with no memory out
  auto asked = shim::attributes_asked();
  asked.erase(cudaDevAttrComputeCapabilityMinor);  // it matters for some major versions only
  CHECK(asked == std::set{cudaDevAttrMemoryPoolsSupported, cudaDevAttrMultiProcessorCount,
                          cudaDevAttrMaxSharedMemoryPerBlockOptin, cudaDevAttrComputeCapabilityMajor});
}

TEST_CASE("using only GPU 1 makes no context on GPU 0", "[.][alone][second_gpu]") {
  REQUIRE(shim::is_stand_in());
  const tw::gpu second{.ordinal = 1};
  static_cast<void>(download(test::op_families()[0].run({second, second})));
  CHECK(shim::has_context(1));
  CHECK(!shim::has_context(0));

  int current = -1;
  REQUIRE(cudaSetDevice(0) == cudaSuccess);
  static_cast<void>(tw::empty<float>({1}, second));
  REQUIRE(cudaGetDevice(&current) == cudaSuccess);
  CHECK(current == 0);
}
