// How the runtime drives a GPU, as the fake driver sees it.
#include <bit>
#include <cstring>
#include "fake_cuda/fake_cuda.h"
#include "runtime/programs.h"

namespace lissom::runtime {
namespace {

using fake_cuda::Counters;
using fake_cuda::take_counters;
using testing::HasSubstr;

// The fake GPU's memory is the host's, so any array may be called its own.
struct OnGpu : Case {
  OnGpu(int64_t rows, const std::vector<int64_t>& chosen, float seed = 0)
      : Case(rows, chosen, seed),
        results{Tensor(DType::F32, {rows, 4}), Tensor(DType::F32, {std::ssize(chosen), 4})},
        outputs{array_of("shifted", results[0]), array_of("picked", results[1])} {
    for (Array& input : inputs) input.pointer.device = DeviceKind::Cuda;
    for (Array& output : outputs) output.pointer.device = DeviceKind::Cuda;
  }

  void run(Context& context, Stream stream = {}) const { context.run(inputs, outputs, stream); }
  bool is_right() const { return results == expected(); }

  std::vector<Tensor> results;
  std::vector<Array> outputs;
};

class Cuda : public testing::Test {
 protected:
  Cuda() { take_counters(); }
  ~Cuda() override {
    EXPECT_EQ(fake_cuda::live_objects(), live_before_);
    EXPECT_FALSE(fake_cuda::has_current_context());
  }

  Context load(const LoadOptions& options = {}) const { return Context(Model(program, options)); }
  std::string refusal(int64_t rows) const {
    return error_of([&] { load().run(Case(rows, {}).tensors()); });
  }

  Program program = example(DeviceKind::Cuda);
  void* stream = fake_cuda::make_stream();

 private:
  int live_before_ = fake_cuda::live_objects();
};

TEST_F(Cuda, LaunchesDirectlyOnceAndThenReplaysAGraph) {
  Context context = load();
  for (int i = 0; i < 4; ++i) {
    const Case given(3, {1}, static_cast<float>(i));
    EXPECT_EQ(context.run(given.tensors()), given.expected());
  }
  const Counters seen = take_counters();
  EXPECT_EQ(seen.direct_launches, 4);
  EXPECT_EQ(seen.graphs_built, 1);
  EXPECT_EQ(seen.graph_launches, 3);
  EXPECT_EQ(seen.patched_nodes, 0);
  EXPECT_EQ(context.statistics().graph_replays, 3);
}

TEST_F(Cuda, PatchesOnlyTheNodesThatSeeAMovedArray) {
  Context context = load();
  const OnGpu first(3, {2}, 1);
  const OnGpu second(3, {0}, 2);
  for (int i = 0; i < 3; ++i) first.run(context, stream);
  EXPECT_EQ(take_counters().patched_nodes, 0);
  second.run(context, stream);
  EXPECT_EQ(take_counters().patched_nodes, 3);
  context.synchronize();
  EXPECT_TRUE(first.is_right());
  EXPECT_TRUE(second.is_right());
}

TEST_F(Cuda, ATensorMapFollowsItsArrayIntoAGraph) {
  // It reads through its map alone.
  static constexpr fake_cuda::Cubin kCopy = {
      [](const int64_t* arguments, int64_t /*first*/, int64_t rows, void* /*scratch*/) {
        std::memcpy(std::bit_cast<void*>(arguments[1]), std::bit_cast<void*>(arguments[5]),
                    16 * rows);
      },
      2, 1, 1};
  Launch& copy = launch_from(program, "copy");
  copy.kernel = static_cast<int>(program.code.size());
  copy.tensor_maps = {{0, 4, {4, copy.grid[0]}, {16}, {8, 8}, 32}};
  program.code.push_back(
      {"copy", share(std::string(reinterpret_cast<const char*>(&kCopy), sizeof kCopy))});
  Context context = load();
  const OnGpu first(3, {2}, 1);
  const OnGpu second(3, {0}, 2);
  for (const OnGpu* given : {&first, &first, &second}) given->run(context, stream);
  context.synchronize();
  EXPECT_EQ(take_counters().graph_launches, 2);
  EXPECT_TRUE(first.is_right());
  EXPECT_TRUE(second.is_right());
}

TEST_F(Cuda, AGrownArenaDropsItsGraphsAfterWaitingForThem) {
  Context context = load();
  const OnGpu small(3, {1});
  const OnGpu large(900, {899});
  const OnGpu again(3, {2}, 5);
  for (const OnGpu* given : {&small, &small, &large, &again}) given->run(context, stream);
  context.synchronize();
  EXPECT_TRUE(small.is_right() && large.is_right() && again.is_right());
  EXPECT_EQ(take_counters().graphs_built, 2);
}

TEST_F(Cuda, KernelsOverlapOnlyIfTheyWaitAndAreAllowedTo) {
  launch_from(program, "shift").waits = false;
  launch_from(program, "double").cluster = 2;
  for (const bool serial : {false, true}) {
    Context context = load({.serial_launch = serial});
    for (int run = 0; run < 2; ++run) {
      context.run(Case(4, {0}).tensors());
      const Counters seen = take_counters();
      EXPECT_EQ(seen.early_starts, serial ? 0 : 2);
      EXPECT_EQ(seen.in_clusters, 1);
    }
  }
}

TEST_F(Cuda, ARunIsOnlyQueuedIfItHasAStreamAndNoHostArray) {
  Context context = load();
  OnGpu given(2, {1});
  given.run(context, stream);
  EXPECT_EQ(take_counters().kernels_run, 0);
  fake_cuda::synchronize(stream);
  EXPECT_EQ(take_counters().kernels_run, 4);
  EXPECT_TRUE(given.is_right());

  given.run(context);
  EXPECT_EQ(take_counters().kernels_run, 4);
  given.outputs[1].pointer.device = DeviceKind::Cpu;
  given.run(context, stream);
  EXPECT_EQ(take_counters().kernels_run, 4);
}

TEST_F(Cuda, RunsOnTwoStreamsShareTheArenaInTurn) {
  Context context = load();
  const OnGpu first(2, {1}, 1);
  const OnGpu second(2, {0}, 2);
  first.run(context, stream);
  fake_cuda::destroy_stream(stream);
  second.run(context, nullptr);
  fake_cuda::synchronize(nullptr);
  EXPECT_TRUE(first.is_right() && second.is_right());
}

TEST_F(Cuda, AContextWaitsForItsRunsBeforeItGoes) {
  const OnGpu given(2, {1});
  {
    Context context = load();
    given.run(context, stream);
    fake_cuda::destroy_stream(stream);
  }
  EXPECT_TRUE(given.is_right());
}

TEST_F(Cuda, ARunThatFailsIsDoneWithItsStream) {
  Context context = load({.memory_limit = 1 << 13});
  const OnGpu same(1, std::vector<int64_t>(400));
  OnGpu staged(1, std::vector<int64_t>(400));  // Only the copies of its arrays pass the limit.
  staged.inputs[1].pointer.device = staged.outputs[1].pointer.device = DeviceKind::Cpu;
  EXPECT_THAT(error_of([&] { staged.run(context, stream); }), HasSubstr("memory_limit"));
  fake_cuda::destroy_stream(stream);
  same.run(context);
  EXPECT_TRUE(same.is_right());
}

TEST_F(Cuda, ABadIndexInAQueuedRunIsReportedOnceAndLater) {
  Context context = load();
  const OnGpu bad(2, {2});
  bad.run(context, stream);
  EXPECT_EQ(error_of([&] { context.synchronize(); }), "pick: an index is out of range");
  bad.run(context, stream);
  fake_cuda::synchronize(stream);
  const OnGpu good(2, {1});
  EXPECT_EQ(error_of([&] { good.run(context); }),
            "pick: an earlier run met an index that is out of range");
  good.run(context);
  EXPECT_TRUE(good.is_right());
}

TEST_F(Cuda, AResultOutlivesItsModelAndItsStream) {
  const OnGpu given(1, {});
  std::shared_ptr<void> memory;
  {
    Context context = load();
    const Model& model = context.model();
    memory = model.allocate(16, stream);
    const Pointer on_gpu = {memory.get(), DeviceKind::Cuda};
    context.run(given.inputs, [&](int, auto) { return on_gpu; }, stream);
    fake_cuda::destroy_stream(stream);
    context.completion()(nullptr);
    Tensor result(DType::F32, {1, 4});
    model.copy({result.mutable_data()}, on_gpu, 16);
    EXPECT_EQ(result, given.expected()[0]);
  }
}

TEST_F(Cuda, MemoryIsReusedOnlyOnItsOwnStream) {
  const Model model(program);
  const void* first = model.allocate(1000, stream).get();
  const auto elsewhere = model.allocate(1000, fake_cuda::make_stream());
  const auto again = model.allocate(999, stream);
  EXPECT_NE(elsewhere.get(), first);
  EXPECT_EQ(again.get(), first);
  EXPECT_NE(model.allocate(999, stream).get(), first);
}

TEST_F(Cuda, ProfileTimesAddUpToARunAndLeaveGraphsRight) {
  Context context = load();
  const OnGpu given(2, {1});
  for (int i = 0; i < 2; ++i) given.run(context);
  const OnGpu other(2, {0}, 7);
  for (const LaunchTime& time : context.profile([&] { other.run(context); }, 3))
    EXPECT_NEAR(time.seconds, 1e-3, 1e-9);
  other.run(context);
  EXPECT_TRUE(other.is_right());
}

TEST_F(Cuda, PeaksAtAnH100sClocksAreThoseOfItsDataSheet) {
  const Peaks peaks = Model(program).peaks(0);
  EXPECT_NEAR(peaks.half, 989e12, 1e12);
  EXPECT_NEAR(peaks.tf32, 495e12, 1e12);
  EXPECT_NEAR(peaks.bytes, 3.35e12, 1e10);
}

TEST_F(Cuda, RefusesLaunchesBeyondItsLimits) {
  const Dim n = program.inputs[0].shape[0];
  Launch& launch = launch_from(program, "double");
  launch.shared_bytes = 1024 * n;
  EXPECT_EQ(refusal(227), "no error");
  EXPECT_THAT(refusal(228), HasSubstr("double: a block needs 233472 bytes of shared memory"));
  launch.sizes = {n * (1 << 30)};
  EXPECT_EQ(refusal(2), "double: the size 2147483648 is too large for a GPU's 32-bit indices");
  launch.cluster = 2;
  EXPECT_EQ(refusal(1), "double: 1 blocks do not make clusters of 2");
  launch.grid = {2, 65536 * n};
  EXPECT_THAT(refusal(1), HasSubstr("double: these sizes need a grid of [2, 65536, 1] blocks"));
}

TEST_F(Cuda, RecoversFromLackOfMemory) {
  program.buffers[1].bytes += program.inputs[1].shape[0] * fake_cuda::kMemoryBytes;
  Context context = load({.memory_limit = 2 * fake_cuda::kMemoryBytes});
  const Case fits(2, {});
  context.run(fits.tensors());
  EXPECT_THAT(error_of([&] { context.run(Case(2, {0}).tensors()); }), HasSubstr("out of memory"));
  EXPECT_EQ(context.run(fits.tensors()), fits.expected());
}

TEST_F(Cuda, ListsTheGpuAndRefusesOthers) {
  const std::vector<DeviceInfo> devices = list_devices();
  ASSERT_EQ(std::ranges::count(devices, DeviceKind::Cuda, &DeviceInfo::kind), 1);
  EXPECT_THAT(devices[0].target, testing::StartsWith("x86-64"));
  EXPECT_EQ(devices[1].name, "Fake GPU");
  EXPECT_EQ(devices[1].target, "sm_90");
  EXPECT_EQ(devices[1].processors, 132);
  EXPECT_EQ(error_of([&] { load({.device_index = 1}); }),
            "the device cuda:1 is not available: CUDA sees 1 GPU");
  program.target = "sm_80";
  program.architecture = 80;
  EXPECT_EQ(error_of([&] { load(); }),
            "the model was compiled for sm_80, which Fake GPU cannot run; compile it for sm_90");
}

}  // namespace
}  // namespace lissom::runtime
