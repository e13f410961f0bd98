#pragma once

#include <map>
#include <string>
#include <vector>

namespace bench {

/// Times rows() with Google Benchmark, and prints `context` and the table. Returns the program's exit status,
/// which is 1 if any row failed. `flags` begins with the program's name.
int run_rows(std::vector<std::string> flags, const std::map<std::string, std::string>& context);

}  // namespace bench
