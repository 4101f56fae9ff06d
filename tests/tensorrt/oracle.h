// The double's arithmetic, which is ONNX Runtime's. TENSORRT_DOUBLE_ONNXRUNTIME names its library.
#pragma once

#include "network.h"

namespace trt_double {

struct HostTensor {
  Numbers shape;
  std::string bytes;
};

int64_t count_of(const Numbers& shape);

// From the inputs among the ports to the outputs among them. Any thread may call it.
using Oracle = std::function<std::vector<HostTensor>(std::vector<HostTensor> inputs)>;

Oracle make_oracle(std::string_view onnx, const std::vector<Port>& ports);

}  // namespace trt_double
