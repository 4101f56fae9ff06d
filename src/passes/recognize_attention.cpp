#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/str.h"
#include "graph/compose.h"
#include "graph/ops/contractions.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/views.h"
#include "graph/origin.h"
#include "passes/match.h"
#include "passes/passes.h"

namespace lissom::passes {
namespace {

using graph::Attention;
using graph::Builder;
using graph::MatMul;
using graph::Node;
using graph::Value;
using kernel::Function;
using kernel::Reducer;

// A factor of the scores: a value, and the views that lead from it to the matmul.
struct Factor {
  Value source;
  std::vector<graph::Op> views;  // The last is applied first.
};

// Its values are those of the function that was matched.
struct Match {
  Attention attention;
  Factor query;
  Factor transposed_key;
  Value bias;
  std::string origin;  // Of the scores.
};

bool swaps_last_axes(const Value& value) {
  const auto* transpose = value.made_by<graph::Transpose>();
  if (transpose == nullptr || value.rank() < 2) return false;
  std::vector<int64_t> perm = transpose->perm;
  std::swap(perm[perm.size() - 2], perm.back());
  return std::ranges::is_sorted(perm);
}

// The x and the c of x * c, c * x or x / (1 / c), for a positive constant c.
std::optional<std::pair<Value, double>> as_scaled(const Value& value) {
  const bool divides = is_map(value, Function::Div);
  if (!divides && !is_map(value, Function::Mul)) return {};
  const int constant = divides || scalar_of(value.operand(1)) ? 1 : 0;
  const std::optional<double> scalar = scalar_of(value.operand(constant));
  if (!scalar || !std::isfinite(*scalar) || *scalar <= 0) return {};
  return std::pair(value.operand(1 - constant), divides ? 1 / *scalar : *scalar);
}

// Works back from the weights that multiply the values. Each step takes a value that nothing
// outside the pattern reads, and gives the one before it, or nothing.
class Matcher {
 public:
  explicit Matcher(const Uses& uses) : uses_(uses) {}

  std::optional<Match> match(Value weights) {
    if (uses_.count(weights) != 1) return {};
    const DType dtype = weights.dtype();
    weights = skip_cast(weights, dtype);
    if (const Value unguarded = before_guard(weights)) {
      match_.attention.guarded = true;
      weights = skip_cast(unguarded, dtype);
      if (!weights || (weights != unguarded && uses_.count(weights) != 1)) return {};
    } else if (uses_.count(weights) != 1) {
      return {};
    }
    const Value scores = before_softmax(weights);
    if (!scores || !match_biased(scores, dtype)) return {};
    return match_;
  }

 private:
  // Softmax may be done in f32 between half-precision matmuls.
  static Value skip_cast(const Value& value, DType dtype) {
    if (value.made_by<graph::Cast>() == nullptr) return value;
    const DType from = value.operand(0).dtype();
    const auto belongs = [&](DType type) { return type == dtype || type == compute_type(dtype); };
    return belongs(from) && belongs(value.dtype()) ? value.operand(0) : value;
  }

  // select(is_nan(p), 0, p)
  Value before_guard(const Value& value) const {
    if (!is_map(value, Function::Select) || uses_.count(value) != 1) return {};
    const Value test = value.operand(0);
    const Value weights = value.operand(2);
    const bool is_guard = is_map(test, Function::IsNan) && test.operand(0) == weights &&
                          scalar_of(value.operand(1)) == 0;
    return is_guard && uses_.count(test) == 1 && uses_.count(weights) == 2 ? weights : Value{};
  }

  // The x of function(x, reduction of x along its last axis).
  Value before_normalising(const Value& value, Function function, Reducer reducer) const {
    if (!is_map(value, function)) return {};
    const Value rows = value.operand(0);
    const Value statistic = before_broadcast(value.operand(1));
    if (!reduces_rows(statistic, reducer) || statistic.operand(0) != rows) return {};
    const bool is_private =
        uses_.count(value.operand(1)) == 1 && uses_.count(statistic) == 1 && uses_.count(rows) == 2;
    return is_private ? rows : Value{};
  }

  Value before_softmax(const Value& value) const {
    const Value powers = before_normalising(value, Function::Div, Reducer::Sum);
    if (!powers || !is_map(powers, Function::Exp) || uses_.count(powers.operand(0)) != 1) return {};
    return before_normalising(powers.operand(0), Function::Sub, Reducer::Max);
  }

  bool match_biased(const Value& scores, DType dtype) {
    const Value sum = skip_cast(scores, dtype);
    if (sum != scores && uses_.count(sum) != 1) return false;
    if (!is_map(sum, Function::Add)) return match_scaled(sum, dtype);
    for (const int side : {0, 1}) {
      const Value bias = sum.operand(1 - side);
      if (bias.dtype() != dtype || uses_.count(sum.operand(side)) != 1) continue;
      if (!match_scaled(sum.operand(side), dtype)) continue;
      if (!is_all(bias, 0)) match_.bias = bias;
      return true;
    }
    return false;
  }

  bool match_scaled(Value scores, DType dtype) {
    double scale = 1;
    while (scores.made_by<MatMul>() == nullptr) {
      const auto scaled = as_scaled(scores);
      const Value before = scaled ? scaled->first : skip_cast(scores, dtype);
      if (before == scores || uses_.count(before) != 1) return false;
      if (scaled) scale *= scaled->second;
      scores = before;
    }
    if (scores.dtype() != dtype || scores.operand(1).rank() != scores.rank()) return false;
    match_.origin = scores.node->origin;
    match_.attention.scale = scale;
    match_.query = unscaled(scores.operand(0));
    match_.transposed_key = unscaled(scores.operand(1));
    return true;
  }

  // Moves a factor's scales into the attention's, also from before the heads were split.
  Factor unscaled(Value value) {
    Factor factor{.source = value};
    std::vector<graph::Op> views;
    while (uses_.count(value) == 1) {
      if (value.node->op.is_view()) {
        views.push_back(value.node->op);
        value = value.operand(0);
      } else if (const auto scaled = as_scaled(value)) {
        match_.attention.scale *= scaled->second;
        value = factor.source = scaled->first;
        factor.views.insert(factor.views.end(), views.begin(), views.end());
        views.clear();
      } else {
        break;
      }
    }
    return factor;
  }

  const Uses& uses_;
  Match match_;
};

Value swap_last_axes(Builder& build, const Value& value) {
  return graph::move_axis(build, value, value.rank() - 1, value.rank() - 2);
}

class Recognizer {
 public:
  explicit Recognizer(const graph::Function& function) : uses_(function) {}

  Value rewrite(Builder& build, const Node& node, const std::vector<Value>& operands) {
    for (size_t i = 0; i < operands.size(); ++i) copies_[node.operands[i]] = operands[i];
    if (node.op.as<MatMul>() == nullptr || operands[0].rank() != operands[1].rank()) return {};
    if (!is_float(node.results[0].dtype)) return {};
    if (const auto match = Matcher(uses_).match(node.operands[0])) {
      return spelled_as(build, attend(build, node, *match, operands[1]), node.results[0].shape);
    }
    // v' p' is (p v)'.
    const Value transposed = node.operands[1];
    if (!swaps_last_axes(transposed) || uses_.count(transposed) != 1) return {};
    const auto match = Matcher(uses_).match(transposed.operand(0));
    if (!match) return {};
    const Value result = attend(build, node, *match, swap_last_axes(build, operands[0]));
    return spelled_as(build, swap_last_axes(build, result), node.results[0].shape);
  }

 private:
  Value copy(Builder& build, const Factor& factor) const {
    Value value = copies_.at(factor.source);
    for (size_t i = factor.views.size(); i-- > 0;) value = build(factor.views[i], {value});
    return value;
  }

  Value attend(Builder& build, const Node& last, const Match& match, const Value& values) const {
    if (match.origin != last.origin)
      build.set_origin(str("{}{}{}", last.origin, graph::kWith, match.origin));
    std::vector<Value> operands = {
        copy(build, match.query), swap_last_axes(build, copy(build, match.transposed_key)), values};
    if (match.bias) operands.push_back(copies_.at(match.bias));
    return build(match.attention, std::move(operands));
  }

  Uses uses_;
  std::unordered_map<Value, Value> copies_;  // In the new function, of the operands seen so far.
};

}  // namespace

graph::Function recognize_attention(const graph::Function& function) {
  Recognizer recognizer(function);
  return remove_dead_code(
      graph::rebuild(function, std::bind_front(&Recognizer::rewrite, &recognizer)));
}

}  // namespace lissom::passes
