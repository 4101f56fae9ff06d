// Operators that run subgraphs.
#include "graph/control.h"

#include <algorithm>

#include "base/words.h"
#include "onnx/operators.h"
#include "onnx/ops/layer_parts.h"

namespace lissom::onnx {
namespace {

using graph::Iteration;
using Values = std::vector<Value>;

Values joined(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// The first `carried` of a body's outputs are carried, and the rest are collected.
Iteration split_outputs(const Values& outputs, size_t carried) {
  if (outputs.size() < carried) {
    fail("the body has {} for {}", counted(outputs.size(), "output"),
         counted(carried, "carried value"));
  }
  return {{outputs.begin(), outputs.begin() + carried}, {outputs.begin() + carried, outputs.end()}};
}

Results branch(Context& cx) {
  const Dim condition = cx.size(0);
  cx.ignore("then_branch");
  cx.ignore("else_branch");
  return cx.choose({{condition, [&] { return cx.import_graph("then_branch", {}); }},
                    {1 - condition, [&] { return cx.import_graph("else_branch", {}); }}});
}

// Some exporters declare the index and the condition as vectors of one element, and use them so.
Values as_declared(Context& cx, Values counters) {
  const auto body = cx.get<Subgraph>("body");
  const std::vector<Input>& declared = body->inputs;
  for (size_t i = 0; i < std::min(counters.size(), declared.size()); ++i) {
    const auto& shape = declared[i].shape;
    if (shape && shape->size() == 1) counters[i] = reshape(cx.build, counters[i], {1});
  }
  return counters;
}

Results loop(Context& cx) {
  Dim count = cx.has_input(0) ? cx.size(0) : kSizeRange.max;
  if (cx.has_input(1)) count *= cx.size(1);
  Values initial;
  for (int i = 2; i < cx.input_count(); ++i) initial.push_back(cx.any_input(i));

  return graph::loop(cx.build, count, initial, [&](const Dim& index, const Values& carried) {
    // A body runs only while the condition holds.
    const Values counters =
        as_declared(cx, {size_scalar(cx.build, index), scalar(cx.build, DType::Bool, 1)});
    const Values outputs = cx.import_graph("body", joined(counters, carried));
    Iteration next = split_outputs(outputs, carried.size() + 1);
    next.go_on = cx.as_scalar(next.carried[0]);
    next.carried.erase(next.carried.begin());
    return next;
  });
}

// One value for each scanned input or output; 0 where the node gives none.
Integers list_for(Context& cx, std::string_view attribute, size_t count) {
  auto list = cx.get<Integers>(attribute, Integers(count));
  if (list.size() != count)
    fail("{} must have {}, got {}", attribute, counted(count, "value"), list);
  return list;
}

// Runs the body over the first axis of each scanned value.
Values scan_first_axis(Context& cx, const Values& states, const Values& scanned, const Dim& length,
                       const Integers& directions) {
  return graph::loop(cx.build, length, states, [&](const Dim& index, Values inputs) {
    for (size_t i = 0; i < scanned.size(); ++i) {
      const Dim position = directions[i] != 0 ? length - 1 - index : index;
      inputs.push_back(item(cx, scanned[i], 0, position));
    }
    return split_outputs(cx.import_graph("body", inputs), states.size());
  });
}

struct ScanInputs {
  ScanInputs(Context& cx, int first) {
    const int64_t count = cx.integer("num_scan_inputs");
    if (count < 1 || count > cx.input_count() - first) fail("cannot scan {} of the inputs", count);
    for (int i = first; i < cx.input_count(); ++i) {
      (i < cx.input_count() - count ? states : scanned).push_back(cx.input(i));
    }
  }

  Dim common_size(Context& cx, int64_t axis) const {
    const auto size_of = [&](Value x) { return x.shape()[normalize_axis(axis, x.rank())]; };
    for (const Value x : scanned) {
      cx.build.require(equal(size_of(x), size_of(scanned[0])),
                       "the scanned inputs must be of one length, got {} and {}",
                       {size_of(scanned[0]), size_of(x)});
    }
    return size_of(scanned[0]);
  }

  Values states;
  Values scanned;
};

// In opset 8 every value has a batch axis, and each row may have its own length.
Results scan_batches(Context& cx) {
  const ScanInputs in(cx, 1);
  const Dim longest = in.common_size(cx, 1);
  const Integers directions = list_for(cx, "directions", in.scanned.size());
  const Value lengths = cx.has_input(0) ? Value(cx.input(0)) : Value();
  return graph::loop(cx.build, in.common_size(cx, 0), {}, [&](const Dim& row, const Values&) {
    const auto in_row = [&](Values values) {
      for (Value& value : values) value = item(cx, value, 0, row);
      return values;
    };
    const Dim length = lengths ? cx.sizes_of(in_row({lengths})[0])[0] : longest;
    Values results = scan_first_axis(cx, in_row(in.states), in_row(in.scanned), length, directions);
    for (size_t i = in.states.size(); lengths && i < results.size(); ++i) {
      results[i] = extended(cx, cx.with_rank(results[i]), 0, longest);
    }
    return Iteration{.collected = std::move(results)};
  });
}

Results scan(Context& cx) {
  if (cx.opset < 9) return scan_batches(cx);
  ScanInputs in(cx, 0);
  const Integers axes = list_for(cx, "scan_input_axes", in.scanned.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    Value& x = in.scanned[i];
    x = move_axis(cx.build, x, normalize_axis(axes[i], x.rank()), 0);
  }
  Values results = scan_first_axis(cx, in.states, in.scanned, in.common_size(cx, 0),
                                   list_for(cx, "scan_input_directions", in.scanned.size()));

  const auto outputs = std::span(results).subspan(in.states.size());
  const Integers output_axes = list_for(cx, "scan_output_axes", outputs.size());
  const Integers directions = list_for(cx, "scan_output_directions", outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    Value& y = outputs[i];
    if (output_axes[i] == 0 && directions[i] == 0) continue;
    if (!y.type().is_plain()) fail("the rank of scan output {} is not known", i);
    if (directions[i] != 0) y = slice(cx.build, y, 0, y.shape()[0] - 1, y.shape()[0], -1);
    y = move_axis(cx.build, y, 0, normalize_axis(output_axes[i], y.rank()));
  }
  return results;
}

Results sequence_map(Context& cx) {
  const auto length_of = [&](Value sequence) {
    return cx.sizes_of(call_external(cx.build, "length", {sequence}, {DType::I64}))[0];
  };
  const Dim length = length_of(cx.any_input(0));
  Values inputs;
  for (int i = 0; i < cx.input_count(); ++i) {
    if (!inputs.emplace_back(cx.any_input(i)).type().form.is_sequence || i == 0) continue;
    const Dim own = length_of(inputs.back());
    cx.build.require(equal(own, length), "the sequences must be of one length, got {} and {}",
                     {length, own});
  }
  return graph::loop_into_sequences(cx.build, length, {}, [&](const Dim& index, const Values&) {
    Values items = inputs;
    for (Value& item : items) {
      if (!item.type().form.is_sequence) continue;
      item = call_external(cx.build, "item", {item}, item_of(item.type()), {index});
    }
    return Iteration{.collected = cx.import_graph("body", items)};
  });
}

}  // namespace

std::vector<Operator> control_operators() {
  return {{"If", branch}, {"Loop", loop}, {"Scan", scan}, {"SequenceMap", sequence_map}};
}

}  // namespace lissom::onnx
