// The CPU quota that a container or a service manager sets, under either version of Linux's control groups.
#pragma once

#include <unistd.h>

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tenweld/base/config.hpp"

namespace tenweld::inline v1::detail::cgroup {

// Paths are arrays, since each file would have to compile std::string's members.
inline constexpr std::size_t path_bytes = 4096;
using path = char[path_bytes];

/// Empty if it is too long.
inline const char* join(path& whole, const char* first, const char* second) {
  if (static_cast<std::size_t>(std::snprintf(whole, path_bytes, "%s%s", first, second)) >= path_bytes) whole[0] = '\0';
  return whole;
}

/// The number that comes after `skipped` others in a file, or 0.
inline long long read_number(const char* folder, const char* name, int skipped) {
  path text;
  std::FILE* file = std::fopen(join(text, folder, name), "re");
  if (file == nullptr) return 0;
  char* rest = std::fgets(text, sizeof(text), file);
  static_cast<void>(std::fclose(file));
  long long number = 0;
  for (; rest != nullptr && skipped >= 0; --skipped) number = std::strtoll(rest, &rest, 10);
  return number;
}

/// The process's group in the hierarchy of the cpu controller, from lines such as "4:cpu,cpuacct:/a" and "0::/a".
inline void find_own_group(const char* root, int version, path& group) {
  path line;
  group[0] = '\0';
  std::FILE* file = std::fopen(join(line, root, "/proc/self/cgroup"), "re");
  if (file == nullptr) return;
  while (std::fgets(line, sizeof(line), file) != nullptr) {
    char* const controllers = std::strchr(line, ':');
    char* const name = controllers != nullptr ? std::strchr(controllers + 1, ':') : nullptr;
    if (name == nullptr) continue;
    name[std::strcspn(name, "\n")] = '\0';
    *controllers = *name = ',';
    const char* const found = std::strstr(controllers, version == 1 ? ",cpu," : ",,");
    if (found != nullptr && found < name) join(group, name + 1, "");
  }
  static_cast<void>(std::fclose(file));
}

/// The least of `cpus` and the quotas of the process's group and its ancestors.
inline int limit_by_version(const char* root, int version, int cpus) {
  path mount;
  path group;
  path folder;
  join(mount, root, version == 1 ? "/sys/fs/cgroup/cpu" : "/sys/fs/cgroup");
  find_own_group(root, version, group);
  // A container may have only the end of its group's path mounted.
  const char* visible = group;
  while (::access(join(folder, mount, visible), F_OK) != 0 && *visible != '\0') {
    visible += 1 + std::strcspn(visible + 1, "/");
  }
  while (true) {
    const long long quota = read_number(folder, version == 1 ? "/cpu.cfs_quota_us" : "/cpu.max", 0);
    const long long period = read_number(folder, version == 1 ? "/cpu.cfs_period_us" : "/cpu.max", version - 1);
    if (quota > 0 && period > 0) {
      if (const long long granted = (quota - 1) / period + 1; granted < cpus) cpus = static_cast<int>(granted);
    }
    if (std::strlen(folder) <= std::strlen(mount)) return cpus;
    char* const last = std::strrchr(folder, '/');
    if (last == nullptr) return cpus;
    *last = '\0';
  }
}

/// `cpus`, or the process's quota, rounded up, if that is less. `root` goes before every path.
[[gnu::cold]] inline int limit_cpus(int cpus, const char* root = "") {
  return limit_by_version(root, 1, limit_by_version(root, 2, cpus));
}

}  // namespace tenweld::inline v1::detail::cgroup
