// ONNX Runtime's graphs as the structures that the importer reads.
#pragma once

#include <map>
#include <string>

#include "onnx/model.h"

struct OrtGraph;

namespace lissom::ort {

struct Outline {
  // Its nodes are in ONNX Runtime's order, and its initializers are the constants that they use,
  // from any scope. It has no inputs: those of a region are whatever else it uses.
  onnx::Model model;
  // What ONNX Runtime knows of each value. Only that of a tensor has an element type.
  std::map<std::string, onnx::Input> types;
};

// A graph's weights are gone when the callback that it was given to returns.
enum class Weights : uint8_t { Borrowed, Copied };

Outline read_graph(const OrtGraph* graph, Weights weights);

}  // namespace lissom::ort
