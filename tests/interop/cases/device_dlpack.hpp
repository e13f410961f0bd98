#pragma once

#include <atomic>
#include <chrono>
#include <thread>

#include "gpu/support.hpp"
#include "interop/dlpack_abi.hpp"

TEST_CASE("a gpu tensor goes through DLPack and back", "[dlpack]") {
  DLManagedTensor* managed = tw::to_dlpack(test::make({1, 2, 3}));
  CHECK(managed->dl_tensor.device.device_type == kDLCUDA);
  CHECK_ELEMENTS((tw::from_dlpack<int, 1>(managed, tw::gpu{})), {1, 2, 3});
}

TEST_CASE("the producer gets its memory back only after each stream is done", "[dlpack]") {
  struct progress {
    std::atomic<bool> finished = false;
    bool finished_at_deletion = false;
  } work;
  auto memory = tw::empty<int>({1}, tw::gpu{});
  std::int64_t extent = 1;
  DLManagedTensor managed{
      {memory.data(), {kDLCUDA, 0}, 1, {kDLInt, 32, 1}, &extent, nullptr, 0}, &work, [](DLManagedTensor* self) {
        auto& seen = *static_cast<progress*>(self->manager_ctx);
        seen.finished_at_deletion = seen.finished;
      }};
  const auto finish_slowly = [](void* state) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    static_cast<progress*>(state)->finished = true;
  };
  const test::stream first;
  const test::stream second;
  const tw::gpu busy = GENERATE(false, true) ? first.device() : second.device();
  {
    const auto shared = tw::on(tw::from_dlpack<int, 1>(&managed, first.device()), second.device());
    REQUIRE(cudaLaunchHostFunc(busy.stream, finish_slowly, &work) == cudaSuccess);
  }
  CHECK(work.finished_at_deletion);
  tw::synchronize(busy);
}

TEST_CASE("dropping an import leaves a capture usable", "[dlpack]") {
  const test::stream stream;
  auto x = tw::zeros<int>({2}, stream.device());
  const test::graph fill(stream.device(), [&] { tw::from_dlpack<int, 1>(tw::to_dlpack(x), stream.device()) = 7; });
  fill.replay();
  CHECK_ELEMENTS(x, {7, 7});
}
