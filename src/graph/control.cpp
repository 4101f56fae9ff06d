#include "graph/control.h"

#include <algorithm>

#include "base/error.h"
#include "graph/compose.h"
#include "graph/ops/host.h"
#include "graph/ops/regions.h"

namespace lissom::graph {
namespace {

std::vector<Value> settled_results(Builder& build, const Node& node) {
  std::vector<Value> results = results_of(node);
  for (Value& result : results) result = settled(build, result);
  return results;
}

// Leaves only the cases that can be built, with their regions. The others become checks.
std::vector<Closure> build_cases(Builder& build, std::vector<Case>& cases) {
  std::vector<Case> possible;
  std::vector<Closure> closures;
  std::vector<std::pair<Dim, std::string>> failures;
  for (Case& one : cases) {
    try {
      closures.push_back(build.region(one.body));
      possible.push_back(std::move(one));
    } catch (const Error& error) {
      failures.emplace_back(one.condition, error.what());
    }
  }
  // Of a range of ranks or counts, one in the middle is the most likely to be meant.
  if (possible.empty()) throw Error(failures.at(failures.size() / 2).second);
  for (const auto& [condition, message] : failures) build.require(1 - condition, message, {});
  cases = std::move(possible);
  return closures;
}

// An If would make do with `any`, of which an imported model has no use.
void expect_common_types(const std::vector<Closure>& closures) {
  const std::vector<Type> first = outer_types(*closures[0].region);
  for (const Closure& closure : closures) {
    const std::vector<Type> own = outer_types(*closure.region);
    for (size_t i = 0; i < std::min(first.size(), own.size()); ++i) common_type(first[i], own[i]);
  }
}

struct BuiltBody {
  Closure closure;
  bool may_stop = false;
};

BuiltBody build_body(Builder& build, const Dim& index, const std::vector<Type>& types,
                     const LoopBody& body) {
  BuiltBody built;
  built.closure = build.region([&] {
    std::vector<Value> carried;
    carried.reserve(types.size());
    for (const Type& type : types) carried.push_back(build.parameter(type));
    for (Value& value : carried) value = settled(build, value);

    auto [outputs, collected, go_on] = body(index, carried);
    if (outputs.size() != types.size()) {
      fail("{} values are carried in, but {} out", types.size(), outputs.size());
    }
    outputs.insert(outputs.end(), collected.begin(), collected.end());
    built.may_stop = go_on && go_on.type().elements != Shape{1};
    if (built.may_stop) outputs.push_back(reshape(build, go_on, {}));
    return outputs;
  });
  return built;
}

// Tells whether any type had to be loosened to cover what an iteration makes of it.
bool loosen(std::vector<Type>& types, const std::vector<Type>& next) {
  bool changed = false;
  for (size_t i = 0; i < types.size(); ++i) {
    changed |= !covers(types[i], next[i]);
    types[i] = common_type(types[i], next[i]);
  }
  return changed;
}

}  // namespace

Value narrow(Builder& build, Value x, Shape shape) {
  if (!x.type().form.is_tensor()) fail("expected a tensor, got {}", x.type());
  Symbols symbols;
  for (Dim& size : shape) {
    if (size == kUnknownSize) size = symbols.all.emplace_back(build.new_symbol());
  }
  return build(Narrow{std::move(symbols), {x.dtype(), std::move(shape)}}, {x});
}

Value settled(Builder& build, Value x) {
  const Type& type = x.type();
  return type.form == Form{} && !type.is_plain() ? narrow(build, x, type.shape) : x;
}

Value call_external(Builder& build, std::string function, std::vector<Value> operands, Type result,
                    Shape sizes, std::vector<std::string> texts) {
  result.elements.reset();
  External call{std::move(function), std::move(sizes), std::move(texts), {std::move(result)}, true};
  return settled(build, build(std::move(call), std::move(operands)));
}

std::vector<Value> choose(Builder& build, std::vector<Case> cases) {
  std::erase_if(cases, [](const Case& one) { return one.condition == 0; });
  if (cases.size() == 1) return cases[0].body();
  const std::vector<Closure> closures = build_cases(build, cases);
  if (cases.size() == 1) return cases[0].body();

  expect_common_types(closures);
  If op;
  std::vector<Value> operands;
  for (size_t i = 0; i < cases.size(); ++i) {
    if (i + 1 < cases.size()) op.conditions.push_back(cases[i].condition);
    op.regions.push_back(closures[i].region);
    operands.insert(operands.end(), closures[i].captured.begin(), closures[i].captured.end());
  }
  return settled_results(build, build.add(std::move(op), std::move(operands)));
}

std::vector<Value> loop_into_sequences(Builder& build, const Dim& count,
                                       const std::vector<Value>& initial, const LoopBody& body) {
  // By its range, arithmetic tells it from the size of a tensor, for which 0 is an odd case.
  const Dim index = build.new_symbol({0, kSizeRange.max - 1});
  std::vector<Type> types;
  types.reserve(initial.size());
  for (const Value value : initial) types.push_back(common_type(value.type(), value.type()));
  BuiltBody built = build_body(build, index, types, body);
  while (loosen(types, outer_types(*built.closure.region, {index}))) {
    built = build_body(build, index, types, body);
  }

  std::vector<Value> operands = initial;
  operands.insert(operands.end(), built.closure.captured.begin(), built.closure.captured.end());
  const Loop op{count, {{index}}, std::ssize(initial), built.may_stop, {built.closure.region}};
  return settled_results(build, build.add(op, std::move(operands)));
}

std::vector<Value> loop(Builder& build, const Dim& count, const std::vector<Value>& initial,
                        const LoopBody& body) {
  std::vector<Value> results = loop_into_sequences(build, count, initial, body);
  if (results.size() == initial.size()) return results;
  Dim length = results.back().made_by<Loop>()->may_stop ? Dim(kUnknownSize) : max(count, 0);
  for (size_t i = initial.size(); i < results.size(); ++i) {
    results[i] = join_items(build, results[i], 0, true, length);
    if (results[i].type().is_plain()) length = results[i].shape()[0];
  }
  return results;
}

Value join_items(Builder& build, Value sequence, int64_t axis, bool is_new_axis,
                 const Dim& length) {
  Type joined = item_of(sequence.type());
  Shape sizes = {axis, is_new_axis ? 1 : 0};
  for (const Dim& size : joined.shape) sizes.push_back(max(size, 0));
  if (joined.form.has_rank) {
    const int rank = joined.rank() + (is_new_axis ? 1 : 0);
    if (axis < -rank || axis >= rank) fail("there is no axis {} among {}", axis, rank);
    if (axis < 0) axis += rank;
    if (is_new_axis) joined.shape.insert(joined.shape.begin() + axis, 0);
    joined.shape[axis] = is_new_axis ? length : Dim(kUnknownSize);
  }
  return call_external(build, "join_items", {sequence}, joined, std::move(sizes),
                       {std::string(to_string(joined.dtype))});
}

}  // namespace lissom::graph
