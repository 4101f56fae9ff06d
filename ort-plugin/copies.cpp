#include "copies.h"

#include "base/error.h"

namespace lissom::ort {
namespace {

void copy_tensor(Gpu& gpu, Ort::ConstValue from, Ort::UnownedValue to, cuda::Handle stream) {
  const size_t bytes = from.GetTensorSizeInBytes();
  if (bytes != to.GetTensorSizeInBytes()) {
    fail("cannot copy a tensor of {} bytes to one of {}", bytes, to.GetTensorSizeInBytes());
  }
  gpu.copy(to.GetTensorMutableRawData(), from.GetTensorRawData(), bytes, stream);
}

class CopyKernel : public Callbacks<OrtKernelImpl> {
 public:
  explicit CopyKernel(Gpu& gpu) : gpu_(gpu) {
    serve<"OrtKernelImpl::Compute", &CopyKernel::compute>(Compute);
    serve<"OrtKernelImpl::Release", &CopyKernel::release>(Release);
  }

  static OrtStatus* create(void* gpu, const OrtKernelInfo* /*info*/, OrtKernelImpl** made) {
    return guard<OrtStatus*>("OrtKernelCreateFunc",
                             [&] { *made = new CopyKernel(*static_cast<Gpu*>(gpu)); });
  }

 private:
  // It waits, since ONNX Runtime's next node may read or overwrite the host's tensor.
  void compute(OrtKernelContext* context) {
    const Ort::KernelContext call(context);
    const Ort::ConstValue from = call.GetInput(0);
    cuda::Handle stream = call.GetGPUComputeStream();
    copy_tensor(gpu_, from, call.GetOutput(0, from.GetTensorTypeAndShapeInfo().GetShape()), stream);
    gpu_.wait(stream);
  }

  void release() { delete this; }

  Gpu& gpu_;
};

// All that this host has tensors of, but strings.
std::vector<const OrtDataType*> tensor_types() {
  constexpr int kMostTypes = 32;
  std::vector<const OrtDataType*> types;
  for (int number = 1; number < kMostTypes; ++number) {
    const auto element = static_cast<ONNXTensorElementDataType>(number);
    const OrtDataType* type = nullptr;
    const Ort::Status status(Ort::GetEpApi().GetTensorDataType(element, &type));
    if (status.IsOK() && element != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) types.push_back(type);
  }
  return types;
}

}  // namespace

DataTransfer::DataTransfer(const Gpus& gpus) : gpus_(gpus) {
  serve<"OrtDataTransferImpl::CanCopy", &DataTransfer::can_copy>(CanCopy);
  serve<"OrtDataTransferImpl::CopyTensors", &DataTransfer::copy>(CopyTensors);
  serve<"OrtDataTransferImpl::Release", &DataTransfer::release>(Release);
}

Gpu* DataTransfer::gpu_between(const OrtMemoryDevice* from, const OrtMemoryDevice* to) const {
  Gpu* gpu = nullptr;
  for (const OrtMemoryDevice* memory : {from, to}) {
    if (Ort::GetEpApi().MemoryDevice_GetDeviceType(memory) == OrtMemoryInfoDeviceType_CPU) continue;
    const int ordinal = ordinal_of(memory);
    if (ordinal < 0 || ordinal >= std::ssize(gpus_)) return nullptr;
    gpu = gpus_[ordinal].get();
  }
  return gpu;
}

bool DataTransfer::can_copy(const OrtMemoryDevice* from, const OrtMemoryDevice* to) const {
  return gpu_between(from, to) != nullptr;
}

void DataTransfer::copy(const OrtValue** from, OrtValue** to, OrtSyncStream** streams,
                        size_t count) const {
  const OrtEpApi& api = Ort::GetEpApi();
  for (size_t i = 0; i < count; ++i) {
    Gpu* gpu = gpu_between(api.Value_GetMemoryDevice(from[i]), api.Value_GetMemoryDevice(to[i]));
    if (gpu == nullptr) fail("Lissom copies only between the host and the GPUs that CUDA sees");
    const bool has_stream = streams != nullptr && streams[i] != nullptr;
    copy_tensor(*gpu, Ort::ConstValue(from[i]), Ort::UnownedValue(to[i]),
                has_stream ? Ort::GetApi().SyncStream_GetHandle(streams[i]) : nullptr);
  }
}

Ort::KernelRegistry make_copy_kernels(Gpu& gpu) {
  const std::vector<const OrtDataType*> types = tensor_types();
  Ort::KernelRegistry registry;
  for (const bool is_upload : {true, false}) {
    Ort::KernelDefBuilder kernel;
    kernel.SetOperatorType(is_upload ? "MemcpyFromHost" : "MemcpyToHost")
        .SetDomain("")
        .SetSinceVersion(1, 1)
        .SetExecutionProvider(kProviderName)
        .AddTypeConstraint("T", types);
    if (is_upload) kernel.SetInputMemType(0, OrtMemTypeCPUInput);
    if (!is_upload) kernel.SetOutputMemType(0, OrtMemTypeCPUOutput);
    Ort::ThrowOnError(registry.AddKernel(kernel.Build(), CopyKernel::create, &gpu));
  }
  return registry;
}

}  // namespace lissom::ort
