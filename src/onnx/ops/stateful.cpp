// Layers that sum up the tokens so far in a state of a fixed size, which callers hand back.
#include "graph/ops/assemble.h"
#include "onnx/operators.h"
#include "onnx/ops/activations.h"
#include "onnx/ops/layer_parts.h"

namespace lissom::onnx {
namespace {

// What LinearAttention reads. Each is [batch, the state's heads, tokens, ...] and widened.
struct Tokens {
  Value queries;  // [..., queries of one state, key depth]
  Value keys;
  Value values;
  Value decays;  // Null unless the rule is gated.
  Value rates;   // Null unless it is a delta rule.
};

Tokens read_tokens(Context& cx) {
  const Shape& shape = input_of_rank(cx, 0, 3).shape();
  const auto of_tokens = [&](int input) {
    const Dim width = input_of_rank(cx, input, 3).shape()[2];
    return input_of_shape(cx, input, {shape[0], shape[1], width}).widened();
  };
  const int64_t query_heads = positive(cx, "q_num_heads");
  const int64_t key_heads = positive(cx, "kv_num_heads");
  const bool has_own_heads = cx.integer("v_num_heads", 0) != 0;
  const int64_t heads = has_own_heads ? positive(cx, "v_num_heads") : key_heads;
  if (query_heads % key_heads != 0 || heads % key_heads != 0 ||
      (has_own_heads && query_heads != key_heads)) {
    fail("{} query, {} key and {} value heads do not go together", query_heads, key_heads, heads);
  }
  const int64_t copies = heads / key_heads;
  const Formula q = repeated(cx, split_heads(cx, of_tokens(0), query_heads), 1, copies);
  const Dim depth = q.shape()[3];
  const Formula k = input_of_shape(cx, 1, {shape[0], shape[1], key_heads * depth}).widened();
  Tokens tokens = {move_axis(cx.build, group_heads(cx, q, heads), 3, 2),
                   repeated(cx, split_heads(cx, k, key_heads), 1, copies),
                   split_heads(cx, of_tokens(2), heads)};

  const std::string rule = cx.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  if (rule.starts_with("gated")) {
    tokens.decays =
        broadcast_to(cx.build, split_heads(cx, of_tokens(4)(Fn::Exp), heads), tokens.keys.shape());
  }
  if (rule.ends_with("delta")) {
    tokens.rates =
        split_heads(cx, broadcast_to(cx.build, of_tokens(5), {shape[0], shape[1], heads}), heads);
  }
  return tokens;
}

Formula updated_state(Context& cx, const Tokens& tokens, const Dim& step, Formula state) {
  const auto row = [&](Value all) { return unsqueezed(cx, at_step(cx, all, 2, step), 2); };
  if (tokens.decays) state = state * transposed(cx, row(tokens.decays));
  const Formula key = row(tokens.keys);
  Formula update = row(tokens.values);
  if (tokens.rates) update = (update - matmul(cx.build, key, state)) * row(tokens.rates);
  return state + transposed(cx, key) * update;
}

Results linear_attention(Context& cx) {
  cx.ignore("chunk_size");
  const Tokens tokens = read_tokens(cx);
  const Shape& keys = tokens.keys.shape();
  const Shape shape = {keys[0], keys[1], keys[3], tokens.values.shape()[3]};
  const DType dtype = cx.input(0).dtype();
  const Formula past = cx.has_input(3) ? input_of_shape(cx, 3, shape) : filled(cx, dtype, shape);

  const auto body = [&](const Dim& step, const std::vector<Value>& carried) {
    const Formula state = updated_state(cx, tokens, step, cx(carried[0]));
    graph::Iteration made = {{state},
                             {matmul(cx.build, at_step(cx, tokens.queries, 2, step), state)}};
    if (cx.has_output(2)) made.collected.push_back(state.to(past.dtype()));
    return made;
  };
  const std::vector<Value> made = recur(cx, keys[2], {past.to(tokens.keys.dtype())}, body);

  const Shape packed = {keys[0], keys[2], product(std::span(made[1].shape()).subspan(2))};
  const Formula y = cx(reshape(cx.build, move_axis(cx.build, made[1], 0, 1), packed));
  const double scale = cx.real("scale", 0);
  std::vector<Value> results = {(scale != 0 ? y * scale : y / y.like(keys[3])(Fn::Sqrt)).to(dtype),
                                cx(made[0]).to(past.dtype())};
  if (cx.has_output(2)) results.push_back(move_axis(cx.build, made[2], 0, 1));
  return results;
}

// P[..., t + j * dilation] as [batch, channels, t, j].
Formula windows_of(Context& cx, Value padded, const Dim& length, const Dim& taps,
                   int64_t dilation) {
  return cx(graph::Gather{2},
            {padded, positions(cx, length, 0, 2) + positions(cx, taps, 1, 2) * Dim(dilation)});
}

Results causal_conv_with_state(Context& cx) {
  const Formula x = input_of_rank(cx, 0, 3);
  const Dim channels = x.shape()[1];
  const Dim length = x.shape()[2];
  const Dim taps = input_of_rank(cx, 1, 3).shape()[2];
  const Formula w = input_of_shape(cx, 1, {channels, 1, taps});
  cx.build.require(less(0, taps), "the filters cannot be empty", {});
  const int64_t dilation = positive(cx, "dilation", 1);
  const Shape state = {x.shape()[0], channels, (taps - 1) * dilation};
  const Formula past =
      cx.has_input(3) ? input_of_shape(cx, 3, state) : filled(cx, x.dtype(), state);
  const Formula padded = cx(graph::Concat{2}, {past, x});

  // The filters are too short, and a step of decoding too small, for a convolution's templates.
  const Formula products = windows_of(cx, padded, length, taps, dilation).widened() * w.widened();
  Formula y = fold_axis(cx, kernel::Reducer::Sum, products, 3);
  if (cx.has_input(2)) y = y + unsqueezed(cx, input_of_shape(cx, 2, {channels}).widened(), 1);
  if (cx.choice("activation", {"none", "silu", "swish"}) != "none") y = swish(y, 1);
  return std::vector<Value>{y.to(x.dtype()), graph::slice(cx.build, padded, 2, length, state[2])};
}

}  // namespace

std::vector<Operator> stateful_operators() {
  return {
      {"CausalConvWithState", causal_conv_with_state},
      {"LinearAttention", linear_attention},
  };
}

}  // namespace lissom::onnx
