// Reads the tensors of an ONNX file. Their bytes stay where they are, if they can.
#pragma once

#include "onnx/external_data.h"
#include "onnx/model.h"
#include "onnx/wire.h"

namespace lissom::onnx {

struct NamedTensor {
  std::string name;
  Initializer value;
};

struct TensorReader {
  const SharedBytes& file;  // Which the messages are part of.
  ExternalData& external;

  NamedTensor dense(pbf_reader message) const;
  NamedTensor sparse(pbf_reader message) const;
};

}  // namespace lissom::onnx
