#include "gpu.h"

#include <dlfcn.h>

#include <array>
#include <charconv>

#include "base/error.h"

namespace lissom::ort {
namespace {

int device_at(int ordinal) {
  int device = 0;
  cuda::driver().get_device(&device, ordinal);
  return device;
}

std::string bus_id_of(int ordinal) {
  std::array<char, 32> text{};
  const cuda::Call<char*, int, int> ask("cuDeviceGetPCIBusId");
  ask(text.data(), text.size(), device_at(ordinal));
  return text.data();
}

// The domain, bus, device and function. Their widths and the case of their digits vary.
std::vector<unsigned> numbers_in(std::string_view bus_id) {
  std::vector<unsigned> numbers;
  while (!bus_id.empty()) {
    const auto parsed = std::from_chars(bus_id.begin(), bus_id.end(), numbers.emplace_back(), 16);
    if (parsed.ec != std::errc()) return {};
    bus_id.remove_prefix(std::min<size_t>(parsed.ptr - bus_id.begin() + 1, bus_id.size()));
  }
  return numbers;
}

// Empty if CUDA has started.
std::string why_cuda_is_absent() {
  constexpr int kStubLibrary = 34;
  constexpr int kNoDevice = 100;
  if (dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL) == nullptr) return "NVIDIA's driver is absent";
  const int result = cuda::Call<unsigned>("cuInit").result(0);
  if (result == kStubLibrary) return "NVIDIA's driver is only the toolkit's stub";
  if (result == kNoDevice) return "CUDA sees no GPU";
  cuda::check(result, "cuInit");
  return "";
}

}  // namespace

Gpu::Gpu(int ordinal) : ordinal(ordinal), bus_id(bus_id_of(ordinal)) {}

bool Gpu::has_bus_id(std::string_view text) const {
  const std::vector<unsigned> numbers = numbers_in(text);
  return !numbers.empty() && numbers == numbers_in(bus_id);
}

// As the runtime does, it never releases it.
cuda::Handle Gpu::context() {
  const std::scoped_lock lock(mutex_);
  if (context_ == nullptr) cuda::driver().retain_primary_context(&context_, device_at(ordinal));
  return context_;
}

void Gpu::copy(void* to, const void* from, size_t bytes, cuda::Handle stream) {
  if (bytes == 0) return;
  if (to == nullptr || from == nullptr) fail("a tensor of {} bytes has no memory", bytes);
  const cuda::Current current(context());
  cuda::driver().copy(to, from, bytes, stream);
  if (stream == nullptr) return cuda::driver().synchronize_stream(nullptr);
  backlog.note_queued(stream);
}

void Gpu::wait(cuda::Handle stream) {
  if (!backlog.is_busy(stream)) return;
  const Backlog::Time start = backlog.now();
  const cuda::Current current(context());
  cuda::driver().synchronize_stream(stream);
  backlog.note_done(stream, start);
}

Gpus find_gpus() {
  std::string absence = why_cuda_is_absent();
  int count = 0;
  if (absence.empty()) cuda::driver().count_devices(&count);
  if (count == 0) {
    if (absence.empty()) absence = "CUDA sees no GPU";
    log(ORT_LOGGING_LEVEL_INFO, str("{}, so Lissom offers only the CPU", absence).c_str());
  }
  Gpus gpus;
  for (int ordinal = 0; ordinal < count; ++ordinal) gpus.push_back(std::make_unique<Gpu>(ordinal));
  return gpus;
}

int ordinal_of(const OrtMemoryDevice* memory) {
  const OrtEpApi& api = Ort::GetEpApi();
  const bool is_ours = api.MemoryDevice_GetDeviceType(memory) == OrtMemoryInfoDeviceType_GPU &&
                       api.MemoryDevice_GetVendorId(memory) == kNvidia;
  return is_ours ? static_cast<int>(api.MemoryDevice_GetDeviceId(memory)) : -1;
}

bool is_on_a_gpu(const OrtValue* tensor) {
  const OrtEpApi& api = Ort::GetEpApi();
  const OrtMemoryDevice* memory = api.Value_GetMemoryDevice(tensor);
  return api.MemoryDevice_GetDeviceType(memory) == OrtMemoryInfoDeviceType_GPU &&
         api.MemoryDevice_GetMemoryType(memory) == OrtDeviceMemoryType_DEFAULT;
}

}  // namespace lissom::ort
