#pragma once

#include <map>
#include <string>
#include <vector>

/// The results of many ops on `values`, by name. fast_math_ops.cpp is compiled once for each of these.
using op_results = std::map<std::string, std::vector<float>>;
op_results with_fast_math(const std::vector<float>& values);
op_results with_exact_math(const std::vector<float>& values);
