// What the double knows of a region: its ONNX, its inputs and outputs, and its profiles.
#pragma once

#include <map>

#include "rules.h"

namespace trt_double {

struct Port {
  std::string name;
  int onnx_type = 0;
  Numbers shape;  // With -1 for what varies.
  bool is_input = false;
  bool is_shape_tensor = false;

  bool needs_bounds() const;
  nv::DataType type() const;
  int element_bytes() const;
};

// The inputs, and then the outputs. Throws an Error for what TensorRT's parser refuses.
std::vector<Port> read_ports(std::string_view onnx);

// Of an input's shape, or of a shape tensor's values.
struct Bounds {
  Numbers min;
  Numbers opt;
  Numbers max;

  bool holds(const Numbers& numbers) const;
};

using Profile = std::map<std::string, Bounds>;

// What a serialised engine holds.
struct Plan {
  int32_t version = 0;
  std::string onnx;
  std::vector<Profile> profiles;
};

std::string serialize(const Plan& plan);
Plan deserialize(std::string_view bytes);

}  // namespace trt_double
