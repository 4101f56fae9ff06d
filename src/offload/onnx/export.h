// A region as an ONNX model of standard operators, in the forms that TensorRT's parser fuses.
#pragma once

#include "offload/backend.h"

namespace lissom::offload {

struct Exported {
  SharedBytes bytes;
  // The symbols that its inputs' shapes do not give. Each is one more input, of the type i64[1].
  Shape sizes;
  std::vector<std::string> size_names;
};

// The region must be of operations that TensorRT takes. A half precision is spelled out in casts,
// and inputs and outputs keep their types.
Exported export_onnx(const Region& region, const Settings& settings);

}  // namespace lissom::offload
