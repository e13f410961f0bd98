#pragma once

#include <benchmark/benchmark.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

namespace bench {

/// Collects the medians, and at the end prints each of our times as a ratio to the best peer's and to the floor's,
/// and then each family's geometric mean, median and worst ratio.
class ratio_table : public benchmark::BenchmarkReporter {
 public:
  explicit ratio_table(std::map<std::string, std::string> context) : context_(std::move(context)) {}

  bool ReportContext(const Context& /*unused*/) override;
  void ReportRuns(const std::vector<Run>& runs) override;
  void Finalize() override;

 private:
  std::map<std::string, std::string> context_;
  std::map<std::string, double> microseconds_;  ///< By benchmark name.
};

}  // namespace bench
