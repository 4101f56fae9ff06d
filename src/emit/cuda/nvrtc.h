// NVIDIA's run-time compiler, which is opened when first needed and needs no GPU.
#pragma once

#include <string>

namespace lissom::emit::cuda {

// Throws an Error that says how to get NVRTC if it is absent.
std::string compile_to_cubin(const std::string& name, const std::string& source, int architecture);

}  // namespace lissom::emit::cuda
