// What can be asked of fusion beside a precision.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace lissom::graph {
struct Function;
}

namespace lissom::passes {

namespace fusion {
class Decisions;
}

// Picks values for runs to show to a runtime::external::Watch, once fusion has decided about a
// function or a region. It gives a number for each, by its node's position. Each must be stored, or
// be a view of what is.
using Watcher =
    std::function<std::map<int, int64_t>(const graph::Function&, const fusion::Decisions&)>;

struct FuseOptions {
  // Names of ONNX nodes that multiply in f32, and whose results are stored in it.
  std::vector<std::string> keep_fp32;
  // Gives every node but a broadcast a kernel of its own, and stores halves in f32. The values that
  // are watched can then be replaced, too.
  bool is_plain = false;
  Watcher watcher;
  // The target's matmuls can add up the elements and squares of their rows on the way.
  bool carries_moments = false;
};

}  // namespace lissom::passes
