#include "support.h"

#include <array>
#include <cstdlib>

#include "onnx/write.h"
#include "runtime/program_file.h"
#include "runtime/programs.h"

namespace lissom::ort {
namespace {

constexpr const char* kName = "lissom";

onnx::Input rows_of_four(std::string name, std::string rows = "n") {
  return {std::move(name), DType::F32, {{std::move(rows), int64_t{4}}}};
}

std::string encode(onnx::Graph graph, const std::vector<onnx::Input>& outputs) {
  for (const onnx::Input& output : outputs) graph.outputs.push_back(output.name);
  return onnx::encode_model({.opset = 17, .graph = std::move(graph), .ir_version = 8}, "test",
                            outputs);
}

Ort::Value wrap(Tensor& tensor) {
  return Ort::Value::CreateTensor(
      Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault), tensor.mutable_data(),
      tensor.bytes(), tensor.shape().data(), tensor.shape().size(),
      static_cast<ONNXTensorElementDataType>(onnx::type_number(tensor.dtype())));
}

Tensor negated(const Tensor& tensor) {
  Tensor result(tensor.dtype(), tensor.shape());
  for (int64_t i = 0; i < tensor.count(); ++i) result.set_float(i, -tensor.get_float(i));
  return result;
}

void expect_equal(const Ort::Value& actual, const Tensor& expected) {
  ASSERT_EQ(actual.GetTensorTypeAndShapeInfo().GetShape(), expected.shape());
  for (int64_t i = 0; i < expected.count(); ++i) {
    ASSERT_EQ(actual.GetTensorData<float>()[i], expected.get_float(i)) << "at " << i;
  }
}

// ONNX Runtime makes these calls only for a session with several streams.
void order_two_streams(Ort::ConstEpDevice device) {
  Ort::SyncStream first = device.CreateSyncStream();
  Ort::SyncStream second = device.CreateSyncStream();
  auto* stream = const_cast<OrtSyncStreamImpl*>(Ort::GetEpApi().SyncStream_GetImpl(first));
  OrtSyncNotificationImpl* made = nullptr;
  Ort::ThrowOnError(stream->CreateNotification(stream, &made));
  const std::shared_ptr<OrtSyncNotificationImpl> notification(made, made->Release);
  Ort::ThrowOnError(made->Activate(made));
  Ort::ThrowOnError(made->WaitOnDevice(made, second));
  Ort::ThrowOnError(made->WaitOnHost(made));
}

}  // namespace

const OrtApiBase& host() {
  const char* path = std::getenv("LISSOM_TEST_HOST");
  if (path == nullptr) throw std::runtime_error("LISSOM_TEST_HOST must name libonnxruntime");
  static const OrtApiBase& base = [&]() -> const OrtApiBase& {
    setenv("ORT_DISABLE_TELEMETRY", "1", 1);
    setenv("LISSOM_CACHE_MB", "0", 1);
    return open_host(path);
  }();
  return base;
}

Ort::Env& env() {
  host();
  const auto hear = [](void*, OrtLoggingLevel, const char*, const char*, const char*,
                       const char* message) {
    if (on_log) on_log(message);
  };
  static Ort::Env only(ORT_LOGGING_LEVEL_INFO, "test", hear, nullptr);
  return only;
}

PluginTest::~PluginTest() {
  on_log = nullptr;
  fake_cuda::machine() = {};
  EXPECT_FALSE(fake_cuda::has_current_context());
}

Registration::Registration(const char* library) : env_(env()) {
  env().RegisterExecutionProviderLibrary(kName, library);
}

Registration::~Registration() {
  const Ort::Status status(Ort::GetApi().UnregisterExecutionProviderLibrary(env_, kName));
  EXPECT_TRUE(status.IsOK());
}

Ort::Session open_session(const std::string& model, std::string_view device,
                          const Entries& options) {
  Ort::SessionOptions session;
  session.SetIntraOpNumThreads(1);
  session.AppendExecutionProvider_V2(env(), {lissom_device(env(), device)}, options);
  return {env(), model.data(), model.size(), session};
}

std::string model_to_compile() {
  return encode({.inputs = {rows_of_four("x")},
                 .nodes = {{"abs", "", "Abs", {"x"}, {"a"}}, {"neg", "", "Neg", {"a"}, {"y"}}}},
                {rows_of_four("y")});
}

std::string model_for_gpu(bool has_host_nodes) {
  const runtime::Program program = runtime::example(DeviceKind::Cuda);

  const onnx::Node context = {"context",
                              "com.microsoft",
                              "EPContext",
                              {"in", "picks"},
                              {"out", "picked"},
                              {{"source", std::string("LissomExecutionProvider")},
                               {"ep_cache_context", runtime::bytes_of_programs({&program, 1})}}};
  onnx::Graph graph = {
      .inputs = {rows_of_four("x"), {"picks", DType::I64, {{std::string("m")}}}},
      .nodes = {{"before", "", "Neg", {"x"}, {"in"}},
                context,
                {"after", "", "Neg", {"out"}, {"shifted"}}},
  };
  if (!has_host_nodes) {
    graph.nodes = {context};
    graph.nodes[0].inputs[0] = "x";
    graph.nodes[0].outputs[0] = "shifted";
    return encode(std::move(graph), {rows_of_four("shifted"), rows_of_four("picked", "m")});
  }
  // Only as an output can the value get a type, which ONNX Runtime cannot infer.
  return encode(std::move(graph),
                {rows_of_four("shifted"), rows_of_four("picked", "m"), rows_of_four("out")});
}

void check_compiled(Ort::Session& session, int64_t rows) {
  runtime::Case given(rows, {});
  const Ort::Value x = wrap(given.x);
  const std::array<const char*, 2> names = {"x", "y"};
  expect_equal(session.Run(Ort::RunOptions(), names.data(), &x, 1, &names[1], 1).at(0),
               negated(given.x));
}

void check_on_gpu(Ort::Session& session, bool has_host_nodes, int64_t rows,
                  const std::vector<int64_t>& picks) {
  runtime::Case given(rows, picks, static_cast<float>(rows));
  Tensor x = has_host_nodes ? negated(given.x) : given.x;
  const std::array inputs = {wrap(x), wrap(given.picks)};
  const std::array<const char*, 4> names = {"x", "picks", "shifted", "picked"};
  const auto outputs = session.Run(Ort::RunOptions(), names.data(), inputs.data(), 2, &names[2], 2);
  const std::vector<Tensor> expected = given.expected();
  expect_equal(outputs[0], has_host_nodes ? negated(expected[0]) : expected[0]);
  expect_equal(outputs[1], expected[1]);
}

void use_everything(const char* library) {
  const Registration registration(library);
  Ort::Session on_cpu = open_session(model_to_compile(), "cpu");
  check_compiled(on_cpu, 3);
  Ort::Session on_gpu =
      open_session(model_for_gpu(true), "cuda:0", {{"op_types_to_exclude", "Neg"}});
  check_on_gpu(on_gpu, true, 3, {2, 0});

  const Ort::ConstEpDevice gpu = lissom_device(env(), "cuda:0");
  order_two_streams(gpu);
  env().GetSharedAllocator(gpu.GetMemoryInfo(OrtDeviceMemoryType_HOST_ACCESSIBLE)).GetAllocation(8);
}

}  // namespace lissom::ort
