#include "kernel/ptx.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"

namespace lissom::kernel {

Expr inline_ptx(std::string code, std::vector<Expr> operands, std::optional<Type> result) {
  const auto is_odd = [](char c) { return c < ' ' || c > '~' || c == '"' || c == '\\'; };
  if (std::ranges::any_of(code, is_odd)) {
    fail("PTX is printable ASCII, with no quotes or backslashes");
  }
  for (const Expr& operand : operands) {
    if (operand->kind == ExprKind::Address && operand->buffer->scope > Scope::Shared) {
      fail("PTX takes only the addresses of parameters and of shared buffers");
    }
  }
  const int64_t count = std::ssize(operands) + (result ? 1 : 0);
  fill_in_ptx(code, [&](int number) {
    if (number >= count) fail("the PTX uses %{}, and has {} operands and results", number, count);
    return "";
  });
  return Expr({.kind = ExprKind::Intrinsic,
               .type = result.value_or(Type{DType::Bool, 0}),
               .operands = std::move(operands),
               .name = "ptx",
               .code = std::move(code)});
}

std::string fill_in_ptx(std::string_view code, const std::function<std::string(int)>& spell) {
  std::string filled;
  for (size_t mark = code.find('%'); mark != std::string_view::npos; mark = code.find('%')) {
    filled += code.substr(0, mark);
    code.remove_prefix(mark + 1);
    uint16_t number = 0;
    const auto [end, error] = std::from_chars(code.begin(), code.end(), number);
    if (error == std::errc::result_out_of_range) fail("the PTX has no operand of such a number");
    filled += spell(error == std::errc() ? number : -1);
    code.remove_prefix(end - code.begin());
  }
  return filled.append(code);
}

}  // namespace lissom::kernel
