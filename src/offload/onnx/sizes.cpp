#include "offload/onnx/sizes.h"

#include "base/str.h"
#include "dim/analysis.h"
#include "graph/ops/sources.h"

namespace lissom::offload {

// An input's size that is a * atom + b also gives that atom.
SizeWriter::SizeWriter(Draft& draft, const graph::Function& region) : out_(draft) {
  Shape given;
  for (const graph::Value input : region.inputs) {
    const Name shape = out_("Shape", {input.made_by<graph::Input>()->label});
    for (int axis = 0; axis < input.rank(); ++axis) {
      const Dim& size = input.shape()[axis];
      if (size.is_constant() || written_.contains(size)) continue;
      written_[size] = out_("Gather", {shape, out_.integers({axis})});
      given.push_back(size);
    }
  }
  for (const Dim& size : given) {
    const Term& term = size.terms()[0];
    const Dim factor(term.factors[0]);
    if (size.terms().size() > 1 || term.factors.size() > 1 || written_.contains(factor)) continue;
    const Name multiple = out_("Sub", {written_[size], out_.integers({size.constant_term()})});
    written_[factor] = out_("Div", {multiple, out_.integers({term.coefficient})});
  }
}

Name SizeWriter::operator()(const Dim& size) {
  if (size.is_constant()) return out_.integers({size.value()});
  if (const auto found = written_.find(size); found != written_.end()) return found->second;
  if (size.atom() != nullptr) return written_[size] = atom(size);
  const auto combine = [&](const char* op_type, Name& total, const Name& part) {
    total = total.empty() ? part : out_(op_type, {total, part});
  };
  Name sum;
  for (const Term& term : size.terms()) {
    Name product;
    for (const Atom& factor : term.factors) combine("Mul", product, (*this)(Dim(factor)));
    if (term.coefficient != 1) combine("Mul", product, out_.integers({term.coefficient}));
    combine("Add", sum, product);
  }
  if (size.constant_term() != 0) combine("Add", sum, out_.integers({size.constant_term()}));
  return written_[size] = sum;
}

Name SizeWriter::vector(const Shape& sizes) {
  std::vector<Name> parts;
  std::vector<int64_t> known;
  for (const Dim& size : sizes) {
    if (size.is_constant()) {
      known.push_back(size.value());
      continue;
    }
    if (!known.empty()) parts.push_back(out_.integers(std::exchange(known, {})));
    parts.push_back((*this)(size));
  }
  if (!known.empty() || parts.empty()) parts.push_back(out_.integers(known));
  return parts.size() == 1 ? parts[0] : out_("Concat", parts, {{"axis", int64_t{0}}});
}

Name SizeWriter::atom(const Dim& size) {
  const AtomNode& node = *size.atom();
  if (node.is_symbol()) return tell(size);
  if (node.kind == AtomKind::FloorDiv || node.kind == AtomKind::Mod) {
    return divide(node.kind, node.left, node.right);
  }
  const Name left = (*this)(node.left);
  const Name right = (*this)(node.right);
  switch (node.kind) {
    case AtomKind::Min: return out_("Min", {left, right});
    case AtomKind::Max: return out_("Max", {left, right});
    case AtomKind::Less: return out_.cast(out_("Less", {left, right}), DType::I64);
    case AtomKind::Equal: return out_.cast(out_("Equal", {left, right}), DType::I64);
    default: return out_("Where", {out_("Equal", {left, out_.integers({1})}), right, left});
  }
}

// The runtime gives it on the host, where TensorRT looks only for a value that decides a shape. So
// it is made to decide one, whatever the region uses it for.
Name SizeWriter::tell(const Dim& symbol) {
  const Name input = told.emplace_back(symbol, out_.unique(str("size{}", told.size()))).second;
  const auto through_a_shape = [&](const Name& count) {
    return out_("Shape", {out_("Expand", {out_.scalar(DType::I32, 0), count})});
  };
  if (symbol.range().min >= 0) return through_a_shape(input);
  const Name above = out_("Max", {input, out_.integers({0})});
  const Name below = out_("Sub", {above, input});
  const Name positive = through_a_shape(above);
  return out_("Sub", {positive, through_a_shape(below)});
}

// ONNX's division rounds towards zero and may trap, and its remainder has the divisor's sign.
Name SizeWriter::divide(AtomKind kind, const Dim& left, const Dim& right) {
  const Name dividend = (*this)(left);
  const Name divisor = (*this)(right + equal(right, 0));
  if (kind == AtomKind::FloorDiv && prove_nonnegative(left) && prove_nonnegative(right)) {
    return out_("Div", {dividend, divisor});
  }
  Name remainder = out_("Mod", {dividend, divisor});
  if (kind == AtomKind::Mod) return remainder;
  return out_("Div", {out_("Sub", {dividend, remainder}), divisor});
}

}  // namespace lissom::offload
