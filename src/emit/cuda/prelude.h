// What generated CUDA source needs before its kernel.
#pragma once

#include <set>
#include <string>

namespace lissom::emit::cuda {

// The element types, and only the named helpers: each line costs every kernel compile time.
std::string prelude(const std::set<std::string, std::less<>>& helpers);

}  // namespace lissom::emit::cuda
