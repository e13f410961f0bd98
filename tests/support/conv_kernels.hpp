// The kernels of plain convolutions are slow to compile, so a test program has them once, in ops/conv_grad_test.cpp.
#pragma once

#include "support/tensors.hpp"
#include "tenweld/conv.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are keywords and types

// For T, with the sums stored as Stored.
#define TENWELD_CONV_STORED_AS(prefix, T, Stored)                                                    \
  prefix void run_conv(const char*, const test::device&, const conv_problem&, const conv_tensor<T>&, \
                       const conv_weights<T>&,                                                       \
                       const conv_epilogue<program<pending<Stored, conv_recipe<T, test::device>>>, 1>&);

#define TENWELD_CONV_KERNELS_OF(prefix, T)                                                                       \
  TENWELD_CONV_STORED_AS(prefix, T, T)                                                                           \
  prefix void run_conv_grad_weight(const char*, const test::device&, const conv_problem&, const conv_tensor<T>&, \
                                   const conv_tensor<T>&, T*);

/// `prefix` is `template` or `extern template`.
#define TENWELD_CONV_KERNELS(prefix)                          \
  namespace tenweld::inline v1::inline TENWELD_CONFIG::impl { \
  TENWELD_CONV_KERNELS_OF(prefix, float16)                    \
  TENWELD_CONV_KERNELS_OF(prefix, bfloat16)                   \
  TENWELD_CONV_KERNELS_OF(prefix, float)                      \
  TENWELD_CONV_KERNELS_OF(prefix, double)                     \
  TENWELD_CONV_STORED_AS(prefix, float16, float)              \
  TENWELD_CONV_STORED_AS(prefix, bfloat16, float)             \
  }

// NOLINTEND(bugprone-macro-parentheses)

TENWELD_CONV_KERNELS(extern template)
