// Runs small graphs on each x86 target, and compares them with the interpreter, which sums in f64.
#pragma once

#include <gtest/gtest.h>

#include <map>
#include <string>
#include <vector>

#include "graph/compose.h"
#include "kernel/target.h"
#include "runtime/model.h"

namespace lissom::testing {

// Values of the inputs' symbols, by name.
using Sizes = std::map<std::string, int64_t>;

// Uniform in [-scale, scale] for floats, and in [0, scale] for the rest. No two calls give the
// same.
Tensor random_tensor(DType dtype, const Tensor::Sizes& shape, double scale = 1);

// Fails unless shapes are equal, NaNs and infinities are in the same places, and no other element
// is further off than `tolerance` times the largest.
void expect_close(const Tensor& actual, const Tensor& expected, double tolerance);

// A graph with its compiled model.
class Compiled {
 public:
  Compiled(graph::Module module, const kernel::Target& target, const Sizes& likely);

  // Whether a kernel came from the template of that name.
  [[nodiscard]] ::testing::AssertionResult uses(std::string_view kind) const;

  std::vector<Tensor> random_inputs(const Sizes& sizes) const;
  std::vector<Tensor> run(const std::vector<Tensor>& inputs);
  void check(const std::vector<Tensor>& inputs, double tolerance = kTolerance);
  void check_at(const Sizes& sizes, double tolerance = kTolerance);

 private:
  static constexpr double kTolerance = 3e-6;

  graph::Module module_;
  runtime::Context context_;
};

// Its parameter names a target. It skips one that this machine cannot run.
class OnTarget : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override;

  graph::Value input(const Shape& shape, DType dtype = DType::F32);
  graph::Value weights(const Tensor::Sizes& shape, DType dtype = DType::F32);
  // Ends the graph that `build` holds, and starts another. Tiles are chosen for `likely`.
  Compiled compile(const std::vector<graph::Value>& outputs, const Sizes& likely = {});

  kernel::Target target;
  graph::Builder build;

 private:
  int inputs_ = 0;
};

#define LISSOM_ON_EACH_TARGET(Suite)                                                         \
  INSTANTIATE_TEST_SUITE_P(                                                                  \
      , Suite, ::testing::Values("x86-64", "x86-64-v3", "x86-64-v4"), [](const auto& info) { \
        return "v" + std::to_string(kernel::find_target(info.param).architecture);           \
      })

}  // namespace lissom::testing
