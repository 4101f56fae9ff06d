// Memory, copies and streams, on a fake GPU whose work happens only when something waits for it.
#include <array>
#include <bit>
#include <thread>

#include "support.h"

namespace lissom::ort {
namespace {

class FakeGpu : public PluginTest {
 protected:
  FakeGpu() { fake_cuda::take_counters(); }

  template <class T>
  Ort::Value on_gpu(const std::vector<int64_t>& shape, const std::vector<T>& elements = {}) {
    Ort::Value tensor = Ort::Value::CreateTensor<T>(allocator, shape.data(), shape.size());
    std::ranges::copy(elements, tensor.GetTensorMutableData<T>());
    return tensor;
  }

  // With x = [[1, 2, 3, 4]] and picks = [0].
  Ort::IoBinding bind(Ort::Session& session, const Ort::Value& picked) {
    Ort::IoBinding binding(session);
    binding.BindInput("x", on_gpu<float>({1, 4}, {1, 2, 3, 4}));
    binding.BindInput("picks", on_gpu<int64_t>({1}, {0}));
    binding.BindOutput("shifted", memory);
    binding.BindOutput("picked", picked);
    return binding;
  }

  Registration registration;
  Ort::ConstEpDevice device = lissom_device(env(), "cuda:0");
  Ort::ConstMemoryInfo memory = device.GetMemoryInfo(OrtDeviceMemoryType_DEFAULT);
  Ort::UnownedAllocator allocator = env().GetSharedAllocator(memory);
};

TEST_F(FakeGpu, RunsAtAnyShapeBetweenTheHostsNodes) {
  for (const bool has_host_nodes : {false, true}) {
    Ort::Session session =
        open_session(model_for_gpu(has_host_nodes), "cuda:0", {{"op_types_to_exclude", "Neg"}});
    for (const int64_t rows : {3, 17, 3, 3}) check_on_gpu(session, has_host_nodes, rows, {2, 0, 2});
    check_on_gpu(session, has_host_nodes, 0, {});
    EXPECT_EQ(fake_cuda::take_counters().kernels_run, 16);
  }
}

TEST_F(FakeGpu, RunsOfOneShapeTakeNoNewMemory) {
  Ort::Session session = open_session(model_for_gpu(false), "cuda:0");
  for (int i = 0; i < 3; ++i) check_on_gpu(session, false, 5, {1});
  const int live = fake_cuda::live_objects();
  for (int i = 0; i < 20; ++i) check_on_gpu(session, false, 5, {1});
  EXPECT_EQ(fake_cuda::live_objects(), live);
}

TEST_F(FakeGpu, ABadIndexFailsItsOwnRunAndNoOther) {
  Ort::Session session = open_session(model_for_gpu(false), "cuda:0");
  EXPECT_THAT(failure_of([&] { check_on_gpu(session, false, 2, {7}); }), HasSubstr("out of range"));
  check_on_gpu(session, false, 2, {1});
  EXPECT_THAT(failure_of([&] { check_on_gpu(session, false, 1001, {0}); }), HasSubstr("too many"));
  check_on_gpu(session, false, 2, {1});
}

TEST_F(FakeGpu, ThreadsShareASession) {
  Ort::Session session =
      open_session(model_for_gpu(true), "cuda:0", {{"op_types_to_exclude", "Neg"}});
  std::vector<std::jthread> threads;
  for (int64_t rows = 8; rows < 12; ++rows) {
    threads.emplace_back([&, rows] {
      for (int64_t i = 0; i < 100; ++i) check_on_gpu(session, true, rows, {i % rows});
    });
  }
}

TEST_F(FakeGpu, BoundTensorsAreUsedWhereTheyAre) {
  Ort::Session session = open_session(model_for_gpu(false), "cuda:0");
  const Ort::Value picked = on_gpu<float>({1, 4});
  const Ort::IoBinding binding = bind(session, picked);
  session.Run(Ort::RunOptions(), binding);
  EXPECT_EQ(picked.GetTensorData<float>()[3], 48);
  EXPECT_EQ(binding.GetOutputValues().at(0).GetTensorMemoryInfo().GetDeviceType(),
            OrtMemoryInfoDeviceType_GPU);
}

TEST_F(FakeGpu, ARunThatIsNotWaitedForStaysQueuedOnTheUsersStream) {
  void* stream = fake_cuda::make_stream();
  Ort::Session session =
      open_session(model_for_gpu(false), "cuda:0",
                   {{"user_compute_stream", std::to_string(std::bit_cast<uintptr_t>(stream))}});
  const Ort::Value picked = on_gpu<float>({1, 4});
  const Ort::IoBinding binding = bind(session, picked);
  Ort::RunOptions options;
  options.AddConfigEntry("disable_synchronize_execution_providers", "1");
  session.Run(options, binding);
  EXPECT_EQ(fake_cuda::take_counters().kernels_run, 0);
  fake_cuda::synchronize(stream);
  EXPECT_EQ(fake_cuda::take_counters().kernels_run, 4);
  EXPECT_EQ(picked.GetTensorData<float>()[3], 48);
}

TEST_F(FakeGpu, FreedMemoryGoesToAnotherStreamOnlyWhenItsWorkIsDone) {
  Ort::SyncStream busy = device.CreateSyncStream();
  Ort::SyncStream other = device.CreateSyncStream();
  OrtAllocator* raw = allocator;
  const auto try_on = [&](OrtSyncStream* stream) {
    void* start = raw->AllocOnStream(raw, 16, stream);
    raw->Free(raw, start);
    return start;
  };
  std::vector<Ort::Value> from;
  std::vector<Ort::Value> to;
  from.push_back(on_gpu<float>({1, 4}, {1, 2, 3, 4}));
  to.push_back(on_gpu<float>({1, 4}));
  Ort::ThrowOnError(env().CopyTensors(from, to, busy));
  const void* in_use = from[0].GetTensorRawData();
  from.clear();

  EXPECT_NE(try_on(other), in_use);
  EXPECT_NE(try_on(nullptr), in_use);
  auto* stream = const_cast<OrtSyncStreamImpl*>(Ort::GetEpApi().SyncStream_GetImpl(busy));
  Ort::ThrowOnError(stream->Flush(stream));
  EXPECT_EQ(to[0].GetTensorData<float>()[3], 4);
  EXPECT_EQ(try_on(other), in_use);
}

TEST_F(FakeGpu, RunningOutOfMemoryIsLogged) {
  std::string log;
  on_log = [&](const std::string& line) { log += line; };
  OrtAllocator* raw = allocator;
  EXPECT_EQ(raw->Alloc(raw, 2 * fake_cuda::kMemoryBytes), nullptr);
  EXPECT_THAT(log, HasSubstr("cannot allocate 2147483648 bytes for cuda:0"));
  on_log = nullptr;
}

}  // namespace
}  // namespace lissom::ort
