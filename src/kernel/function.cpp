// The names and type rules of lane-wise functions and reducers.
#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/words.h"
#include "kernel/expr.h"

namespace lissom::kernel {
namespace {

enum class Takes : uint8_t { Anything, Numbers, Floats, Integers, Bits };

struct Signature {
  std::string_view name;
  int arity;
  Takes takes;
  bool gives_bool = false;
};

// In the order of the enumeration.
constexpr std::array<Signature, 46> kSignatures = {{
    {"neg", 1, Takes::Numbers},
    {"abs", 1, Takes::Numbers},
    {"not", 1, Takes::Bits},
    {"floor", 1, Takes::Floats},
    {"ceil", 1, Takes::Floats},
    {"round", 1, Takes::Floats},
    {"sqrt", 1, Takes::Floats},
    {"rsqrt", 1, Takes::Floats},
    {"exp", 1, Takes::Floats},
    {"exp2", 1, Takes::Floats},
    {"log", 1, Takes::Floats},
    {"sin", 1, Takes::Floats},
    {"cos", 1, Takes::Floats},
    {"tanh", 1, Takes::Floats},
    {"erf", 1, Takes::Floats},
    {"sigmoid", 1, Takes::Floats},
    {"is_nan", 1, Takes::Floats, true},
    {"log1p", 1, Takes::Floats},
    {"expm1", 1, Takes::Floats},
    {"tan", 1, Takes::Floats},
    {"asin", 1, Takes::Floats},
    {"acos", 1, Takes::Floats},
    {"atan", 1, Takes::Floats},
    {"sinh", 1, Takes::Floats},
    {"cosh", 1, Takes::Floats},
    {"asinh", 1, Takes::Floats},
    {"acosh", 1, Takes::Floats},
    {"atanh", 1, Takes::Floats},
    {"add", 2, Takes::Numbers},
    {"sub", 2, Takes::Numbers},
    {"mul", 2, Takes::Numbers},
    {"div", 2, Takes::Numbers},
    {"rem", 2, Takes::Numbers},
    {"pow", 2, Takes::Floats},
    {"min", 2, Takes::Anything},
    {"max", 2, Takes::Anything},
    {"and", 2, Takes::Bits},
    {"or", 2, Takes::Bits},
    {"xor", 2, Takes::Bits},
    {"shift_left", 2, Takes::Integers},
    {"shift_right", 2, Takes::Integers},
    {"equal", 2, Takes::Anything, true},
    {"less", 2, Takes::Numbers, true},
    {"less_equal", 2, Takes::Numbers, true},
    {"select", 3, Takes::Anything},
    {"fma", 3, Takes::Floats},
}};
static_assert(kSignatures.size() == static_cast<size_t>(Function::Fma) + 1);

constexpr std::array<std::string_view, 7> kReducerNames = {
    "sum", "product", "min", "max", "dot", "softmax_dot", "guarded_softmax_dot"};

const Signature& signature(Function function) {
  return kSignatures.at(static_cast<size_t>(function));
}

bool accepts(Takes takes, DType type) {
  switch (takes) {
    case Takes::Numbers: return type != DType::Bool;
    case Takes::Floats: return is_float(type);
    case Takes::Integers: return is_integer(type);
    case Takes::Bits: return !is_float(type);
    default: return true;
  }
}

}  // namespace

std::string_view to_string(Function function) { return signature(function).name; }
int arity(Function function) { return signature(function).arity; }

std::optional<Function> parse_function(std::string_view name) {
  const auto* found = std::ranges::find(kSignatures, name, &Signature::name);
  if (found == kSignatures.end()) return std::nullopt;
  return static_cast<Function>(found - kSignatures.begin());
}

DType result_type(Function function, std::span<const DType> operands) {
  const Signature& rule = signature(function);
  if (operands.size() != rule.arity) {
    fail("{} takes {}, got {}", rule.name, counted(rule.arity, "operand"), operands.size());
  }
  if (function == Function::Select) {
    if (operands[0] != DType::Bool) fail("select takes a bool condition, got {}", operands[0]);
    operands = operands.subspan(1);
  }
  const DType type = operands[0];
  if (std::ranges::count(operands, type) != operands.size()) {
    fail("{} takes operands of one type, got {}", rule.name, join(operands, " and "));
  }
  if (!accepts(rule.takes, type)) fail("{} does not take {}", rule.name, type);
  return rule.gives_bool ? DType::Bool : type;
}

std::string_view to_string(Reducer reducer) {
  return kReducerNames.at(static_cast<size_t>(reducer));
}

std::optional<Reducer> parse_reducer(std::string_view name) {
  const auto* found = std::ranges::find(kReducerNames, name);
  if (found == kReducerNames.end()) return std::nullopt;
  return static_cast<Reducer>(found - kReducerNames.begin());
}

}  // namespace lissom::kernel
