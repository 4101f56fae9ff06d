#include "base/cpu_quota.h"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <vector>

namespace lissom {
namespace {

bool lists_cpu(const std::string& controllers) {
  return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

// From lines such as "4:cpu,cpuacct:/docker/1f" (v1) and "0::/user.slice" (v2).
std::optional<std::string> own_group(const std::string& root, bool is_v2) {
  std::ifstream file(root + "/proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(file, number, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, path)) {
    if (is_v2 ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return std::nullopt;
}

struct Mount {
  std::string group;  // The one that it shows at its top.
  std::string folder;
  bool is_v2 = false;
};

// From lines such as "33 25 0:28 /docker/1f /sys/fs/cgroup/cpu rw shared:9 - cgroup none rw,cpu".
std::vector<Mount> cpu_mounts(const std::string& root) {
  std::vector<Mount> mounts;
  std::ifstream file(root + "/proc/self/mountinfo");
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    Mount mount;
    std::string skipped;
    std::string type;
    std::string options;
    words >> skipped >> skipped >> skipped >> mount.group >> mount.folder;
    while (words && skipped != "-") words >> skipped;
    words >> type >> skipped >> options;
    mount.is_v2 = type == "cgroup2";
    if (mount.is_v2 || (type == "cgroup" && lists_cpu(options))) mounts.push_back(mount);
  }
  return mounts;
}

// No limit is spelled "max" in v2 and -1 in v1.
std::optional<double> quota_in(const std::string& folder, bool is_v2) {
  double quota = 0;
  double period = 0;
  if (is_v2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

}  // namespace

std::optional<double> cpu_quota(const std::string& root) {
  std::optional<double> tightest;
  for (const Mount& mount : cpu_mounts(root)) {
    const std::optional<std::string> group = own_group(root, mount.is_v2);
    const std::string top = mount.group == "/" ? "" : mount.group;
    if (!group || !(*group + "/").starts_with(top + "/")) continue;
    const std::string folder = root + mount.folder;
    for (std::string below = group->substr(top.size());; below.erase(below.rfind('/'))) {
      if (const auto quota = quota_in(folder + below, mount.is_v2)) {
        tightest = std::min(*quota, tightest.value_or(*quota));
      }
      if (below.empty()) break;
    }
  }
  return tightest;
}

}  // namespace lissom
