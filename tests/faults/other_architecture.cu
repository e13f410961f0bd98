// Compiled for a GPU that is not the one under test, and without PTX.
#include "faults/other_architecture.hpp"

#include "tenweld/tensor.hpp"

namespace {

struct nothing {
  TENWELD_HOST_DEVICE void operator()() const {}
};

}  // namespace

void test::launch_for_other_architecture() { tenweld::for_each_index({}, nothing{}, tenweld::gpu{}); }

test::evaluator test::eval_for_other_architecture() { return &tenweld::eval<gpu_vector>; }
