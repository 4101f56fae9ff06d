// Writes a float ONNX model again, in INT8 with QuantizeLinear and DequantizeLinear.
#pragma once

#include "tools/quantize/report.h"
#include "tools/quantize/settings.h"

namespace lissom::tools::quantize {

QuantizeReport quantize_model(const QuantizeRequest& request, const Settings& settings);

}  // namespace lissom::tools::quantize
