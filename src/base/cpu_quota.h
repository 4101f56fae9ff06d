// The limit that control groups, and so containers, put on this process's CPU time.
#pragma once

#include <optional>
#include <string>

namespace lissom {

// In CPUs: the tightest quota of its group and of those above it, in cgroup v1 or v2. Tests name a
// `root` that holds a proc and a sys of their own.
std::optional<double> cpu_quota(const std::string& root = "");

}  // namespace lissom
