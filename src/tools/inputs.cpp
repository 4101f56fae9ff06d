#include <algorithm>
#include <random>

#include "base/error.h"
#include "tools/tools.h"

namespace lissom::tools {
namespace {

using runtime::Object;

// Only then can its sizes be symbols.
bool is_plain(const runtime::Port& port) {
  return port.form == Form{} && std::ranges::count(port.shape, kUnknownSize) == 0;
}

Tensor::Sizes sizes_of(const runtime::Port& port, const Bindings& known) {
  Tensor::Sizes sizes;
  if (!port.form.has_rank || std::ranges::count(port.shape, kUnknownSize) > 0) {
    fail("input \"{}\" is {}: say what its shape is with --shapes {}:AxB...", port.name,
         type_of(port), port.name);
  }
  int64_t bytes = size_of(port.dtype);
  for (const Dim& size : substitute(port.shape, known)) {
    if (!size.is_constant()) {
      fail("input \"{}\" has the shape {}: say what {} is with --shapes {}:AxB...", port.name,
           port.shape, size, port.name);
    }
    if (__builtin_mul_overflow(bytes, size.value(), &bytes) || bytes > kSizeRange.max) {
      fail("input \"{}\" would be too large", port.name);
    }
    sizes.push_back(size.value());
  }
  return sizes;
}

// Integers are all 1, which is a valid token, mask and divisor, and so are strings.
Object seeded(DType dtype, const Tensor::Sizes& shape, std::mt19937& random) {
  Tensor tensor(dtype, shape);
  if (dtype == DType::String)
    return strings_of(shape, std::vector<std::string>(tensor.count(), "1"));
  std::normal_distribution<double> normal;
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    tensor.set_float(i, is_float(dtype) ? normal(random) : 1);
  }
  return Object::of(std::move(tensor));
}

}  // namespace

Bindings bind_shapes(const runtime::Program& program, const driver::Shapes& shapes) {
  Bindings known;
  for (const auto& [name, sizes] : shapes) {
    const runtime::Port& port = find_port(program.inputs, name, "input");
    if (!is_plain(port)) continue;
    const Shape& declared = port.shape;
    const Shape expected = substitute(declared, known);
    if (declared.size() == sizes.size()) {
      for (size_t axis = 0; axis < sizes.size(); ++axis) {
        if (declared[axis].is_symbol()) known.emplace(declared[axis], sizes[axis]);
      }
    }
    if (substitute(declared, known) != Shape(sizes.begin(), sizes.end())) {
      fail("input \"{}\" must have the shape {}, got {}", name, expected, sizes);
    }
  }
  return known;
}

NamedValues complete_inputs(const runtime::Program& program, NamedValues given,
                            driver::Shapes shapes, const Bindings& guesses) {
  for (const auto& [name, value] : given) {
    if (value.kind != Object::Kind::Tensor) continue;
    const Tensor::Sizes& own = value.tensor.shape();
    if (shapes.emplace(name, own).first->second != own) {
      fail("input \"{}\" has the shape {}, but --shapes says {}", name, own, shapes[name]);
    }
  }
  Bindings known = bind_shapes(program, shapes);
  known.insert(guesses.begin(), guesses.end());
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): runs should repeat.
  for (runtime::Port port : program.inputs) {
    const auto shape = shapes.find(port.name);
    if (given.contains(port.name) || (port.form.is_optional && shape == shapes.end())) continue;
    if (shape != shapes.end()) {
      port.shape.assign(shape->second.begin(), shape->second.end());
      port.form.has_rank = true;
    }
    const auto make = [&] { return seeded(port.dtype, sizes_of(port, known), random); };
    given[port.name] = port.form.is_sequence ? Object::of(std::vector{make(), make()}) : make();
  }
  return given;
}

}  // namespace lissom::tools
