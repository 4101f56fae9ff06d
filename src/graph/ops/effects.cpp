#include "graph/ops/effects.h"

#include "base/error.h"
#include "base/words.h"

namespace lissom::graph {
namespace {

void expect_placeholders(std::string_view message, size_t wanted) {
  size_t count = 0;
  for (size_t at = message.find("{}"); at != std::string_view::npos;
       at = message.find("{}", at + 1)) {
    ++count;
  }
  if (count != wanted)
    fail("the message has room for {}, and is given {}", counted(count, "value"), wanted);
}

}  // namespace

std::vector<Type> Print::infer(TypeContext& cx) const {
  expect_placeholders(message, values.size() + cx.operand_count());
  return {};
}

std::vector<Type> Assert::infer(TypeContext& cx) const {
  expect_placeholders(message, values.size());
  for (int i = 0; i < cx.operand_count(); ++i) {
    const Type& x = cx.operand(i);
    if (!x.form.is_tensor() || x.dtype != DType::Bool) fail("expected bools, got {}", x);
  }
  return {};
}

std::optional<External> as_external(const Op& op) {
  if (const auto* external = op.as<External>()) return *external;
  if (const auto* print = op.as<Print>()) return External{"print", print->values, {print->message}};
  const auto* assertion = op.as<Assert>();
  if (assertion == nullptr) return std::nullopt;
  External call{"assert", assertion->values, {assertion->message}};
  call.sizes.push_back(assertion->condition);
  return call;
}

}  // namespace lissom::graph
