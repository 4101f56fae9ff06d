// Activation functions.
#include "onnx/ops/activations.h"

#include <cmath>
#include <numbers>

#include "onnx/operators.h"
#include "onnx/ops/layer_parts.h"

namespace lissom::onnx {

Formula elu(Formula x, double alpha) { return ((x(Fn::Exp) - 1) * alpha).where(x < 0, x); }

Formula gelu(Formula x, bool is_approximate) {
  if (!is_approximate) return x * ((x * std::sqrt(0.5))(Fn::Erf) * 0.5 + 0.5);
  // (1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel for negative u.
  const double slope = 2 * std::sqrt(2 * std::numbers::inv_pi);
  return x * (x * (x * x * (0.044715 * slope) + slope))(Fn::Sigmoid);
}

Formula hard_sigmoid(Formula x, double alpha, double beta) {
  return (x * alpha + beta).clamp(0, 1);
}

Formula leaky_relu(Formula x, double alpha) { return (x * alpha).where(x < 0, x); }

// log(1 + exp(x)), without overflow.
Formula softplus(Formula x) { return x(Fn::Max, 0) + (-x(Fn::Abs))(Fn::Exp)(Fn::Log1p); }

Formula softsign(Formula x) { return x / (x(Fn::Abs) + 1); }

Formula swish(Formula x, double alpha) { return x * (x * alpha)(Fn::Sigmoid); }

namespace {

// In a half type, a formula's constants would lose digits.
template <Formula (*formula)(Context& cx, Formula x)>
Results widened(Context& cx) {
  const Formula x = cx.input(0);
  if (!is_float(x.dtype())) fail("expected floats, got {}", x.type());
  return formula(cx, x.widened()).to(x.dtype());
}

Results relu(Context& cx) { return cx.input(0)(Fn::Max, 0); }

Results prelu(Context& cx) {
  const Formula x = cx.input(0);
  return (x * broadcast_to(cx.build, cx.input(1), x.shape())).where(x < 0, x);
}

Formula leaky_relu(Context& cx, Formula x) { return onnx::leaky_relu(x, cx.real("alpha", 0.01)); }

Formula thresholded_relu(Context& cx, Formula x) { return x.where(x > cx.real("alpha", 1), 0); }

Formula elu(Context& cx, Formula x) { return onnx::elu(x, cx.real("alpha", 1)); }

Formula selu(Context& cx, Formula x) {
  const Formula negative = (x(Fn::Exp) - 1) * cx.real("alpha", 1.67326319217681884765625);
  return negative.where(x < 0, x) * cx.real("gamma", 1.05070102214813232421875);
}

Formula celu(Context& cx, Formula x) {
  const double alpha = cx.real("alpha", 1);
  return (((x / alpha)(Fn::Exp)-1) * alpha).where(x < 0, x);
}

Formula hard_sigmoid(Context& cx, Formula x) {
  return onnx::hard_sigmoid(x, cx.real("alpha", 0.2), cx.real("beta", 0.5));
}

Formula hard_swish(Context& /*cx*/, Formula x) { return x * (x * (1.0 / 6) + 0.5).clamp(0, 1); }

Formula swish(Context& cx, Formula x) { return onnx::swish(x, cx.real("alpha", 1)); }

Formula gelu(Context& cx, Formula x) {
  return onnx::gelu(x, cx.choice("approximate", {"none", "tanh"}) == "tanh");
}

Formula softplus(Context& /*cx*/, Formula x) { return onnx::softplus(x); }

Formula mish(Context& /*cx*/, Formula x) { return x * onnx::softplus(x)(Fn::Tanh); }

Formula softsign(Context& /*cx*/, Formula x) { return onnx::softsign(x); }

template <Formula (*gate)(Context& cx, Formula x)>
Formula gated(Context& cx, Formula x) {
  return gate(cx, x) * input_of_shape(cx, 1, x.shape()).widened();
}

Results shrink(Context& cx) {
  const Formula given = cx.input(0);
  const Formula x = is_float(given.dtype()) ? given.widened() : given.to(DType::F64);
  const double bias = cx.real("bias", 0);
  const double bound = cx.real("lambd", 0.5);
  return (x + bias).where(x < -bound, (x - bias).where(x > bound, 0)).to(given.dtype());
}

}  // namespace

std::vector<Operator> activation_operators() {
  return {
      {"Celu", widened<celu>},
      {"Elu", widened<elu>},
      {"GeGLU", widened<gated<gelu>>},
      {"Gelu", widened<gelu>},
      {"HardSigmoid", widened<hard_sigmoid>},
      {"HardSwish", widened<hard_swish>},
      {"LeakyRelu", widened<leaky_relu>},
      {"Mish", widened<mish>},
      {"PRelu", prelu},
      {"Relu", relu},
      {"Selu", widened<selu>},
      {"Shrink", shrink},
      {"Softplus", widened<softplus>},
      {"Softsign", widened<softsign>},
      {"SwiGLU", widened<gated<swish>>},
      {"Swish", widened<swish>},
      {"ThresholdedRelu", widened<thresholded_relu>},
  };
}

}  // namespace lissom::onnx
