// The storage of a result that a pure map_fn has put off. Whoever asks for its address has it computed.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>

#include "tenweld/tensor/stand_in.hpp"
#include "tenweld/tensor/storage.hpp"

namespace tenweld::inline v1::detail {

template <device_tag Device>
class deferred_storage : public storage<Device> {
 public:
  /// A result that is wanted in row-major memory at `target`, and not in storage of its own.
  struct request {
    std::shared_ptr<deferred_storage> result;
    void* target;
  };
  using batch_function = void (*)(const Device&, const request* requests, std::size_t count);

  /// Computes, as one, requests whose results all give this same function.
  [[nodiscard]] virtual batch_function batch_kind() const = 0;

  /// Computes it for all the rows that its stand-ins stand for, into row-major memory.
  virtual void compute_stacked(const row_steps& rows, void* target) const = 0;

  [[nodiscard]] void* data() const noexcept final { return address_; }

  [[nodiscard]] std::size_t bytes() const noexcept final { return address_ != nullptr ? settled_->bytes() : 0; }

  void* settle() final {
    if (address_ == nullptr) {
      const std::lock_guard guard(lock_);
      if (!settled_) settled_ = compute();
      address_ = settled_->data();
    }
    return address_;
  }

  void copy_from(const Device& device, const void* source, std::size_t bytes) final {
    settle();
    settled_->copy_from(device, source, bytes);
  }

  void share_with(const Device& device) final {
    settle();
    settled_->share_with(device);
  }

 private:
  /// Called until it has succeeded once.
  virtual storage_ptr<Device> compute() = 0;

  std::mutex lock_;
  storage_ptr<Device> settled_;
  std::atomic<void*> address_ = nullptr;
};

}  // namespace tenweld::inline v1::detail
