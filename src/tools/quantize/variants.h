// Compiles many variants of one model, for this machine's CPU.
#pragma once

#include <unordered_map>

#include "graph/graph.h"
#include "onnx/import.h"
#include "runtime/model.h"
#include "tools/quantize/settings.h"

namespace lissom::tools::quantize {

// Variants have most of their kernels in common, and each of those is compiled only once.
class Variants {
 public:
  explicit Variants(const Settings& settings);

  // The types that values of the main graph have.
  std::vector<graph::Type> types_of(onnx::Model model, const std::vector<std::string>& names) const;
  runtime::Model compile(const onnx::Model& model);

 private:
  onnx::ImportOptions import_;
  runtime::LoadOptions load_;
  std::unordered_map<std::string, std::string> code_;  // By the text of a kernel with no name.
};

}  // namespace lissom::tools::quantize
