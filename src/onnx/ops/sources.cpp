// Operators that make a tensor from attributes and sizes.
#include "graph/ops/sources.h"

#include <algorithm>
#include <cmath>

#include "graph/ops/elementwise.h"
#include "onnx/operators.h"

namespace lissom::onnx {
namespace {

Tensor float_vector(const std::vector<double>& values) {
  Tensor tensor(DType::F32, {std::ssize(values)});
  for (int64_t i = 0; i < tensor.count(); ++i) tensor.set_float(i, values[i]);
  return tensor;
}

Results constant(Context& cx) {
  if (cx.has("value_float")) return scalar(cx.build, DType::F32, cx.real("value_float", 0));
  if (cx.has("value_int")) return size_scalar(cx.build, cx.integer("value_int"));
  if (cx.has("value_floats")) {
    return cx(graph::Constant{float_vector(cx.get<std::vector<double>>("value_floats"))});
  }
  if (cx.has("value_ints")) {
    return cx(graph::Constant{integer_vector(DType::I64, cx.get<Integers>("value_ints"))});
  }
  if (cx.has("value_string"))
    return value_of(cx.build, StringTensor{{}, {cx.get<std::string>("value_string")}});
  if (cx.has("value_strings")) {
    const auto strings = cx.get<std::vector<std::string>>("value_strings");
    return value_of(cx.build, StringTensor{{std::ssize(strings)}, strings});
  }
  if (cx.has("sparse_value")) return value_of(cx.build, cx.get<Tensor>("sparse_value"));
  if (cx.has("value") && std::holds_alternative<StringTensor>(cx.node().attributes.at("value"))) {
    return value_of(cx.build, cx.get<StringTensor>("value"));
  }
  return value_of(cx.build, cx.get<Tensor>("value"));
}

Results constant_of_shape(Context& cx) {
  const Formula value = cx(graph::Constant{cx.get<Tensor>("value", Tensor(DType::F32, {}))});
  return broadcast_to(cx.build, reshape(cx.build, value, {}), cx.sizes(0));
}

Results shape(Context& cx) {
  const Shape& sizes = cx.input(0).shape();
  const int64_t rank = std::ssize(sizes);
  const auto place = [&](int64_t axis) {
    return sizes.begin() + std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const auto first = place(cx.integer("start", 0));
  return size_vector(cx.build, Shape(first, std::max(first, place(cx.integer("end", rank)))));
}

Results size(Context& cx) { return size_scalar(cx.build, cx.input(0).type().count()); }

// A bound of a Range as a size, if it is a whole number that needs no look at data. One that is a
// float may be a size that was cast.
std::optional<Dim> whole_number(Context& cx, int input) {
  Value value = cx.any_input(input);
  const DType dtype = value.dtype();
  if (!value.type().is_plain() || value.type().count() != 1) return std::nullopt;
  if (const std::optional<Tensor> constant = cx.try_constant(input)) {
    const double number = constant->get_float(0);
    if (number != std::floor(number) || std::abs(number) > 0x1p48) return std::nullopt;
    return static_cast<int64_t>(number);
  }
  if (is_float(dtype) && value.made_by<graph::Cast>() != nullptr) value = value.operand(0);
  const std::optional<Shape>& elements = value.type().elements;
  if (!elements) return std::nullopt;
  const Dim& size = elements->front();
  if (is_float(dtype) && dtype != DType::F64) {
    const int64_t exact = dtype == DType::BF16 ? 1 << 8 : dtype == DType::F16 ? 1 << 11 : 1 << 24;
    cx.build.require(less_equal(-exact, size) * less_equal(size, exact),
                     "the size {} is too large to count in floats", {size});
  }
  return size;
}

// This and the next give the number of steps as an i64, or -1 if they have no end.
Formula count_floats(Formula start, Formula limit, Formula delta) {
  const Formula steps = (limit.to(DType::F64) - start.to(DType::F64)) / delta.to(DType::F64);
  const Formula has_end = (steps < 0x1p48)(Fn::And, delta(Fn::Abs) > 0);
  return steps(Fn::Ceil)(Fn::Max, 0).where(has_end, -1).to(DType::I64);
}

// The distance between two i64s needs a u64.
Formula count_integers(Formula start, Formula limit, Formula delta) {
  const Formula rises = delta > 0;
  const Formula low = start.where(rises, limit).to(DType::I64);
  const Formula high = limit.where(rises, start).to(DType::I64);
  const Formula stride = delta.to(DType::I64)(Fn::Abs).to(DType::U64);
  const Formula last = (high.to(DType::U64) - low.to(DType::U64) - 1) / stride;
  const Formula count = (last(Fn::Min, 0x1p48).to(DType::I64) + 1).where(low < high, 0);
  return count.like(-1).where(delta(Fn::Equal, 0), count);
}

Dim range_count(Context& cx, const std::vector<Formula>& bounds) {
  const std::optional<Dim> start = whole_number(cx, 0);
  std::optional<Dim> limit = whole_number(cx, 1);
  const std::optional<Dim> delta = whole_number(cx, 2);
  const bool is_whole = !is_float(bounds[0].dtype());
  // Other nodes may read this limit as a size too. Beyond 2^48, the range would fit no memory.
  if (!limit && is_whole && start == Dim(0) && delta == Dim(1)) limit = cx.size(1);
  if (start && limit && delta) {
    cx.build.require(1 - equal(*delta, 0), "the step cannot be 0", {});
    return max(select(less(*delta, 0), ceil_div(*start - *limit, -*delta),
                      ceil_div(*limit - *start, *delta)),
               0);
  }
  const auto count_steps = is_whole ? count_integers : count_floats;
  const Dim count = cx.sizes_of(count_steps(bounds[0], bounds[1], bounds[2]), 1)[0];
  cx.build.require(less_equal(0, count), "the range has no end", {});
  return count;
}

Results range(Context& cx) {
  cx.ignore("stash_type");
  std::vector<Formula> bounds;
  for (const int input : {0, 1, 2}) bounds.push_back(cx.as_scalar(cx.any_input(input)).widened());
  const auto is = [&](int input, double number) {
    const std::optional<Tensor> known = cx.try_constant(input);
    return known && known->get_float(0) == number;
  };
  Formula result = cx(graph::Iota{range_count(cx, bounds)}).to(bounds[0].dtype());
  if (!is(2, 1)) result = result * bounds[2];
  if (!is(0, 0)) result = result + bounds[0];
  return result.to(cx.any_input(0).dtype());
}

}  // namespace

std::vector<Operator> source_operators() {
  return {
      {"Constant", constant}, {"ConstantOfShape", constant_of_shape},
      {"Range", range},       {"Shape", shape},
      {"Size", size},
  };
}

}  // namespace lissom::onnx
