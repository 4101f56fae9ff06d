// ((x - mean) s g + b) W, where s is one number for each row, is s (x V) + b W if V is g W less the
// mean of each column. The norm's kernel is then not needed: the matmul reads whole rows of x, and
// can add up their elements and squares on the way. A norm that takes no mean folds likewise.
#include "passes/fold_norms.h"

#include <algorithm>
#include <functional>
#include <unordered_map>

#include "graph/compose.h"
#include "graph/ops/contractions.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/sources.h"
#include "passes/linear.h"
#include "passes/passes.h"

namespace lissom::passes {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)
using Fn = kernel::Function;

constexpr int kLongestWalk = 8;

struct Norm {
  Value x;
  Value sum;      // Of x, if the mean is taken out.
  Value squares;  // The sum of those of what is left.
  Value scale;    // For each row.
  Fn scaling = Fn::Mul;
  const Tensor* gain = nullptr;
  const Tensor* shift = nullptr;
};

struct Fold {
  Norm norm;
  Linear layer;
};

// Takes a constant for each column off the value, if it ends with that function of one.
const Tensor* peel(Value& value, Fn function) {
  if (!is_map(value, function)) return nullptr;
  for (const int i : {0, 1}) {
    if (const Tensor* constant = column_constant(value.operand(i))) {
      value = value.operand(1 - i);
      return constant;
    }
  }
  return nullptr;
}

bool is_row_sum(Value value) { return reduces_rows(value, kernel::Reducer::Sum); }

// The sum of the squares of `rows`, if the scale follows from it and from numbers alone.
Value squares_behind(Value scale, Value rows) {
  for (int i = 0; i < kLongestWalk && scale.made_by<Map>() != nullptr; ++i) {
    std::vector<Value> unknown = scale.node->operands;
    std::erase_if(unknown, [](Value operand) { return scalar_of(operand).has_value(); });
    if (unknown.size() != 1) return {};
    scale = unknown[0];
  }
  if (!is_row_sum(scale) || !is_map(scale.operand(0), Fn::Mul)) return {};
  return scale.operand(0).node->operands == std::vector{rows, rows} ? scale : Value();
}

void find_mean(Norm& norm) {
  if (!is_map(norm.x, Fn::Sub)) return;
  const Value mean = before_broadcast(norm.x.operand(1));
  if (!is_map(mean, Fn::Div) || !is_row_sum(mean.operand(0))) return;
  if (mean.operand(0).operand(0) != norm.x.operand(0)) return;
  if (scalar_of(mean.operand(1)) != static_cast<double>(norm.x.shape().back().value())) return;
  norm.sum = mean.operand(0);
  norm.x = norm.x.operand(0);
}

std::optional<Norm> as_norm(Value value) {
  Norm norm;
  norm.shift = peel(value, Fn::Add);
  norm.gain = peel(value, Fn::Mul);
  if (!is_map(value, Fn::Mul) && !is_map(value, Fn::Div)) return {};
  norm.scaling = value.made_by<Map>()->function;
  norm.x = value.operand(0);
  norm.scale = before_broadcast(value.operand(1));
  norm.squares = squares_behind(norm.scale, norm.x);
  if (!norm.squares || !norm.x.shape().back().is_constant()) return {};
  find_mean(norm);
  return norm;
}

// Whether it ends a contraction's kernel, and so is stored in the lower precision in any case.
bool follows_contraction(Value value, int depth = kLongestWalk / 2) {
  if (value.made_by<MatMul>() != nullptr || value.made_by<Conv>() != nullptr) return true;
  if (depth == 0 || (value.made_by<Map>() == nullptr && !value.node->op.is_view())) return false;
  return std::ranges::any_of(
      value.node->operands, [&](Value operand) { return follows_contraction(operand, depth - 1); });
}

std::vector<float> elements_or(const Tensor* tensor, int64_t count, float otherwise) {
  std::vector<float> elements(count, otherwise);
  for (int64_t i = 0; tensor != nullptr && i < count; ++i) {
    elements[i] = static_cast<float>(tensor->get_float(i));
  }
  return elements;
}

struct FoldedLayer {
  Tensor weights;
  Tensor bias;
};

FoldedLayer fold_weights(const Fold& fold, int rank) {
  const Tensor& original = *fold.layer.weights;
  const int64_t depth = original.shape()[0];
  const int64_t width = original.shape()[1];
  const std::vector<float> gain = elements_or(fold.norm.gain, depth, 1);
  const std::vector<float> shift = elements_or(fold.norm.shift, depth, 0);
  Tensor::Sizes bias_shape(rank, 1);
  bias_shape.back() = width;
  FoldedLayer folded = {Tensor(DType::F32, {width, depth}), Tensor(DType::F32, bias_shape)};
  folded.weights.copy_from(transposed(original));
  for (int64_t n = 0; n < width; ++n) {
    float* column = reinterpret_cast<float*>(folded.weights.mutable_data()) + n * depth;
    double bias = fold.layer.bias != nullptr ? fold.layer.bias->get_float(n) : 0;
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k) {
      bias += shift[k] * column[k];
      sum += column[k] *= gain[k];
    }
    const auto mean = static_cast<float>(fold.norm.sum ? sum / static_cast<double>(depth) : 0);
    for (int64_t k = 0; k < depth; ++k) column[k] -= mean;
    folded.bias.set_float(n, bias);
  }
  folded.weights = transposed(folded.weights);
  return folded;
}

class Folder {
 public:
  Folder(const Function& function, int multiple) {
    const Uses uses(function);
    const auto users = find_users(function);
    for (const auto& node : function.nodes) {
      const auto layer = as_linear(*node, uses);
      if (!layer || layer->weights->dtype() != DType::F32) continue;
      if (layer->weights->shape()[0] % multiple != 0) continue;
      const Value input = node->operands[0];
      // A residual can take the norm into its own kernel. Anything else would have it stored.
      const auto is_add = [](const Node* user) {
        return user->op.as<Map>() && is_map(user->result(), Fn::Add);
      };
      const auto residuals = std::ranges::count_if(users[input.node->position], is_add);
      if (residuals > 1 || uses.count(input) != 1 + residuals) continue;
      const auto norm = as_norm(input);
      if (!norm || !follows_contraction(norm->x)) continue;
      folds_[layer->last] = {*norm, *layer};
      if (norm->sum) centred_[norm->squares.node] = *norm;
    }
  }

  std::vector<Value> copy(Builder& build, const Node& node, std::vector<Value> operands) {
    std::vector<Value> results;
    if (const auto norm = centred_.find(&node); norm != centred_.end()) {
      results = {centred_squares(build, norm->second)};
    } else if (const auto fold = folds_.find(&node); fold != folds_.end()) {
      results = {multiply(build, fold->second, node.result().shape())};
    } else {
      results = results_of(build.add(node.op, std::move(operands)));
    }
    for (int i = 0; i < results.size(); ++i) copies_[node.result(i)] = results[i];
    return results;
  }

 private:
  // In one pass. What cancels is far less than storing x in a half type has lost already.
  Value centred_squares(Builder& build, const Norm& norm) const {
    const Value x = copies_.at(norm.x);
    const Value sum = copies_.at(norm.sum);
    const Value squares =
        reduce(build, kernel::Reducer::Sum, map(build, Fn::Mul, {x, x}), {x.rank() - 1});
    const Value mean = map(build, Fn::Div, sum, static_cast<double>(x.shape().back().value()));
    return map(build, Fn::Max, map(build, Fn::Sub, {squares, map(build, Fn::Mul, {sum, mean})}), 0);
  }

  Value multiply(Builder& build, const Fold& fold, const Shape& shape) const {
    const Value x = copies_.at(fold.norm.x);
    const FoldedLayer folded = fold_weights(fold, x.rank());
    build.set_origin(fold.layer.origin);
    Value y = build(MatMul{}, {x, build(Constant{folded.weights})});
    y = map(build, fold.norm.scaling, {y, copies_.at(fold.norm.scale)});
    build.set_origin(fold.layer.last->origin);
    return spelled_as(build, map(build, Fn::Add, {y, build(Constant{folded.bias})}), shape);
  }

  std::unordered_map<const Node*, Fold> folds_;    // By the layer's last node.
  std::unordered_map<const Node*, Norm> centred_;  // By the sum of squares.
  std::unordered_map<Value, Value> copies_;
};

}  // namespace

Function fold_norms(const Function& function, int multiple) {
  Folder folder(function, multiple);
  return remove_dead_code(copy_nodes(function, std::bind_front(&Folder::copy, &folder)));
}

}  // namespace lissom::passes
