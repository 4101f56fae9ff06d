// A library's call as a node of a CUDA graph.
#pragma once

#include "runtime/cuda/driver.h"
#include "runtime/sized_program.h"

namespace lissom::runtime::cuda {

// Adds a node that does what the launch's call would queue. Gives null if that cannot be captured.
Handle add_captured(Handle context, Handle graph, const SizedLaunch& launch);

}  // namespace lissom::runtime::cuda
