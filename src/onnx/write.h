// Plain structures to the bytes of ONNX's messages.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "onnx/model.h"

namespace lissom::onnx {

// What ONNX calls an element type.
int64_t type_number(DType dtype);

// A TensorProto, for elements of whole bytes. The tensor may have any strides.
std::string encode_tensor(std::string_view name, const Tensor& tensor);
// A NodeProto, whose attributes may be numbers, strings, lists of those, or tensors.
std::string encode_node(const Node& node);
// A ModelProto of standard operators on plain tensors. `outputs` declares those of the graph.
std::string encode_model(const Model& model, std::string_view name, std::span<const Input> outputs);

}  // namespace lissom::onnx
