// Options name the values and nodes of a whole model, and a compile sees only a region of it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "options.h"
#include "read_graph.h"

namespace lissom::ort {

class RegionOptions {
 public:
  explicit RegionOptions(Entries entries) : entries_(std::move(entries)) {}

  // ONNX Runtime shows the main graph only after it has had the bodies of its nodes compiled. Gives
  // the message for an option that names something which that graph does not have.
  std::optional<std::string> learn_names(const Outline& main);

  // With only the names that the region has. An input whose sizes are named as those of other
  // values also gets the shape that follows from theirs.
  Entries for_region(const onnx::Graph& region) const;

 private:
  std::string shapes_for(const onnx::Graph& region, const std::string& set, bool follows) const;

  Entries entries_;
  std::map<std::string, onnx::Input> named_types_;  // Of the values that the options give shapes.
};

}  // namespace lissom::ort
