#include "runtime/binding.h"

#include <algorithm>

#include "base/error.h"
#include "dim/analysis.h"

namespace lissom::runtime {
namespace {

[[noreturn]] void fail_unknown(std::span<const Port> ports, std::string_view name,
                               std::string_view role) {
  std::vector<std::string> names;
  for (const Port& port : ports) names.push_back(str("\"{}\"", port.name));
  fail("the model has no {} \"{}\"; it has {}", role, name, names.empty() ? "none" : join(names));
}

void check_array(const Port& port, const Array* array, std::string_view role) {
  if (array == nullptr)
    fail("{} \"{}\" ({}{}) is missing", role, port.name, port.dtype, port.shape);
  if (array->dtype != port.dtype) {
    fail("{} \"{}\" must have the type {}, but has {}", role, port.name, port.dtype, array->dtype);
  }
  if (array->shape.size() != port.shape.size()) {
    fail("{} \"{}\" must have the shape {} of rank {}, but has {} of rank {}", role, port.name,
         port.shape, port.shape.size(), array->shape, array->shape.size());
  }
}

}  // namespace

void match_arrays(std::span<const Port> ports, std::span<const Array> arrays, std::string_view role,
                  std::vector<const Array*>& matched) {
  matched.assign(ports.size(), nullptr);
  for (size_t i = 0; i < arrays.size(); ++i) {
    const std::string_view name = arrays[i].name;
    const size_t position = i < ports.size() && ports[i].name == name
                                ? i
                                : std::ranges::find(ports, name, &Port::name) - ports.begin();
    if (position == ports.size()) fail_unknown(ports, name, role);
    if (matched[position] != nullptr) fail("{} \"{}\" is given twice", role, name);
    matched[position] = &arrays[i];
  }
  for (size_t i = 0; i < ports.size(); ++i) check_array(ports[i], matched[i], role);
}

SymbolValues::SymbolValues(std::span<const Port> ports, std::span<const Array* const> inputs) {
  for (size_t i = 0; i < ports.size(); ++i) {
    for (size_t axis = 0; axis < ports[i].shape.size(); ++axis) {
      bind(ports[i], inputs[i]->shape, axis);
    }
  }
}

void SymbolValues::bind(const Port& port, std::span<const int64_t> shape, size_t axis) {
  const auto refuse = [&](const std::string& reason) {
    fail("input \"{}\" must have the shape {}, but has {}: {}", port.name, port.shape, shape,
         reason);
  };
  const Dim& size = port.shape[axis];
  const int64_t value = shape[axis];
  if (size.is_constant()) {
    if (value != size.value()) refuse(str("axis {} must be {}", axis, size));
  } else if (const Binding* earlier = find(*size.atom())) {
    if (value != earlier->value) {
      refuse(str("{} is {} on axis {} of input \"{}\"", size, earlier->value, earlier->axis,
                 earlier->port->name));
    }
  } else {
    const int64_t least = std::max<int64_t>(size.range().min, 0);
    if (value < least) refuse(str("{} must be at least {}", size, least));
    if (value > size.range().max) refuse(str("{} must be at most {}", size, size.range().max));
    bindings_.push_back({size.atom(), value, &port, axis});
  }
}

const SymbolValues::Binding* SymbolValues::find(const AtomNode& symbol) const {
  const auto found = std::ranges::find_if(bindings_, [&](const Binding& binding) {
    return binding.symbol->name == symbol.name && binding.symbol->range == symbol.range;
  });
  return found == bindings_.end() ? nullptr : &*found;
}

int64_t SymbolValues::operator()(const Dim& dim) const {
  if (dim.is_constant()) return dim.value();
  return evaluate(dim, [this](const AtomNode& symbol) {
    const Binding* binding = find(symbol);
    if (binding == nullptr) fail("no input gives a value to the size {}", symbol.name);
    return binding->value;
  });
}

std::vector<int64_t> SymbolValues::operator()(const Shape& dims) const {
  std::vector<int64_t> values;
  values.reserve(dims.size());
  for (const Dim& dim : dims) values.push_back((*this)(dim));
  return values;
}

}  // namespace lissom::runtime
