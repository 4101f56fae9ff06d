// The activations that layers have built in. They take and give a widened type.
#pragma once

#include "onnx/formula.h"

namespace lissom::onnx {

Formula elu(Formula x, double alpha);
Formula gelu(Formula x, bool is_approximate);
Formula hard_sigmoid(Formula x, double alpha, double beta);
Formula leaky_relu(Formula x, double alpha);
Formula softplus(Formula x);
Formula softsign(Formula x);
Formula swish(Formula x, double alpha);

}  // namespace lissom::onnx
