// The templates for maps and for rows.
#include <gtest/gtest.h>

#include "base/str.h"
#include "gpu/harness.h"
#include "graph/compose.h"
#include "graph/ops/assemble.h"
#include "graph/ops/contractions.h"
#include "graph/ops/sources.h"

namespace lissom::gpu_test {
namespace {

using graph::Builder;
using graph::Value;
using kernel::Function;
using kernel::Reducer;

class GenericTest : public testing::TestWithParam<DType> {
 protected:
  // Compiles y = body(x) once, and checks it at each shape.
  static void check(std::string_view template_name, const Shape& shape,
                    const std::vector<Tensor::Sizes>& shapes,
                    const std::function<Value(Builder&, Value)>& body) {
    Builder build;
    const Value y = body(build, build.input("x", GetParam(), shape));
    const Subject subject(std::move(build).finish({{"y", y}}), {.likely = {{"x", shapes[0]}}});
    EXPECT_TRUE(subject.uses(template_name)) << str("{}", subject.launches());
    for (const auto& sizes : shapes)
      subject.check_random({sizes}, GetParam() == DType::F32 ? 2e-6 : 1e-3);
  }

  static Value weights(Builder& build, Tensor::Sizes shape) {
    return build(graph::Constant{random_tensor(GetParam(), std::move(shape))});
  }

  const Dim n_ = Dim::symbol("n");
  const Dim m_ = Dim::symbol("m");
};

TEST_P(GenericTest, MapWithBroadcast) {
  check("map", {n_, 24}, {{6000, 24}, {1, 24}, {0, 24}, {43, 24}}, [](Builder& build, Value x) {
    return map(build, Function::Sigmoid, {map(build, Function::Add, {x, weights(build, {24})})});
  });
}

TEST_P(GenericTest, TransposeAndConcat) {
  check("map", {n_, m_}, {{33, 7}, {1, 129}, {5, 0}}, [](Builder& build, Value x) {
    const Value turned = transpose(build, x, {1, 0});
    return build(graph::Concat{1}, {turned, map(build, Function::Tanh, {turned})});
  });
}

TEST_P(GenericTest, TransposeWithVectorsOnEitherSide) {
  const auto turn = [](Builder& build, Value x) { return transpose(build, x, {0, 2, 1}); };
  check("map", {n_, m_, 24}, {{2, 37, 24}, {1, 1, 24}}, turn);
  check("map", {n_, 24, m_}, {{2, 24, 37}, {1, 24, 1}}, turn);
}

TEST_P(GenericTest, LayerNorm) {
  for (const int64_t width : {384, 768, 1001}) {
    check("rows", {n_, width}, {{5, width}, {1, width}}, [&](Builder& build, Value x) {
      const Value shifted = map(build, Function::Add, x, 1.0);
      const Value normal = cast(build, normalize(build, shifted, {1}, 1e-5).value, GetParam());
      return map(build, Function::Mul, {normal, weights(build, {width})});
    });
  }
}

TEST_P(GenericTest, SoftmaxAlongEachAxis) {
  for (const int64_t axis : {0, 1}) {
    check("", {n_, m_}, {{70, 300}, {1, 1}, {131, 3}, {0, 2}},
          [&](Builder& build, Value x) { return softmax(build, x, {axis}); });
  }
}

TEST_P(GenericTest, MeanOverPixels) {
  check("rows", {2, n_, m_, 24}, {{2, 14, 14, 24}, {2, 1, 1, 24}, {2, 23, 5, 24}},
        [](Builder& build, Value x) { return mean(build, x, {1, 2}); });
}

TEST_P(GenericTest, MaxPool) {
  check("map", {1, 8, n_, m_}, {{1, 8, 13, 10}, {1, 8, 1, 1}}, [](Builder& build, Value x) {
    return build(graph::Pool{Reducer::Max, {3, 3}, {{2, 2}, {1, 1}, {1, 1}, {1, 1}}}, {x});
  });
}

TEST_P(GenericTest, DepthwiseConvolution) {
  check("", {2, 16, n_, m_}, {{2, 16, 9, 7}, {2, 16, 1, 2}}, [](Builder& build, Value x) {
    const Value first = build(graph::Conv{16, {{1, 1}, {1, 1}, {1, 1}, {1, 1}}},
                              {x, weights(build, {16, 1, 3, 3})});
    return build(graph::Conv{16, {{2, 2}, {1, 1}, {2, 2}, {2, 2}}},
                 {first, weights(build, {16, 1, 5, 5})});
  });
}

TEST_P(GenericTest, EmbeddingReportsABadIndex) {
  Builder build;
  const Value ids = build.input("ids", DType::I64, {n_});
  const Value rows = build(graph::Gather{0}, {weights(build, {11, 64}), ids});
  const Subject subject(std::move(build).finish({{"y", normalize(build, rows, {1}, 1e-5).value}}));
  std::vector<Tensor> inputs = {random_tensor(DType::I64, {7}, 10)};
  inputs[0].set_int(3, -11);
  subject.check(inputs, 2e-6);
  inputs[0].set_int(3, 11);
  subject.expect_error(inputs, "out of range");
}

INSTANTIATE_TEST_SUITE_P(, GenericTest, testing::Values(DType::F16, DType::F32),
                         [](const auto& info) { return std::string(to_string(info.param)); });

}  // namespace
}  // namespace lissom::gpu_test
