// DLPack, both ways. This includes no dlpack.h: bring your own, of version 0.6 or later, before or after it.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenweld/base/new_shared.hpp"
#include "tenweld/tensor.hpp"

struct DLManagedTensor;           // NOLINT(readability-identifier-naming)
struct DLManagedTensorVersioned;  // NOLINT(readability-identifier-naming)

namespace tenweld::inline v1 {
namespace detail::dlpack {

// The numbers of DLPack's ABI, some of which an older dlpack.h has no names for.
enum type_code : std::uint8_t { signed_code = 0, unsigned_code = 1, float_code = 2, bfloat_code = 4, bool_code = 6 };
enum memory_kind : int { host_memory = 1, cuda_memory = 2, pinned_memory = 3, managed_memory = 13 };
inline constexpr std::uint32_t major_version = 1;
inline constexpr std::uint64_t read_only_flag = 1;

template <class Managed>
concept versioned = std::same_as<Managed, DLManagedTensorVersioned>;

template <class Managed>
concept managed_tensor = std::same_as<Managed, DLManagedTensor> || versioned<Managed>;

template <element T>
inline constexpr type_code code_of = std::same_as<T, bool>       ? bool_code
                                     : std::same_as<T, bfloat16> ? bfloat_code
                                     : floating<T>               ? float_code
                                     : std::is_signed_v<T>       ? signed_code
                                                                 : unsigned_code;

inline std::string type_name(int code, int bits) {
  if (code == bool_code && bits == 8) return "bool";
  const char* kind = code == signed_code     ? "int"
                     : code == unsigned_code ? "uint"
                     : code == float_code    ? "float"
                     : code == bfloat_code   ? "bfloat"
                                             : nullptr;
  return kind != nullptr ? kind + std::to_string(bits)
                         : std::to_string(bits) + " bits of type code " + std::to_string(code);
}

inline void check_device(const char* op, int kind, int /*ordinal*/, const cpu& /*device*/) {
  if (kind == host_memory || kind == pinned_memory || kind == managed_memory) return;
  fail<state_error>(op, "the cpu cannot read DLPack device type ", kind, "; for CUDA's, which is 2, pass a gpu tag");
}

inline void check_device(const char* op, int kind, int ordinal, const gpu& device) {
  if (kind != cuda_memory && kind != managed_memory) {
    fail<state_error>(op, "DLPack device type ", kind, " is not CUDA's; for the host's, which is 1, pass a cpu tag");
  }
  if (kind == cuda_memory && ordinal != device.ordinal) {
    fail<state_error>(op, "the tensor is on gpu ", ordinal, ", not gpu ", device.ordinal, "; name that ordinal");
  }
}

/// Strides that every consumer takes: a negative one aborts PyTorch. Throws shape_error where one matters.
template <std::size_t Rank>
std::array<std::int64_t, Rank> exported_strides(const std::array<std::int64_t, Rank>& shape,
                                                std::array<std::int64_t, Rank> strides) {
  for (std::size_t axis = 0; axis != Rank; ++axis) {
    if (strides[axis] >= 0) continue;
    if (shape[axis] > 1 && element_count(shape) != 0) {
      fail<shape_error>("to_dlpack", "axis ", axis, " of shape ", shape, " has the stride ", strides[axis],
                        ", and consumers such as PyTorch take no negative one; export the copy eval(x), or share ",
                        "flip(x, ", axis, ") and flip it there");
    }
    strides[axis] = 1;
  }
  return strides;
}

/// What keeps an exported tensor alive. Its `managed` points into it.
template <managed_tensor Managed, int Rank>
struct exported {
  Managed managed;
  shape_t<Rank> shape;
  shape_t<Rank> strides;
  std::shared_ptr<const void> owner;
};

struct call_deleter {
  template <managed_tensor Managed>
  void operator()(Managed* managed) const {
    if (managed->deleter != nullptr) managed->deleter(managed);
  }
};

inline namespace TENWELD_CONFIG_STREAM {

inline void finish_quietly(const cpu& /*device*/, byte_span /*freed*/) {}

#if TENWELD_HAS_CUDA
/// Waits for the stream unless it is being captured. It reports nothing: a later op meets any error that lasts.
inline void finish_quietly(const gpu& device, byte_span freed) {
  if (index_ledger::has_suspects()) index_ledger::instance().forget(freed);
  const device_scope scope(device);
  if (scope.status() != cudaSuccess) return;
  const outside_capture allowed;
  capture current;
  if (from_any_thread(stream_of(device)) != cudaStreamLegacy) {
    static_cast<void>(await_all_streams());  // this one may have been destroyed
  } else if (find_capture(cudaStreamLegacy, current) == cudaSuccess && !current.under_way) {
    handled(cudaStreamSynchronize(cudaStreamLegacy));
  }
}
#endif

/// A producer's memory. The producer may reuse it as soon as the deleter is called, so that waits for our streams.
template <managed_tensor Managed, device_tag Device>
class imported_storage final : public storage<Device> {
 public:
  imported_storage(std::unique_ptr<Managed, call_deleter> managed, void* data, byte_span bytes, const Device& device)
      : managed_(std::move(managed)), data_(data), bytes_(bytes), users_{device} {}

  ~imported_storage() override {
    for (const Device& user : users_) finish_quietly(user, bytes_);
  }

  [[nodiscard]] void* data() const noexcept override { return data_; }

  [[nodiscard]] storage_ptr<Device> allocate_another(const Device& device, std::size_t bytes) const override {
    return allocate(device, bytes);
  }

  void copy_from(const Device& /*device*/, const void* /*source*/, std::size_t /*bytes*/) override {
    fail<state_error>("from_dlpack", "imported memory backs only views; copy it with eval");
  }

  void share_with(const Device& device) override {
    const std::lock_guard lock(users_lock_);
    for (const Device& user : users_) {
      if (user == device) return;
    }
    users_.push_back(device);
  }

 private:
  std::unique_ptr<Managed, call_deleter> managed_;
  void* data_;
  byte_span bytes_;
  std::mutex users_lock_;
  std::vector<Device> users_;
};

}  // namespace TENWELD_CONFIG_STREAM
}  // namespace detail::dlpack

inline namespace TENWELD_CONFIG {
namespace impl {

template <class T, int Rank, class Described, class Device>
view<T, Rank, Device> view_described(const char* op, const Described& described, const Device& device) {
  using value = std::remove_const_t<T>;
  const auto type = described.dtype;
  if (type.lanes != 1) fail<value_error>(op, "the elements have ", type.lanes, " lanes; make the lanes an axis");
  if (type.code != dlpack::code_of<value> || type.bits != 8 * sizeof(T)) {
    fail<value_error>(op, "the tensor holds ", dlpack::type_name(type.code, type.bits), ", not ", element_name<value>(),
                      "; take it as its own type and cast it");
  }
  if (described.ndim != Rank) {
    fail<shape_error>(op, "the tensor has rank ", described.ndim, ", not ", Rank, "; take it with its own rank");
  }
  if (Rank != 0 && described.shape == nullptr) fail<shape_error>(op, "the tensor's shape is a null pointer");
  dlpack::check_device(op, static_cast<int>(described.device.device_type), described.device.device_id, device);

  shape_t<Rank> shape{};
  for (std::size_t axis = 0; axis != shape.size(); ++axis) shape[axis] = described.shape[axis];
  check_shape(op, shape, sizeof(T));
  shape_t<Rank> strides = row_major_strides(shape);
  for (std::size_t axis = 0; described.strides != nullptr && axis != shape.size(); ++axis) {
    strides[axis] = described.strides[axis];
  }
  auto* const base = static_cast<std::byte*>(described.data);
  return wrap(reinterpret_cast<T*>(base == nullptr ? base : base + described.byte_offset), shape, strides, device);
}

}  // namespace impl

/// A view of a DLTensor, whose memory must outlive it. Throws value_error for another element type or for lanes,
/// shape_error for another rank, and state_error for another device or a bad pointer.
template <class T, int Rank, class Described, device_tag Device = cpu>
  requires requires(const Described& described) { described.byte_offset; }
view<T, Rank, Device> wrap_dlpack(const Described& described, const Device& device = {}) {
  return impl::view_described<T, Rank>("wrap_dlpack", described, device);
}

/// Takes over a DLManagedTensor or DLManagedTensorVersioned, even if it throws. The deleter is called when the last
/// view or expression of it goes; on a gpu, that first waits for the streams that were given it, or for the whole GPU
/// unless they are default streams. Throws as `wrap_dlpack` does, and state_error for another major version, or if it
/// is read-only and T is not const.
template <class T, int Rank, detail::dlpack::managed_tensor Managed, device_tag Device = cpu>
view<T, Rank, Device> from_dlpack(Managed* managed, const Device& device = {}) {
  constexpr const char* op = "from_dlpack";
  if (managed == nullptr) detail::fail<state_error>(op, "the pointer is null");
  std::unique_ptr<Managed, detail::dlpack::call_deleter> owned(managed);
  if constexpr (detail::dlpack::versioned<Managed>) {
    if (managed->version.major != detail::dlpack::major_version) {
      detail::fail<state_error>(op, "the tensor is of DLPack version ", managed->version.major, "; ask for version 1");
    }
    if (!std::is_const_v<T> && (managed->flags & detail::dlpack::read_only_flag) != 0) {
      detail::fail<state_error>(op, "the tensor is read-only; take it with const elements");
    }
  }
  const auto borrowed = impl::view_described<T, Rank>(op, managed->dl_tensor, device);
  if constexpr (impl::can_compute<Device>()) {
    auto* const first = const_cast<std::remove_const_t<T>*>(borrowed.data());
    return {first, borrowed.shape(), borrowed.strides(), device,
            detail::new_shared<detail::dlpack::imported_storage<Managed, Device>>(std::move(owned), first,
                                                                                  impl::bytes_of(borrowed), device)};
  } else {
    return borrowed;
  }
}

/// Shares the elements with a consumer, who must call the deleter once. Until then the library's storage stays alive.
/// Does not wait: for a consumer on another stream, pass `on(x, gpu{.stream = theirs})`.
/// Never copies, since the consumer's writes would be lost: a flipped view throws shape_error.
template <detail::dlpack::managed_tensor Managed = DLManagedTensor, stored X>
[[nodiscard]] Managed* to_dlpack(X&& x) {
  namespace dlpack = detail::dlpack;
  using T = value_t<X>;
  using holder = dlpack::exported<Managed, rank_of<X>>;
  constexpr bool read_only = std::is_const_v<std::remove_pointer_t<decltype(x.data())>>;
  constexpr bool keeps_constness = !read_only || dlpack::versioned<Managed>;
  static_assert(keeps_constness, "tenweld: DLManagedTensor cannot say read-only. Use to_dlpack_versioned(x).");
  x.check_has_elements("to_dlpack");

  const auto strides = dlpack::exported_strides(x.shape(), x.strides());
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the device is set below
  auto* const held = new holder{{}, x.shape(), strides, x.owner()};
  Managed& managed = held->managed;
  managed.manager_ctx = held;
  managed.deleter = [](Managed* self) { delete static_cast<holder*>(self->manager_ctx); };
  if constexpr (dlpack::versioned<Managed>) {
    managed.version = {dlpack::major_version, 0};
    managed.flags = read_only ? dlpack::read_only_flag : 0;
  }
  auto& described = managed.dl_tensor;
  using kind = decltype(described.device.device_type);
  described.data = x.size() == 0 ? nullptr : const_cast<T*>(x.data());
  if constexpr (std::same_as<device_t<X>, gpu>) {
    described.device = {static_cast<kind>(dlpack::cuda_memory), x.device().ordinal};
  } else {
    described.device = {static_cast<kind>(dlpack::host_memory), 0};
  }
  described.ndim = rank_of<X>;
  described.dtype = {dlpack::code_of<T>, 8 * sizeof(T), 1};
  described.shape = held->shape.data();
  described.strides = held->strides.data();
  return &managed;
}

/// The same as a DLManagedTensorVersioned, which marks const elements as read-only. Needs dlpack.h 1.0 or later.
template <stored X>
[[nodiscard]] DLManagedTensorVersioned* to_dlpack_versioned(X&& x) {
  return to_dlpack<DLManagedTensorVersioned>(x);
}

}  // namespace TENWELD_CONFIG
}  // namespace tenweld::inline v1
