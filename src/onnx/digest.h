// A name for the contents of a model that is in no file.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "onnx/model.h"

namespace lissom::onnx {

using Digest = std::function<std::string(std::string_view bytes)>;

// Text that differs between any two models. Weights stand in it as what `digest` makes of them.
std::string spell_out(const Model& model, const Digest& digest);

}  // namespace lissom::onnx
