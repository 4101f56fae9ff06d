// A model that was made dynamic after its export may keep the old sizes in its value_info, and
// ONNX Runtime passes those on as if it had inferred them.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "partition.h"

namespace lissom::ort {

class StaleShapes {
 public:
  // Gives a value whose declared shape is provably wrong. None of the graph's is trusted after
  // that.
  std::optional<std::string> look_through(const Outline& main, const TryImport& try_import);

  // Leaves only their ranks to the values that are not trusted.
  void forget(Outline& graph) const;

 private:
  std::set<std::string> untrusted_;
};

}  // namespace lissom::ort
