// Reads ONNX's protobuf encoding.
#pragma once

#include "onnx/external_data.h"
#include "onnx/model.h"

namespace lissom::onnx {

// Tensors share `bytes`, or the external files, wherever the encoding allows.
Model read_model(const SharedBytes& bytes, ExternalData& external);

}  // namespace lissom::onnx
