// model_bench decoder|resnet18|resnet18_last f32|tf32|f16 FOLDER runs a network on FOLDER/input.npy, saves
// FOLDER/output.npy, and prints the median microseconds of a call: on one thread, or under nvcc as a replayed graph.
// bench/torch/models.py calls it.
#include <cstdio>
#include <exception>
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string>

#include "common/replay.hpp"
#include "common/timing.hpp"
#include "model/resnet.hpp"
#include "piper/decoder.hpp"
#include "tenweld/npy.hpp"

namespace {

namespace tw = tenweld;

#if TENWELD_HAS_CUDA
constexpr tw::gpu whole_device{};
constexpr int calls_at_once = 20;
#else
constexpr tw::cpu whole_device{.threads = 1};
constexpr int calls_at_once = 1;
#endif

template <class T, int Rank, class Device, class Network>
void measure(const Network& network, const std::filesystem::path& folder, const Device& device) {
  const auto input = tw::to(tw::load_npy<T, Rank>(folder / "input.npy"), device);
  std::optional<decltype(network(input))> output;
  const auto call = examples::record(device, [&] { output = network(input); });
  const auto calls = [&] {
    for (int i = 0; i < calls_at_once; ++i) call();
  };
  calls();
  std::printf("%.1f\n", examples::median_microseconds(device, calls, 7) / calls_at_once);
  if (output) tw::save_npy(folder / "output.npy", tw::to(*output, tw::cpu{}));
}

template <class T>
void run(const std::string& name, tw::gemm_precision precision, const std::filesystem::path& folder) {
  examples::with_own_stream(whole_device, [&]<class Device>(const Device& device) {
    if (name == "resnet18" || name == "resnet18_last") {
      const tw::safetensors_file file(folder / "weights.safetensors");
      const tw::conv_layout layout = name == "resnet18" ? tw::channels_first : tw::channels_last;
      return measure<T, 4>(bench::resnet18<Device, T>(file, device, precision, layout), folder, device);
    }
    if (name != "decoder") throw std::invalid_argument("there is no network " + name);
    const piper::voice_files files(folder);
    measure<T, 3>(piper::generator<Device, T>({files, device, precision}), folder, device);
  });
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 4) throw std::invalid_argument("usage: model_bench decoder|resnet18|resnet18_last f32|tf32|f16 FOLDER");
  const std::string type = arguments[2];
  if (type == "f32" || type == "tf32") {
    run<float>(arguments[1], type == "f32" ? tw::exact : tw::tf32, arguments[3]);
    return 0;
  }
#if TENWELD_HAS_CUDA
  if (type == "f16") {
    run<tw::float16>(arguments[1], tw::exact, arguments[3]);
    return 0;
  }
#endif
  throw std::invalid_argument("this build has no type " + type);
} catch (const std::exception& failure) {
  std::fprintf(stderr, "model_bench: %s\n", failure.what());
  return 1;
}
