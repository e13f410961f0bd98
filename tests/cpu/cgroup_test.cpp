#include "tenweld/base/os/cgroup.hpp"

#include <filesystem>
#include <fstream>
#include <initializer_list>
#include <string>
#include <utility>

#include "io/npy_files.hpp"
#include "support/catch.hpp"
#include "support/posix.hpp"

#if TENWELD_TEST_POSIX

namespace {

/// How many of 64 CPUs a process may use, given its /proc/self/cgroup and the files under /sys/fs/cgroup.
int cpus_with(const std::string& groups, std::initializer_list<std::pair<std::string, std::string>> files) {
  const test::scratch_folder root;
  const auto write = [&](const std::string& name, const std::string& text) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  };
  if (!groups.empty()) write("proc/self/cgroup", groups);
  for (const auto& [name, text] : files) write("sys/fs/cgroup/" + name, text);
  return tenweld::detail::cgroup::limit_cpus(64, (root / ".").string().c_str());
}

}  // namespace

TEST_CASE("the least quota of a version 2 group and its ancestors counts", "[threads]") {
  CHECK(cpus_with("0::/", {{"cpu.max", "150000 100000"}}) == 2);
  CHECK(cpus_with("0::/a/b", {{"a/b/cpu.max", "max 100000"}, {"a/cpu.max", "300000 100000"}}) == 3);
  CHECK(cpus_with("0::/a/b:c d", {{"a/b:c d/cpu.max", "1000 100000"}, {"a/cpu.max", "300000 100000"}}) == 1);
  CHECK(cpus_with("0::/a", {{"a/cpu.max", "max 100000"}, {"b/cpu.max", "100000 100000"}}) == 64);
  CHECK(cpus_with("0::/a", {{"a/cpu.max", "9223372036854775807 2"}}) == 64);
}

TEST_CASE("a version 1 quota is that of the cpu controller", "[threads]") {
  const std::string groups = "5:cpuset:/other\n4:cpuacct,cpu:/a/b\n3:cpuacct:/other,cpu,\n0::/other";
  CHECK(cpus_with(groups, {{"cpu/a/b/cpu.cfs_quota_us", "-1"},
                           {"cpu/a/b/cpu.cfs_period_us", "100000"},
                           {"cpu/a/cpu.cfs_quota_us", "200000"},
                           {"cpu/a/cpu.cfs_period_us", "50000"},
                           {"cpu/other/cpu.cfs_quota_us", "1"},
                           {"cpu/other/cpu.cfs_period_us", "1"}}) == 4);
}

TEST_CASE("a container sees the quota of the group that is mounted for it", "[threads]") {
  CHECK(cpus_with("1:cpu:/docker/id", {{"cpu/cpu.cfs_quota_us", "500"}, {"cpu/cpu.cfs_period_us", "100"}}) == 5);
  CHECK(cpus_with("0::/docker/id/inner", {{"cpu.max", "500 100"}, {"inner/cpu.max", "200 100"}}) == 2);
  CHECK(cpus_with("", {{"cpu.max", "500 100"}}) == 5);
}

TEST_CASE("files that are missing or make no sense set no quota", "[threads]") {
  CHECK(cpus_with("", {}) == 64);
  CHECK(cpus_with("nonsense\n0:", {{"cpu.max", "100 0"}}) == 64);
  CHECK(cpus_with("0::/" + std::string(5000, 'a'), {{"cpu.max", ""}}) == 64);
}

#endif
