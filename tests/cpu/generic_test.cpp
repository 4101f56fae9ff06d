// The templates that every device has, as they come out on a CPU.
#include "base/error.h"
#include "cpu/support.h"
#include "graph/ops/assemble.h"

namespace lissom::testing {
namespace {

using graph::Value;
using kernel::Function;
using kernel::Reducer;

class Generic : public OnTarget {
 protected:
  void check(const std::vector<Value>& outputs, std::string_view kind, double tolerance = 3e-6) {
    Compiled model = compile(outputs);
    ASSERT_TRUE(model.uses(kind));
    for (const int rows : {0, 1, 5}) {
      for (const int columns : {0, 1, 7, 16, 33, 257}) {
        model.check_at({{"m", rows}, {"n", columns}}, tolerance);
      }
    }
  }

  Dim m = Dim::symbol("m");
  Dim n = Dim::symbol("n");
};
LISSOM_ON_EACH_TARGET(Generic);

TEST_P(Generic, MapsWithBroadcasts) {
  const Value x = input({m, n});
  const Value row = input({n});
  const Value column = input({m, 1});
  check({graph::map(build, Function::Mul, {graph::map(build, Function::Add, {x, row}), column})},
        "map");
}

TEST_P(Generic, TransposesAndConcatenates) {
  const Value x = input({m, n});
  const Value y = input({n, m});
  check({build(graph::Concat{1}, {x, graph::transpose(build, y, {1, 0}), x})}, "map");
}

TEST_P(Generic, ReducesAlongEitherAxis) {
  for (const Reducer reducer : {Reducer::Sum, Reducer::Min, Reducer::Max}) {
    check({graph::reduce(build, reducer, input({m, n}), {1})}, "rows", 1e-5);
    check({graph::reduce(build, reducer, input({m, n}), {0})}, "");
  }
}

TEST_P(Generic, ComputesSoftmax) { check({graph::softmax(build, input({m, n}), {1})}, "rows"); }

TEST_P(Generic, NormalizesRowsWithALargeMean) {
  const Value x = graph::map(build, Function::Add, input({m, n}), 100);
  check({graph::normalize(build, x, {1}, 1e-5).value}, "rows", 1e-4);
}

TEST_P(Generic, GathersRowsAndReportsABadIndex) {
  const Value table = input({5, n});
  const Value indices = input({m}, DType::I64);
  Compiled model = compile({build(graph::Gather{0}, {table, indices})});
  std::vector<Tensor> inputs = model.random_inputs({{"m", 4}, {"n", 19}});
  inputs[1].set_int(2, -5);
  model.check(inputs);
  inputs[1].set_int(2, 5);
  EXPECT_THROW(model.run(inputs), Error);
}

}  // namespace
}  // namespace lissom::testing
