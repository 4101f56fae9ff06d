// Lets an operator's arithmetic be written as its specification writes it.
#pragma once

#include "graph/compose.h"

namespace lissom::onnx {

using Fn = kernel::Function;

// A value together with its builder. Operands broadcast, and a number or a size beside a formula
// takes its element type.
class Formula : public graph::Value {
 public:
  Formula(graph::Builder& build, Value value) : Value(value), build_(&build) {}

  Formula operator()(Fn function) const { return {*build_, map(*build_, function, {*this})}; }
  template <class T>
  Formula operator()(Fn function, const T& second) const {
    return {*build_, map(*build_, function, {*this, like(second)})};
  }

  Formula operator-() const { return (*this)(Fn::Neg); }
  Formula operator+(const auto& other) const { return (*this)(Fn::Add, other); }
  Formula operator-(const auto& other) const { return (*this)(Fn::Sub, other); }
  Formula operator*(const auto& other) const { return (*this)(Fn::Mul, other); }
  Formula operator/(const auto& other) const { return (*this)(Fn::Div, other); }
  Formula operator<(const auto& other) const { return (*this)(Fn::Less, other); }
  Formula operator>(const auto& other) const { return like(other) < *this; }

  Formula clamp(const auto& low, const auto& high) const {
    return (*this)(Fn::Max, low)(Fn::Min, high);
  }
  // This where the condition holds, and the other elsewhere.
  Formula where(Value condition, const auto& otherwise) const {
    return {*build_, map(*build_, Fn::Select, {condition, *this, like(otherwise)})};
  }
  Formula to(DType dtype) const { return {*build_, cast(*build_, *this, dtype)}; }
  // In the type that its arithmetic is done in.
  Formula widened() const { return to(compute_type(dtype())); }

  Formula like(Value value) const { return {*build_, value}; }
  Formula like(double number) const { return like(scalar(*build_, dtype(), number)); }
  Formula like(const Dim& size) const { return like(size_scalar(*build_, size)).to(dtype()); }

 private:
  graph::Builder* build_;
};

}  // namespace lissom::onnx
