// A libFuzzer target for the .npz and safetensors readers. .ci/fuzz builds and runs it.
#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "tenweld/interop/npz.hpp"
#include "tenweld/interop/safetensors.hpp"

namespace {

/// Only typed errors may come out.
template <class Action>
void attempt(const Action& action) {
  try {
    action();
  } catch (const tenweld::io_error&) {     // NOLINT(bugprone-empty-catch): a refusal is a right answer
  } catch (const tenweld::shape_error&) {  // NOLINT(bugprone-empty-catch)
  }
}

/// An array has the shape that `info` gives, and no more elements than the file can hold.
template <class File>
void load_all(const std::string& path, std::size_t most_elements) {
  const File file(path);
  for (const std::string& name : file.names()) {
    attempt([&] {
      const auto x = file.template load<float, 1>(name);
      if (file.info(name).shape.at(0) != x.size() || static_cast<std::size_t>(x.size()) > most_elements) std::abort();
    });
  }
}

/// Puts the contents in the one file that all runs use, and returns its path.
std::string file_of(const std::string& contents) {
  static const int file = memfd_create("archive", 0);
  const auto bytes = static_cast<ssize_t>(contents.size());
  if (ftruncate(file, bytes) != 0 || pwrite(file, contents.data(), contents.size(), 0) != bytes) std::abort();
  return "/dev/fd/" + std::to_string(file);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t bytes) {
  std::string contents(data, data + bytes);
  if (contents.starts_with("PK")) {
    attempt([&] { load_all<tenweld::npz_file>(file_of(contents), 1032 * bytes); });
    return 0;
  }
  // A mutation would seldom keep the header's length right, so the harness supplies it.
  if (contents.starts_with("{")) {
    const std::uint64_t length = contents.rfind('}') + 1;
    contents.insert(0, reinterpret_cast<const char*>(&length), sizeof(length));
  }
  attempt([&] { load_all<tenweld::safetensors_file>(file_of(contents), bytes); });
  return 0;
}
