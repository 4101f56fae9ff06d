// Losses for classification.
#include "graph/ops/assemble.h"
#include "onnx/operators.h"
#include "onnx/ops/indexing.h"
#include "onnx/ops/layer_parts.h"
#include "onnx/ops/layers.h"

namespace lissom::onnx {
namespace {

using kernel::Reducer;

Formula class_scores(Context& cx) {
  const Formula x = cx.input(0);
  if (x.rank() < 2 || !is_float(x.dtype())) {
    fail("expected floats of rank 2 or more, got {}", x.type());
  }
  return x.widened();
}

Formula loss_of(Context& cx, Formula log_likelihoods) {
  Shape samples = log_likelihoods.shape();
  const Dim classes = samples[1];
  samples.erase(samples.begin() + 1);
  Formula target = input_of_shape(cx, 1, samples).to(DType::I64);
  Formula is_ignored = filled(cx, DType::Bool, {});
  if (cx.has("ignore_index")) is_ignored = target(Fn::Equal, Dim(cx.integer("ignore_index")));
  const auto unless_ignored = [&](Formula x) { return x.like(0).where(is_ignored, x); };
  target = unless_ignored(target);

  Formula weight = filled(cx, log_likelihoods.dtype(), samples, 1);
  if (cx.has_input(2)) {
    weight = cx(graph::Gather{0}, {input_of_shape(cx, 2, {classes}), target}).widened();
  }
  const Value picked = gather_along(cx, log_likelihoods, unsqueezed(cx, target, 1), 1);
  const Formula loss = unless_ignored(-item(cx, picked, 1, 0) * weight);
  const auto total = [&](Value x) {
    return cx.as_scalar(reduce(cx.build, Reducer::Sum, x, axes_between(0, x.rank())));
  };
  const std::string reduction = cx.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return loss;
  return reduction == "sum" ? total(loss) : total(loss) / total(unless_ignored(weight));
}

Results negative_log_likelihood_loss(Context& cx) {
  return loss_of(cx, class_scores(cx)).to(cx.input(0).dtype());
}

Results softmax_cross_entropy_loss(Context& cx) {
  const Formula logs = log_softmax_over(cx, class_scores(cx), {1});
  const DType dtype = cx.input(0).dtype();
  return std::vector<Value>{loss_of(cx, logs).to(dtype), logs.to(dtype)};
}

}  // namespace

std::vector<Operator> loss_operators() {
  return {
      {"NegativeLogLikelihoodLoss", negative_log_likelihood_loss},
      {"SoftmaxCrossEntropyLoss", softmax_cross_entropy_loss},
  };
}

}  // namespace lissom::onnx
