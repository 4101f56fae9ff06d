// Hands the regions of a function that other libraries can run to those libraries.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "offload/backend.h"

namespace lissom::offload {

// An operation that no library takes.
struct LeftOut {
  std::string origin;
  std::string operation;
  std::string reason;
};

struct Job {
  std::vector<std::string> libraries;  // Each chooses from what those before it have left.
  Settings settings;
  std::string folder;  // To write each region to as ONNX, if there is one.
  bool builds = true;  // Otherwise no library is needed, and the result cannot run in any.
};

// Puts a graph::Offload in the place of each region, inside control flow too. Warns once if any
// region fails to build.
std::vector<LeftOut> offload(graph::Function& function, const Job& job);

}  // namespace lissom::offload
