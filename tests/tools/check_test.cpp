// Plants faults in fused modules, as a bug in a pass or a template would, for `check` to find.
#include "tools/check/check.h"

#include <gmock/gmock.h>

#include <cmath>

#include "graph/compose.h"
#include "graph/control.h"
#include "graph/ops/sources.h"
#include "graph/ops/storage.h"

namespace lissom::tools {
namespace {

using graph::Builder;
using graph::Value;
using kernel::Function;

Value weights(Builder& build, int seed) {
  Tensor tensor(DType::F32, {8, 8});
  for (int i = 0; i < 64; ++i) tensor.set_float(i, std::sin(1.7 * i * i + seed) / 2);
  return build(graph::Constant{tensor});
}

// The nodes NAME (MatMul) and NAME/tanh.
Value layer(Builder& build, Value x, const std::string& name) {
  build.set_origin(str("node \"{}\" (MatMul)", name));
  const Value product = matmul(build, x, weights(build, name[0]));
  build.set_origin(str("node \"{}/tanh\" (Tanh)", name));
  return map(build, Function::Tanh, {product});
}

graph::Module module_of(const std::function<Value(Builder&, Value)>& body) {
  Builder build;
  const Value y = body(build, build.input("x", DType::F32, {Dim::symbol("n"), 8}));
  return {std::move(build).finish({{"y", y}})};
}

graph::Module three_layers() {
  return module_of([](Builder& build, Value x) {
    return layer(build, layer(build, layer(build, x, "a"), "b"), "c");
  });
}

// Sets the last weight of that node's kernel.
Subject with_fault(const std::string& name, double weight) {
  const graph::Pass spoil = [=](const graph::Function& function) {
    return copy_nodes(
        function, [&](Builder& build, const graph::Node& node, std::vector<Value> operands) {
          const bool is_target = node.op.as<graph::Call>() != nullptr &&
                                 node.origin.find(str("\"{}\"", name)) != std::string::npos;
          for (Value& operand : operands) {
            const auto* constant = operand.made_by<graph::Constant>();
            if (!is_target || constant == nullptr) continue;
            Tensor spoilt(DType::F32, constant->value.shape());
            spoilt.copy_from(constant->value);
            spoilt.set_float(spoilt.count() - 1, weight);
            operand = build(graph::Constant{spoilt});
          }
          return results_of(build.add(node.op, std::move(operands)));
        });
  };
  return {
      .tamper = [=](graph::Module& module) { module.main = apply_everywhere(module.main, spoil); }};
}

CheckReport::Cause cause_in(const graph::Module& module, const Subject& subject) {
  const CheckReport report = check(module, subject, {.shapes = "x:5x8"});
  EXPECT_FALSE(report.passed);
  return report.cause.value_or(CheckReport::Cause());
}

TEST(Check, PassesWithoutAFault) {
  const CheckReport report = check(three_layers(), {}, {});
  EXPECT_TRUE(report.passed);
  EXPECT_THAT(report.warnings, testing::IsEmpty());
}

TEST(Check, NamesAWrongKernelWithItsFusedNodes) {
  for (const double weight : {0.9, std::nan("")}) {
    const CheckReport::Cause cause = cause_in(three_layers(), with_fault("b", weight));
    EXPECT_EQ(cause.kind, "wrong");
    EXPECT_EQ(cause.node, "b/tanh");
    EXPECT_THAT(cause.fused, testing::ElementsAre("b", "b/tanh"));
  }
}

TEST(Check, NamesAWrongKernelInHalfPrecision) {
  Subject subject = with_fault("a", 5);
  subject.options.precision = DType::F16;
  const CheckReport::Cause cause = cause_in(three_layers(), subject);
  EXPECT_EQ(cause.kind, "wrong");
  EXPECT_EQ(cause.node, "a/tanh");
}

TEST(Check, NamesTheWrongOneOfMergedMatmuls) {
  const graph::Module module = module_of([](Builder& build, Value x) {
    const Value first = layer(build, x, "a");
    const Value second = layer(build, x, "b");
    build.set_origin("node \"sum\" (Add)");
    return layer(build, map(build, Function::Add, {first, second}), "c");
  });
  EXPECT_EQ(cause_in(module, with_fault("a", 0.9)).node, "b");
}

TEST(Check, LooksInsideLoops) {
  const graph::Module module = module_of([](Builder& build, Value x) {
    const auto body = [&](const Dim&, const std::vector<Value>& carried) {
      return graph::Iteration{{layer(build, layer(build, carried[0], "a"), "b")}};
    };
    return layer(build, graph::loop(build, 3, {x}, body)[0], "c");
  });
  const CheckReport::Cause cause = cause_in(module, with_fault("b", 0.9));
  EXPECT_EQ(cause.kind, "wrong");
  EXPECT_EQ(cause.node, "b/tanh");
}

}  // namespace
}  // namespace lissom::tools
