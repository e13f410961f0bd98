// Turns latent vectors into pictures with transposed convolutions, on each device that is present.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/each_device.hpp"
#include "common/timing.hpp"
#include "common/write_ppm.hpp"
#include "generator.hpp"
#include "model.hpp"
#include "seeded_model.hpp"

namespace {

namespace tw = tenweld;
using images = tw::tensor<float, 4>;

constexpr const char* usage = R"(Usage: decoder [MODEL [OUTPUT]]
  MODEL   a folder of .npy files from examples/decoder/export.py; without it, the weights are random
  OUTPUT  the PPM file to write (decoder.ppm))";

/// Throws unless they agree to within float's rounding.
void compare(const images& made, const images& expected, const std::string& source) {
  constexpr float tolerance = 1e-4F;
  if (made.shape() != expected.shape()) throw std::runtime_error("the pictures from " + source + " have another shape");
  float largest = 0;
  for (std::int64_t i = 0; i < made.size() && !std::isnan(largest); ++i) {
    largest = std::max(std::abs(made.data()[i] - expected.data()[i]), largest);
  }
  std::printf("  largest difference from %s: %.2g\n", source.c_str(), static_cast<double>(largest));
  if (!(largest <= tolerance)) throw std::runtime_error("the pictures are not those from " + source);
}

template <class Device>
images generate(const decoder::model& model, Device device, const std::string& device_name) {
  decoder::generator generator(model, device);
  images made = tw::to(generator(), tw::cpu{});
  const double microseconds = examples::median_microseconds(device, [&] { generator(); }, 5);
  std::printf("%s: %lld pictures in %.2f ms\n", device_name.c_str(), static_cast<long long>(made.shape()[0]),
              microseconds / 1e3);
  if (model.expected) compare(made, *model.expected, "PyTorch");
  return made;
}

/// The pictures side by side, eight to a row.
tw::tensor<std::uint8_t, 3> contact_sheet(const images& pictures) {
  const auto [count, channels, height, width] = pictures.shape();
  if (count == 0 || (channels != 1 && channels != 3)) {
    throw std::runtime_error("the model must make pictures of 1 or 3 channels");
  }
  const std::int64_t columns = std::min<std::int64_t>(count, 8);
  auto sheet = tw::zeros<std::uint8_t>({(count + columns - 1) / columns * height, columns * width, 3});
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t top = i / columns * height;
    const std::int64_t left = i % columns * width;
    tw::assign(tw::slice(sheet, tw::range{top, top + height}, tw::range{left, left + width}),
               tw::permute(tw::slice(pictures, i), {1, 2, 0}) * 127.5F + 128);
  }
  return sheet;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() > 2 || (!arguments.empty() && arguments[0].starts_with('-'))) {
    std::puts(usage);
    return arguments[0] == "--help" ? 0 : 2;
  }
  const std::string output = arguments.size() > 1 ? arguments[1] : "decoder.ppm";
  const decoder::model model = arguments.empty() ? decoder::seeded_model() : decoder::load_model(arguments[0]);

  const images pictures = generate(model, tw::cpu{}, std::string("cpu, ") + tw::simd_level());
  examples::with_a_gpu([&](const auto& gpu) { compare(generate(model, gpu, "gpu"), pictures, "the cpu"); });

  examples::write_ppm(output, contact_sheet(pictures));
  std::printf("Wrote %s\n", std::filesystem::absolute(output).c_str());
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "decoder: %s\n", failure.what());
  return 1;
}
