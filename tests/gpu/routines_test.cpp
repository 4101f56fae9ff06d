// Scans, sorts and scatters.
#include "graph/routines.h"

#include <gtest/gtest.h>

#include <cmath>

#include "gpu/harness.h"

namespace lissom::gpu_test {
namespace {

using graph::Builder;
using graph::Value;
using kernel::Reducer;

class RoutinesTest : public testing::Test {
 protected:
  Subject subject_of(Value y) { return Subject(std::move(build_).finish({{"y", y}})); }

  Builder build_;
  const Dim n_ = Dim::symbol("n");
  const Dim m_ = Dim::symbol("m");
};

TEST_F(RoutinesTest, ScanOfOneChunkAndOfMany) {
  const Value x = build_.input("x", DType::I32, {2, n_, m_});
  const Subject subject =
      subject_of(scan(build_, x, {.axis = 1, .is_exclusive = true, .is_reversed = true}));
  for (const auto& [n, m] : {std::pair{0, 2}, {1, 1}, {64, 3}, {65, 1}, {700, 5}}) {
    subject.check({random_tensor(DType::I32, {2, n, m}, 100)}, 0);
  }
}

TEST_F(RoutinesTest, ScanWhoseChunksGrow) {
  const Subject subject = subject_of(scan(build_, build_.input("x", DType::I64, {n_}), {}));
  subject.check({random_tensor(DType::I64, {140001}, 100)}, 0);
}

TEST_F(RoutinesTest, ScanOfLogarithms) {
  const Value x = build_.input("x", DType::F64, {n_});
  subject_of(scan(build_, x, {.of_logarithms = true})).check_random({{300}}, 1e-12);
}

TEST_F(RoutinesTest, SortWithTiesAndNaNs) {
  const Value x = build_.input("x", DType::F32, {n_, 2});
  build_.input("k", DType::F32, {m_});
  const Subject subject = subject_of(build_(graph::Sort{.count = m_, .is_descending = true}, {x}));
  for (const auto& [n, k] : {std::pair{0, 0}, {5, 5}, {17, 1}, {64, 64}, {333, 333}, {1000, 37}}) {
    Tensor keys = random_tensor(DType::F32, {n, 2}, 20);
    for (int64_t i = 0; i < keys.count(); ++i) {
      keys.set_float(i, i % 31 == 3 ? NAN : std::round(keys.get_float(i)));
    }
    subject.check({keys, Tensor(DType::F32, {k})}, 0);
  }
}

class ScatterTest : public RoutinesTest,
                    public testing::WithParamInterface<std::optional<Reducer>> {};

// With no tolerance, since the updates of an element are made in their order.
TEST_P(ScatterTest, PlacesThatRepeat) {
  const Value x = build_.input("x", DType::F32, {n_, 3});
  const Value rows = build_.input("rows", DType::I64, {m_});
  const Value updates = build_.input("updates", DType::F32, {m_, 3});
  const Subject subject = subject_of(scatter(build_, x, {rows}, updates, GetParam()));
  const auto inputs = [](int n, int m, int highest) {
    return std::vector{random_tensor(DType::F32, {n, 3}), random_tensor(DType::I64, {m}, highest),
                       random_tensor(DType::F32, {m, 3})};
  };
  for (const auto& [n, m] : {std::pair{4, 0}, {1, 1}, {1, 40}, {7, 300}, {500, 90}}) {
    subject.check(inputs(n, m, n - 1), 0);
  }
  subject.expect_error(inputs(2, 50, 9), "out of range");
}

INSTANTIATE_TEST_SUITE_P(Gpu, ScatterTest, testing::Values(std::nullopt, Reducer::Sum));

TEST_F(RoutinesTest, ScatterPassesOverPlacesOutside) {
  const Value x = build_.input("x", DType::U8, {3});
  const Value places = build_.input("places", DType::I32, {5});
  const Value updates = build_.input("updates", DType::U8, {5});
  Tensor given(DType::I32, {5});
  for (int i = 0; i < 5; ++i) given.set_int(i, 3 - i);
  subject_of(build_(graph::Scatter{.is_distinct = true}, {x, places, updates}))
      .check({random_tensor(DType::U8, {3}, 200), given, random_tensor(DType::U8, {5}, 200)}, 0);
}

}  // namespace
}  // namespace lissom::gpu_test
