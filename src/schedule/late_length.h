// Lets one list of launches serve a decoder's entry however many tokens are cached.
#pragma once

#include <map>

#include "dim/entry_sizes.h"
#include "graph/graph.h"

namespace lissom::schedule {

// Changes the scheduled modules of one entry so that only their checks depend on `past`. Storage,
// grids and shared memory get the sizes of full caches. A kernel that needs the true length reads
// it from memory, and its spare blocks end at once.
class LateLength {
 public:
  explicit LateLength(EntrySizes sizes) : sizes_(std::move(sizes)) {}

  // Throws an Error for a module that has operations of the host.
  void apply(graph::Module& module);

 private:
  EntrySizes sizes_;
  std::map<std::string, std::string> names_;  // By text, so that plans share equal kernels.
};

}  // namespace lissom::schedule
