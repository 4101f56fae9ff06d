// The attention operators of ONNX Runtime, which its optimisers and model builders write.
#include "graph/ops/assemble.h"
#include "onnx/decoder.h"
#include "onnx/operators.h"
#include "onnx/ops/attention.h"
#include "onnx/ops/indexing.h"
#include "onnx/ops/layer_parts.h"
#include "onnx/ops/layers.h"

namespace lissom::onnx {
namespace {

struct Heads {
  Formula q;
  Formula k;
  Formula v;
};

void refuse_if_set(Context& cx, std::string_view attribute) {
  if (cx.flag(attribute)) fail("{} is supported only as 0", attribute);
}

// Here 0 stands for the default.
std::optional<double> scale_of(Context& cx) {
  const double scale = cx.real("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

Formula for_each_sequence(Context& cx, Value vector) {
  return cx(along_axis(cx.build, vector, 0, 4)).to(DType::I64);
}

// A vector has the end of each sequence. If it is twice as long as the batch, the starts follow.
Formula within_sequences(Context& cx, Formula vector, const Dim& batch, const Dim& keys) {
  const Dim length = vector.shape()[0];
  const Dim has_starts = equal(length, 2 * batch);
  cx.build.require(either(has_starts, either(equal(length, batch), equal(length, 3 * batch + 2))),
                   "a mask of length {} does not suit a batch of {}", {length, batch});
  const auto bounds = [&](const Dim& first) {
    return for_each_sequence(cx, graph::slice(cx.build, vector, 0, first, batch));
  };
  const Formula key = positions(cx, keys, 3, 4);
  if (has_starts == 0) return key < bounds(0);
  const Formula start = bounds(has_starts * batch) * has_starts;
  return (key < bounds(0))(Fn::And, start(Fn::LessEqual, key));
}

// Whether each key is no padding, from any of the forms that a mask may have.
Formula unpadded(Context& cx, int input, Value q, const Dim& keys) {
  const Dim batch = q.shape()[0];
  const Dim queries = q.shape()[2];
  const Formula mask = cx.input(input);
  if (mask.rank() == 1) return within_sequences(cx, mask, batch, keys);
  if (mask.rank() == 2) {
    return cx(
        reshape(cx.build, broadcast_to(cx.build, mask > 0, {batch, keys}), {batch, 1, 1, keys}));
  }
  if (mask.rank() == 3) {
    return unsqueezed(cx, input_of_shape(cx, input, {batch, queries, keys}) > 0, 1);
  }
  const Value rows =
      graph::slice(cx.build, input_of_rank(cx, input, 4), 2, keys - queries, queries);
  return cx(graph::slice(cx.build, rows, 3, 0, keys)) > 0;
}

// What Attention and MultiHeadAttention share. Their padding is made unlikely, but not hidden.
Attended attend_masked(Context& cx, const Heads& heads, const Dim& past, int mask_input,
                       bool keeps_stages) {
  constexpr int kBiasInput = 5;
  const auto& [q, k, v] = heads;
  const Dim queries = q.shape()[2];
  const Dim keys = k.shape()[2];
  ScoreBias bias(cx, q.dtype());
  // In a half type, a lower number would be infinite and a row of padding NaN.
  constexpr double kLowestHalf = -65504;
  double penalty = cx.real("mask_filter_value", -10000);
  if (is_half(q.dtype())) penalty = std::max(penalty, kLowestHalf);
  if (cx.has_input(mask_input))
    bias.add(q.like(0).where(unpadded(cx, mask_input, q, keys), penalty));
  if (cx.has_input(kBiasInput)) bias.add(input_of_rank(cx, kBiasInput, 4));
  if (cx.flag("unidirectional") && queries != 1) {
    // A single query sees all keys, wherever they come from.
    const Formula last = positions(cx, queries, 2, 4) + select(equal(queries, 1), keys, past);
    bias.keep(positions(cx, keys, 3, 4)(Fn::LessEqual, last));
  }
  return attend(cx, q, k, v,
                {.bias = bias.total(), .scale = scale_of(cx), .keeps_stages = keeps_stages});
}

Shape projection_widths(Context& cx, const Dim& total) {
  const auto stated = cx.get<Integers>("qkv_hidden_sizes", Integers());
  const Shape widths = stated.empty() ? Shape(3, total / 3) : Shape(stated.begin(), stated.end());
  if (widths.size() != 3) fail("expected 3 qkv_hidden_sizes, got {}", stated);
  cx.build.require(equal(widths[0] + widths[1] + widths[2], total),
                   "{} columns do not divide into queries, keys and values", {total});
  return widths;
}

Results attention(Context& cx) {
  refuse_if_set(cx, "do_rotary");
  refuse_if_set(cx, "past_present_share_buffer");
  cx.ignore("rotary_embedding_dim");
  const Formula weights = input_of_rank(cx, 1, 2);
  Formula projected = cx(matmul(cx.build, input_of_rank(cx, 0, 3), weights));
  if (cx.has_input(2)) projected = projected + input_of_shape(cx, 2, {weights.shape()[1]});
  const Shape widths = projection_widths(cx, weights.shape()[1]);
  const auto part = [&](const Dim& start, const Dim& width) {
    return split_heads(cx, graph::slice(cx.build, projected, 2, start, width),
                       positive(cx, "num_heads"));
  };
  Heads heads = {part(0, widths[0]), part(widths[0], widths[1]),
                 part(widths[0] + widths[1], widths[2])};

  Dim past = 0;
  if (cx.has_input(4)) {
    past = input_of_rank(cx, 4, 5).shape()[3];
    const Shape& shape = heads.k.shape();
    const Formula both = input_of_shape(cx, 4, {2, shape[0], shape[1], past, shape[3]});
    heads.k = cx(graph::Concat{2}, {item(cx, both, 0, 0), heads.k});
    heads.v = cx(graph::Concat{2}, {item(cx, both, 0, 1), heads.v});
  }
  const Value y = merge_heads(cx, attend_masked(cx, heads, past, 3, false).output);
  if (!cx.has_output(1)) return y;
  return std::vector<Value>{
      y, cx(graph::Concat{0}, {unsqueezed(cx, heads.k, 0), unsqueezed(cx, heads.v, 0)})};
}

// Each comes alone, or with others in [batch, length, heads, parts, depth].
Heads multi_head_inputs(Context& cx) {
  const int64_t count = positive(cx, "num_heads");
  const auto unpacked = [&](int input, int parts, int part) {
    const Shape& shape = input_of_rank(cx, input, 5).shape();
    const Formula packed = input_of_shape(cx, input, {shape[0], shape[1], count, parts, shape[4]});
    return cx(move_axis(cx.build, item(cx, packed, 3, part), 2, 1));
  };
  if (!cx.has_input(1)) return {unpacked(0, 3, 0), unpacked(0, 3, 1), unpacked(0, 3, 2)};
  const Formula q = split_heads(cx, cx.input(0), count);
  if (!cx.has_input(2)) return {q, unpacked(1, 2, 0), unpacked(1, 2, 1)};
  if (cx.input(1).rank() == 4) return {q, cx.input(1), input_of_rank(cx, 2, 4)};
  return {q, split_heads(cx, cx.input(1), count), split_heads(cx, cx.input(2), count)};
}

void add_projection_bias(Context& cx, Heads& heads) {
  const auto width = [](Value x) { return x.shape()[1] * x.shape()[3]; };
  const Formula all = input_of_shape(cx, 3, {width(heads.q) + width(heads.k) + width(heads.v)});
  Dim start = 0;
  for (Formula* x : {&heads.q, &heads.k, &heads.v}) {
    const Value own = graph::slice(cx.build, all, 0, start, width(*x));
    start += width(*x);
    *x = *x + reshape(cx.build, own, {x->shape()[1], 1, x->shape()[3]});
    // Keys and values that come split are a cache, which has its bias already.
    if (cx.has_input(1) && cx.input(1).rank() == 4) return;
  }
}

Results multi_head_attention(Context& cx) {
  if (cx.has_input(6) != cx.has_input(7)) fail("past_key and past_value must come together");
  Heads heads = multi_head_inputs(cx);
  if (cx.has_input(3)) add_projection_bias(cx, heads);
  const Dim fresh = heads.k.shape()[2];
  heads.k = after_past(cx, 6, heads.k);
  heads.v = after_past(cx, 7, heads.v);
  const auto [y, stages] =
      attend_masked(cx, heads, heads.k.shape()[2] - fresh, 4, cx.has_output(3));
  std::vector<Value> results = {merge_heads(cx, y), heads.k, heads.v};
  if (cx.has_output(3)) results.push_back(stages[2]);
  return results;
}

// The sequences of a batch may have cached different numbers of tokens, each from row 0 on. With a
// mask of tokens they all have the same rows, and the mask hides those that are padding.
class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(Context& cx)
      : cx_(cx),
        heads_(read_heads(cx)),
        batch_(heads_.q.shape()[0]),
        length_(heads_.q.shape()[2]),
        has_mask_(cx.has_input(kTokenMaskInput)),
        past_rows_(cx.has_input(kPastKey) ? input_of_rank(cx, kPastKey, 4).shape()[2] : 0),
        longest_(has_mask_ ? past_rows_ + length_ : cx.size(kTotalLength)),
        total_(has_mask_ ? in_all(longest_) : at_most(cx, per_sequence(kLastPlaces) + 1, longest_)),
        cached_(has_mask_ ? in_all(past_rows_) : at_most(cx, count_cached(), past_rows_)) {
    for (const int input : {kLastPlaces, kTotalLength}) cx.ignore_input(input);
  }

  Results import() && {
    if (cx_.has_input(kPastKey) != cx_.has_input(kPastValue)) {
      fail("past_key and past_value must come together");
    }
    cx_.build.require(less_equal(length_, longest_), "{} new tokens exceed the total length, {}",
                      {length_, longest_});
    refuse_other_caches();
    const Formula q = rotated(normed(heads_.q, kQueryNorm, "q_norm_epsilon"));
    const Formula k = cache(kPastKey, rotated(normed(heads_.k, kKeyNorm, "k_norm_epsilon")));
    const Formula v = cache(kPastValue, heads_.v);

    AttentionOptions options = {.bias = bias(),
                                .scale = scale_of(cx_),
                                .softcap = cx_.real("softcap", 0),
                                .may_hide_all = true};
    const bool has_sink = cx_.integer("smooth_softmax", 0) == 1 || cx_.has_input(kSink);
    if (has_sink) options.bias = with_sink(options.bias);
    const auto used = [&](Value rows) {
      rows = graph::slice(cx_.build, rows, 2, 0, longest_);
      return extended(cx_, rows, 2, longest_ + (has_sink ? 1 : 0));
    };
    const Formula y = attend(cx_, q, used(k), used(v), options).output;
    return std::vector<Value>{merge_heads(cx_, y), k, v};
  }

 private:
  // clang-format off
  enum Input {
    kPastKey = 3, kPastValue, kLastPlaces, kTotalLength, kCos, kSin, kPlaces, kBias, kSink,
    kQueryNorm = 14, kKeyNorm, kQueryLengths,
  };
  // clang-format on

  static Heads read_heads(Context& cx) {
    const int64_t queries = positive(cx, "num_heads");
    const int64_t shared = positive(cx, "kv_num_heads");
    if (cx.has_input(1)) {
      const Formula q = split_heads(cx, cx.input(0), queries);
      const Shape shape = {q.shape()[0], q.shape()[2], shared * q.shape()[3]};
      return {q, split_heads(cx, input_of_shape(cx, 1, shape), shared),
              split_heads(cx, input_of_shape(cx, 2, shape), shared)};
    }
    // Columns are sliced before they are split, so that the matmul that makes them keeps them
    // whole.
    const Dim depth = split_heads(cx, cx.input(0), Dim(queries) + 2 * Dim(shared)).shape()[3];
    const auto some = [&](int64_t first, int64_t count) {
      const Value columns = graph::slice(cx.build, cx.input(0), 2, first * depth, count * depth);
      return split_heads(cx, columns, count);
    };
    return {some(0, queries), some(queries, shared), some(queries + shared, shared)};
  }

  void refuse_other_caches() {
    for (const char* name : {"sliding_window_cache", "kv_cache_bit_width", "qk_output"}) {
      refuse_if_set(cx_, name);
    }
    for (const char* name : {"k_quant_type", "v_quant_type"}) cx_.choice(name, {"NONE"});
  }

  // [batch, 1]
  Formula per_sequence(int input) const {
    return cx_(reshape(cx_.build, cx_.input(input), {batch_, 1})).to(DType::I64);
  }

  Formula in_all(const Dim& count) const {
    return cx_(broadcast_to(cx_.build, size_scalar(cx_.build, count), {batch_, 1}));
  }

  // [batch, 1, 1, keys]
  Formula is_token() const {
    const Formula mask = input_of_shape(cx_, kTokenMaskInput, {batch_, longest_});
    return cx_(reshape(cx_.build, mask, {batch_, 1, 1, longest_})).to(DType::Bool);
  }

  // Of the new tokens: how many tokens come before each, without the padding.
  Formula counted_places() const {
    const Formula is_earlier =
        positions(cx_, longest_, 3, 4) < positions(cx_, length_, 2, 4) + past_rows_;
    const Value counted = is_earlier(Fn::And, is_token()).to(DType::I32);
    const Value sums = reduce(cx_.build, kernel::Reducer::Sum, counted, {3});
    return cx_(reshape(cx_.build, sums, {batch_, length_}));
  }

  // A first prompt may be padded on the right, and is then longer than the total.
  Formula count_cached() const {
    if (cx_.has_input(kQueryLengths)) return total_ - per_sequence(kQueryLengths);
    return (total_ - length_)(Fn::Max, 0);
  }

  // Of the new tokens: [batch, length].
  Formula own_places() const { return cached_ + positions(cx_, length_, 1, 2); }

  // A first prompt counts up from the first of them.
  Formula given_places() const {
    const Formula all = cx_(graph::slice(cx_.build, input_of_rank(cx_, kPlaces, 2), 1, 0, length_));
    if (has_mask_ || cx_.has_input(kQueryLengths)) return all;
    const Formula counted = positions(cx_, length_, 1, 2) + item(cx_, item(cx_, all, 0, 0), 0, 0);
    return counted.where(cx_(size_scalar(cx_.build, longest_))(Fn::Equal, length_), all);
  }

  Formula normed(Formula x, int weights, std::string_view own_epsilon) const {
    const double epsilon = cx_.real(own_epsilon, cx_.real("qk_norm_epsilon", 1e-6));
    if (!cx_.has_input(weights)) return x;
    const Formula unit = x.widened() * inverse_root_mean_square(cx_, x, 3, epsilon);
    return (unit * input_of_shape(cx_, weights, {x.shape()[3]}).to(unit.dtype())).to(x.dtype());
  }

  Formula rotated(Formula x) const {
    const bool is_interleaved = cx_.flag("rotary_interleaved");
    for (const int input : {kCos, kSin, kPlaces}) cx_.ignore_input(input);
    if (!cx_.flag("do_rotary")) return x;
    // Padding may lie beyond the tables' ends.
    const Formula places = cx_.has_input(kPlaces) ? given_places()
                           : has_mask_            ? counted_places()
                                                  : own_places()(Fn::Min, longest_ - 1);
    return rotate(cx_, x, rows_at(cx_, kCos, places), rows_at(cx_, kSin, places), is_interleaved);
  }

  // Each sequence's cached rows, its new ones, and zeros. A roomy cache keeps its size.
  Formula cache(int past_input, Formula fresh) const {
    if (has_mask_) return after_past(cx_, past_input, fresh);
    graph::Builder& build = cx_.build;
    const Dim rows = max(longest_, past_rows_);
    const Formula offset = positions(cx_, rows, 1, 2) - cached_;
    const Value sequence = own_index(cx_, offset.shape(), 0);
    const Value source = move_axis(build, extended(cx_, fresh, 2, length_ + 1), 2, 1);
    const Value picked = cx_(graph::Gather{0}, {source, sequence, offset.clamp(0, length_)});
    const Formula placed = cx_(move_axis(build, picked, 1, 2));
    if (!cx_.has_input(past_input)) return placed;
    Shape shape = fresh.shape();
    shape[2] = past_rows_;
    return extended(cx_, input_of_shape(cx_, past_input, shape), 2, rows)
        .where(reshape(build, offset < 0, {batch_, 1, rows, 1}), placed);
  }

  Value bias() const {
    ScoreBias bias(cx_, heads_.q.dtype());
    if (cx_.has_input(kBias)) {
      bias.add(graph::slice(cx_.build, input_of_rank(cx_, kBias, 4), 3, 0, longest_));
    }
    const Formula key = positions(cx_, longest_, 3, 4);
    const Formula next = cx_(reshape(cx_.build, own_places() + 1, {batch_, 1, length_, 1}));
    const Formula total = cx_(reshape(cx_.build, total_, {batch_, 1, 1, 1}));
    bias.keep(key < (cx_.flag("causal", true) ? next(Fn::Min, total) : total));
    if (has_mask_) bias.keep(is_token());
    const int64_t window = std::min(cx_.integer("local_window_size", -1), kSizeRange.max);
    if (window >= 0) bias.keep((next - min(window, longest_))(Fn::LessEqual, key));
    return bias.total();
  }

  // A sink takes a share of the softmax and gives nothing: it is one more key, whose value is 0.
  Value with_sink(Value bias) const {
    const Dim heads = heads_.q.shape()[1];
    if (!cx_.has_input(kSink)) return extended(cx_, bias, 3, longest_ + 1);
    const Value sink = along_axis(cx_.build, input_of_shape(cx_, kSink, {heads}), 1, 4);
    return cx_(graph::Concat{3}, {broadcast_to(cx_.build, bias, {batch_, heads, length_, longest_}),
                                  broadcast_to(cx_.build, sink, {batch_, heads, length_, 1})});
  }

  Context& cx_;
  Heads heads_;
  Dim batch_;
  Dim length_;
  bool has_mask_;
  Dim past_rows_;
  Dim longest_;
  Formula total_;   // [batch, 1]: each sequence's tokens, with the new ones.
  Formula cached_;  // And without them.
};

Results group_query_attention(Context& cx) { return GroupQueryAttention(cx).import(); }

Results rotary_embedding(Context& cx) {
  // ONNX Runtime's results depend on neither.
  cx.ignore("scale");
  cx.ignore("is_packed_batching");
  const Formula given = cx.input(0);
  const Dim pairs = input_of_rank(cx, 2, 2).shape()[1];
  const int64_t stated = cx.integer("rotary_embedding_dim", 0);
  cx.ignore("num_heads");
  const auto count_heads = [&]() -> Dim {
    return stated == 0 ? given.shape()[2] / max(2 * pairs, 1) : positive(cx, "num_heads");
  };
  const bool is_packed = given.rank() == 3;
  const Formula x = is_packed ? split_heads(cx, given, count_heads()) : input_of_rank(cx, 0, 4);
  const Dim width = stated == 0 ? x.shape()[3] : stated;
  cx.build.require(equal(2 * pairs, width), "{} cosines cannot rotate {} elements", {pairs, width});

  // One number is the place of the first token.
  const Formula places = cx.input(1).rank() < 2
                             ? positions(cx, x.shape()[2], 1, 2) + cx.as_scalar(cx.input(1))
                             : input_of_rank(cx, 1, 2);
  const Formula y =
      rotate(cx, x, rows_at(cx, 2, places), rows_at(cx, 3, places), cx.flag("interleaved"));
  return reshape(cx.build, is_packed ? merge_heads(cx, y) : y, given.shape());
}

}  // namespace

std::vector<Operator> microsoft_attention_operators() {
  return {
      {"com.microsoft.Attention", attention},
      {"com.microsoft.GroupQueryAttention", group_query_attention},
      {"com.microsoft.MultiHeadAttention", multi_head_attention},
      {"com.microsoft.RotaryEmbedding", rotary_embedding},
  };
}

}  // namespace lissom::onnx
