#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "io/npy_files.hpp"
#include "support/tensors.hpp"
#include "tenweld/interop/npz.hpp"

namespace test {

inline std::string zipped(const std::vector<std::pair<std::string, std::string>>& members, zip_int32_t method) {
  const scratch_folder folder;
  zip_t* archive = zip_open((folder / "x.zip").c_str(), ZIP_CREATE, nullptr);
  for (const auto& [name, contents] : members) {
    zip_source_t* source = zip_source_buffer(archive, contents.data(), contents.size(), 0);
    const auto index = static_cast<zip_uint64_t>(zip_file_add(archive, name.c_str(), source, 0));
    REQUIRE(zip_set_file_compression(archive, index, method, 0) == 0);
  }
  REQUIRE(zip_close(archive) == 0);
  return contents_of(folder / "x.zip");
}

inline std::string npy_matrix() {
  return npy(dictionary("<i2", "(2, 3)"), bytes_of<std::int16_t>({1, 2, 3, 4, 5, -6}));
}

}  // namespace test

TEST_CASE("npz_file reads stored and compressed members", "[npz]") {
  const test::scratch_folder folder;
  const tw::npz_file file(folder.file(
      test::zipped({{"w/x.npy", test::npy_matrix()},
                    {"complex.npy", test::npy(test::dictionary("<c8", "()"), "12345678")},
                    {"zeros.npy", test::npy(test::dictionary("<f4", "(500, 500)"), std::string(1000000, 0))}},
                   GENERATE(ZIP_CM_STORE, ZIP_CM_DEFLATE))));
  CHECK(file.names() == std::vector<std::string>{"w/x", "complex", "zeros"});
  CHECK(file.info("w/x").type == "int16");
  CHECK(file.info("w/x").shape == test::longs{2, 3});
  CHECK_ELEMENTS((file.load<float, 2>("w/x")), {1, 2, 3, 4, 5, -6});
  CHECK_FAILS(tw::io_error, "'complex' in '", file.load<float, 2>("complex"));
  CHECK_FAILS(tw::io_error, "no array named 'y'", file.info("y"));
  CHECK_FAILS(tw::io_error, "the value -6 at [1, 2]", file.load<std::uint8_t, 2>("w/x"));
  CHECK_FAILS(tw::shape_error, "rank 1 was asked for", file.load<float, 1>("w/x"));

  tw::tensor<float, 2> from_thread;
  std::thread other([&] { from_thread = file.load<float, 2>("zeros"); });
  CHECK_ELEMENTS((file.load<float, 2>("zeros")), std::vector<float>(250000));
  other.join();
  CHECK_ELEMENTS(from_thread, std::vector<float>(250000));
}

TEST_CASE("no flipped bit and no truncation of an archive gives a wrong array", "[npz]") {
  const test::scratch_folder folder;
  const std::string whole = test::zipped({{"x.npy", test::npy_matrix()}}, GENERATE(ZIP_CM_STORE, ZIP_CM_DEFLATE));
  std::size_t refused = 0;
  for (std::size_t byte = 0; byte < whole.size(); ++byte) {
    INFO("byte " << byte);
    CHECK_THROWS_AS(tw::npz_file(folder.file(whole.substr(0, byte))), tw::io_error);
    std::string damaged = whole;
    damaged[byte] = static_cast<char>(damaged[byte] ^ 1 << byte % 8);
    try {
      const auto x = tw::npz_file(folder.file(damaged)).load<float, 2>("x");
      CHECK_ELEMENTS(x, {1, 2, 3, 4, 5, -6});
    } catch (const tw::io_error&) {
      ++refused;
    }
  }
  CHECK(refused > whole.size() / 2);
}

TEST_CASE("npz_file refuses a size that the file cannot hold, and what is no archive", "[npz]") {
  const test::scratch_folder folder;
  std::string contents = test::zipped({{"x.npy", test::npy(test::dictionary("<f4", "(20000, 20000)"))}},
                                      GENERATE(ZIP_CM_STORE, ZIP_CM_DEFLATE));
  CHECK_FAILS(tw::io_error, "is truncated", tw::npz_file(folder.file(contents)).load<float, 2>("x"));
  contents[contents.rfind("PK\1\2") + 27] = 0x7f;  // the top byte of the size, in the central directory
  CHECK_FAILS(tw::io_error, "the file cannot hold", tw::npz_file(folder.file(contents)).load<float, 2>("x"));

  CHECK_FAILS(tw::io_error, "two members", tw::npz_file(folder.file(test::zipped({{"x.npy", "1"}, {"x", "2"}}, 0))));
  CHECK_FAILS(tw::io_error, "as a zip archive", tw::npz_file(folder.file(test::npy_matrix())));
  CHECK_FAILS(tw::io_error, "cannot be opened", tw::npz_file(folder / "missing"));
  CHECK_FAILS(tw::io_error, "is no path", tw::npz_file(static_cast<char*>(nullptr)));
  REQUIRE(::mkfifo((folder / "pipe").c_str(), 0600) == 0);
  CHECK_FAILS(tw::io_error, "not a regular file", tw::npz_file(folder / "pipe"));
}
