// Sequences and optional values, which the host keeps.
#include "graph/control.h"
#include "onnx/inputs.h"
#include "onnx/operators.h"

namespace lissom::onnx {
namespace {

using graph::Type;

// In a loop, a value that was optional only at first still has that type.
Value present(Context& cx, Value value) {
  Type type = value.type();
  if (!type.form.is_optional) return value;
  type.form.is_optional = false;
  return call_external(cx.build, "first_present", {value}, std::move(type));
}

Value sequence_input(Context& cx) {
  const Value sequence = present(cx, cx.any_input(0));
  if (!sequence.type().form.is_sequence) fail("expected a sequence, got {}", sequence.type());
  return sequence;
}

Shape position_input(Context& cx, int index) {
  return cx.has_input(index) ? Shape{cx.size(index)} : Shape();
}

Results empty(Context& cx) {
  const DType dtype = cx.dtype("dtype", DType::F32);
  const Form form = {.is_sequence = true, .is_empty = true, .has_rank = false};
  return call_external(cx.build, "make_sequence", {}, {dtype, {}, {}, form});
}

Results construct(Context& cx) {
  Type type = sequence_of(cx.any_input(0).type());
  std::vector<Value> items;
  for (int i = 0; i < cx.input_count(); ++i) {
    type = common_type(type, sequence_of(items.emplace_back(cx.any_input(i)).type()));
  }
  return call_external(cx.build, "make_sequence", std::move(items), std::move(type));
}

Results insert(Context& cx) {
  const Value sequence = sequence_input(cx);
  const Value item = cx.any_input(1);
  return call_external(cx.build, "insert_item", {sequence, item},
                       common_type(sequence.type(), sequence_of(item.type())),
                       position_input(cx, 2));
}

Results erase(Context& cx) {
  const Value sequence = sequence_input(cx);
  return call_external(cx.build, "erase_item", {sequence}, sequence.type(), position_input(cx, 1));
}

Results at(Context& cx) {
  const Value sequence = sequence_input(cx);
  return call_external(cx.build, "item", {sequence}, item_of(sequence.type()), {cx.size(1)});
}

Results length(Context& cx) {
  return call_external(cx.build, "length", {sequence_input(cx)}, {DType::I64});
}

Results concat(Context& cx) {
  return join_items(cx.build, sequence_input(cx), cx.integer("axis"), cx.flag("new_axis"));
}

Results split(Context& cx) {
  const Formula x = cx.input(0);
  const int64_t axis = normalize_axis(cx.integer("axis", 0), x.rank());
  const bool keeps_axis = cx.flag("keepdims", true) || cx.has_input(1);
  Type item{x.dtype(), x.shape()};
  item.shape[axis] = cx.has_input(1) ? kUnknownSize : 1;
  if (!keeps_axis) item.shape.erase(item.shape.begin() + axis);
  const Value lengths = cx.has_input(1) ? cx.any_input(1) : scalar(cx.build, DType::I64, 1);
  return call_external(cx.build, "split_into_items", {x, lengths}, sequence_of(item),
                       {axis, keeps_axis ? 1 : 0});
}

Results optional(Context& cx) {
  cx.ignore("type");
  std::vector<Value> operands;
  if (cx.has_input(0)) operands.push_back(cx.any_input(0));
  Type type = operands.empty() ? loose_type(cx.get<Input>("type")) : operands[0].type();
  type.form.is_optional = true;
  return call_external(cx.build, operands.empty() ? "nothing" : "first_present", operands, type);
}

Results has_element(Context& cx) {
  if (!cx.has_input(0)) return scalar(cx.build, DType::Bool, 0);
  const Value value = cx.any_input(0);
  if (!value.type().form.is_optional) return scalar(cx.build, DType::Bool, 1);
  return call_external(cx.build, "any_present", {value}, {DType::Bool});
}

Results get_element(Context& cx) { return present(cx, cx.any_input(0)); }

}  // namespace

std::vector<Operator> sequence_operators() {
  return {
      {"ConcatFromSequence", concat},
      {"Optional", optional},
      {"OptionalGetElement", get_element},
      {"OptionalHasElement", has_element},
      {"SequenceAt", at},
      {"SequenceConstruct", construct},
      {"SequenceEmpty", empty},
      {"SequenceErase", erase},
      {"SequenceInsert", insert},
      {"SequenceLength", length},
      {"SplitToSequence", split},
  };
}

}  // namespace lissom::onnx
