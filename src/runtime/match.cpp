#include "runtime/match.h"

#include <algorithm>

#include "base/error.h"

namespace lissom::runtime {
namespace {

std::string describe(const Object& value) {
  if (value.kind == Object::Kind::Nothing) return "nothing";
  if (value.kind == Object::Kind::Sequence) return "a sequence";
  return str("{}{}", value.tensor.dtype(), value.tensor.shape());
}

}  // namespace

void match(const Object& value, const Port& type, const Shape& symbols,
           const std::function<void(const Dim& symbol, int64_t size)>& bind,
           const std::function<int64_t(const Dim& size)>& value_of) {
  const Form& form = type.form;
  if (form.is_any || (form.is_optional && value.kind == Object::Kind::Nothing)) return;
  const auto refuse = [&](const Object& given, const std::string& reason) {
    fail("expected {}, got {}{}{}", type_of(type), &given == &value ? "" : "an item ",
         describe(given), reason);
  };
  if (value.kind != (form.is_sequence ? Object::Kind::Sequence : Object::Kind::Tensor) ||
      (form.is_empty && !value.items.empty())) {
    refuse(value, "");
  }
  for (const Object& one : form.is_sequence ? std::span(value.items) : std::span(&value, 1)) {
    const Tensor::Sizes& shape = one.tensor.shape();
    if (one.kind != Object::Kind::Tensor || one.tensor.dtype() != type.dtype ||
        (form.has_rank && shape.size() != type.shape.size())) {
      refuse(one, "");
    }
    for (const Dim& symbol : symbols) {
      const int64_t size = shape.at(std::ranges::find(type.shape, symbol) - type.shape.begin());
      const auto [least, most] = symbol.range();
      if (size < least) refuse(one, str(": {} must be at least {}", symbol, least));
      if (size > most) refuse(one, str(": {} must be at most {}", symbol, most));
      bind(symbol, size);
    }
    for (size_t axis = 0; form.has_rank && axis < shape.size(); ++axis) {
      const Dim& size = type.shape[axis];
      if (size == kUnknownSize || value_of(size) == shape[axis]) continue;
      refuse(one, size.is_constant() ? "" : str(": {} is {}", size, value_of(size)));
    }
  }
}

}  // namespace lissom::runtime
