// Operators that make a tensor from attributes and sizes.
#include "graph/ops/sources.h"

#include <algorithm>
#include <cmath>

#include "graph/ops/elementwise.h"
#include "onnx/operators.h"

namespace lissom::onnx {
namespace {

template <class T>
Tensor vector_of(DType dtype, const std::vector<T>& values) {
  Tensor tensor(dtype, {std::ssize(values)});
  for (int64_t i = 0; i < tensor.count(); ++i) {
    if constexpr (std::is_integral_v<T>) {
      tensor.set_int(i, values[i]);
    } else {
      tensor.set_float(i, values[i]);
    }
  }
  return tensor;
}

Results constant(Context& cx) {
  if (cx.has("value_float")) return scalar(cx.build, DType::F32, cx.real("value_float", 0));
  if (cx.has("value_int")) return size_scalar(cx.build, cx.integer("value_int"));
  if (cx.has("value_floats")) {
    return cx(graph::Constant{vector_of(DType::F32, cx.get<std::vector<double>>("value_floats"))});
  }
  if (cx.has("value_ints")) {
    return cx(graph::Constant{vector_of(DType::I64, cx.get<Integers>("value_ints"))});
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

// A bound of a Range as a size. One that is a float must be whole, or a size that was cast.
std::optional<Dim> whole_number(Context& cx, int input) {
  Value value = cx.input(input);
  if (value.type().count() != 1) fail("expected a scalar, got {}", value.type());
  if (!is_float(value.dtype())) return cx.sizes(input)[0];
  const DType dtype = value.dtype();
  if (value.made_by<graph::Cast>() != nullptr) value = value.operand(0);
  if (const std::optional<Shape>& elements = value.type().elements) {
    const Dim& size = elements->front();
    const int64_t exact = dtype == DType::BF16 ? 1 << 8 : dtype == DType::F16 ? 1 << 11 : 1 << 24;
    cx.build.require(less_equal(-exact, size) * less_equal(size, exact),
                     "the size {} is too large to count in floats", {size});
    return size;
  }
  const double number = cx.constant(input).get_float(0);
  if (number != std::floor(number) || std::abs(number) > 0x1p48) return std::nullopt;
  return static_cast<int64_t>(number);
}

Dim range_count(Context& cx) {
  const std::optional<Dim> start = whole_number(cx, 0);
  const std::optional<Dim> limit = whole_number(cx, 1);
  const std::optional<Dim> delta = whole_number(cx, 2);
  if (start && limit && delta) {
    cx.build.require(1 - equal(*delta, 0), "the step cannot be 0", {});
    return max(select(less(*delta, 0), ceil_div(*start - *limit, -*delta),
                      ceil_div(*limit - *start, *delta)),
               0);
  }
  const auto number = [&](int input) { return cx.constant(input).get_float(0); };
  const double count = std::ceil((number(1) - number(0)) / number(2));
  if (!(count < 0x1p48)) fail("the range has no end");
  return static_cast<int64_t>(std::max(count, 0.0));
}

Results range(Context& cx) {
  cx.ignore("stash_type");
  const Formula steps = cx(graph::Iota{range_count(cx)});
  const Formula start = cx.input(0).widened();
  const auto is = [&](int input, double number) {
    const std::optional<Tensor> known = cx.try_constant(input);
    return known && known->get_float(0) == number;
  };
  Formula result = steps.to(start.dtype());
  if (!is(2, 1)) result = result * reshape(cx.build, cx.input(2).widened(), {});
  if (!is(0, 0)) result = result + reshape(cx.build, start, {});
  return result.to(cx.input(0).dtype());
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
