#include "runtime/opencl/device.h"

#include "base/error.h"
#include "base/words.h"
#include "runtime/cpu_part.h"
#include "runtime/opencl/images.h"
#include "runtime/opencl/peaks.h"
#include "runtime/opencl/queue.h"

namespace lissom::runtime::opencl {
namespace {

struct Found {
  cl_platform_id platform;
  cl_device_id device;
};

// Calls a function whose last three parameters ask for a list. To have none is an error in OpenCL.
template <class Item, class Function, class... Arguments>
std::vector<Item> list_of(Function query, Arguments... arguments) {
  cl_uint count = 0;
  if (query(arguments..., 0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<Item> items(count);
  check(query(arguments..., count, items.data(), nullptr), "list the devices");
  return items;
}

std::vector<Found> search() {
  std::vector<Found> all;
  for (cl_platform_id platform : list_of<cl_platform_id>(api().clGetPlatformIDs)) {
    for (cl_device_id device :
         list_of<cl_device_id>(api().clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL)) {
      all.push_back({platform, device});
    }
  }
  std::stable_partition(all.begin(), all.end(), [](const Found& found) {
    return (number_of<cl_device_type>(found.device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
  });
  return all;
}

const std::vector<Found>& all_devices() {
  static const std::vector<Found> all = search();
  return all;
}

const Found& device_at(int index) {
  const int64_t present = std::ssize(all_devices());
  if (index < 0 || index >= present) fail("OpenCL sees {}", counted(present, "device"));
  return all_devices()[index];
}

SizedTexture size_of_constant(const Texture& texture, const ImageRules& rules) {
  ImageSize size{};
  std::ranges::transform(texture.size, size.begin(), &Dim::value);
  return {texture.texel_bytes, size, rules.admits(size)};
}

class OpenClDevice final : public Device {
 public:
  OpenClDevice(Program loaded, DeviceInfo found, const LoadOptions& chosen)
      : Device(std::move(loaded), std::move(found), chosen),
        gpu_(Gpu::open(device_at(info.index).device)),
        queue_(gpu_.make_queue()),
        kernels_(gpu_, program, options) {
    for (const SharedBytes& constant : constants_for_gpu(program)) {
      addresses_.push_back(upload(static_cast<int>(addresses_.size()), constant));
    }
  }

  std::span<const void* const> constants() const override { return addresses_; }
  std::unique_ptr<Queue> make_queue() const override {
    return opencl::make_queue(*this, gpu_, kernels_, images_);
  }

  std::shared_ptr<void> allocate(int64_t bytes, Stream /*stream*/) const override {
    return gpu_.allocate(bytes);
  }

  void copy(void* to, const void* from, int64_t bytes, Stream /*stream*/) const override {
    gpu_.copy(queue_.get(), to, from, bytes);
    check(api().clFinish(queue_.get()), "finish a copy");
  }

  Peaks peaks(int64_t working_bytes) const override { return measure_peaks(gpu_, working_bytes); }

 private:
  // An image has no address.
  const void* upload(int number, const SharedBytes& constant) {
    if (constant.size == 0) return nullptr;
    if (program.constant_textures.contains(number)) {
      const SizedTexture texture =
          size_of_constant(program.constant_textures.at(number), info.images);
      if (texture.is_image) {
        images_[number] = make_image(gpu_, texture, constant.data.get());
        return nullptr;
      }
    }
    return buffers_.emplace_back(gpu_.allocate(std::ssize(constant.text()), constant.data.get()))
        .get();
  }

  Gpu& gpu_;
  Owned<cl_command_queue> queue_;
  Kernels kernels_;
  std::vector<std::shared_ptr<void>> buffers_;
  ConstantImages images_;
  std::vector<const void*> addresses_;
};

}  // namespace

int count() {
  try {
    return static_cast<int>(all_devices().size());
  } catch (const Error&) {
    return 0;
  }
}

DeviceInfo describe(int index) {
  const auto [platform, device] = device_at(index);
  const std::string name = text_of(api().clGetDeviceInfo, device, CL_DEVICE_NAME);
  const ImageRules images = image_rules(device);
  const bool has_images = images.largest[0] > 0;
  return {
      .kind = DeviceKind::OpenCl,
      .index = index,
      .name = str("{} ({})", name, text_of(api().clGetPlatformInfo, platform, CL_PLATFORM_NAME)),
      .target = has_images && name.find("Adreno") != std::string::npos ? "adreno" : "opencl",
      .architecture = has_images ? 2 : 1,
      .processors = static_cast<int>(number_of<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS)),
      .memory_bytes = static_cast<int64_t>(number_of<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE)),
      .images = images};
}

std::shared_ptr<const Device> load(Program program, DeviceInfo info, const LoadOptions& options) {
  return std::make_shared<OpenClDevice>(std::move(program), std::move(info), options);
}

}  // namespace lissom::runtime::opencl
