// Writes a changed model as a copy of its file, so that all which a Model leaves out survives:
// declared types, doc strings, other operator sets.
#pragma once

#include "onnx/external_data.h"
#include "onnx/model.h"

namespace lissom::onnx {

// `edited` was read from `file`. It may have another opset and IR version, and its main graph other
// nodes, other initializers and fewer inputs. An initializer that keeps its name keeps its value. A
// node that keeps its type and outputs keeps the values of the attributes that it still has.
// External data is taken into the result.
std::string rewrite_model(const SharedBytes& file, ExternalData& external, const Model& edited);

}  // namespace lissom::onnx
