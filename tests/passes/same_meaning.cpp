#include "passes/same_meaning.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "base/error.h"
#include "interpret/interpret.h"

namespace lissom {
namespace {

// Every mix of 0, 1 and a prime, which differs from symbol to symbol.
std::vector<Bindings> awkward_sizes(const graph::Function& function) {
  constexpr std::array kPrimes = {3, 5, 7, 2, 11};
  std::vector<Bindings> all = {{}};
  for (const graph::Value& input : function.inputs) {
    for (const Dim& size : input.shape()) {
      if (size.is_constant() || all[0].contains(size)) continue;
      const int prime = kPrimes.at(all[0].size());
      for (Bindings sizes : std::exchange(all, {})) {
        for (const int value : {0, 1, prime}) {
          sizes[size] = value;
          if (value >= size.range().min && value <= size.range().max) all.push_back(sizes);
        }
      }
    }
  }
  return all;
}

std::vector<Tensor> random_inputs(const graph::Function& function, const Bindings& sizes,
                                  std::mt19937& random) {
  std::vector<Tensor> inputs;
  for (const graph::Value& input : function.inputs) {
    Tensor::Sizes shape;
    for (const Dim& size : input.shape()) shape.push_back(evaluate(size, sizes));
    Tensor& tensor = inputs.emplace_back(input.dtype(), shape);
    for (int64_t i = 0; i < tensor.count(); ++i) {
      const double real = std::normal_distribution()(random);
      tensor.set_float(i, is_float(tensor.dtype()) ? real : static_cast<double>(random() % 2));
    }
  }
  return inputs;
}

// Nothing if a check fails.
std::optional<std::vector<Tensor>> try_run(const graph::Module& module,
                                           const std::vector<Tensor>& inputs) {
  try {
    return interpret::run(module, inputs);
  } catch (const Error&) {
    return {};
  }
}

void expect_close(const Tensor& got, const Tensor& wanted) {
  ASSERT_EQ(got.dtype(), wanted.dtype());
  ASSERT_EQ(got.shape(), wanted.shape());
  const double tolerance = is_half(got.dtype()) ? 1e-2 : 1e-5;
  for (int64_t i = 0; i < got.count(); ++i) {
    const double a = got.get_float(i);
    const double b = wanted.get_float(i);
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    ASSERT_NEAR(a, b, tolerance * (1 + std::abs(b))) << "at element " << i;
  }
}

}  // namespace

int expect_same_meaning(const graph::Module& before, const graph::Module& after) {
  std::mt19937 random(1);
  int compared = 0;
  for (const Bindings& sizes : awkward_sizes(before.main)) {
    const std::vector<Tensor> inputs = random_inputs(before.main, sizes, random);
    std::string shapes;
    for (const Tensor& input : inputs) shapes += str(" {}", input.shape());
    SCOPED_TRACE("with inputs of" + shapes);
    const auto wanted = try_run(before, inputs);
    const auto got = try_run(after, inputs);
    EXPECT_EQ(got.has_value(), wanted.has_value());
    if (!got || !wanted) continue;
    for (size_t i = 0; i < wanted->size(); ++i) expect_close(got->at(i), (*wanted)[i]);
    ++compared;
  }
  return compared;
}

}  // namespace lissom
