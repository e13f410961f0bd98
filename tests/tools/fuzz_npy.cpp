// A libFuzzer target for the .npy reader. .ci/fuzz builds and runs it.
#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "tenweld/npy.hpp"

namespace {

/// No file can give more elements than it has bytes, and only typed errors may come out.
template <class T, int Rank>
void load(const std::string& path, std::size_t bytes) {
  try {
    if (static_cast<std::size_t>(tenweld::load_npy<T, Rank>(path).size()) > bytes) std::abort();
  } catch (const tenweld::io_error&) {     // NOLINT(bugprone-empty-catch): the right answer to a damaged file
  } catch (const tenweld::shape_error&) {  // NOLINT(bugprone-empty-catch): and to another rank
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t bytes) {
  static const int file = memfd_create("npy", 0);
  static const std::string path = "/proc/self/fd/" + std::to_string(file);
  if (ftruncate(file, 0) != 0 || pwrite(file, data, bytes, 0) != static_cast<ssize_t>(bytes)) std::abort();
  load<double, 0>(path, bytes);
  load<double, 2>(path, bytes);
  load<std::int64_t, 3>(path, bytes);
  load<bool, 1>(path, bytes);
  return 0;
}
