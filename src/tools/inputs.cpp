#include <algorithm>
#include <random>

#include "base/error.h"
#include "tools/tools.h"

namespace lissom::tools {
namespace {

const runtime::Port& find_input(const runtime::Program& program, const std::string& name) {
  std::vector<std::string> names;
  for (const runtime::Port& port : program.inputs) {
    if (port.name == name) return port;
    names.push_back(str("\"{}\"", port.name));
  }
  fail("the model has no input \"{}\"; its inputs are {}", name, join(names));
}

Tensor::Sizes sizes_of(const runtime::Port& port, const Bindings& known) {
  Tensor::Sizes sizes;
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

// Integers are all 1, which is a valid token, mask and divisor.
Tensor seeded(DType dtype, const Tensor::Sizes& shape, std::mt19937& random) {
  Tensor tensor(dtype, shape);
  std::normal_distribution<double> normal;
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    tensor.set_float(i, is_float(dtype) ? normal(random) : 1);
  }
  return tensor;
}

}  // namespace

Bindings bind_shapes(const runtime::Program& program, const driver::Shapes& shapes) {
  Bindings known;
  for (const auto& [name, sizes] : shapes) {
    const Shape& declared = find_input(program, name).shape;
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

NamedTensors complete_inputs(const runtime::Program& program, NamedTensors given,
                             driver::Shapes shapes) {
  for (const auto& [name, tensor] : given) {
    if (shapes.emplace(name, tensor.shape()).first->second != tensor.shape()) {
      fail("input \"{}\" has the shape {}, but --shapes says {}", name, tensor.shape(),
           shapes[name]);
    }
  }
  const Bindings known = bind_shapes(program, shapes);
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): runs should repeat.
  for (const runtime::Port& port : program.inputs) {
    if (given.contains(port.name)) continue;
    given[port.name] = seeded(port.dtype, sizes_of(port, known), random);
  }
  return given;
}

}  // namespace lissom::tools
