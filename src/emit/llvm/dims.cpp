#include "emit/llvm/dims.h"

#include <algorithm>
#include <bit>
#include <map>
#include <ranges>

#include "base/error.h"
#include "dim/analysis.h"

namespace lissom::emit::llvm {

void Dims::nested(const std::function<void()>& body) {
  scopes_.emplace_back();
  body();
  scopes_.pop_back();
}

void Dims::bind(const Dim& symbol, Value value) {
  const int depth = LLVMIsConstant(value) != 0 ? -1 : static_cast<int>(scopes_.size());
  scopes_.back()[symbol] = {value, depth};
}

Value Dims::value(const Dim& dim) { return sum(dim).value; }

Value Dims::condition(const Dim& dim) {
  const auto nonzero = [&](Value value) {
    return code_.compare(LLVMIntNE, value, code_.integer(0));
  };
  if (dim.terms().size() != 1 || dim.constant_term() != 0) return nonzero(value(dim));
  Value all = nullptr;
  for (const Atom& factor : dim.terms()[0].factors) {
    Value holds = nonzero(atom(factor).value);
    all = all == nullptr ? holds : code_.binary(LLVMAnd, all, holds);
  }
  return all;
}

Value Dims::address(Value base, DType element, const Dim& offset) {
  for (const Part& part : summands(offset)) base = code_.advance(base, element, part.value);
  return base;
}

std::vector<Dims::Part> Dims::summands(const Dim& dim) {
  std::map<int, Value> by_depth = {{-1, code_.integer(dim.constant_term())}};
  for (const Term& term : dim.terms()) {
    const Part part = product(term);
    const auto [entry, is_new] = by_depth.emplace(part.depth, part.value);
    if (!is_new) entry->second = code_.binary(LLVMAdd, entry->second, part.value);
  }
  std::vector<Part> parts;
  for (const auto& [depth, value] : by_depth) {
    if (depth >= 0) parts.push_back({value, depth});
  }
  if (parts.empty() || LLVMIsNull(by_depth[-1]) == 0) parts.push_back({by_depth[-1], -1});
  return parts;
}

Dims::Part Dims::sum(const Dim& dim) {
  const std::vector<Part> parts = summands(dim);
  Part total = parts[0];
  for (const Part& part : std::span(parts).subspan(1)) {
    total = {code_.binary(LLVMAdd, total.value, part.value), std::max(total.depth, part.depth)};
  }
  return total;
}

Dims::Part Dims::product(const Term& term) {
  std::vector<Part> factors;
  if (term.coefficient != 1) factors.push_back({code_.integer(term.coefficient), -1});
  for (const Atom& factor : term.factors) factors.push_back(atom(factor));
  std::ranges::stable_sort(factors, {}, &Part::depth);
  Part total = factors[0];
  for (const Part& factor : std::span(factors).subspan(1)) {
    total = {code_.binary(LLVMMul, total.value, factor.value), factor.depth};
  }
  return total;
}

Dims::Part Dims::atom(const Atom& atom) {
  const Dim key(atom);
  for (const auto& scope : std::views::reverse(scopes_)) {
    if (const auto known = scope.find(key); known != scope.end()) return known->second;
  }
  ensure(!atom->is_symbol(), "the symbol {} has no value", atom->name);
  const auto [left, left_depth] = sum(atom->left);
  const auto [right, right_depth] = sum(atom->right);
  const auto as_integer = [&](Value bit) { return code_.convert(LLVMZExt, bit, LLVMTypeOf(left)); };
  Value result = nullptr;
  switch (atom->kind) {
    case AtomKind::Min:
      result = code_.select(code_.compare(LLVMIntSLT, left, right), left, right);
      break;
    case AtomKind::Max:
      result = code_.select(code_.compare(LLVMIntSGT, left, right), left, right);
      break;
    case AtomKind::Broadcast:
      result = code_.select(code_.compare(LLVMIntEQ, left, code_.integer(1)), right, left);
      break;
    case AtomKind::Less: result = as_integer(code_.compare(LLVMIntSLT, left, right)); break;
    case AtomKind::Equal: result = as_integer(code_.compare(LLVMIntEQ, left, right)); break;
    default: result = divide(*atom, left, right);
  }
  return scopes_.back()[key] = {result, std::max(left_depth, right_depth)};
}

Value Dims::divide(const AtomNode& atom, Value left, Value right) {
  const bool wants_quotient = atom.kind == AtomKind::FloorDiv;
  Value zero = code_.integer(0);
  Value one = code_.integer(1);
  const int64_t known = atom.right.constant().value_or(0);
  if (known > 0 && std::has_single_bit(static_cast<uint64_t>(known))) {
    const int shift = std::countr_zero(static_cast<uint64_t>(known));
    return wants_quotient ? code_.binary(LLVMAShr, left, code_.integer(shift))
                          : code_.binary(LLVMAnd, left, code_.integer(known - 1));
  }
  Value divisor = code_.select(code_.compare(LLVMIntEQ, right, zero), one, right);
  if (prove_nonnegative(atom.left) && prove_nonnegative(atom.right)) {
    return code_.divide(wants_quotient, left, divisor);
  }
  // With a positive divisor d, a negative x gives ~(~x / d). Unsigned division cannot overflow.
  Value flip = code_.compare(LLVMIntSLT, divisor, zero);
  const auto flipped = [&](Value x) {
    return code_.select(flip, code_.binary(LLVMSub, zero, x), x);
  };
  Value dividend = flipped(left);
  Value sign = code_.binary(LLVMAShr, dividend, code_.integer(63));
  Value magnitude = code_.divide(true, code_.binary(LLVMXor, dividend, sign), flipped(divisor));
  Value quotient = code_.binary(LLVMXor, magnitude, sign);
  if (wants_quotient) return quotient;
  return code_.binary(LLVMSub, left, code_.binary(LLVMMul, quotient, divisor));
}

}  // namespace lissom::emit::llvm
