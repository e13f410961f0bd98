// The folder that export.py writes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "tenweld/conv.hpp"
#include "tenweld/interop/npz.hpp"

namespace piper {

namespace tw = tenweld;

struct voice_files {
  tw::npz_file weights;
  nlohmann::json settings;

  explicit voice_files(const std::filesystem::path& folder) : weights(folder / "weights.npz") {
    std::ifstream text(folder / "voice.json");
    if (!text) throw std::runtime_error("cannot read " + (folder / "voice.json").string());
    text >> settings;
  }
};

/// The weights of one module, by their names in PyTorch: `model / "dec" / "ups" / 0`.
template <class Device, class T = float>
class checkpoint {
 public:
  checkpoint(const voice_files& files, Device device, tw::gemm_precision precision = tw::exact)
      : files_(&files), device_(device), precision_(precision) {}

  checkpoint operator/(const std::string& child) const {
    checkpoint part = *this;
    part.name_ += name_.empty() ? child : "." + child;
    return part;
  }
  checkpoint operator/(std::size_t index) const { return *this / std::to_string(index); }

  template <int Rank>
  [[nodiscard]] tw::tensor<T, Rank, Device> load(const std::string& parameter) const {
    return tw::to(files_->weights.load<T, Rank>((*this / parameter).name_), device_);
  }

  /// One that has a value for each channel, as [channels, 1].
  [[nodiscard]] tw::tensor<T, 2, Device> per_channel(const std::string& parameter) const {
    return tw::expand_dims(load<1>(parameter), 1);
  }

  [[nodiscard]] tw::conv_options<1> conv_options() const {
    const auto value = [&](const char* key) {
      return files_->settings.at("convolutions").at(name_).at(key).template get<int>();
    };
    return {.stride = value("strides"),
            .padding = value("pads"),
            .groups = value("group"),
            .dilation = value("dilations"),
            .precision = precision_};
  }

  /// The modules of a ModuleList, at `first` and every `step` after it.
  template <class Module>
  [[nodiscard]] std::vector<Module> list(const std::string& child, std::size_t first = 0, std::size_t step = 1) const {
    std::vector<Module> modules;
    for (std::size_t i = first; (*this / child / i).exists(); i += step) modules.emplace_back(*this / child / i);
    return modules;
  }

 private:
  [[nodiscard]] bool exists() const {
    const std::string prefix = name_ + ".";
    return std::ranges::any_of(files_->weights.names(),
                               [&](const std::string& name) { return name.starts_with(prefix); });
  }

  const voice_files* files_;
  Device device_;
  tw::gemm_precision precision_;
  std::string name_;
};

}  // namespace piper
