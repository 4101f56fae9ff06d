// Scaled dot-product attention and rotary embeddings.
#include "onnx/ops/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "graph/ops/assemble.h"
#include "graph/ops/contractions.h"
#include "graph/ops/views.h"
#include "onnx/operators.h"
#include "onnx/ops/layer_parts.h"

namespace lissom::onnx {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

// The primitive has no cap, and never holds all its scores.
Attended attend_in_stages(Context& cx, Formula q, Formula k, Formula v, double scale,
                          const AttentionOptions& options) {
  const Formula scaled = cx(matmul(cx.build, q.widened(), transposed(cx, k.widened()))) * scale;
  const double cap = options.softcap;
  const Formula capped = cap > 0 ? (scaled / cap)(Fn::Tanh)*cap : scaled;
  const Formula biased = options.bias ? capped + cx(options.bias).widened() : capped;
  Formula weights = cx(softmax(cx.build, biased, {biased.rank() - 1}));
  if (options.may_hide_all) weights = weights.like(0).where(weights(Fn::IsNan), weights);
  return {cx(matmul(cx.build, weights, v.widened())), {scaled, capped, biased, weights}};
}

Formula attend_at_once(Context& cx, Formula q, Formula k, Formula v, double scale,
                       const AttentionOptions& options) {
  std::vector<Value> operands = {q, k, v};
  if (options.bias) operands.push_back(options.bias);
  return cx(graph::Attention{scale, options.may_hide_all}, std::move(operands));
}

Formula heads_of(Context& cx, int input, std::string_view count) {
  if (cx.input(0).rank() == 3) return split_heads(cx, cx.input(input), positive(cx, count));
  const Formula x = input_of_rank(cx, input, 4);
  if (cx.has(count)) {
    const int64_t stated = cx.integer(count);
    cx.build.require(equal(x.shape()[1], stated), "expected {} heads, got {}",
                     {stated, x.shape()[1]});
  }
  return x;
}

void add_mask(Context& cx, ScoreBias& bias, const Dim& keys) {
  Formula mask = cx.input(3);
  const bool is_condition = mask.dtype() == DType::Bool;
  if (!is_condition && !is_float(mask.dtype())) mask = mask.to(DType::F32);
  // From opset 24 a short mask hides the remaining keys.
  if (cx.opset >= 24 && mask.rank() > 0) {
    mask = extended(cx, mask, mask.rank() - 1, keys, is_condition ? 0 : kHidden);
  }
  if (is_condition) {
    bias.keep(mask);
  } else {
    bias.add(mask);
  }
}

std::optional<Dim> window_size(Context& cx, std::string_view attribute) {
  const int64_t size = cx.integer(attribute, -1);
  if (size < -1) fail("{} must be at least -1, got {}", attribute, size);
  // No tensor on a GPU is longer, and no attention elsewhere.
  constexpr int64_t kBoundless = std::numeric_limits<int32_t>::max();
  return size == -1 || size >= kBoundless ? std::nullopt : std::optional<Dim>(size);
}

// `past` of the keys are from the cache.
AttentionOptions masking_of(Context& cx, Formula q, const Dim& keys, const Dim& past) {
  ScoreBias bias(cx, q.dtype());
  if (cx.has_input(3)) add_mask(cx, bias, keys);
  const Formula key = positions(cx, keys, 3, 4);
  Formula query = positions(cx, q.shape()[2], 2, 4);
  if (cx.has_input(6)) {
    const Formula valid = cx(along_axis(cx.build, input_of_shape(cx, 6, {q.shape()[0]}), 0, 4));
    bias.keep(key < valid);
    query = query + (valid - q.shape()[2]);
  } else if (past != 0) {
    query = query + past;
  }
  const std::optional<Dim> left = window_size(cx, "left_window_size");
  const std::optional<Dim> right = window_size(cx, "right_window_size");
  if (cx.flag("is_causal")) bias.keep(key(Fn::LessEqual, query));
  if (left) bias.keep((query - *left)(Fn::LessEqual, key));
  if (right) bias.keep(key(Fn::LessEqual, query + *right));
  return {.bias = bias.total(), .may_hide_all = cx.has_input(3) || cx.has_input(6) || left};
}

Results attention(Context& cx) {
  if (cx.has_input(4) != cx.has_input(5)) fail("past_key and past_value must come together");
  if (cx.has_input(4) && cx.has_input(6)) fail("nonpad_kv_seqlen cannot come with a past");
  const Formula q = heads_of(cx, 0, "q_num_heads");
  const Formula fresh = heads_of(cx, 1, "kv_num_heads");
  const Formula k = after_past(cx, 4, fresh);
  const Formula v = after_past(cx, 5, heads_of(cx, 2, "kv_num_heads"));

  AttentionOptions options = masking_of(cx, q, k.shape()[2], k.shape()[2] - fresh.shape()[2]);
  if (cx.has("scale")) options.scale = cx.real("scale", 1);
  options.softcap = cx.real("softcap", 0);
  options.keeps_stages = cx.has_output(3);
  const int64_t stage = cx.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) fail("qk_matmul_output_mode must be 0 to 3, got {}", stage);
  // The softmax is in f32 or better, even where the node allows less.
  const bool needs_double =
      cx.has("softmax_precision") && cx.dtype("softmax_precision") == DType::F64;
  const auto [wide, stages] = attend(cx, needs_double ? q.to(DType::F64) : q, k, v, options);

  const Formula y = wide.to(q.dtype());
  std::vector<Value> results = {cx.input(0).rank() == 3 ? merge_heads(cx, y) : y, k, v};
  if (options.keeps_stages) results.push_back(cx(stages[stage]).to(q.dtype()));
  return results;
}

Results rotary_embedding(Context& cx) {
  const bool is_packed = cx.input(0).rank() == 3;
  cx.ignore("num_heads");
  const Formula x =
      is_packed ? split_heads(cx, cx.input(0), positive(cx, "num_heads")) : input_of_rank(cx, 0, 4);
  const auto table = [&](int input) {
    return cx.has_input(3) ? rows_at(cx, input, input_of_rank(cx, 3, 2))
                           : input_of_rank(cx, input, 3);
  };
  const int64_t stated = cx.integer("rotary_embedding_dim", 0);
  const Dim pairs = (stated == 0 ? x.shape()[3] : stated) / 2;
  const Formula cos = table(1);
  cx.build.require(equal(cos.shape()[2], pairs), "expected {} cosines for each position, got {}",
                   {pairs, cos.shape()[2]});
  const Formula y = rotate(cx, x, cos, table(2), cx.flag("interleaved"));
  return reshape(cx.build, is_packed ? merge_heads(cx, y) : y, cx.input(0).shape());
}

}  // namespace

void ScoreBias::add(Value term) {
  const Formula own = cx_(term).to(dtype_);
  sum_ = sum_ ? own + sum_ : own;
}

void ScoreBias::keep(Value condition) {
  kept_ = kept_ ? cx_(kept_)(Fn::And, condition) : condition;
}

Value ScoreBias::total() const {
  if (!kept_) return sum_;
  return cx_(sum_ ? sum_ : scalar(cx_.build, dtype_, 0)).where(kept_, kHidden);
}

Attended attend(Context& cx, Formula q, Formula k, Formula v, AttentionOptions options) {
  const DType dtype = q.dtype();
  if (!is_float(dtype)) fail("expected floats, got {}", q.type());
  const Dim depth = q.shape()[3];
  double scale = options.scale.value_or(1);
  if (!options.scale && depth.is_constant()) {
    scale = 1 / std::sqrt(static_cast<double>(max(depth, 1).value()));
  } else if (!options.scale) {
    q = q.widened() / q.widened().like(depth)(Fn::Sqrt);
  }
  if (v.dtype() != dtype) q = q.to(v.dtype() == DType::F64 ? DType::F64 : compute_type(dtype));

  // The heads that share keys get an axis of their own, along which those are then a mere view.
  const Shape& shape = q.shape();
  const bool is_grouped = k.shape()[1] != shape[1];
  const auto grouped = [&](Value x) {
    return is_grouped ? group_heads(cx, x, k.shape()[1]) : cx(x);
  };
  if (options.bias) {
    const Shape scores = {shape[0], shape[1], shape[2], k.shape()[2]};
    options.bias = grouped(broadcast_to(cx.build, cx(options.bias).to(q.dtype()), scores));
  }
  q = grouped(q);
  const auto for_each_query = [&](Formula x) {
    Shape own = x.shape();
    std::copy_n(q.shape().begin(), 2, own.begin());
    x = cx(graph::MatchCast{own}, {x.to(q.dtype())});
    if (!is_grouped) return x;
    own.insert(own.begin() + 2, q.shape()[2]);
    return cx(broadcast_to(cx.build, unsqueezed(cx, x, 2), own));
  };
  k = for_each_query(k);
  v = for_each_query(v);

  Attended result = options.softcap > 0 || options.keeps_stages
                        ? attend_in_stages(cx, q, k, v, scale, options)
                        : Attended{attend_at_once(cx, q, k, v, scale, options)};
  const auto ungrouped = [&](Value x) {
    return cx(reshape(cx.build, x, {shape[0], shape[1], shape[2], x.shape().back()})).to(dtype);
  };
  result.output = ungrouped(result.output);
  for (Value& stage : result.stages) stage = ungrouped(stage);
  return result;
}

Formula after_past(Context& cx, int past_input, Formula fresh) {
  if (!cx.has_input(past_input)) return fresh;
  Shape shape = fresh.shape();
  shape[2] = input_of_rank(cx, past_input, 4).shape()[2];
  return cx(graph::Concat{2}, {input_of_shape(cx, past_input, shape), fresh});
}

Formula rotate(Context& cx, Formula x, Value cos, Value sin, bool is_interleaved) {
  const Shape& shape = x.shape();
  const Dim pairs = cos.shape()[2];
  cx.build.require(less_equal(2 * pairs, shape[3]), "cannot rotate {} pairs in a head of size {}",
                   {pairs, shape[3]});
  const Formula wide = x.widened();
  const auto for_each_head = [&](Value table) {
    table = broadcast_to(cx.build, cx(table).to(wide.dtype()), {shape[0], shape[2], pairs});
    return unsqueezed(cx, table, 1);
  };
  const Formula c = for_each_head(cos);
  const Formula s = for_each_head(sin);
  const int64_t step = is_interleaved ? 2 : 1;
  const Formula a = cx(graph::slice(cx.build, wide, 3, 0, pairs, step));
  const Formula b = cx(graph::slice(cx.build, wide, 3, is_interleaved ? 1 : pairs, pairs, step));

  std::vector<Value> parts = {(a * c - b * s).to(x.dtype()), (a * s + b * c).to(x.dtype())};
  if (is_interleaved) {
    const Value both =
        cx(graph::Concat{4}, {unsqueezed(cx, parts[0], 4), unsqueezed(cx, parts[1], 4)});
    parts = {reshape(cx.build, both, {shape[0], shape[1], shape[2], 2 * pairs})};
  }
  const Dim rest = shape[3] - 2 * pairs;
  if (rest != 0) parts.push_back(graph::slice(cx.build, x, 3, 2 * pairs, rest));
  return parts.size() == 1 ? cx(parts[0]) : cx(graph::Concat{3}, std::move(parts));
}

Formula rows_at(Context& cx, int table_input, Value places) {
  return cx(graph::Gather{0}, {input_of_rank(cx, table_input, 2), places});
}

std::vector<Operator> attention_operators() {
  return {
      {"Attention", attention},
      {"RotaryEmbedding", rotary_embedding},
  };
}

}  // namespace lissom::onnx
