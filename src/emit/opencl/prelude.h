#pragma once

#include <set>
#include <string>

namespace lissom::emit::opencl {

// The definitions of our types and of these helpers. Several preludes may stand in one source.
std::string prelude(const std::set<std::string, std::less<>>& helpers, bool has_doubles);

}  // namespace lissom::emit::opencl
