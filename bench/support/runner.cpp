#include "support/runner.hpp"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdio>
#include <exception>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "support/row.hpp"
#include "support/table.hpp"

namespace bench {
namespace {

#if defined(BENCH_TIMES_TAKE_UNITS)
constexpr const char* min_time_flag = "--benchmark_min_time=0.02s";
#else
constexpr const char* min_time_flag = "--benchmark_min_time=0.02";
#endif

void record_failure(row& owner, const std::string& reason) {
  if (!owner.failure.empty()) return;
  owner.failure = reason;
  std::fprintf(stderr, "%s failed: %s\n", owner.name.c_str(), reason.c_str());
}

void verify_once(row& owner) try {
  if (const auto verify = std::exchange(owner.verify, nullptr)) verify(owner);
} catch (const std::exception& failure) {
  record_failure(owner, failure.what());
}

void measure(benchmark::State& state, row& owner, const implementation& subject) try {
  // Verifying here, and not up front, spares the rows that a filter leaves out.
  verify_once(owner);
  if (!owner.failure.empty()) state.SetLabel("FAILED: " + owner.failure);
  subject.run();  // The warm-up.
  while (state.KeepRunningBatch(state.max_iterations)) {
    state.SetIterationTime(owner.time(subject, state.max_iterations));
  }
} catch (const std::exception& failure) {
  record_failure(owner, subject.name() + ": " + failure.what());
  state.SkipWithError(failure.what());
}

void register_rows() {
  for (row& owner : rows()) {
    for (const implementation& subject : owner.implementations) {
      const std::string name = owner.name + "/" + subject.name();
      benchmark::RegisterBenchmark(name.c_str(), [&](benchmark::State& state) { measure(state, owner, subject); })
          ->UseManualTime()
          ->Unit(benchmark::kMicrosecond);
    }
  }
}

}  // namespace

int run_rows(std::vector<std::string> flags, const std::map<std::string, std::string>& context) {
  // The caller's flags come later, and so win.
  flags.insert(flags.begin() + 1,
               {min_time_flag, "--benchmark_repetitions=5", "--benchmark_enable_random_interleaving=true"});
  std::vector<char*> arguments(flags.size());
  std::ranges::transform(flags, arguments.begin(), [](std::string& flag) { return flag.data(); });
  int count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data());
  if (benchmark::ReportUnrecognizedArguments(count, arguments.data())) return 2;

  for (const auto& [key, value] : context) benchmark::AddCustomContext(key, value);
  register_rows();
  ratio_table table(context);
  const bool own_format = std::ranges::any_of(flags, [](auto& flag) { return flag.starts_with("--benchmark_format"); });
  const bool matched = benchmark::RunSpecifiedBenchmarks(own_format ? nullptr : &table) > 0;
  benchmark::Shutdown();
  const bool passed = std::ranges::all_of(rows(), &std::string::empty, &row::failure);
  rows().clear();  // The peers' plans must go before their libraries do.
  return matched && passed ? 0 : 1;
}

}  // namespace bench
