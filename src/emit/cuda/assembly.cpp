#include "emit/cuda/assembly.h"

namespace lissom::emit::cuda {
namespace {

char constraint(DType type) {
  if (size_of(type) == 8) return is_float(type) ? 'd' : 'l';
  return is_float(type) ? 'f' : 'r';
}

std::string group(const std::vector<std::string>& operands) {
  return operands.size() == 1 ? operands[0] : str("{{{}}}", join(operands));
}

}  // namespace

std::string Assembly::outputs(DType type, int count, bool zeroed) {
  std::vector<std::string> operands;
  std::vector<std::string> declarations;
  for (int i = 0; i < count; ++i) {
    operands.push_back(next_operand());
    names_.push_back(text_.fresh());
    declarations.push_back(names_.back() + (zeroed ? " = 0" : ""));
    outputs_.push_back(str("\"{}{}\"({})", zeroed ? '+' : '=', constraint(type), names_.back()));
  }
  text_.line(str("{} {};", type, join(declarations)));
  return group(operands);
}

std::string Assembly::updates(DType type, std::span<const std::string> names) {
  std::vector<std::string> operands;
  for (const std::string& name : names) {
    operands.push_back(next_operand());
    outputs_.push_back(str("\"+{}\"({})", constraint(type), name));
  }
  return group(operands);
}

std::string Assembly::input(DType type, const std::string& name) {
  std::string operand = next_operand();
  inputs_.push_back(str("\"{}\"({})", constraint(type), name));
  return operand;
}

std::string Assembly::inputs(DType type, std::span<const std::string> names) {
  std::vector<std::string> operands;
  for (const std::string& name : names) operands.push_back(input(type, name));
  return group(operands);
}

std::string Assembly::inputs(const source::Value& value) {
  return inputs(source::register_type(value.dtype), source::to_registers(text_, value));
}

std::vector<std::string> Assembly::write(std::string_view instruction,
                                         const std::string& condition) {
  std::string code(instruction);
  if (!condition.empty()) {
    code = str("{{.reg .pred p; setp.ne.u32 p, {}, 0; @p {}}}",
               input(DType::U32, "(u32)" + condition), instruction);
  }
  text_.line(str("asm volatile(\"{}\" : {} : {});", code, join(outputs_), join(inputs_)));
  return std::move(names_);
}

}  // namespace lissom::emit::cuda
