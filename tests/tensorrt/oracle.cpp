#include "oracle.h"

#include <dlfcn.h>

#include <cstdlib>
#include <numeric>

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

namespace trt_double {
namespace {

Ort::Env* start() {
  const char* path = std::getenv("TENSORRT_DOUBLE_ONNXRUNTIME");
  void* library = path != nullptr ? dlopen(path, RTLD_LAZY | RTLD_LOCAL) : nullptr;
  rule(library != nullptr, "TENSORRT_DOUBLE_ONNXRUNTIME must name ONNX Runtime's library");
  const auto base = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(library, "OrtGetApiBase"));
  constexpr int kOldestInterface = 17;  // It has all that is called here.
  Ort::InitApi(base()->GetApi(kOldestInterface));
  auto* environment = new Ort::Env(ORT_LOGGING_LEVEL_FATAL, "double");
  environment->DisableTelemetryEvents();
  return environment;
}

std::shared_ptr<Ort::Session> open_session(std::string_view onnx) {
  static const Ort::Env* const never_deleted = start();
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  options.SetGraphOptimizationLevel(ORT_DISABLE_ALL);
  return std::make_shared<Ort::Session>(*never_deleted, onnx.data(), onnx.size(), options);
}

std::vector<HostTensor> run(Ort::Session& session, const std::vector<Port>& ports,
                            std::vector<HostTensor>& inputs) {
  const auto host = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  std::vector<const char*> names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(port.name.c_str());
  std::vector<Ort::Value> values;
  values.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    auto& [shape, bytes] = inputs[i];
    const auto type = static_cast<ONNXTensorElementDataType>(ports[i].onnx_type);
    values.push_back(Ort::Value::CreateTensor(host, bytes.data(), bytes.size(), shape.data(),
                                              shape.size(), type));
  }
  const size_t count = inputs.size();
  std::vector<HostTensor> outputs;
  for (const Ort::Value& result : session.Run({}, names.data(), values.data(), count,
                                              names.data() + count, ports.size() - count)) {
    const Numbers shape = result.GetTensorTypeAndShapeInfo().GetShape();
    const auto* first = static_cast<const char*>(result.GetTensorRawData());
    const int64_t bytes = count_of(shape) * ports[count + outputs.size()].element_bytes();
    outputs.push_back({shape, {first, first + bytes}});
  }
  return outputs;
}

}  // namespace

int64_t count_of(const Numbers& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

Oracle make_oracle(std::string_view onnx, const std::vector<Port>& ports) {
  return [session = open_session(onnx), ports](std::vector<HostTensor> inputs) {
    return run(*session, ports, inputs);
  };
}

}  // namespace trt_double
