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

[[noreturn]] void fail_missing(const Port& port, std::string_view role) {
  fail("{} \"{}\" ({}) is missing", role, port.name, type_of(port));
}

std::string spell(const Shape& shape) {
  std::vector<std::string> sizes;
  sizes.reserve(shape.size());
  for (const Dim& size : shape) sizes.push_back(size == kUnknownSize ? "?" : to_string(size));
  return str("{}", sizes);
}

// Sizes are checked when they are bound.
void check_tensor(const Port& port, DType dtype, std::span<const int64_t> shape,
                  std::string_view role) {
  if (dtype != port.dtype)
    fail("{} \"{}\" must have the type {}, but has {}", role, port.name, port.dtype, dtype);
  if (port.form.has_rank && shape.size() != port.shape.size()) {
    fail("{} \"{}\" must have the shape {} of rank {}, but has {} of rank {}", role, port.name,
         spell(port.shape), port.shape.size(), shape, shape.size());
  }
}

void check_object(const Port& port, const Object& value) {
  if (port.form.is_any) return;
  if (value.kind == Object::Kind::Nothing) {
    if (!port.form.is_optional) fail_missing(port, "input");
    return;
  }
  const auto is_tensor = [](const Object& one) { return one.kind == Object::Kind::Tensor; };
  if (is_tensor(value) == port.form.is_sequence || !std::ranges::all_of(value.items, is_tensor)) {
    fail("input \"{}\" must be a {}", port.name,
         port.form.is_sequence ? "sequence of tensors" : "tensor");
  }
  for (const Object& one : port.form.is_sequence ? std::span(value.items) : std::span(&value, 1)) {
    check_tensor(port, one.tensor.dtype(), one.tensor.shape(), "input");
  }
}

// Puts each item at the position of the port that has its name.
template <class T>
void match_names(std::span<const Port> ports, std::span<const T> items, std::string_view role,
                 std::vector<const T*>& matched) {
  matched.assign(ports.size(), nullptr);
  for (size_t i = 0; i < items.size(); ++i) {
    const std::string_view name = items[i].name;
    const size_t position = i < ports.size() && ports[i].name == name
                                ? i
                                : std::ranges::find(ports, name, &Port::name) - ports.begin();
    if (position == ports.size()) fail_unknown(ports, name, role);
    if (matched[position] != nullptr) fail("{} \"{}\" is given twice", role, name);
    matched[position] = &items[i];
  }
}

}  // namespace

void match_arrays(std::span<const Port> ports, std::span<const Array> arrays, std::string_view role,
                  std::vector<const Array*>& matched) {
  match_names(ports, arrays, role, matched);
  for (size_t i = 0; i < ports.size(); ++i) {
    if (matched[i] == nullptr) fail_missing(ports[i], role);
    check_tensor(ports[i], matched[i]->dtype, matched[i]->shape, role);
  }
}

Pointer pointer_of_shape(const Array& output, std::span<const int64_t> shape) {
  if (!std::ranges::equal(output.shape, shape)) {
    fail("output \"{}\" must have the shape {} for these inputs, but has {}", output.name, shape,
         output.shape);
  }
  return output.pointer;
}

std::vector<Object> match_objects(std::span<const Port> ports,
                                  std::span<const NamedObject> inputs) {
  std::vector<const NamedObject*> matched;
  match_names(ports, inputs, "input", matched);
  std::vector<Object> objects(ports.size());
  for (size_t i = 0; i < ports.size(); ++i) {
    if (matched[i] != nullptr) objects[i] = matched[i]->value;
    check_object(ports[i], objects[i]);
  }
  return objects;
}

SymbolValues::SymbolValues(std::span<const Port> ports, std::span<const Object> inputs) {
  for (size_t i = 0; i < ports.size(); ++i) {
    const Object& value = inputs[i];
    for (const Object& one :
         value.kind == Object::Kind::Tensor ? std::span(&value, 1) : std::span(value.items)) {
      for (size_t axis = 0; axis < ports[i].shape.size(); ++axis)
        bind(ports[i], one.tensor.shape(), axis);
    }
  }
}

void SymbolValues::set(const Dim& symbol, int64_t value) {
  if (const Binding* earlier = find(*symbol.atom())) {
    bindings_[earlier - bindings_.data()].value = value;
  } else {
    bindings_.push_back({symbol.atom(), value});
  }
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
    fail("input \"{}\" must have the shape {}, but has {}: {}", port.name, spell(port.shape), shape,
         reason);
  };
  const Dim& size = port.shape[axis];
  const int64_t value = shape[axis];
  if (size.is_constant()) {
    if (value != size.value() && size != kUnknownSize)
      refuse(str("axis {} must be {}", axis, size));
  } else if (const Binding* earlier = find(*size.atom())) {
    if (value != earlier->value) {
      refuse(
          str("{} is {} on axis {} of input \"{}\" (if they may differ, compile with "
              "size_names=ignore)",
              size, earlier->value, earlier->axis, earlier->port->name));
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
    return binding.symbol->hash == symbol.hash && binding.symbol->name == symbol.name &&
           binding.symbol->range == symbol.range;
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
