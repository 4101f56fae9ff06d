// Operations with no operands.
#pragma once

#include "graph/op.h"

namespace lissom::graph {

// An argument of the function. In the main one each size of a plain tensor is a constant or a
// symbol, which the argument binds.
struct Input {
  static constexpr std::string_view name = "input";
  std::string label;  // The name that callers use.
  DType dtype = DType::F32;
  Shape shape;
  Form form;
  bool has_default = false;  // It is optional, and callers may leave it out.
  Placement device;
  void fields(Fields& f) {
    f("name", label), f("type", dtype), f("shape", shape), f("has_default", has_default);
    f("optional", form.is_optional), f("sequence", form.is_sequence), f("empty", form.is_empty);
    f("has_rank", form.has_rank), f("any", form.is_any), f("device", device);
  }
  Type infer(TypeContext& cx) const;
};

struct Constant {
  static constexpr std::string_view name = "constant";
  Tensor value;
  MemoryScope scope = MemoryScope::Buffer;
  void fields(Fields& f) { f("value", value), f("scope", scope); }
  Type infer(TypeContext& cx) const;
};

// A small integer or bool tensor whose elements are symbolic.
struct Sizes {
  static constexpr std::string_view name = "sizes";
  DType dtype = DType::I64;
  std::vector<int64_t> shape;
  Shape elements;
  void fields(Fields& f) { f("type", dtype), f("shape", shape), f("elements", elements); }
  Type infer(TypeContext& cx) const;
  kernel::Expr element(Operands& in, const Shape& at) const;
};

// The i64 vector 0, 1, ..., count - 1.
struct Iota {
  static constexpr std::string_view name = "iota";
  Dim count;
  void fields(Fields& f) { f("count", count); }
  Type infer(TypeContext& cx) const;
  kernel::Expr element(Operands& in, const Shape& at) const;
};

// Fails the run unless the condition holds. The message is a str() pattern for `values`.
struct Check {
  static constexpr std::string_view name = "check";
  Dim condition;
  std::string message;
  Shape values;
  void fields(Fields& f) { f("that", condition), f("message", message), f("values", values); }
  std::vector<Type> infer(TypeContext& cx) const;
};

// A check's message, with each {} replaced by the next of the values.
std::string fill_in(std::string_view pattern, const Shape& values);

}  // namespace lissom::graph
