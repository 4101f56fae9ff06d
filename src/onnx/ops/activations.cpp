// Activation functions.
#include <cmath>
#include <numbers>

#include "onnx/operators.h"

namespace lissom::onnx {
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

Formula leaky_relu(Context& cx, Formula x) { return (x * cx.real("alpha", 0.01)).where(x < 0, x); }

Formula thresholded_relu(Context& cx, Formula x) { return x.where(x > cx.real("alpha", 1), 0); }

Formula elu(Context& cx, Formula x) {
  return ((x(Fn::Exp) - 1) * cx.real("alpha", 1)).where(x < 0, x);
}

Formula selu(Context& cx, Formula x) {
  const Formula negative = (x(Fn::Exp) - 1) * cx.real("alpha", 1.67326319217681884765625);
  return negative.where(x < 0, x) * cx.real("gamma", 1.05070102214813232421875);
}

Formula celu(Context& cx, Formula x) {
  const double alpha = cx.real("alpha", 1);
  return (((x / alpha)(Fn::Exp)-1) * alpha).where(x < 0, x);
}

Formula hard_sigmoid(Context& cx, Formula x) {
  return (x * cx.real("alpha", 0.2) + cx.real("beta", 0.5)).clamp(0, 1);
}

Formula hard_swish(Context& /*cx*/, Formula x) { return x * (x * (1.0 / 6) + 0.5).clamp(0, 1); }

Formula swish(Context& cx, Formula x) { return x * (x * cx.real("alpha", 1))(Fn::Sigmoid); }

Formula gelu(Context& cx, Formula x) {
  const Formula odd =
      cx.choice("approximate", {"none", "tanh"}) == "none"
          ? (x * std::sqrt(0.5))(Fn::Erf)
          : ((x + x * x * x * 0.044715) * std::sqrt(2 * std::numbers::inv_pi))(Fn::Tanh);
  return x * (odd * 0.5 + 0.5);
}

// log(1 + exp(x)), without overflow.
Formula softplus(Context& /*cx*/, Formula x) {
  return x(Fn::Max, 0) + ((-x(Fn::Abs))(Fn::Exp) + 1)(Fn::Log);
}

Formula mish(Context& cx, Formula x) { return x * softplus(cx, x)(Fn::Tanh); }

Formula softsign(Context& /*cx*/, Formula x) { return x / (x(Fn::Abs) + 1); }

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
      {"Swish", widened<swish>},
      {"ThresholdedRelu", widened<thresholded_relu>},
  };
}

}  // namespace lissom::onnx
