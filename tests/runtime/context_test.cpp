// What holds on every device.
#include <algorithm>
#include <cmath>
#include <thread>

#include "runtime/footprint.h"
#include "runtime/programs.h"

namespace lissom::runtime {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;

class OnDevice : public testing::TestWithParam<DeviceKind> {
 protected:
  std::string refusal(const std::vector<Array>& inputs) {
    return error_of([&] { context.run(inputs, [](int, auto) { return Pointer{}; }); });
  }

  Program program = example(GetParam());
  Model model{program, {.threads = 3, .poison = true}};
  Context context{model};
};

INSTANTIATE_TEST_SUITE_P(Runtime, OnDevice, testing::Values(DeviceKind::Cpu, DeviceKind::Cuda),
                         [](const auto& info) { return std::string(to_string(info.param)); });

TEST_P(OnDevice, RunsAtAnyShapeAsTheArenaGrows) {
  float seed = 0;
  for (const int64_t rows : {3, 1, 3, 3, 17, 3, 997, 17, 3, 17}) {
    const Case given(rows, {rows - 1, 0, rows / 2}, ++seed);
    EXPECT_EQ(context.run(given.tensors()), given.expected()) << rows;
  }
  EXPECT_EQ(context.statistics().runs, 10);
  EXPECT_EQ(context.statistics().shapes_prepared, 4);
}

TEST_P(OnDevice, SkipsEmptyLaunchesAndNeedsNoDataForEmptyArrays) {
  const Case no_picks(2, {});
  EXPECT_EQ(context.run(no_picks.tensors()), no_picks.expected());
  EXPECT_EQ(footprint(program, no_picks.inputs).launches, 3);

  Case nothing(0, {});
  for (Array& input : nothing.inputs) input.pointer = {};
  for (int i = 0; i < 3; ++i) context.run(nothing.inputs, [](int, auto) { return Pointer{}; });
  EXPECT_EQ(context.statistics().runs, 4);
}

TEST_P(OnDevice, TakesNamedArraysInAnyOrderAndAtAnyAlignment) {
  Case given(5, {4, 1});
  Tensor storage(DType::F32, {64});
  Tensor x = storage.view({5, 4}, {4, 1}, 1);
  x.copy_from(given.x);
  Tensor shifted = storage.view({5, 4}, {4, 1}, 23);
  Tensor picked(DType::F32, {2, 4});
  context.run(std::vector{given.inputs[1], array_of("x", x)},
              std::vector{array_of("picked", picked), array_of("shifted", shifted)});
  EXPECT_EQ((std::vector{shifted, picked}), given.expected());
  EXPECT_EQ(storage.get_float(22), 0);
  EXPECT_EQ(storage.get_float(43), 0);
}

TEST_P(OnDevice, NamesTheInputThatIsWrong) {
  Case given(2, {0});
  const Array x = given.inputs[0];
  const Array picks = given.inputs[1];
  const auto with_shape = [](Array array, std::span<const int64_t> shape) {
    array.shape = shape;
    return array;
  };
  EXPECT_EQ(refusal({x, array_of("pick", given.picks)}),
            R"(the model has no input "pick"; it has "x", "picks")");
  EXPECT_EQ(refusal({x}), R"(input "picks" (i64[m]) is missing)");
  EXPECT_EQ(refusal({x, picks, x}), R"(input "x" is given twice)");
  EXPECT_EQ(refusal({x, array_of("picks", given.x)}),
            R"(input "picks" must have the type i64, but has f32)");
  EXPECT_EQ(refusal({with_shape(x, {{8}}), picks}),
            R"(input "x" must have the shape [n, 4] of rank 2, but has [8] of rank 1)");
  EXPECT_EQ(refusal({with_shape(x, {{2, 5}}), picks}),
            R"(input "x" must have the shape [n, 4], but has [2, 5]: axis 1 must be 4)");
  EXPECT_THAT(refusal({with_shape(x, {{-1, 4}}), picks}), HasSubstr("n must be at least 0"));
  EXPECT_THAT(refusal({x, with_shape(picks, {{3001}})}), HasSubstr("m must be at most 3000"));
  EXPECT_EQ(refusal({with_shape(x, {{1002, 4}}), picks}),
            R"(node "limit": 1002 rows are 2 too many)");

  given.inputs[0].pointer = {};
  EXPECT_EQ(refusal(given.inputs), R"(input "x" has no data)");
  EXPECT_EQ(context.run(given.tensors()), given.expected());
}

TEST_P(OnDevice, RefusesSymbolsThatDisagree) {
  program.inputs[1].shape = {program.inputs[0].shape[0]};
  context = Context(Model(program));
  EXPECT_EQ(refusal(Case(2, {0, 0, 0}).inputs),
            R"(input "picks" must have the shape [n], but has [3]: n is 2 on axis 0 of input "x")"
            " (if they may differ, compile with size_names=ignore)");
}

TEST_P(OnDevice, RefusesAnOutputOfTheWrongShape) {
  const Case given(2, {0});
  Tensor wrong(DType::F32, {2, 4});
  const std::vector outputs = {array_of("shifted", wrong), array_of("picked", wrong)};
  EXPECT_EQ(error_of([&] { context.run(given.inputs, outputs); }),
            R"(output "picked" must have the shape [1, 4] for these inputs, but has [2, 4])");
}

TEST_P(OnDevice, ReportsABadIndexAndRecovers) {
  for (const int64_t rows : {3, 0, 3}) {
    EXPECT_EQ(error_of([&] { context.run(Case(rows, {3}).tensors()); }),
              "pick: an index is out of range");
  }
  const Case good(3, {2});
  EXPECT_EQ(context.run(good.tensors()), good.expected());
}

TEST_P(OnDevice, ForgetsTheShapeThatWasUsedLongestAgo) {
  const Case favourite(1, {});
  for (int64_t rows = 2; rows < 200; ++rows) {
    context.run(favourite.tensors());
    context.run(Case(rows, {}).tensors());
  }
  EXPECT_EQ(context.statistics().shapes_prepared, 199);
  context.run(Case(2, {}).tensors());
  EXPECT_EQ(context.statistics().shapes_prepared, 200);
}

TEST_P(OnDevice, PoisonShowsWhatNoKernelWrote) {
  launch_from(program, "double").grid = {1};
  const Tensor shifted = Context(Model(program, {.poison = true})).run(Case(2, {}).tensors())[0];
  EXPECT_EQ(shifted.get_float(0), 10);
  EXPECT_TRUE(std::isnan(shifted.get_float(4)));
}

TEST_P(OnDevice, PlacesEachBufferOnThoseBelowIt) {
  const Dim n = program.inputs[0].shape[0];
  program.buffers.push_back({Dim(1000), {}});
  program.buffers.push_back({n, {1, 2}});
  EXPECT_EQ(footprint(program, Case(1, {}).inputs).arena_bytes, 2 * 256) << "no launch has them";
  for (const int added : {2, 3})
    launch_from(program, "shift").addresses.push_back({Space::Buffer, added});
  EXPECT_EQ(footprint(program, Case(1, {}).inputs).arena_bytes, 1024 + 256);
  EXPECT_EQ(footprint(program, Case(512, {}).inputs).arena_bytes, 2 * 16 * 512 + 512);
  EXPECT_THAT(footprint(program, Case(7, {1}).inputs).output_shapes,
              ElementsAre(ElementsAre(7, 4), ElementsAre(1, 4)));
}

TEST_P(OnDevice, RefusesAnArenaThatNoMachineHas) {
  program.buffers[1].bytes = program.inputs[0].shape[0] * (int64_t{1} << 50);
  context = Context(Model(program));
  EXPECT_THAT(error_of([&] { context.run(Case(9, {}).tensors()); }), HasSubstr("would take"));
}

TEST_P(OnDevice, ContextsOfOneModelRunSideBySide) {
  std::vector<std::jthread> callers;
  for (int64_t caller = 1; caller <= 4; ++caller) {
    callers.emplace_back([&, caller] {
      Context own(model);
      const Case given(50 * caller, {caller}, static_cast<float>(caller));
      for (int i = 0; i < 20; ++i) EXPECT_EQ(own.run(given.tensors()), given.expected());
    });
  }
}

TEST_P(OnDevice, ProfilesEachLaunch) {
  const std::vector<LaunchTime> times =
      context.profile([&] { context.run(Case(9, {}).tensors()); }, 3);
  EXPECT_THAT(times,
              ElementsAre(Field(&LaunchTime::origin, "copy"), Field(&LaunchTime::origin, "double"),
                          Field(&LaunchTime::kernel, "shift")));
  EXPECT_THAT(times, testing::Each(Field(&LaunchTime::seconds, testing::Gt(0))));
}

TEST_P(OnDevice, RefusesCodeForABetterProcessor) {
  program.target = "the-next-one";
  program.architecture = model.device().architecture + 1;
  EXPECT_THAT(error_of([&] { Model{program}; }),
              testing::AllOf(HasSubstr("compiled for the-next-one"),
                             HasSubstr("compile it for " + model.device().target)));
}

TEST(Runtime, ACpuModelRefusesGpuMemory) {
  Case given(1, {});
  given.inputs[0].pointer.device = DeviceKind::Cuda;
  Context context(Model(example(DeviceKind::Cpu)));
  EXPECT_EQ(error_of([&] { context.run(given.inputs, [](int, auto) { return Pointer{}; }); }),
            R"(input "x" is in cuda memory, but the model runs on the cpu)");
}

}  // namespace
}  // namespace lissom::runtime
