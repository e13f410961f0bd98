#pragma once

#include "tenweld/tensor.hpp"

namespace test {

tenweld::tensor<float, 1, tenweld::gpu> sevens_on_the_legacy_stream();

}  // namespace test
