#include "cpu/support.h"

#include <algorithm>
#include <cmath>

#include "base/str.h"
#include "driver/compile.h"
#include "graph/copy.h"
#include "graph/ops/sources.h"
#include "interpret/interpret.h"

namespace lissom::testing {
namespace {

Tensor::Sizes shape_at(const Shape& shape, const Sizes& sizes) {
  Tensor::Sizes result;
  for (const Dim& size : shape) {
    result.push_back(size.is_constant() ? size.value() : sizes.at(size.name()));
  }
  return result;
}

runtime::Model make_model(const graph::Module& module, const Targets& targets,
                          const Sizes& likely) {
  driver::Options options = {.target = targets.tiles};
  if (!likely.empty()) {
    driver::Shapes& shapes = options.opt_shapes.emplace_back();
    for (const graph::Value& input : module.main.inputs) {
      shapes[input.made_by<graph::Input>()->label] = shape_at(input.shape(), likely);
    }
  }
  graph::Module scheduled = driver::lower(copy_of(module), options);
  return runtime::Model(driver::compile(std::move(scheduled), {.target = targets.code}),
                        {.poison = true});
}

}  // namespace

void expect_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  ASSERT_EQ(actual.shape(), expected.shape());
  ASSERT_EQ(actual.dtype(), expected.dtype());
  double largest = 0;
  for (int64_t i = 0; i < expected.count(); ++i) {
    const double value = expected.get_float(i);
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  for (int64_t i = 0; i < expected.count(); ++i) {
    const double got = actual.get_float(i);
    const double wanted = expected.get_float(i);
    if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    ASSERT_NEAR(got, wanted, tolerance * largest) << str("element {} of {}", i, expected.shape());
  }
}

Compiled::Compiled(graph::Module module, const Targets& targets, const Sizes& likely)
    : module_(std::move(module)), context_(make_model(module_, targets, likely)) {}

::testing::AssertionResult Compiled::uses(std::string_view kind) const {
  std::vector<std::string> names;
  for (const runtime::Code& code : context_.model().program().code) {
    if (code.name.starts_with(kind)) return ::testing::AssertionSuccess() << code.name;
    names.push_back(code.name);
  }
  return ::testing::AssertionFailure() << str("the kernels are {}", names);
}

std::vector<Tensor> Compiled::random_inputs(const Sizes& sizes) const {
  std::vector<Tensor> inputs;
  inputs.reserve(module_.main.inputs.size());
  for (const graph::Value& input : module_.main.inputs) {
    inputs.push_back(random_tensor(input.dtype(), shape_at(input.shape(), sizes)));
  }
  return inputs;
}

std::vector<Tensor> Compiled::run(const std::vector<Tensor>& inputs) {
  return context_.run(inputs);
}

void Compiled::check(const std::vector<Tensor>& inputs, double tolerance) {
  const std::vector<Tensor> actual = run(inputs);
  const std::vector<Tensor> expected = interpret::run(module_, inputs);
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    SCOPED_TRACE(str("output {}", i));
    expect_close(actual[i], expected[i], tolerance);
  }
}

void Compiled::check_at(const Sizes& sizes, double tolerance) {
  std::string where;
  for (const auto& [name, size] : sizes) where += str(" {}={}", name, size);
  SCOPED_TRACE("at" + where);
  check(random_inputs(sizes), tolerance);
}

void OnTarget::SetUp() {
  target = kernel::find_target(GetParam().code);
  const runtime::DeviceInfo cpu = runtime::find_device(DeviceKind::Cpu);
  if (cpu.architecture < target.architecture) {
    GTEST_SKIP() << "this processor runs nothing above " << cpu.target;
  }
}

graph::Value OnTarget::input(const Shape& shape, DType dtype) {
  return build.input(str("x{}", inputs_++), dtype, shape);
}

graph::Value OnTarget::weights(const Tensor::Sizes& shape, DType dtype) {
  return build(graph::Constant{random_tensor(dtype, shape)});
}

Compiled OnTarget::compile(const std::vector<graph::Value>& outputs, const Sizes& likely) {
  std::vector<graph::Output> named;
  named.reserve(outputs.size());
  for (const graph::Value& output : outputs) named.push_back({str("y{}", named.size()), output});
  graph::Module module = {.main = std::exchange(build, graph::Builder()).finish(named)};
  return {std::move(module), GetParam(), likely};
}

}  // namespace lissom::testing
