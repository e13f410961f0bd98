#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "io/npy_files.hpp"
#include "support/tensors.hpp"
#include "tenweld/interop/safetensors.hpp"

namespace test {

inline std::string safetensors(const std::string& header, const std::string& elements = "") {
  return bytes_of<std::uint64_t>({header.size()}) + header + elements;
}

inline std::string json_entry(const std::string& name, const std::string& dtype, const std::string& shape,
                              const std::string& offsets) {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
}

}  // namespace test

TEST_CASE("safetensors_file reads and converts", "[safetensors]") {
  using test::json_entry;
  const test::scratch_folder folder;
  const std::string header = R"({"__metadata__":{"shape":"pt"},)" + json_entry("w", "BF16", "[1,2]", "[0,4]") + "," +
                             json_entry("fp8", "F8_E4M3", "[3]", "[4,7]") + "," +
                             json_entry("ids", "I64", "[2]", "[7,23]") + "," +
                             json_entry("\\u00e9", "BOOL", "[0]", "[7,7]") + std::string(5000, ' ') + "}  ";
  const std::string whole = test::safetensors(
      header, test::bytes_of<std::uint16_t>({0x3f80, 0xc020}) + "abc" + test::bytes_of<std::int64_t>({7, -1}));
  const tw::safetensors_file file(folder.file(whole));
  CHECK(file.names() == std::vector<std::string>{"fp8", "ids", "w", "\xc3\xa9"});
  CHECK(file.info("w").type == "bfloat16");
  CHECK(file.info("w").shape == test::longs{1, 2});
  CHECK(file.info("\xc3\xa9").type == "bool");
  CHECK_ELEMENTS((file.load<float, 2>("w")), {1, -2.5});
  CHECK_ELEMENTS((file.load<float, 1>("ids")), {7, -1});
  CHECK(file.load<float, 1>("\xc3\xa9").size() == 0);
  CHECK_FAILS(tw::io_error, "'F8_E4M3', which tenweld lacks", file.load<float, 1>("fp8"));
  CHECK_FAILS(tw::io_error, "no array named '__metadata__'", file.info("__metadata__"));
  CHECK_FAILS(tw::io_error, "the value -2.5 at [0, 1]", file.load<std::uint8_t, 2>("w"));
  CHECK_FAILS(tw::shape_error, "rank 1 was asked for", file.load<float, 1>("w"));

  static_cast<void>(folder.file(whole.substr(0, whole.size() - 1)));  // while it is open
  CHECK_FAILS(tw::io_error, "is truncated", file.load<float, 1>("ids"));
}

TEST_CASE("a damaged safetensors file is refused when it is opened", "[safetensors]") {
  using test::safetensors;
  const auto one = [](const std::string& shape, const std::string& offsets, const std::string& more = "") {
    return safetensors("{" + test::json_entry("x", "F32", shape, offsets) + more + "}", "12345678");
  };
  std::string many_axes = "[2";
  for (int axis = 0; axis < 64; ++axis) many_axes += ",1";
  const std::vector<std::vector<std::string>> cases = {
      {"", "is truncated"},
      {test::bytes_of<std::uint64_t>({100'000'001}), "the limit is 100000000"},
      {test::bytes_of<std::uint64_t>({~std::uint64_t{0}}), "the limit is"},
      {test::bytes_of<std::uint64_t>({100'000'000}) + "{}", "is truncated"},
      {safetensors(""), "not JSON"},
      {safetensors("{} x"), "not JSON"},
      {safetensors("{\"\xff\":{}}"), "not JSON"},
      {safetensors(std::string("{}\0x", 4)), "a NUL"},
      {safetensors("[]"), "not of the kind"},
      {safetensors(R"({"x":null})"), "not of the kind"},
      {safetensors(R"({"x":{"dtype":[1]}})"), "not of the kind"},
      {safetensors(R"({"x":{"dtype":"F32","shape":[]}})"), "lacks one of"},
      {safetensors(R"({"x":{"shape":[],"shape":[]}})"), "is repeated"},
      {safetensors(R"({"__metadata__":{"x":)" + std::string(1000000, '[')), "nested over"},
      {one("[-2]", "[0,8]"), "not of the kind"},
      {one("[2.0]", "[0,8]"), "not of the kind"},
      {one("[[2]]", "[0,8]"), "not of the kind"},
      {one(many_axes + "]", "[0,8]"), "over 64 entries"},
      {one("[4611686018427387906]", "[0,8]"), "overflows"},
      {one("[0,18446744073709551615]", "[0,0]"), "overflows"},
      {one("[3]", "[0,8]"), "do not fit its shape [3]"},
      {one("[2]", "[8,0]"), "do not fit"},
      {one("[2]", "[8]"), "do not fit"},
      {one("[1]", "[4,8]"), "leave a gap"},
      {one("[1]", "[0,4]"), "take 4 bytes, and 8 follow"},
      {one("[1000000000000]", "[0,4000000000000]"), "is truncated"},
      {one("[2]", "[0,8]", "," + test::json_entry("y", "U8", "[4]", "[4,8]")), "overlap"},
      {one("[2]", "[0,8]", "," + test::json_entry("x", "U8", "[0]", "[8,8]")), "two arrays are named 'x'"},
  };
  const test::scratch_folder folder;
  CHECK(tw::safetensors_file(folder.file(one("[2]", "[0,8]", R"(,"__metadata__":null)"))).names().size() == 1);
  for (const auto& row : cases) CHECK_FAILS(tw::io_error, row[1], tw::safetensors_file(folder.file(row[0])));
}
