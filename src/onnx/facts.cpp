#include "onnx/facts.h"

#include <algorithm>

#include "dim/analysis.h"
#include "graph/ops/assemble.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/host.h"
#include "graph/ops/views.h"

namespace lissom::onnx {

using graph::Value;

namespace {

// How far to look for the known elements among those of a shape.
constexpr int kDeepestPart = 8;

bool has_rank(Value value) { return value.type().form.has_rank; }

// Whether it has its operand's elements, in the same order.
bool keeps_elements(Value value) {
  if (value.made_by<graph::Reshape>() != nullptr) return true;
  return value.made_by<graph::Cast>() != nullptr && value.dtype() == DType::I64 &&
         !is_float(value.operand(0).dtype());
}

Range range_to_read(DType dtype) {
  if (dtype == DType::Bool) return {0, 1};
  return {is_signed(dtype) ? -kSizeRange.max : 0, kSizeRange.max};
}

}  // namespace

Shape Facts::elements(Value value, int64_t count) { return elements_of_parts(value, count, 0); }

Shape Facts::elements_of_parts(Value value, int64_t count, int depth) {
  if (value.type().elements) return *value.type().elements;
  if (const std::optional<Tensor> constant = fold(value)) {
    Shape elements(constant->count());
    for (int64_t i = 0; i < constant->count(); ++i) elements[i] = constant->get_int(i);
    return elements;
  }
  if (depth == kDeepestPart || !value.type().count().is_constant()) return read(value, count);
  if (keeps_elements(value)) return elements_of_parts(value.operand(0), count, depth + 1);
  const auto has_fixed_count = [](Value part) { return all_constant(part.shape()); };
  if (value.made_by<graph::Concat>() == nullptr || value.rank() != 1 ||
      !std::ranges::all_of(value.node->operands, has_fixed_count)) {
    return read(value, count);
  }

  Shape elements;
  for (const Value part : value.node->operands) {
    const Shape more = elements_of_parts(part, part.type().count().value(), depth + 1);
    elements.insert(elements.end(), more.begin(), more.end());
  }
  return elements;
}

Shape Facts::read(Value value, int64_t count) {
  const Shape* known = elements_.find(value);
  if (known != nullptr && std::ssize(*known) == count) return *known;
  Shape symbols(count);
  for (Dim& symbol : symbols) symbol = build_.new_symbol(range_to_read(value.dtype()));
  read_symbols_.insert(symbols.begin(), symbols.end());
  build_.add(graph::Read{{symbols}}, {value});
  elements_.set(value, symbols);
  return symbols;
}

Dim Facts::named(const Dim& size) {
  const auto was_read = [&](const Dim& symbol) { return read_symbols_.contains(symbol); };
  if (std::ranges::none_of(symbols_in(size), was_read)) return size;
  if (const Dim* known = names_.find(size)) return *known;
  build_.require(less_equal(0, size) * less_equal(size, kSizeRange.max),
                 "a tensor cannot have the size {}", {size});
  Dim symbol = build_.new_symbol();
  build_.add(graph::Bind{{{symbol}}, {size}});
  names_.set(size, symbol);
  return symbol;
}

Value Facts::with_simple_sizes(Value value) {
  if (read_symbols_.empty() || !value.type().is_plain()) return value;
  Shape shape = value.shape();
  for (Dim& size : shape) size = named(size);
  return shape == value.shape() ? value : build_(graph::MatchCast{std::move(shape)}, {value});
}

int64_t Facts::decide(const Dim& size, Range values) {
  if (size.is_constant()) return size.value();
  if (const int64_t* value = assumed_.find(size)) return *value;
  throw Undecided{size, values};
}

namespace {

// The rank that a case gives, and the condition under which it is taken.
using RankCase = std::pair<Dim, int64_t>;

// Most operators keep a rank or add to it. A sum over the cases would then name the formula of
// the old rank once for each, and so multiply its length at every node.
Dim rank_from(const std::vector<RankCase>& cases) {
  Dim sum = 0;
  for (const auto& [condition, rank] : cases) {
    sum += condition * rank;
    const AtomNode* atom = condition.atom();
    if (atom == nullptr || atom->kind != AtomKind::Equal) continue;
    for (const Dim& guess : {atom->left - atom->right + rank, atom->right - atom->left + rank}) {
      const auto fits = [&](const RankCase& one) { return equal(guess, one.second) == one.first; };
      if (std::ranges::all_of(cases, fits)) return guess;
    }
  }
  return sum;
}

}  // namespace

std::vector<Value> Facts::choose(std::vector<graph::Case> cases) {
  std::vector<std::pair<Dim, std::vector<graph::Type>>> made(cases.size());
  for (size_t i = 0; i < cases.size(); ++i) {
    made[i].first = cases[i].condition;
    cases[i].body = [&types = made[i].second, body = std::move(cases[i].body)] {
      std::vector<Value> results = body();
      types.resize(results.size());
      std::ranges::transform(results, types.begin(), &Value::type);
      return results;
    };
  }
  std::vector<Value> results = graph::choose(build_, std::move(cases));
  std::erase_if(made, [](const auto& one) { return one.second.empty(); });

  for (size_t i = 0; i < results.size(); ++i) {
    const auto is_ranked = [&](const auto& one) { return one.second[i].form.has_rank; };
    if (has_rank(results[i]) || !std::ranges::all_of(made, is_ranked)) continue;
    std::vector<RankCase> ranks;
    ranks.reserve(made.size());
    Range range = {kSizeRange.max, 0};
    for (const auto& [condition, types] : made) {
      const int64_t own = types[i].rank();
      ranks.emplace_back(condition, own);
      range = {std::min(range.min, own), std::max(range.max, own)};
    }
    ranks_.set(results[i], min(max(rank_from(ranks), range.min), range.max));
  }
  return results;
}

Dim Facts::rank(Value tensor) {
  if (has_rank(tensor)) return tensor.rank();
  if (const Dim* known = ranks_.find(tensor)) return *known;
  Dim rank = build_.new_symbol();
  build_.add(graph::Read{{{rank}}}, {call_external(build_, "rank", {tensor}, {DType::I64})});
  ranks_.set(tensor, rank);
  return rank;
}

Value Facts::with_decided_rank(Value tensor) {
  if (has_rank(tensor)) return tensor;
  if (const Value* known = ranked_.find(tensor)) return *known;
  const int64_t decided = decide(rank(tensor), {0, kHighestRank});
  const Value ranked = narrow(build_, tensor, Shape(decided, kUnknownSize));
  ranked_.set(tensor, ranked);
  return ranked;
}

Value Facts::padded(Value tensor) {
  if (has_rank(tensor) || assumed_.find(rank(tensor)) != nullptr) return with_decided_rank(tensor);
  if (const Value* known = padded_.find(tensor)) return *known;
  const int64_t highest = std::min<int64_t>(rank(tensor).range().max, kHighestRank);
  const Value padded = call_external(build_, "with_rank", {tensor},
                                     {tensor.dtype(), Shape(highest, kUnknownSize)}, {highest});
  padded_.set(tensor, padded);
  return padded;
}

Value Facts::unpadded(Value tensor, const Dim& rank) {
  const int64_t* assumed = assumed_.find(rank);
  if ((assumed != nullptr ? *assumed : rank) == tensor.rank()) return tensor;
  const Value result = call_external(build_, "with_rank", {tensor},
                                     {tensor.dtype(), {}, {}, {.has_rank = false}}, {rank});
  ranks_.set(result, rank);
  padded_.set(result, tensor);
  return result;
}

}  // namespace lissom::onnx
