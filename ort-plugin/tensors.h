// Between ONNX Runtime's tensors and ours. It packs numbers of fewer than 8 bits, and we do not.
#pragma once

#include <lissom/lissom.h>

#include "api.h"
#include "read_graph.h"

namespace lissom::ort {

std::variant<onnx::Unsupported, DType> element_type(ONNXTensorElementDataType type);

// Whether both keep such elements alike, so that a run can use them where they are.
bool is_shared(DType dtype);

// For a tensor whose type we have.
DType dtype_of(Ort::ConstValue tensor);

// The tensor is on the host.
onnx::Initializer read_tensor(Ort::ConstValue tensor, Weights weights);
// Both are on the host, and have one type and shape.
void write_tensor(const DLTensor& from, Ort::UnownedValue to);

// It lives as long as the tensor. Its data are of use only if its type is shared.
DLTensor describe(Ort::ConstValue tensor, DLDevice device);

}  // namespace lissom::ort
