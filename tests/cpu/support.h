// Runs small graphs on each x86 target, and compares them with the interpreter, which sums in f64.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <map>
#include <string>
#include <vector>

#include "graph/compose.h"
#include "kernel/target.h"
#include "random_tensor.h"
#include "runtime/model.h"

namespace lissom::testing {

// Values of the inputs' symbols, by name.
using Sizes = std::map<std::string, int64_t>;

// Fails unless shapes are equal, NaNs and infinities are in the same places, and no other element
// is further off than `tolerance` times the largest.
void expect_close(const Tensor& actual, const Tensor& expected, double tolerance);

struct Targets {
  const char* label;
  const char* tiles;  // What the templates are told.
  const char* code;
};
inline void PrintTo(const Targets& targets, std::ostream* out) { *out << targets.label; }

// The last lets any machine check the templates' choices for AVX-512.
inline constexpr std::array<Targets, 4> kTargets = {
    {{"v1", "x86-64", "x86-64"},
     {"v3", "x86-64-v3", "x86-64-v3"},
     {"v4", "x86-64-v4", "x86-64-v4"},
     {"v4_tiles_in_v1_code", "x86-64-v4", "x86-64"}}};

// A graph with its compiled model.
class Compiled {
 public:
  Compiled(graph::Module module, const Targets& targets, const Sizes& likely);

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

// It skips a target that this machine cannot run.
class OnTarget : public ::testing::TestWithParam<Targets> {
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

#define LISSOM_ON_EACH_TARGET(Suite)                               \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(kTargets), \
                           ::testing::PrintToStringParamName())

}  // namespace lissom::testing
