// NVIDIA's run-time compiler, which is opened when first needed and needs no GPU.
#pragma once

#include <string>

namespace lissom::emit::cuda {

// Both throw an Error that says how to get NVRTC if it is absent.
std::string compile_to_cubin(const std::string& name, const std::string& source, int architecture,
                             std::string* ptx = nullptr);
int nvrtc_version();  // 1209 for 12.9.

}  // namespace lissom::emit::cuda
