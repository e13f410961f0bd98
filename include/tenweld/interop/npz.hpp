// Reads NumPy's .npz archives, with libzip. Link with -lzip.
#pragma once

#include <zip.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "tenweld/base/new_shared.hpp"
#include "tenweld/interop/archive/file.hpp"
#include "tenweld/npy.hpp"

namespace tenweld::inline v1 {
namespace detail {

struct zip_closer {
  void operator()(zip_t* archive) const { zip_discard(archive); }
  void operator()(zip_file_t* member) const { zip_fclose(member); }
};

struct zip_archive {
  archive_file file;
  std::unique_ptr<zip_t, zip_closer> handle;
  std::mutex lock;  ///< libzip lets one thread at a time use an archive
  std::vector<std::string> names;
  std::map<std::string, zip_stat_t, std::less<>> members;

  explicit zip_archive(const file_path& path) : file("npz_file", path) {
    if (file.bytes() == 0) file.reject("is empty, so it is no zip archive");
    int code = 0;
    handle.reset(zip_open(os::text_of(path).c_str(), ZIP_RDONLY, &code));
    if (!handle) file.reject("cannot be opened as a zip archive: ", text_of(code));

    const auto count = static_cast<zip_uint64_t>(zip_get_num_entries(handle.get(), 0));
    for (zip_uint64_t index = 0; index < count; ++index) {
      zip_stat_t member;
      if (zip_stat_index(handle.get(), index, 0, &member) != 0) file.reject("is damaged: ", zip_strerror(handle.get()));
      std::string_view name = member.name;
      if (name.ends_with(".npy")) name.remove_suffix(4);
      if (!members.emplace(name, member).second) file.reject("has two members named '", printable(name), "'");
      names.emplace_back(name);
    }
  }

 private:
  static std::string text_of(int code) {
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    const std::string text = zip_error_strerror(&error);
    zip_error_fini(&error);
    return text;
  }
};

/// Keeps other threads from the archive while it lives.
class input_zip_member final : public input_source {
 public:
  input_zip_member(zip_archive& archive, std::string_view name)
      : input_source("npz_file", archive.file.name_of(name)), turn_(archive.lock) {
    const zip_stat_t& member = archive.file.find(archive.members, name);
    check_size(member, static_cast<zip_uint64_t>(archive.file.bytes()));
    set_size(static_cast<std::int64_t>(member.size));
    handle_.reset(zip_fopen_index(archive.handle.get(), member.index, 0));
    if (!handle_) reject("cannot be read: ", zip_strerror(archive.handle.get()));
  }

  /// libzip checks the CRC only on a read past the end.
  void finish() override {
    std::byte rest[4096];
    while (fetch(rest, std::ssize(rest)) != 0) continue;
  }

 private:
  void check_size(const zip_stat_t& member, zip_uint64_t file_bytes) const {
    if (member.comp_method != ZIP_CM_STORE && member.comp_method != ZIP_CM_DEFLATE) {
      reject("has the compression method ", member.comp_method, "; only stored and deflated members can be read");
    }
    const zip_uint64_t most_expansion = member.comp_method == ZIP_CM_STORE ? 1 : 1032;
    if (member.comp_size > file_bytes || member.size > member.comp_size * most_expansion) {
      reject("is damaged: it claims ", member.size, " bytes, which the file cannot hold");
    }
  }

  std::int64_t fetch(std::byte* destination, std::int64_t bytes) override {
    return read_fully(bytes, [&](std::int64_t done) {
      const zip_int64_t got = zip_fread(handle_.get(), destination + done, static_cast<zip_uint64_t>(bytes - done));
      if (got < 0) reject("is damaged: ", zip_file_strerror(handle_.get()));
      return got;
    });
  }

  std::lock_guard<std::mutex> turn_;
  std::unique_ptr<zip_file_t, zip_closer> handle_;
};

}  // namespace detail

/// An archive from `numpy.savez` or `savez_compressed`. Copies share the open file, and threads may share either.
/// All throws io_error if the file is unreadable or damaged, or lacks the name.
class npz_file {
 public:
  /// Reads only the list of members.
  explicit npz_file(const file_path& path) : archive_(detail::new_shared<detail::zip_archive>(path)) {}
  // There is no move, which would leave no file.
  npz_file(const npz_file&) = default;
  npz_file& operator=(const npz_file&) = default;
  ~npz_file() = default;

  /// In the archive's order, without ".npy".
  [[nodiscard]] std::vector<std::string> names() const { return archive_->names; }

  /// As `read_npy_info`.
  [[nodiscard]] npy_info info(std::string_view name) const {
    return detail::read_info(detail::input_zip_member(*archive_, name));
  }

  /// As `load_npy`. It checks the member's CRC.
  template <element T, int Rank, class = impl::configuration>
  [[nodiscard]] tensor<T, Rank> load(std::string_view name) const {
    return impl::read_npy<T, Rank>(detail::input_zip_member(*archive_, name));
  }

 private:
  std::shared_ptr<detail::zip_archive> archive_;
};

}  // namespace tenweld::inline v1
