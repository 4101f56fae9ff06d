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

// For a tensor that is not on the host, `staged` holds a copy of its bytes there.
onnx::Initializer read_tensor(Ort::ConstValue tensor, Weights weights,
                              const void* staged = nullptr);
// Both have one type and shape. `from` is on the host, and so is `to` unless `staged` stands for
// it.
void write_tensor(const DLTensor& from, Ort::UnownedValue to, void* staged);

// It lives as long as the tensor. Its data are of use only if its type is shared.
DLTensor describe(Ort::ConstValue tensor, DLDevice device);

}  // namespace lissom::ort
