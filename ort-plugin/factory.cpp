#include "factory.h"

#include <algorithm>

#include "base/error.h"
#include "copies.h"
#include "provider.h"
#include "stream.h"

namespace lissom::ort {
namespace {

// In the metadata of each device that we offer: what the option of that name would call it.
constexpr const char* kDeviceKey = "device";

std::string name_of(const Gpu& gpu) { return str("cuda:{}", gpu.ordinal); }

// Neither ONNX Runtime's order nor its device id says anything of CUDA's ordinal.
bool is_same(const Gpu& gpu, Ort::ConstHardwareDevice hardware) {
  if (hardware.Type() != OrtHardwareDeviceType_GPU || hardware.VendorId() != kNvidia) return false;
  const char* bus_id = hardware.Metadata().GetValue("pci_bus_id");
  return bus_id != nullptr && gpu.has_bus_id(bus_id);
}

}  // namespace

void Factory::ReleaseDevice::operator()(OrtHardwareDevice* device) const {
  Ort::GetEpApi().ReleaseHardwareDevice(device);
}

Factory::Factory(Gpus gpus) : gpus_(std::move(gpus)) {
  serve<"OrtEpFactory::GetName", &Factory::name>(GetName);
  serve<"OrtEpFactory::GetVendor", &Factory::vendor>(GetVendor);
  serve<"OrtEpFactory::GetVendorId", &Factory::vendor_id>(GetVendorId);
  serve<"OrtEpFactory::GetVersion", &Factory::version>(GetVersion);
  serve<"OrtEpFactory::GetSupportedDevices", &Factory::offer_devices>(GetSupportedDevices);
  serve<"OrtEpFactory::CreateEp", &Factory::make_provider>(CreateEp);
  serve<"OrtEpFactory::ReleaseEp", &Factory::release_provider>(ReleaseEp);
  serve<"OrtEpFactory::CreateAllocator", &Factory::find_allocator>(CreateAllocator);
  serve<"OrtEpFactory::ReleaseAllocator", &Factory::release_allocator>(ReleaseAllocator);
  serve<"OrtEpFactory::CreateDataTransfer", &Factory::make_data_transfer>(CreateDataTransfer);
  serve<"OrtEpFactory::IsStreamAware", &Factory::has_gpus>(IsStreamAware);
  serve<"OrtEpFactory::CreateSyncStreamForDevice", &Factory::make_stream>(
      CreateSyncStreamForDevice);
}

void Factory::free_memory() {
  for (const auto& gpu : gpus_) {
    gpu->memory.trim();
    gpu->pinned_memory.trim();
  }
}

void Factory::offer_devices(const OrtHardwareDevice* const* listed, size_t listed_count,
                            OrtEpDevice** offered, size_t room, size_t* count) {
  std::vector<Ort::EpDevice> devices;
  if (!has_gpus()) devices.push_back(offer_cpu({listed, listed_count}));
  std::vector unmatched(listed, listed + listed_count);
  for (const auto& gpu : gpus_) devices.push_back(offer_gpu(*gpu, unmatched));
  if (devices.size() > room) {
    log(ORT_LOGGING_LEVEL_WARNING,
        str("ONNX Runtime has room for {} of the {} GPUs; choose them with CUDA_VISIBLE_DEVICES",
            room, devices.size())
            .c_str());
  }
  *count = std::min(room, devices.size());
  for (size_t i = 0; i < *count; ++i) offered[i] = devices[i].release();
}

Ort::EpDevice Factory::offer_cpu(Listed listed) {
  const Ort::KeyValuePairs none;
  const auto cpu =
      std::ranges::find(listed, OrtHardwareDeviceType_CPU, Ort::GetApi().HardwareDevice_Type);
  return offer(cpu != listed.end() ? *cpu : make_hardware(OrtHardwareDeviceType_CPU, 0, "", none),
               "cpu", none);
}

// ONNX Runtime misses GPUs in many containers, and lists one for all the MIG slices of a card.
Ort::EpDevice Factory::offer_gpu(const Gpu& gpu, std::vector<const OrtHardwareDevice*>& unmatched) {
  const auto found = std::ranges::find_if(
      unmatched, [&](const auto* one) { return is_same(gpu, Ort::ConstHardwareDevice(one)); });
  const OrtHardwareDevice* hardware = nullptr;
  if (found != unmatched.end()) {
    hardware = *found;
    unmatched.erase(found);
  } else {
    Ort::KeyValuePairs metadata;
    metadata.Add("pci_bus_id", gpu.bus_id.c_str());
    hardware = make_hardware(OrtHardwareDeviceType_GPU, kNvidia, "NVIDIA", metadata);
  }
  Ort::KeyValuePairs options;
  options.Add("device_id", std::to_string(gpu.ordinal).c_str());
  Ort::EpDevice device = offer(hardware, name_of(gpu), options);
  for (const Allocator* allocator : {&gpu.memory, &gpu.pinned_memory}) {
    Ort::ThrowOnError(Ort::GetEpApi().EpDevice_AddAllocatorInfo(device, allocator->info()));
  }
  return device;
}

Ort::EpDevice Factory::offer(const OrtHardwareDevice* hardware, const std::string& device,
                             const Ort::KeyValuePairs& options) {
  Ort::KeyValuePairs metadata;
  metadata.Add(kDeviceKey, device.c_str());
  Ort::ConstHardwareDevice described(hardware);
  return {*this, described, metadata.GetConst(), options.GetConst()};
}

const OrtHardwareDevice* Factory::make_hardware(OrtHardwareDeviceType type, uint32_t vendor_id,
                                                const char* vendor,
                                                const Ort::KeyValuePairs& metadata) {
  auto& owner = unlisted_.emplace_back();
  OrtHardwareDevice* made = nullptr;
  Ort::ThrowOnError(
      Ort::GetEpApi().CreateHardwareDevice(type, vendor_id, 0, vendor, metadata, &made));
  owner.reset(made);
  return made;
}

void Factory::make_provider(const OrtHardwareDevice* const* /*hardware*/,
                            const OrtKeyValuePairs* const* metadata, size_t count,
                            const OrtSessionOptions* options, const OrtLogger* logger,
                            OrtEp** made) {
  if (count != 1) fail("a session takes one of Lissom's devices, but is given {}", count);
  const char* device = Ort::ConstKeyValuePairs(metadata[0]).GetValue(kDeviceKey);
  const auto gpu = std::ranges::find_if(
      gpus_, [&](const auto& one) { return device != nullptr && name_of(*one) == device; });
  if (has_gpus() && gpu == gpus_.end()) fail("the device is none of those that Lissom offers");
  *made = new Provider(has_gpus() ? gpu->get() : nullptr, *options, logger);
}

void Factory::release_provider(OrtEp* provider) { delete static_cast<Provider*>(provider); }

Gpu& Factory::gpu_with(const OrtMemoryDevice* memory) const {
  const int ordinal = ordinal_of(memory);
  if (ordinal < 0 || ordinal >= std::ssize(gpus_)) fail("that memory is of no GPU that CUDA sees");
  return *gpus_[ordinal];
}

// Null stands for ONNX Runtime's own allocator.
void Factory::find_allocator(const OrtMemoryInfo* info, const OrtKeyValuePairs* /*options*/,
                             OrtAllocator** found) {
  *found = nullptr;
  if (!has_gpus() || info == nullptr) return;
  const OrtMemoryDevice* memory = Ort::GetEpApi().MemoryInfo_GetMemoryDevice(info);
  Gpu& gpu = gpu_with(memory);
  const OrtDeviceMemoryType type = Ort::GetEpApi().MemoryDevice_GetMemoryType(memory);
  *found = type == OrtDeviceMemoryType_DEFAULT ? &gpu.memory : &gpu.pinned_memory;
}

// It is shared, so it stays. But a session has ended, and its sizes may never come again.
void Factory::release_allocator(OrtAllocator* allocator) {
  if (allocator != nullptr) static_cast<Allocator*>(allocator)->trim();
}

void Factory::make_data_transfer(OrtDataTransferImpl** made) {
  *made = has_gpus() ? new DataTransfer(gpus_) : nullptr;
}

void Factory::make_stream(const OrtMemoryDevice* memory, const OrtKeyValuePairs* /*options*/,
                          OrtSyncStreamImpl** made) {
  *made = has_gpus() ? new Stream(gpu_with(memory), nullptr) : nullptr;
}

}  // namespace lissom::ort
