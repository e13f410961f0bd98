#pragma once

#include "faults/op_families.hpp"

namespace test {

void launch_for_other_architecture();

using evaluator = gpu_vector (*)(const gpu_vector&);
evaluator eval_for_other_architecture();

}  // namespace test
