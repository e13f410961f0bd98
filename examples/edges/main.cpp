// Finds the edges of a picture, with one fused expression and `where`, on each device that is present.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/each_device.hpp"
#include "common/timing.hpp"
#include "common/write_ppm.hpp"
#include "picture.hpp"
#include "tenweld/tenweld.hpp"

namespace {

namespace tw = tenweld;

constexpr const char* usage = R"(Usage: edges [PICTURE [OUTPUT [THRESHOLD]]]
  PICTURE    binary PPM or PGM, or .npy of [height, width] or [height, width, channels]; without it, one is drawn
  OUTPUT     the PPM file to write (edges.ppm)
  THRESHOLD  the least step that is an edge, where 1 is from the darkest to the brightest (0.2))";

/// Sobel's edge strength at each pixel that has eight neighbours. Nothing is computed until the result is assigned.
template <class Device>
auto edge_strength(const tw::tensor<float, 2, Device>& grey) {
  const auto at = [&](int down, int right) {
    return tw::slice(grey, tw::range{1 + down, grey.shape()[0] - 1 + down},
                     tw::range{1 + right, grey.shape()[1] - 1 + right});
  };
  const auto across = (at(-1, 1) + 2 * at(0, 1) + at(1, 1)) - (at(-1, -1) + 2 * at(0, -1) + at(1, -1));
  const auto along = (at(1, -1) + 2 * at(1, 0) + at(1, 1)) - (at(-1, -1) + 2 * at(-1, 0) + at(-1, 1));
  return tw::sqrt(tw::square(across) + tw::square(along)) / 4;
}

/// The coordinates of the strong edges among the inner pixels, as [count, 2]. Prints the time of each step.
template <class Device>
tw::tensor<std::int64_t, 2> find_edges(const edges::picture& picture, float threshold, Device device,
                                       const std::string& device_name) {
  const auto grey = tw::to(picture, device);
  auto strength = tw::eval(edge_strength(grey));
  const auto found = tw::where(strength > threshold);

  const double strength_time = examples::median_microseconds(device, [&] { strength = edge_strength(grey); });
  const double where_time = examples::median_microseconds(device, [&] { return tw::where(strength > threshold); });
  std::printf("%-24s strength %8.1f us   where %8.1f us   %lld edge pixels\n", device_name.c_str(), strength_time,
              where_time, static_cast<long long>(found.shape()[0]));
  return tw::to(found, tw::cpu{});
}

/// The picture, dimmed, with its edges in yellow.
tw::tensor<std::uint8_t, 3> highlight(const edges::picture& picture, const tw::tensor<std::int64_t, 2>& found) {
  auto colours = tw::empty<std::uint8_t>({picture.shape()[0], picture.shape()[1], 3});
  tw::assign(colours, tw::cast<std::uint8_t>(tw::expand_dims(picture, -1) * 110));
  constexpr std::array<std::uint8_t, 3> yellow = {255, 220, 40};
  for (std::int64_t i = 0; i < found.shape()[0]; ++i) {
    std::ranges::copy(yellow, &colours(found(i, 0) + 1, found(i, 1) + 1, 0));
  }
  return colours;
}

float parse_threshold(const std::string& text) {
  char* end = nullptr;
  const float threshold = std::strtof(text.c_str(), &end);
  if (*end == '\0' && threshold > 0 && threshold <= 1) return threshold;
  throw std::invalid_argument("the threshold must be a number above 0 and at most 1, not '" + text + "'");
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() > 3 || (!arguments.empty() && arguments[0].starts_with('-'))) {
    std::puts(usage);
    return arguments[0] == "--help" ? 0 : 2;
  }
  const std::string output = arguments.size() > 1 ? arguments[1] : "edges.ppm";
  const float threshold = arguments.size() > 2 ? parse_threshold(arguments[2]) : 0.2F;
  const edges::picture picture = arguments.empty() ? edges::draw_picture() : edges::load_picture(arguments[0]);
  std::printf("%lld x %lld pixels\n", static_cast<long long>(picture.shape()[1]),
              static_cast<long long>(picture.shape()[0]));

  const std::string simd = tw::simd_level();
  find_edges(picture, threshold, tw::cpu{.threads = 1}, "cpu, " + simd + ", one thread");
  auto found = find_edges(picture, threshold, tw::cpu{}, "cpu, " + simd + ", all threads");
  examples::with_a_gpu([&](const auto& gpu) { found = find_edges(picture, threshold, gpu, "gpu"); });

  examples::write_ppm(output, highlight(picture, found));
  std::printf("Wrote %s\n", std::filesystem::absolute(output).c_str());
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "edges: %s\n", failure.what());
  return 1;
}
