// Files for the .npy tests, put together byte by byte so that they owe nothing to the library's writer.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>
#include <string>
#include <vector>

namespace test {

/// A new folder that goes away with all that is in it.
class scratch_folder {
 public:
  scratch_folder() {
    do {
      path_ = std::filesystem::temp_directory_path() / ("tenweld-" + std::to_string(std::random_device()()));
    } while (!std::filesystem::create_directory(path_));
  }
  scratch_folder(const scratch_folder&) = delete;
  scratch_folder& operator=(const scratch_folder&) = delete;
  ~scratch_folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

  [[nodiscard]] std::ptrdiff_t file_count() const {
    return std::distance(std::filesystem::directory_iterator(path_), {});
  }

  /// Writes a file, and returns its path.
  [[nodiscard]] std::filesystem::path file(const std::string& contents) const {
    std::ofstream(path_ / "x.npy", std::ios::binary) << contents;
    return path_ / "x.npy";
  }

 private:
  std::filesystem::path path_;
};

inline std::string contents_of(const std::filesystem::path& path) {
  std::string contents(std::filesystem::file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(contents.data(), static_cast<std::streamsize>(contents.size()));
  return contents;
}

/// The bytes of `values` in the byte order '<' or '>'.
template <class T>
std::string bytes_of(const std::vector<T>& values, char order = '<') {
  const bool reverse = (order == '<') != (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
  std::string bytes;
  for (const T value : values) {
    std::string one(reinterpret_cast<const char*>(&value), sizeof(T));
    if (reverse) std::ranges::reverse(one);
    bytes += one;
  }
  return bytes;
}

inline std::string dictionary(const std::string& type, const std::string& shape, const std::string& fortran = "False") {
  return "{'descr': '" + type + "', 'fortran_order': " + fortran + ", 'shape': " + shape + ", }";
}

inline std::string npy(const std::string& header, const std::string& elements = "", char version = 1) {
  std::string contents = "\x93NUMPY";
  contents += {version, 0};
  for (int byte = 0; byte < (version == 1 ? 2 : 4); ++byte) contents += static_cast<char>(header.size() >> (8 * byte));
  return contents + header + elements;
}

}  // namespace test
