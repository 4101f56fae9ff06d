// Gives PoCL the extension cl_ext_image_from_buffer, with alignments that are hard to meet by
// chance. PoCL's buffers are the host's memory, so an image can be laid over a mapped one.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

#include <algorithm>
#include <cstring>
#include <string>

namespace {

constexpr cl_uint kRowTexels = 32;
constexpr cl_uint kStartTexels = 64;

const cl_icd_dispatch* driver = nullptr;

cl_int answer(const void* value, size_t bytes, size_t room, void* to, size_t* needed) {
  if (needed != nullptr) *needed = bytes;
  if (to != nullptr && room < bytes) return CL_INVALID_VALUE;
  if (to != nullptr) std::memcpy(to, value, bytes);
  return CL_SUCCESS;
}

cl_int describe(cl_device_id device, cl_device_info which, size_t room, void* to, size_t* needed) {
  const std::string extensions = "cl_khr_fp64 cl_ext_image_from_buffer";
  switch (which) {
    case CL_DEVICE_EXTENSIONS:
      return answer(extensions.c_str(), extensions.size() + 1, room, to, needed);
    case CL_DEVICE_IMAGE_PITCH_ALIGNMENT:
      return answer(&kRowTexels, sizeof kRowTexels, room, to, needed);
    case CL_DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT:
      return answer(&kStartTexels, sizeof kStartTexels, room, to, needed);
    default: return driver->clGetDeviceInfo(device, which, room, to, needed);
  }
}

size_t number_of(cl_mem buffer, cl_mem_info which) {
  size_t value = 0;
  driver->clGetMemObjectInfo(buffer, which, sizeof value, &value, nullptr);
  return value;
}

bool is_allowed(const cl_image_format& format, const cl_image_desc& image) {
  const cl_channel_type type = format.image_channel_data_type;
  const size_t texel = type == CL_UNSIGNED_INT8 ? 4 : type == CL_UNSIGNED_INT16 ? 8 : 16;
  return image.image_row_pitch >= image.image_width * texel &&
         image.image_row_pitch % (kRowTexels * texel) == 0 &&
         image.image_slice_pitch >= image.image_row_pitch * image.image_height &&
         image.image_slice_pitch * image.image_array_size <= number_of(image.buffer, CL_MEM_SIZE) &&
         number_of(image.buffer, CL_MEM_OFFSET) % (kStartTexels * texel) == 0;
}

void* address_of(cl_context context, cl_mem buffer) {
  cl_device_id device = nullptr;
  driver->clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof(cl_device_id),
                           static_cast<void*>(&device), nullptr);
  cl_command_queue queue =
      driver->clCreateCommandQueueWithProperties(context, device, nullptr, nullptr);
  void* address = driver->clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ, 0, 1, 0, nullptr,
                                             nullptr, nullptr);
  driver->clEnqueueUnmapMemObject(queue, buffer, address, 0, nullptr, nullptr);
  driver->clFinish(queue);
  driver->clReleaseCommandQueue(queue);
  return address;
}

cl_mem make_image(cl_context context, cl_mem_flags flags, const cl_image_format* format,
                  const cl_image_desc* image, void* texels, cl_int* status) {
  if (image->buffer == nullptr)
    return driver->clCreateImage(context, flags, format, image, texels, status);
  if (!is_allowed(*format, *image)) {
    *status = CL_INVALID_IMAGE_DESCRIPTOR;
    return nullptr;
  }
  cl_image_desc own = *image;
  own.buffer = nullptr;
  return driver->clCreateImage(context, flags | CL_MEM_USE_HOST_PTR, format, &own,
                               address_of(context, image->buffer), status);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the loader looks for these names.
[[gnu::visibility("default")]] cl_int clGetLayerInfo(cl_layer_info param_name,
                                                     size_t param_value_size, void* param_value,
                                                     size_t* param_value_size_ret) {
  constexpr cl_layer_api_version kVersion = CL_LAYER_API_VERSION_100;
  if (param_name != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
  return answer(&kVersion, sizeof kVersion, param_value_size, param_value, param_value_size_ret);
}

[[gnu::visibility("default")]] cl_int clInitLayer(cl_uint num_entries,
                                                  const cl_icd_dispatch* target_dispatch,
                                                  cl_uint* num_entries_ret,
                                                  const cl_icd_dispatch** layer_dispatch_ret) {
  static cl_icd_dispatch own{};
  own.clGetDeviceInfo = describe;
  own.clCreateImage = make_image;
  driver = target_dispatch;
  *layer_dispatch_ret = &own;
  *num_entries_ret = std::min<cl_uint>(num_entries, sizeof own / sizeof(void*));
  return CL_SUCCESS;
}
// NOLINTEND(readability-identifier-naming)
