// A libFuzzer target for the .npy reader. .ci/fuzz builds and runs it.
#include <unistd.h>

#include <climits>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <string>

#include "tenweld/npy.hpp"

namespace {

/// The bytes of the result, or "refused". No file can give more elements than it has bytes, and only typed errors may
/// come out.
template <class T, int Rank, class Source>
std::string outcome(const Source& source, std::size_t bytes) {
  try {
    const auto x = tenweld::load_npy<T, Rank>(source);
    const auto size = static_cast<std::size_t>(x.size());
    if (size > bytes) std::abort();
    return size == 0 ? "" : std::string(reinterpret_cast<const char*>(x.data()), size * sizeof(T));
  } catch (const tenweld::io_error&) {
    return "refused";
  } catch (const tenweld::shape_error&) {
    return "refused";
  }
}

/// Memory, whose size is known, and a pipe, whose size is not, must give the same.
template <class T, int Rank>
void load(std::span<const std::byte> contents) {
  const std::size_t bytes = contents.size();
  int ends[2];
  if (pipe(ends) != 0 || write(ends[1], contents.data(), bytes) != static_cast<ssize_t>(bytes)) std::abort();
  close(ends[1]);
  if (outcome<T, Rank>(contents, bytes) != outcome<T, Rank>("/dev/fd/" + std::to_string(ends[0]), bytes)) std::abort();
  close(ends[0]);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t bytes) {
  if (bytes > PIPE_BUF) return 0;  // more might not fit in the pipe
  const auto contents = std::as_bytes(std::span(data, bytes));
  load<double, 0>(contents);
  load<tenweld::float16, 0>(contents);
  load<float, 2>(contents);
  load<std::int8_t, 2>(contents);
  load<std::int64_t, 3>(contents);
  load<bool, 1>(contents);
  return 0;
}
