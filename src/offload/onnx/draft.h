// An ONNX graph in the making, whose values are known by name.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "onnx/model.h"

namespace lissom::offload {

using Name = std::string;

class Draft {
 public:
  // No value that it makes gets one of these names.
  explicit Draft(const std::vector<Name>& ports) : taken_(ports.begin(), ports.end()) {}

  // Later nodes are named after it, which lets TensorRT's messages name the model's own nodes.
  void set_label(std::string label) { label_ = std::move(label); }

  // A node with one output.
  Name operator()(std::string op_type, std::vector<Name> inputs, onnx::Attributes attributes = {});
  Name constant(Tensor value);
  Name scalar(DType dtype, double value);
  Name integers(const std::vector<int64_t>& values);
  Name cast(const Name& x, DType dtype);
  Name unique(const std::string& stem);
  void output(const Name& value, const Name& port);

  // Without what no output needs. `needed` gets the names of all that is left.
  onnx::Graph finish(std::set<Name>& needed) &&;

 private:
  onnx::Graph graph_;
  std::set<Name> taken_;
  std::map<std::vector<int64_t>, Name> integers_;
  std::string label_;
  int count_ = 0;
};

}  // namespace lissom::offload
