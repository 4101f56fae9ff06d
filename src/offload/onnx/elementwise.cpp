// Maps, casts and quantisation.
#include <algorithm>
#include <map>

#include "offload/onnx/writer.h"
#include "offload/weights.h"

namespace lissom::offload {
namespace {

using Fn = kernel::Function;

// For the functions that are one operator.
const char* operator_for(Fn function) {
  static const std::map<Fn, const char*> names = {
      // clang-format off
      {Fn::Neg, "Neg"}, {Fn::Abs, "Abs"}, {Fn::Not, "Not"}, {Fn::Floor, "Floor"}, {Fn::Ceil, "Ceil"},
      {Fn::Round, "Round"}, {Fn::Sqrt, "Sqrt"}, {Fn::Exp, "Exp"}, {Fn::Log, "Log"}, {Fn::Sin, "Sin"},
      {Fn::Cos, "Cos"}, {Fn::Tanh, "Tanh"}, {Fn::Erf, "Erf"}, {Fn::Sigmoid, "Sigmoid"},
      {Fn::IsNan, "IsNaN"}, {Fn::Tan, "Tan"}, {Fn::Asin, "Asin"}, {Fn::Acos, "Acos"},
      {Fn::Atan, "Atan"}, {Fn::Sinh, "Sinh"}, {Fn::Cosh, "Cosh"}, {Fn::Asinh, "Asinh"},
      {Fn::Acosh, "Acosh"}, {Fn::Atanh, "Atanh"}, {Fn::Add, "Add"}, {Fn::Sub, "Sub"},
      {Fn::Mul, "Mul"}, {Fn::Div, "Div"}, {Fn::Pow, "Pow"}, {Fn::Min, "Min"}, {Fn::Max, "Max"},
      {Fn::And, "And"}, {Fn::Or, "Or"}, {Fn::Xor, "Xor"}, {Fn::Equal, "Equal"}, {Fn::Less, "Less"},
      {Fn::LessEqual, "LessOrEqual"}, {Fn::Select, "Where"},
      // clang-format on
  };
  return names.at(function);
}

bool is_logical(Fn function) {
  return function == Fn::Not || function == Fn::And || function == Fn::Or || function == Fn::Xor;
}

}  // namespace

Name Writer::write_map(const Node& node, Fn function) {
  Name whole = function == Fn::Div   ? write_softmax(node)
               : function == Fn::Add ? write_biased_conv(node)
                                     : "";
  if (!whole.empty()) return whole;
  const DType dtype = node.operands.back().dtype();
  if (function == Fn::Max && is_float(dtype) && passes::scalar_of(node.operands[1]) == 0) {
    return out_("Relu", {name_of(node.operands[0])});
  }
  std::vector<Name> in = unrepeated_operands(node);
  if (dtype != DType::Bool || is_logical(function)) return apply(function, dtype, in);

  // ONNX has no order and no choice of bools.
  for (size_t i = function == Fn::Select ? 1 : 0; i < in.size(); ++i) {
    in[i] = out_.cast(in[i], DType::I32);
  }
  return out_.cast(apply(function, DType::I32, in), DType::Bool);
}

// ONNX repeats operands by itself, as long as one of them has the full size along each axis.
std::vector<Name> Writer::unrepeated_operands(const Node& node) const {
  std::vector<Name> names;
  names.reserve(node.operands.size());
  for (const Value operand : node.operands)
    names.push_back(name_of(passes::before_broadcast(operand)));
  const Shape& shape = node.results[0].shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto is_full = [&](Value operand) {
      return passes::before_broadcast(operand).shape()[axis] == shape[axis];
    };
    if (std::ranges::none_of(node.operands, is_full)) names[0] = name_of(node.operands[0]);
  }
  return names;
}

Name Writer::apply(Fn function, DType dtype, const std::vector<Name>& in) {
  const auto number = [&](double value) { return out_.scalar(dtype, value); };
  switch (function) {
    case Fn::Rsqrt: return out_("Reciprocal", {out_("Sqrt", in)});
    case Fn::Exp2: return out_("Pow", {number(2), in[0]});
    case Fn::Log1p:
      return mend_near_zero(out_("Log", {out_("Add", {in[0], number(1)})}), in[0], dtype, -1.0 / 2,
                            1.0 / 3);
    case Fn::Expm1:
      return mend_near_zero(out_("Sub", {out_("Exp", in), number(1)}), in[0], dtype, 1.0 / 2,
                            1.0 / 6);
    case Fn::Fma: return out_("Add", {out_("Mul", {in[0], in[1]}), in[2]});
    case Fn::Rem:
      if (is_float(dtype)) return out_("Mod", in, {{"fmod", int64_t{1}}});
      return out_("Sub", {in[0], out_("Mul", {out_("Div", in), in[1]})});
    default: return out_(operator_for(function), in);
  }
}

// A sum with 1 loses the digits of a small x, so there it takes x + square * x^2 + cube * x^3.
Name Writer::mend_near_zero(const Name& plain, const Name& x, DType dtype, double square,
                            double cube) {
  constexpr double kSmall = 1.0 / 64;  // In f32, both forms are then off by a few in a million.
  const auto number = [&](double value) { return out_.scalar(dtype, value); };
  Name series = out_("Mul", {x, number(cube)});
  for (const double factor : {square, 1.0}) {
    series = out_("Mul", {x, out_("Add", {series, number(factor)})});
  }
  return out_("Where", {out_("Less", {out_("Abs", {x}), number(kSmall)}), series, plain});
}

// TensorRT wants weights as constants of the type that they are used in.
Name Writer::write_cast(const Node& node) {
  const Value x = node.operands[0];
  const DType to = node.results[0].dtype;
  const Tensor* weights = passes::constant_of(x);
  if (weights != nullptr && x.dtype() == DType::F32 && is_half(to)) {
    return out_.constant(converted(*weights, to));
  }
  return out_.cast(name_of(x), to);
}

// The scale is one number, or lies along one axis. The zero point is 0.
Name Writer::write_quantization(const Node& node, const char* op_type) {
  const Tensor scale = passes::constant_of(passes::before_broadcast(node.operands[1]))->dense();
  Tensor::Sizes shape;
  onnx::Attributes attributes;
  if (scale.count() != 1) {
    shape = {scale.count()};
    attributes["axis"] = std::ranges::find(scale.shape(), scale.count()) - scale.shape().begin();
  }
  return out_(op_type,
              {name_of(node.operands[0]), out_.constant(scale.view(shape, dense_strides(shape))),
               out_.constant(Tensor(DType::I8, shape))},
              std::move(attributes));
}

}  // namespace lissom::offload
