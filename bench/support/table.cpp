#include "support/table.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <iomanip>
#include <map>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "support/row.hpp"

namespace bench {
namespace {

struct timing {
  std::string name;
  double microseconds;
};

/// Three significant digits or more, with no exponent.
std::string figure(double value) {
  const int decimals = value > 0 ? std::clamp(2 - static_cast<int>(std::floor(std::log10(value))), 0, 5) : 0;
  char text[32];
  std::snprintf(text, sizeof(text), "%.*f", decimals, value);
  return text;
}

void print_line(const std::vector<std::string>& cells) {
  constexpr int widths[] = {-56, -17, 8, 8, 8, 8, 0};  // Negative is left-aligned.
  std::ostringstream text;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    text << (widths[i] < 0 ? std::left : std::right) << std::setw(std::abs(widths[i])) << cells[i] << "  ";
  }
  const std::string line = text.str();
  std::puts(line.substr(0, line.find_last_not_of(' ') + 1).c_str());
}

/// The ratios of one of our implementations to something, over the rows of a family.
struct ratios {
  std::vector<double> values;
  double sum_of_logs = 0;
  double worst = 0;
  std::string worst_case;

  void add(double ratio, const std::string& case_name) {
    values.push_back(ratio);
    sum_of_logs += std::log(ratio);
    if (ratio <= worst) return;
    worst = ratio;
    worst_case = case_name;
  }

  [[nodiscard]] double geometric_mean() const { return std::exp(sum_of_logs / static_cast<double>(values.size())); }

  [[nodiscard]] double median() const {
    std::vector<double> sorted = values;
    std::ranges::sort(sorted);
    return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
  }
};

/// By family, and then by what is divided by what. The transposed and the ordinary layers are also taken apart.
using summary = std::map<std::pair<std::string, std::string>, ratios>;

void add_to_summary(summary& families, const std::string& name, const std::vector<timing>& ours, double best_peer) {
  const std::size_t slash = name.find('/', name.find('/') + 1);  // A layer's name may have more.
  const std::string case_name = name.substr(slash + 1);
  std::vector groups = {name.substr(0, slash)};
  if (groups[0].ends_with("/layers")) groups.push_back(groups[0] + "/" + case_name.substr(0, case_name.find('_')));
  for (const timing& each : ours) {
    const auto add = [&](const std::string& other, double microseconds) {
      for (const std::string& group : groups) {
        families[{group, each.name + " / " + other}].add(each.microseconds / microseconds, case_name);
      }
    };
    if (best_peer > 0) add("peer", best_peer);
    if (&each != &ours.front()) add(ours.front().name, ours.front().microseconds);
  }
}

void print_summary(const summary& families) {
  if (families.empty()) return;
  std::printf("\n%-21s  %-28s  %4s  %14s  %6s  %6s\n", "family", "ratio", "rows", "geometric mean", "median", "worst");
  for (const auto& [key, each] : families) {
    std::printf("%-21s  %-28s  %4zu  %14s  %6s  %6s  %s\n", key.first.c_str(), key.second.c_str(), each.values.size(),
                figure(each.geometric_mean()).c_str(), figure(each.median()).c_str(), figure(each.worst).c_str(),
                each.worst_case.c_str());
  }
}

void report_row(const row& owner, const std::vector<timing>& timings, summary& families) {
  const std::string& name = owner.name;
  std::vector<timing> ours;
  std::vector<timing> peers;
  double floor = 0;
  for (const timing& each : timings) {
    if (each.name == "floor") {
      floor = each.microseconds;
    } else {
      (each.name.starts_with("tenweld") ? ours : peers).push_back(each);
    }
  }
  std::ranges::sort(peers, {}, &timing::microseconds);
  const double best = peers.empty() ? 0 : peers.front().microseconds;
  std::string peer_list;
  for (const timing& each : peers) {
    peer_list += (peer_list.empty() ? "" : ", ") + each.name + " " + figure(each.microseconds);
  }

  const std::string floor_cell = floor > 0 ? figure(floor) : "-";
  if (ours.empty()) print_line({name, "-", "-", "-", "-", floor_cell, peer_list});
  for (const timing& each : ours) {
    const auto ratio_to = [&](double other) { return other > 0 ? figure(each.microseconds / other) : "-"; };
    std::vector cells = {name, each.name, figure(each.microseconds), ratio_to(best), ratio_to(floor)};
    if (&each == &ours.front()) cells.insert(cells.end(), {floor_cell, peer_list});
    print_line(cells);
  }
  if (owner.failure.empty()) add_to_summary(families, name, ours, best);
}

}  // namespace

bool ratio_table::ReportContext(const Context& /*unused*/) {
  for (const auto& [key, value] : context_) std::printf("%s: %s\n", key.c_str(), value.c_str());
  std::fflush(stdout);
  return true;
}

// A benchmark's median is reported after its repetitions. With one repetition there is none.
// A run that threw has no time.
void ratio_table::ReportRuns(const std::vector<Run>& runs) {
  for (const Run& run : runs) {
    if (run.real_accumulated_time <= 0) continue;
    if (run.run_type == Run::RT_Iteration || run.aggregate_name == "median") {
      microseconds_[run.run_name.function_name] = run.GetAdjustedRealTime();
    }
  }
}

void ratio_table::Finalize() {
  std::puts("\nMedian microseconds a call. A ratio is our time over the other's: below 1, tenweld is faster.\n");
  print_line({"row", "ours", "time", "/ peer", "/ floor", "floor", "peers, best first"});
  summary families;
  int failures = 0;
  for (const row& owner : rows()) {
    std::vector<timing> timings;
    for (const implementation& each : owner.implementations) {
      const auto found = microseconds_.find(owner.name + "/" + each.name());
      if (found != microseconds_.end()) timings.push_back({each.name(), found->second});
    }
    if (!timings.empty()) report_row(owner, timings, families);
    if (owner.failure.empty()) continue;
    std::printf("%s  FAILED: %s\n", owner.name.c_str(), owner.failure.c_str());
    ++failures;
  }
  print_summary(families);
  if (failures > 0) std::printf("\nRows that failed, and are in no mean: %d\n", failures);
}

}  // namespace bench
