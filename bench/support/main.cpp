#include <cstdio>
#include <exception>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "families/layers.hpp"
#include "layers/table.hpp"
#include "support/device.hpp"
#include "support/row.hpp"
#include "support/runner.hpp"

#if !TENWELD_HAS_CUDA
#include "tenweld/tenweld.hpp"
#endif

namespace {

/// Removes --layers from the arguments, and returns its last value.
std::optional<std::string> take_layers_flag(std::vector<std::string>& arguments) {
  const auto is_flag = [](const std::string& each) { return each == "--layers" || each.starts_with("--layers="); };
  std::optional<std::string> value;
  for (const std::string& each : arguments) {
    if (is_flag(each)) value = each == "--layers" ? "" : each.substr(each.find('=') + 1);
  }
  std::erase_if(arguments, is_flag);
  return value;
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string> arguments(argv, argv + argc);
  const std::optional<std::string> source = take_layers_flag(arguments);
  const auto layers = source ? bench::load_layers(*source) : std::vector<bench::table_layer>{};

  std::map<std::string, std::string> context = {{"device", bench::describe_device()}};
#if !TENWELD_HAS_CUDA
  context["simd"] = tenweld::simd_level();
#endif
#if defined(BENCH_ABSENT_PEERS)
  context["skipped, not installed"] = BENCH_ABSENT_PEERS;
#endif
  if (source) {
    context["layers"] = *source;
    bench::add_layer_rows(layers);
  } else {
    for (const auto add_rows : bench::family::all()) add_rows();
  }
  return bench::run_rows(std::move(arguments), context);
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s: %s\n", argv[0], failure.what());
  return 1;
}
