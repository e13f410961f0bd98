#include <csignal>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "io/npy_files.hpp"
#include "support/catch.hpp"
#include "support/posix.hpp"
#include "tenweld/npy.hpp"

namespace fs = std::filesystem;
namespace tw = tenweld;
using test::contains;
using test::contents_of;

namespace {

/// 0, 1, ..., 99, 0, 1, ...
template <class T>
tw::tensor<T, 1> ramp(std::int64_t size) {
  auto x = tw::empty<T>({size});
  for (std::int64_t i = 0; i < size; ++i) x.data()[i] = static_cast<T>(static_cast<float>(i % 100));
  return x;
}

/// A version 1 file whose elements start at byte 128.
std::string padded_npy(std::string header, const std::string& elements) {
  header.resize(117, ' ');
  return test::npy(header + '\n', elements);
}

#if TENWELD_TEST_POSIX
/// Makes writes past a size fail, as on a full disk.
class file_size_limit {
 public:
  explicit file_size_limit(rlim_t bytes) : old_handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    ::getrlimit(RLIMIT_FSIZE, &old_limit_);
    const rlimit limit{.rlim_cur = bytes, .rlim_max = old_limit_.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &limit);
  }
  file_size_limit(const file_size_limit&) = delete;
  file_size_limit& operator=(const file_size_limit&) = delete;
  ~file_size_limit() {
    ::setrlimit(RLIMIT_FSIZE, &old_limit_);
    std::signal(SIGXFSZ, old_handler_);
  }

 private:
  void (*old_handler_)(int);
  rlimit old_limit_{};
};
#endif

}  // namespace

TEST_CASE("save_npy writes the bytes that the format asks for", "[npy]") {
  const test::scratch_folder folder;
  const auto saved = [&](const auto& x) {
    tw::save_npy(folder / "x.npy", x);
    return contents_of(folder / "x.npy");
  };
  CHECK(saved(ramp<std::uint8_t>(3)) == padded_npy(test::dictionary("|u1", "(3,)"), {0, 1, 2}));
  CHECK(saved(ramp<bool>(3)) == padded_npy(test::dictionary("|b1", "(3,)"), {0, 1, 1}));
  CHECK(saved(tw::full<std::int8_t>({}, 7)) == padded_npy(test::dictionary("|i1", "()"), {7}));
  CHECK(saved(tw::empty<std::int8_t>({4, 0, 2})) == padded_npy(test::dictionary("|i1", "(4, 0, 2)"), ""));
  CHECK(folder.file_count() == 1);
}

TEMPLATE_TEST_CASE("save_npy and load_npy make a round trip", "[npy]", bool, std::int8_t, std::int16_t, std::int32_t,
                   std::int64_t, std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t, tw::float16, tw::bfloat16,
                   float, double) {
  const test::scratch_folder folder;
  const auto x = ramp<TestType>(5000);
  tw::save_npy(folder / "x.npy", x);
  const auto y = tw::load_npy<TestType, 1>(folder / "x.npy");
  REQUIRE(y.shape() == x.shape());
  CHECK(std::equal(x.data(), x.data() + x.size(), y.data()));
}

TEST_CASE("save_npy writes bfloat16 as float32", "[npy]") {
  const test::scratch_folder folder;
  tw::save_npy(folder / "brain.npy", ramp<tw::bfloat16>(5000));
  tw::save_npy(folder / "single.npy", ramp<float>(5000));
  CHECK(contents_of(folder / "brain.npy") == contents_of(folder / "single.npy"));
}

#if TENWELD_TEST_POSIX
TEST_CASE("a failed save_npy leaves the old file and nothing else", "[npy]") {
  const test::scratch_folder folder;
  const std::string old(GENERATE(as<std::size_t>(), 3, 1000), 'o');  // Shorter than the limit, and longer.
  const auto path = folder.file(old);
  const bool is_linked = GENERATE(false, true);
  if (is_linked) fs::create_hard_link(path, folder / "twin.npy");
  const auto x = ramp<float>(GENERATE(100, 100000));
  std::string message;
  try {
    const file_size_limit limit(200);
    tw::save_npy(path, x);
  } catch (const tw::io_error& failure) {
    message = failure.what();
  }
  CHECK_THAT(message, contains("x.npy' cannot be written"));
  CHECK(contents_of(path) == old);
  CHECK(folder.file_count() == (is_linked ? 2 : 1));
}

TEST_CASE("save_npy keeps the links and permissions of the file that it replaces", "[npy]") {
  const test::scratch_folder folder;
  const auto path = folder.file("old");
  const auto private_file = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(path, private_file);
  fs::create_symlink(path, folder / "link.npy");

  tw::save_npy(folder / "link.npy", ramp<float>(3));
  CHECK(fs::is_symlink(folder / "link.npy"));
  CHECK(fs::status(path).permissions() == private_file);
  CHECK(tw::load_npy<float, 1>(path).size() == 3);
}
#endif

TEST_CASE("save_npy reaches every hard link", "[npy]") {
  const test::scratch_folder folder;
  const auto path = folder.file(std::string(GENERATE(as<std::size_t>(), 0, 100000), 'o'));
  fs::create_hard_link(path, folder / "twin.npy");
  for (const std::int64_t size : {5000, 2}) {
    tw::save_npy(path, ramp<tw::bfloat16>(size));
    tw::save_npy(folder / "fresh.npy", ramp<float>(size));
    CHECK(contents_of(folder / "twin.npy") == contents_of(folder / "fresh.npy"));
  }
  CHECK(folder.file_count() == 3);
}

#if TENWELD_TEST_POSIX
TEST_CASE("save_npy keeps extended attributes", "[npy]") {
  const test::scratch_folder folder;
  const auto path = folder.file(std::string(GENERATE(as<std::size_t>(), 0, 100000), 'o'));
  const bool is_marked = ::setxattr(path.c_str(), "user.mark", "1", 1, 0) == 0;  // Not every file system can.
  tw::save_npy(path, ramp<float>(3));
  CHECK((::getxattr(path.c_str(), "user.mark", nullptr, 0) == 1) == is_marked);
}

TEST_CASE("save_npy follows links to a file that does not exist yet", "[npy]") {
  const test::scratch_folder folder;
  fs::create_directory(folder / "disk");
  fs::create_symlink("disk/next.npy", folder / "link.npy");
  fs::create_symlink("real.npy", folder / "disk/next.npy");
  tw::save_npy(folder / "link.npy", ramp<float>(3));
  CHECK((fs::is_symlink(folder / "link.npy") && fs::is_symlink(folder / "disk/next.npy")));
  CHECK(tw::load_npy<float, 1>(folder / "disk/real.npy").size() == 3);

  fs::create_symlink("loop.npy", folder / "loop.npy");
  CHECK_THROWS_AS(tw::save_npy(folder / "loop.npy", ramp<float>(3)), tw::io_error);
  CHECK(fs::is_symlink(folder / "loop.npy"));
}

// Only root can give a file away, and save as someone else. Others check this on a file of their own.
TEST_CASE("save_npy keeps the owner and group, whoever saves", "[npy]") {
  const test::scratch_folder folder;
  const auto path = folder.file("old");
  const bool is_root = ::chown(path.c_str(), 1234, 4321) == 0;
  const uid_t saver = GENERATE(as<uid_t>(), 0, 999);
  ::chmod(path.c_str(), 0666);
  ::chmod((folder / ".").c_str(), GENERATE(as<mode_t>(), 0777, 0755));
  struct stat before{};
  struct stat after{};
  ::stat(path.c_str(), &before);

  const auto x = ramp<float>(3);
  const pid_t child = ::fork();
  if (child == 0) {
    try {
      if (is_root && ::setuid(saver) != 0) ::_exit(1);
      tw::save_npy(path, x);
    } catch (const tw::error&) {
      ::_exit(1);
    }
    ::_exit(0);
  }
  int status = -1;
  REQUIRE(::waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  ::stat(path.c_str(), &after);
  CHECK((after.st_uid == before.st_uid && after.st_gid == before.st_gid && after.st_mode == before.st_mode));
  CHECK(tw::load_npy<float, 1>(path).size() == 3);
  CHECK(folder.file_count() == 1);
}
#endif

TEST_CASE("save_npy refuses a path that cannot be a file", "[npy]") {
  const test::scratch_folder folder;
  CHECK_THROWS_AS(tw::save_npy(folder / "absent/x.npy", ramp<float>(3)), tw::io_error);
  CHECK_THROWS_WITH(tw::save_npy(folder / ".", ramp<float>(3)), contains("not a regular file"));
  CHECK_THROWS_WITH(tw::save_npy("", ramp<float>(3)), contains("no path"));
  CHECK(folder.file_count() == 0);
}
