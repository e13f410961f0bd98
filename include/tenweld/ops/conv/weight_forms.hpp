// The forms into which one set of weights has been packed.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "tenweld/base/new_shared.hpp"
#include "tenweld/tensor/storage.hpp"

namespace tenweld::inline v1::detail {

/// Tells the forms apart. Its first number is whether the convolution is transposed, and a back end gives the rest
/// their meaning.
using form_key = std::array<std::int64_t, 4>;

/// Safe to share among threads.
template <device_tag Device>
class weight_forms {
 public:
  explicit weight_forms(const Device& device) : device_(device) {}

  /// Where forms are packed.
  [[nodiscard]] const Device& device() const { return device_; }

  /// The form, which `pack(is_kept)` makes if there is none yet. That may clear `is_kept`.
  template <std::invocable<bool&> Pack>
  storage_ptr<Device> get(const form_key& key, const Pack& pack) {
    const std::lock_guard guard(lock_);
    for (const form& own : forms_) {
      if (own.key == key) return own.memory;
    }
    bool is_kept = true;
    storage_ptr<Device> memory = pack(is_kept);
    if (is_kept) forms_.push_back({key, memory});
    return memory;
  }

  /// The forms so far, for a device that the caller then orders after this one.
  [[nodiscard]] std::shared_ptr<weight_forms> shared_with(const Device& device) {
    auto other = new_shared<weight_forms>(device);
    const std::lock_guard guard(lock_);
    other->forms_ = forms_;
    for (const form& own : forms_) {
      if (own.memory) own.memory->share_with(device);
    }
    return other;
  }

 private:
  struct form {
    form_key key;
    storage_ptr<Device> memory;
  };

  Device device_;
  std::mutex lock_;
  std::vector<form> forms_;
};

}  // namespace tenweld::inline v1::detail
