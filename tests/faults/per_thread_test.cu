// Built with --default-stream per-thread, and linked after a file that is not.
#include <thread>

#include "faults/legacy_stream_part.hpp"
#include "gpu/support.hpp"
#include "tenweld/math.hpp"

TEST_CASE("gpu{} is each thread's own stream under --default-stream per-thread") {
  const tw::gpu device;
  for (int pass = 0; pass < 2; ++pass) {  // the first loads the kernels, which waits
    auto x = test::sevens_on_the_legacy_stream();
    auto y = tw::zeros<float>({1}, device);
    test::delay(device);
    y = 7;
    float seen = 0;
    std::thread([&] { seen = tw::item(tw::on(y, device)); }).join();
    CHECK(seen == 7);

    // Only this thread's stream can be captured, so these must not be the other file's copies.
    const test::graph graph({.stream = cudaStreamPerThread}, [&] { x = tw::eval(y) + 1; });
    CHECK(graph.kernels() == 2);
    graph.replay();
    CHECK(tw::item(x) == 8);
  }
}
