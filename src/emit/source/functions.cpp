#include "emit/source/functions.h"

#include "base/error.h"

namespace lissom::emit::source {
namespace {

using kernel::Function;

// The functions below give str() patterns for the operands, or nothing if they have none.

const char* common_pattern(Function function) {
  switch (function) {
    case Function::Equal: return "{0} == {1}";
    case Function::Less: return "{0} < {1}";
    case Function::LessEqual: return "{0} <= {1}";
    case Function::Select: return "{0} ? {1} : {2}";
    case Function::IsNan: return "{0} != {0}";
    case Function::And: return "{0} & {1}";
    case Function::Or: return "{0} | {1}";
    case Function::Xor: return "{0} ^ {1}";
    default: return nullptr;
  }
}

const char* float_pattern(Function function) {
  switch (function) {
    case Function::Neg: return "-{0}";
    case Function::Add: return "{0} + {1}";
    case Function::Sub: return "{0} - {1}";
    case Function::Mul: return "{0} * {1}";
    case Function::Div: return "{0} / {1}";
    case Function::Fma: return "{0} * {1} + {2}";
    default: return nullptr;
  }
}

// {3} is an unsigned type to wrap around in, {4} the number of bits, and {5} is 1 if signed.
const char* integer_pattern(Function function, DType dtype) {
  switch (function) {
    case Function::Neg: return "0 - ({3}){0}";
    case Function::Abs: return "{0} < 0 ? 0 - ({3}){0} : {0}";
    case Function::Not: return dtype == DType::Bool ? "!{0}" : "~{0}";
    case Function::Add: return "({3}){0} + ({3}){1}";
    case Function::Sub: return "({3}){0} - ({3}){1}";
    case Function::Mul: return "({3}){0} * ({3}){1}";
    case Function::Div: return "{1} == 0 ? 0 : {5} && {1} == -1 ? 0 - ({3}){0} : {0} / {1}";
    case Function::Rem: return "{1} == 0 || ({5} && {1} == -1) ? 0 : {0} % {1}";
    case Function::Min: return "{0} < {1} ? {0} : {1}";
    case Function::Max: return "{0} < {1} ? {1} : {0}";
    case Function::ShiftLeft: return "({3}){1} < {4} ? ({3}){0} << {1} : 0";
    case Function::ShiftRight: return "({3}){1} < {4} ? {0} >> {1} : {0} < 0 ? -1 : 0";
    default: return nullptr;
  }
}

std::string spell(Text& text, Function function, DType dtype, std::vector<std::string> operands) {
  const char* pattern = common_pattern(function);
  if (pattern == nullptr) {
    pattern = is_float(dtype) ? float_pattern(function) : integer_pattern(function, dtype);
  }
  if (pattern != nullptr) {
    operands.resize(3);
    return str(pattern, operands[0], operands[1], operands[2], size_of(dtype) == 8 ? "u64" : "u32",
               8 * size_of(dtype), is_signed(dtype) ? 1 : 0);
  }
  return text.helper(str("{}_{}", function, dtype), join(operands));
}

// Lanes that share a divisor then share its reciprocal.
std::string approximate_quotient(Text& text, const kernel::ExprNode& divisor,
                                 const std::vector<std::string>& operands) {
  if (divisor.kind == kernel::ExprKind::Constant) {
    return str("{} * (1.0f / {})", operands[0], operands[1]);
  }
  return str("{} * {}", operands[0],
             text.define("f32", text.helper("reciprocal_f32", operands[1])));
}

// Halves are selected as the bits that they are.
Value select_halves(Text& text, const std::vector<Value>& operands) {
  Value result{operands[1].dtype, {}};
  for (size_t i = 0; i < operands[1].lanes.size(); ++i) {
    const Lane& then = operands[1].lanes[i];
    const Lane& otherwise = operands[2].lanes[i];
    const std::string moved = then.part == otherwise.part
                                  ? otherwise.name
                                  : str("{} {} 16", otherwise.name, then.part == 0 ? ">>" : "<<");
    const std::string test = scalar(text, DType::Bool, operands[0].lanes[i]);
    result.lanes.push_back(
        {text.define("u32", str("{} ? {} : {}", test, then.name, moved)), then.part});
  }
  return result;
}

}  // namespace

Value apply(Text& text, const kernel::ExprNode& node, const std::vector<Value>& operands,
            Rounding rounding) {
  const DType dtype = operands.back().dtype;
  if (is_half(dtype)) {
    ensure(node.function == Function::Select, "{} of {}", node.function, dtype);
    return select_halves(text, operands);
  }
  const bool approximate = dtype == DType::F32 && rounding == Rounding::Approximate;
  Value result{node.type.dtype, {}};
  for (int lane = 0; lane < node.type.lanes; ++lane) {
    std::vector<std::string> scalars;
    scalars.reserve(operands.size());
    for (const Value& operand : operands) {
      scalars.push_back(scalar(text, operand.dtype, operand.lanes[lane]));
    }
    std::string expression;
    if (approximate && node.function == Function::Div) {
      const kernel::Expr& divisor = node.operands[1];
      const bool splat = divisor->kind == kernel::ExprKind::Splat;
      expression = approximate_quotient(text, splat ? *divisor->operands[0] : *divisor, scalars);
    } else if (approximate && node.function == Function::Sqrt) {
      expression = text.helper("approximate_sqrt_f32", scalars[0]);
    } else {
      expression = spell(text, node.function, dtype, std::move(scalars));
    }
    result.lanes.push_back({text.define(to_string(result.dtype), expression)});
  }
  return result;
}

}  // namespace lissom::emit::source
