#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "interop/dlpack_abi.hpp"
#include "support/counting_allocator.hpp"
#include "support/tensors.hpp"

namespace test {

/// A producer of the int32 matrix [[1, 2, 3], [4, 5, 6]], which starts one element into its memory.
struct producer {
  std::array<int, 7> memory{0, 1, 2, 3, 4, 5, 6};
  std::array<std::int64_t, 2> shape{2, 3};
  int deletions = 0;
  DLManagedTensorVersioned managed{
      {1, 0},
      this,
      [](DLManagedTensorVersioned* self) { ++static_cast<producer*>(self->manager_ctx)->deletions; },
      0,
      {memory.data(), {kDLCPU, 0}, 2, {kDLInt, 32, 1}, shape.data(), nullptr, sizeof(int)}};
};

template <class T>
std::pair<int, int> exported_type() {
  DLManagedTensor* managed = tw::to_dlpack(tw::empty<T>({1}));
  const DLDataType type = managed->dl_tensor.dtype;
  CHECK(tw::from_dlpack<T, 1>(managed).size() == 1);
  return {type.code, type.bits};
}

}  // namespace test

TEST_CASE("an import is deleted once, when its last view goes", "[dlpack]") {
  test::producer source;
  tw::view<int, 1> row;
  {
    const auto matrix = tw::from_dlpack<int, 2>(&source.managed);
    CHECK_ELEMENTS(matrix, {1, 2, 3, 4, 5, 6});
    row.rebind(tw::slice(matrix, 1));
  }
  row(0) = 40;
  CHECK(source.memory[4] == 40);
  CHECK(source.deletions == 0);
  row.rebind({});
  CHECK(source.deletions == 1);

  std::array<std::int64_t, 2> strides{1, 2};
  source.managed.dl_tensor.strides = strides.data();
  CHECK_ELEMENTS((tw::wrap_dlpack<const int, 2>(source.managed.dl_tensor)), {1, 3, 5, 2, 40, 6});
  source.managed.deleter = nullptr;
  CHECK(tw::from_dlpack<int, 2>(&source.managed)(1, 2) == 6);
  CHECK(source.deletions == 1);
}

TEST_CASE("an import that does not fit is refused, and still deleted", "[dlpack]") {
  test::producer source;
  DLTensor& described = source.managed.dl_tensor;
  const auto import = [&] { return tw::from_dlpack<int, 2>(&source.managed); };
  SECTION("type") {
    CHECK_FAILS(tw::value_error, "holds int32, not float32", tw::from_dlpack<float, 2>(&source.managed));
  }
  SECTION("rank") { CHECK_FAILS(tw::shape_error, "rank 2, not 1", tw::from_dlpack<int, 1>(&source.managed)); }
  SECTION("complex") {
    described.dtype.code = kDLComplex;
    CHECK_FAILS(tw::value_error, "32 bits of type code 5", import());
  }
  SECTION("lanes") {
    described.dtype.lanes = 4;
    CHECK_FAILS(tw::value_error, "4 lanes", import());
  }
  SECTION("extent") {
    source.shape[0] = -2;
    CHECK_FAILS(tw::shape_error, "negative extent", import());
  }
  SECTION("alignment") {
    described.byte_offset = 1;
    CHECK_FAILS(tw::state_error, "aligned to 4 bytes", import());
  }
  SECTION("device") {
    CHECK_FAILS(tw::state_error, "pass a cpu tag", tw::wrap_dlpack<int, 2>(described, tw::gpu{}));
    described.device = {kDLCUDA, 1};
    CHECK_FAILS(tw::state_error, "on gpu 1, not gpu 0", tw::wrap_dlpack<int, 2>(described, tw::gpu{}));
    CHECK_FAILS(tw::state_error, "pass a gpu tag", import());
  }
  SECTION("version") {
    source.managed.version.major = 2;
    CHECK_FAILS(tw::state_error, "version 2", import());
  }
  SECTION("read-only") {
    source.managed.flags = 1;
    CHECK_FAILS(tw::state_error, "read-only", import());
  }
  CHECK(source.deletions == 1);
  CHECK_FAILS(tw::state_error, "null", tw::from_dlpack<int, 2>(static_cast<DLManagedTensor*>(nullptr)));
}

TEST_CASE("an export describes the view, and keeps the storage until it is deleted", "[dlpack]") {
  test::counting_allocator memory;
  DLManagedTensor* managed = nullptr;
  {
    auto x = tw::arange<int>(6, tw::cpu{.allocator = &memory});
    managed = tw::to_dlpack(tw::transpose(tw::reshape(x, {2, 3})));
    CHECK(managed->dl_tensor.data == x.data());
  }
  const DLTensor& described = managed->dl_tensor;
  CHECK(described.device.device_type == kDLCPU);
  CHECK(described.byte_offset == 0);
  CHECK(test::longs(described.shape, described.shape + described.ndim) == test::longs{3, 2});
  CHECK(test::longs(described.strides, described.strides + described.ndim) == test::longs{1, 3});
  CHECK(memory.held == 24);
  managed->deleter(managed);
  CHECK(memory.held == 0);
}

TEST_CASE("an export has DLPack's codes, and says when it is read-only", "[dlpack]") {
  CHECK(test::exported_type<bool>() == std::pair(6, 8));
  CHECK(test::exported_type<std::uint16_t>() == std::pair<int, int>(kDLUInt, 16));
  CHECK(test::exported_type<tw::float16>() == std::pair<int, int>(kDLFloat, 16));
  CHECK(test::exported_type<tw::bfloat16>() == std::pair<int, int>(kDLBfloat, 16));

  auto x = tw::full<int>({}, 7);
  DLManagedTensorVersioned* managed = tw::to_dlpack_versioned(std::as_const(x));
  CHECK(managed->version.major == 1);
  CHECK(managed->flags == 1);
  CHECK(tw::from_dlpack<const int, 0>(managed)() == 7);
  CHECK(tw::from_dlpack<int, 0>(tw::to_dlpack_versioned(x)).data() == x.data());
  CHECK(tw::from_dlpack<int, 2>(tw::to_dlpack(tw::empty<int>({0, 3}))).shape() == tw::shape_t<2>{0, 3});
}

TEST_CASE("an export has no negative stride", "[dlpack]") {
  auto x = tw::arange<int>(6);
  const auto flipped = tw::flip(tw::reshape(x, {2, 3}), 1);
  CHECK_FAILS(tw::shape_error, "axis 1 of shape [2, 3] has the stride -1", tw::to_dlpack(flipped));
  CHECK_FAILS(tw::shape_error, "eval(x)", tw::to_dlpack_versioned(tw::flip(std::as_const(x), 0)));
  CHECK_ELEMENTS((tw::from_dlpack<int, 2>(tw::to_dlpack(tw::eval(flipped)))), {2, 1, 0, 5, 4, 3});

  const auto column = tw::from_dlpack<int, 2>(tw::to_dlpack(tw::slice(flipped, tw::range{}, tw::range{0, 1})));
  CHECK(column.strides()[1] >= 0);
  CHECK(&column(1, 0) == &x(5));
  CHECK(tw::from_dlpack<int, 2>(tw::to_dlpack(tw::slice(flipped, tw::range{0, 0}))).strides()[1] >= 0);
}
