// A pure functor is first called on one row whose storage is a stand-in. If it only builds a lazy result from that,
// the result says what every other row would give. Whatever could read the row's elements tells the stand-in.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "tenweld/tensor/storage.hpp"

namespace tenweld::inline v1::detail {

/// The storage of another owner, or the caller's own memory, under an identity of its own.
template <device_tag Device>
class stand_in_storage final : public storage<Device> {
 public:
  explicit stand_in_storage(storage_ptr<Device> real) : storage<Device>(true), real_(std::move(real)) {}

  // Only a tensor asks for these three, and none owns a stand-in.
  [[nodiscard]] void* data() const noexcept override { return nullptr; }
  [[nodiscard]] storage_ptr<Device> allocate_another(const Device& /*device*/, std::size_t /*bytes*/) const override {
    return nullptr;
  }
  void copy_from(const Device& /*device*/, const void* /*source*/, std::size_t /*bytes*/) override {}

  void share_with(const Device& device) override {
    if (real_) real_->share_with(device);
  }

 private:
  storage_ptr<Device> real_;
};

/// How what was built from the first of some rows moves from each row to the next.
struct row_steps {
  struct moving {
    const void* owner;  ///< a stand-in
    std::int64_t step;  ///< in elements
  };

  std::int64_t count;
  const moving* owners;
  int owner_count;

  [[nodiscard]] std::int64_t step_of(const void* owner) const {
    for (int i = 0; i < owner_count; ++i) {
      if (owners[i].owner == owner) return owners[i].step;
    }
    return 0;
  }
};

}  // namespace tenweld::inline v1::detail
