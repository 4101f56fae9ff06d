#include "onnx/ranks.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "onnx/facts.h"

namespace lissom::onnx {
namespace {

// A character for each input:
//   .  any rank    3  that rank    =  the first input's rank
// These add or drop leading axes of size 1, to give:
//   v  a vector    <  the first input's rank    ^  the previous input's rank
const std::map<std::string_view, std::string_view> kRanks = {
    {"Attention", ".==.441"},
    {"BatchNormalization", ".1111"},
    {"Conv", ".=1"},
    {"ConvInteger", ".=vv"},
    {"ConvTranspose", ".=1"},
    {"DeformConv", ".==1="},
    {"DequantizeLinear", "..^"},
    {"GRU", "333213"},
    {"GatherElements", ".="},
    {"Gemm", "22<"},
    {"GridSample", ".="},
    {"GroupNormalization", ".11"},
    {"InstanceNormalization", ".11"},
    {"LSTM", "33321332"},
    {"LayerNormalization", ".<<"},
    {"MatMulInteger", "..vv"},
    {"MaxUnpool", ".="},
    {"NegativeLogLikelihoodLoss", "..1"},
    {"NonMaxSuppression", "33"},
    {"QLinearConv", ".vv=vvvv1"},
    {"QLinearMatMul", ".vv.vvvv"},
    {"QuantizeLinear", "..^"},
    {"RMSNormalization", ".<"},
    {"RNN", "333213"},
    {"RoiAlign", "421"},
    {"Scatter", ".=="},
    {"ScatterElements", ".=="},
    {"SoftmaxCrossEntropyLoss", "..1"},
};

bool lacks_rank(Value value) {
  return value && value.type().form.is_tensor() && !value.type().form.has_rank;
}

}  // namespace

std::vector<Value> with_implied_ranks(Surroundings& shared, const Node& node,
                                      std::vector<Value> inputs) {
  const auto found = kRanks.find(node.op_type);
  if (found == kRanks.end() || !node.domain.empty()) return inputs;
  for (size_t i = 0; i < std::min(inputs.size(), found->second.size()); ++i) {
    const char rule = found->second[i];
    if (rule == '.' || !lacks_rank(inputs[i])) continue;
    int rank = rule == 'v' ? 1 : rule - '0';
    if (rule == '=' || rule == '<' || rule == '^') {
      const Value other = inputs[rule == '^' ? i - 1 : 0];
      if (!other) continue;
      rank = shared.facts.with_decided_rank(other).rank();
    }
    const graph::Type type = {inputs[i].dtype(), Shape(rank, kUnknownSize)};
    const bool is_padded = rule == 'v' || rule == '<' || rule == '^';
    inputs[i] = is_padded ? call_external(shared.build, "with_rank", {inputs[i]}, type, {rank})
                          : narrow(shared.build, inputs[i], type.shape);
  }
  return inputs;
}

}  // namespace lissom::onnx
