// Operators that look at the text of strings, which only the host has.
#include "onnx/ops/strings.h"

#include <algorithm>

#include "graph/ops/host.h"
#include "onnx/operators.h"
#include "runtime/external/regex.h"

namespace lissom::onnx {
namespace {

using enum DType;
using Texts = std::vector<std::string>;

Formula string_input(Context& cx, int index) {
  const Formula x = cx.input(index);
  if (x.dtype() != String)
    fail("\"{}\" must hold strings, got {}", cx.node().inputs[index], x.type());
  return x;
}

Value vector_of(Context& cx, Texts texts) {
  const int64_t count = std::ssize(texts);
  return value_of(cx.build, StringTensor{{count}, std::move(texts)});
}

Value vector_of(Context& cx, const Integers& values) {
  return value_of(cx.build, integer_vector(I64, values));
}

Results string_concat(Context& cx) {
  const Value a = string_input(cx, 0);
  const Value b = string_input(cx, 1);
  const Shape shape = broadcast_shapes(cx.build, a.shape(), b.shape());
  return call_external(cx.build, "concat_strings",
                       {broadcast_to(cx.build, a, shape), broadcast_to(cx.build, b, shape)},
                       {String, shape});
}

Results string_split(Context& cx) {
  const Value x = string_input(cx, 0);
  Shape shape = x.shape();
  shape.emplace_back(kUnknownSize);
  const int64_t most_splits = std::clamp<int64_t>(cx.integer("maxsplit", -1), -1, kSizeRange.max);
  graph::External call{"split_strings",
                       {most_splits},
                       {cx.get<std::string>("delimiter", "")},
                       {{String, shape}, {I64, x.shape()}},
                       true};
  const graph::Node& node = cx.build.add(std::move(call), {x});
  return std::vector{settled(cx.build, node.result(0)), node.result(1)};
}

Results string_normalizer(Context& cx) {
  const Value x = string_input(cx, 0);
  if (x.rank() != 1 && x.rank() != 2) fail("the shape must be [C] or [1, C], got {}", x.shape());
  if (x.rank() == 2) {
    cx.build.require(equal(x.shape()[0], 1), "the shape must be [C] or [1, C], got [{}, {}]",
                     x.shape());
  }
  const Value kept = call_external(cx.build, "normalize_strings",
                                   {x, vector_of(cx, cx.get<Texts>("stopwords", Texts()))},
                                   {String, {kUnknownSize}}, {cx.flag("is_case_sensitive") ? 1 : 0},
                                   {cx.choice("case_change_action", {"NONE", "LOWER", "UPPER"}),
                                    cx.get<std::string>("locale", "")});
  return x.rank() == 1 ? kept : reshape(cx.build, kept, {1, kept.shape()[0]});
}

Results regex_full_match(Context& cx) {
  const Value x = string_input(cx, 0);
  const auto pattern = cx.get<std::string>("pattern", "");
  const runtime::external::Regex checked(pattern);
  return call_external(cx.build, "full_match", {x}, {Bool, x.shape()}, {}, {pattern});
}

// One for each n-gram.
std::vector<double> weights_of(Context& cx, size_t count) {
  const auto weights = cx.get<std::vector<double>>("weights", std::vector<double>());
  if (!weights.empty() && weights.size() != count)
    fail("there are {} weights for {} n-grams", weights.size(), count);
  const bool is_weighted = cx.choice("mode", {"TF", "IDF", "TFIDF"}) != "TF" && !weights.empty();
  return is_weighted ? weights : std::vector<double>(count, 1);
}

// The tokens, lengths, columns and weights of the n-grams that count.
template <class Token>
std::vector<Value> vocabulary(Context& cx, const std::vector<Token>& pool,
                              const Integers& columns) {
  const int64_t shortest = cx.integer("min_gram_length");
  const int64_t longest = cx.integer("max_gram_length");
  if (shortest < 1 || longest < shortest)
    fail("n-grams cannot have {} to {} tokens", shortest, longest);
  auto starts = cx.get<Integers>("ngram_counts");
  starts.push_back(std::ssize(pool));
  if (starts[0] < 0 || !std::ranges::is_sorted(starts)) {
    fail("ngram_counts must rise from 0 to at most {}", pool.size());
  }

  std::vector<Token> tokens;
  Integers lengths;
  Integers kept_columns;
  const std::vector<double> weights = weights_of(cx, columns.size());
  Tensor kept_weights(F32, {std::ssize(weights)});
  size_t number = 0;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    if ((starts[length] - starts[length - 1]) % length != 0) {
      fail("the pool ends in the middle of a {}-gram", length);
    }
    for (int64_t at = starts[length - 1]; at < starts[length]; at += length, ++number) {
      if (length < shortest || length > longest) continue;
      if (number >= columns.size()) fail("ngram_indexes has no entry for n-gram {}", number);
      tokens.insert(tokens.end(), pool.begin() + at, pool.begin() + at + length);
      kept_weights.set_float(std::ssize(lengths), weights[number]);
      lengths.push_back(length);
      kept_columns.push_back(columns[number]);
    }
  }
  return {vector_of(cx, tokens), vector_of(cx, lengths), vector_of(cx, kept_columns),
          value_of(cx.build, kept_weights.view({std::ssize(lengths)}, {1}))};
}

Results tf_idf_vectorizer(Context& cx) {
  const Value x = cx.input(0);
  if (x.rank() > 2 || (x.dtype() != String && !is_integer(x.dtype()))) {
    fail("the input must be a vector or a matrix of integers or strings, got {}", x.type());
  }
  const auto columns = cx.get<Integers>("ngram_indexes");
  if (columns.empty() || std::ranges::min(columns) < 0 ||
      std::ranges::max(columns) >= kSizeRange.max) {
    fail("ngram_indexes must hold positions in the result");
  }
  const int64_t width = std::ranges::max(columns) + 1;
  const int64_t skips = cx.integer("max_skip_count");
  if (skips < 0) fail("max_skip_count cannot be {}", skips);

  std::vector<Value> operands = x.dtype() == String
                                    ? vocabulary(cx, cx.get<Texts>("pool_strings"), columns)
                                    : vocabulary(cx, cx.get<Integers>("pool_int64s"), columns);
  const Value rows = x.rank() == 2 ? x : reshape(cx.build, x, {1, x.type().count()});
  operands.insert(operands.begin(), rows);
  const int64_t counts_once = cx.get<std::string>("mode", "TF") == "IDF" ? 1 : 0;
  const Value counts =
      call_external(cx.build, "count_ngrams", std::move(operands), {F32, {rows.shape()[0], width}},
                    {width, std::min(skips, kSizeRange.max), counts_once});
  return x.rank() == 2 ? counts : reshape(cx.build, counts, {width});
}

}  // namespace

Value cast_strings(Context& cx, Value x, DType to) {
  if (x.dtype() == to) return x;
  if (to == String) return call_external(cx.build, "spell_numbers", {x}, {String, x.shape()});
  const Value numbers = is_integer(to)
                            ? call_external(cx.build, "parse_integers", {x}, {I64, x.shape()})
                            : call_external(cx.build, "parse_floats", {x}, {F64, x.shape()});
  return cast(cx.build, numbers, to);
}

std::vector<Operator> string_operators() {
  return {
      {"RegexFullMatch", regex_full_match, true}, {"StringConcat", string_concat, true},
      {"StringNormalizer", string_normalizer},    {"StringSplit", string_split},
      {"TfIdfVectorizer", tf_idf_vectorizer},
  };
}

}  // namespace lissom::onnx
