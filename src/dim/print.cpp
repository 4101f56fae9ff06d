#include "base/str.h"
#include "dim/dim.h"

namespace lissom {
namespace {

bool is_division(const AtomNode& atom) {
  return atom.kind == AtomKind::FloorDiv || atom.kind == AtomKind::Mod;
}

std::string operand(const Dim& dim) {
  const bool bare =
      dim.is_constant() ? dim.value() >= 0 : dim.atom() != nullptr && !is_division(*dim.atom());
  return bare ? to_string(dim) : str("({})", dim);
}

std::string atom_text(const AtomNode& atom) {
  switch (atom.kind) {
    case AtomKind::FloorDiv: return operand(atom.left) + "//" + operand(atom.right);
    case AtomKind::Mod: return operand(atom.left) + "%" + operand(atom.right);
    case AtomKind::Min: return str("min({}, {})", atom.left, atom.right);
    case AtomKind::Max: return str("max({}, {})", atom.left, atom.right);
    case AtomKind::Broadcast: return str("broadcast({}, {})", atom.left, atom.right);
    case AtomKind::Less: return str("({} < {})", atom.left, atom.right);
    case AtomKind::Equal: return str("({} == {})", atom.left, atom.right);
    default: return atom.name;
  }
}

uint64_t magnitude(int64_t value) {
  return value < 0 ? 0 - static_cast<uint64_t>(value) : static_cast<uint64_t>(value);
}

// The least integer's magnitude is no integer, so it cannot be read back as a subtrahend.
const char* sign_before(int64_t value) {
  if (value == INT64_MIN) return " + -";
  return value < 0 ? " - " : " + ";
}

}  // namespace

std::string to_string(const Dim& dim) {
  if (dim.is_constant()) return std::to_string(dim.value());
  std::string text;
  for (const Term& term : dim.terms()) {
    const bool negated = text.empty() && term.coefficient < 0;
    if (negated) text += '-';
    if (!negated && !text.empty()) text += sign_before(term.coefficient);
    std::vector<std::string> factors;
    if (magnitude(term.coefficient) != 1) factors.push_back(str("{}", magnitude(term.coefficient)));
    const bool alone = !negated && factors.empty() && term.factors.size() == 1;
    for (const Atom& atom : term.factors) {
      factors.push_back(alone ? atom_text(*atom) : operand(Dim(atom)));
    }
    text += join(factors, "*");
  }
  const int64_t constant = dim.constant_term();
  if (constant != 0) text += str("{}{}", sign_before(constant), magnitude(constant));
  return text;
}

}  // namespace lissom
