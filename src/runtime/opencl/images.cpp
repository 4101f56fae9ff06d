#include "runtime/opencl/images.h"

#include <algorithm>
#include <charconv>
#include <limits>

#include "base/environment.h"
#include "base/error.h"

namespace lissom::runtime::opencl {
namespace {

constexpr int kWidestTexel = 16;

// Every device that has images has these three formats.
cl_image_format format_of(const SizedTexture& texture) {
  if (texture.texel_bytes == 4) return {CL_RGBA, CL_UNSIGNED_INT8};
  if (texture.texel_bytes == 8) return {CL_RGBA, CL_UNSIGNED_INT16};
  return {CL_RGBA, CL_UNSIGNED_INT32};
}

cl_image_desc description_of(const SizedTexture& texture) {
  return {.image_type = CL_MEM_OBJECT_IMAGE2D_ARRAY,
          .image_width = static_cast<size_t>(texture.size[0]),
          .image_height = static_cast<size_t>(texture.size[1]),
          .image_depth = 1,
          .image_array_size = static_cast<size_t>(texture.size[2])};
}

Owned<cl_mem> make_view(const Gpu& gpu, const SizedTexture& texture, const ImageRules& rules,
                        cl_mem buffer) {
  const cl_image_format format = format_of(texture);
  cl_image_desc description = description_of(texture);
  description.image_row_pitch = rules.row_bytes(texture);
  description.image_slice_pitch = description.image_row_pitch * description.image_height;
  description.buffer = buffer;
  return make(str("see a buffer as an image of {} texels", texture.size), api().clCreateImage,
              gpu.context(), CL_MEM_READ_WRITE, &format, &description, nullptr);
}

// The first extension promises arrays of images over buffers. The second promises only single
// images, and some drivers allow more, so the device is asked to make one.
bool can_make_views(cl_device_id device, const ImageRules& rules) {
  const std::string extensions = text_of(api().clGetDeviceInfo, device, CL_DEVICE_EXTENSIONS);
  const auto has = [&](const char* name) { return extensions.find(name) != std::string::npos; };
  if (!has("cl_ext_image_from_buffer") && !has("cl_khr_image2d_from_buffer")) return false;
  const Gpu& gpu = Gpu::open(device);
  const SizedTexture sample = {kWidestTexel, {2, 2, 2}};
  try {
    const auto buffer = make("allocate", api().clCreateBuffer, gpu.context(), CL_MEM_READ_WRITE,
                             4 * rules.row_bytes(sample), nullptr);
    return make_view(gpu, sample, rules, buffer.get()) != nullptr;
  } catch (const Error&) {
    return false;
  }
}

int64_t forced_limit() {
  const std::string value = environment("LISSOM_IMAGE_LIMIT");
  const std::string_view text = value;
  if (text.empty()) return std::numeric_limits<int64_t>::max();
  int64_t limit = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), limit);
  if (error != std::errc() || end != text.end() || limit < 1) {
    fail("LISSOM_IMAGE_LIMIT must be a count of texels, at least 1, not \"{}\"", text);
  }
  return limit;
}

int64_t texels_in(const SizedTexture& texture) {
  return texture.size[0] * texture.size[1] * texture.size[2];
}

}  // namespace

ImageRules image_rules(cl_device_id device) {
  if (number_of<cl_bool>(device, CL_DEVICE_IMAGE_SUPPORT) == CL_FALSE) return {};
  const auto most = [&](cl_device_info which) {
    return std::min(forced_limit(), static_cast<int64_t>(number_of<size_t>(device, which)));
  };
  const auto count = [&](cl_device_info which) {
    return std::max(1, static_cast<int>(number_of<cl_uint>(device, which)));
  };
  ImageRules rules = {
      .largest = {most(CL_DEVICE_IMAGE2D_MAX_WIDTH), most(CL_DEVICE_IMAGE2D_MAX_HEIGHT),
                  most(CL_DEVICE_IMAGE_MAX_ARRAY_SIZE)},
      .row_texels = count(CL_DEVICE_IMAGE_PITCH_ALIGNMENT),
      .start_bytes = std::max(count(CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8,
                              count(CL_DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT) * kWidestTexel)};
  rules.shares_memory = can_make_views(device, rules);
  return rules;
}

Owned<cl_mem> make_image(const Gpu& gpu, const SizedTexture& texture, const void* texels) {
  const cl_image_format format = format_of(texture);
  const cl_image_desc description = description_of(texture);
  const cl_mem_flags flags =
      texels != nullptr ? CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE;
  return make(str("make an image of {} texels", texture.size), api().clCreateImage, gpu.context(),
              flags, &format, &description, const_cast<void*>(texels));
}

cl_mem ImagePool::take(const SizedTexture& texture, const Location& place) {
  Entry* best = nullptr;
  for (Entry& entry : entries_) {
    if (!serves(entry, texture, place)) continue;
    if (best == nullptr || texels_in(entry.texture) < texels_in(best->texture)) best = &entry;
  }
  if (best == nullptr) best = &entries_.emplace_back(new_entry(texture, place));
  best->is_taken = best->was_used = true;
  return best->image.get();
}

bool ImagePool::serves(const Entry& entry, const SizedTexture& texture,
                       const Location& place) const {
  if (entry.is_taken || entry.texture.texel_bytes != texture.texel_bytes) return false;
  if (!rules_.shares_memory) return ImageRules{entry.texture.size}.admits(texture.size);
  return entry.texture.size == texture.size && entry.place.buffer == place.buffer &&
         entry.place.offset == place.offset;
}

ImagePool::Entry ImagePool::new_entry(const SizedTexture& texture, const Location& place) const {
  if (!rules_.shares_memory) return {.texture = texture, .image = make_image(gpu_, texture)};
  const int64_t step = rules_.start_bytes;
  const cl_buffer_region region = {static_cast<size_t>((place.offset + step - 1) / step * step),
                                   static_cast<size_t>(rules_.arena_bytes(texture) - step)};
  Owned<cl_mem> part = make("take a part of the arena", api().clCreateSubBuffer, place.buffer,
                            CL_MEM_READ_WRITE, CL_BUFFER_CREATE_TYPE_REGION, &region);
  Owned<cl_mem> image = make_view(gpu_, texture, rules_, part.get());
  return {texture, place, std::move(part), std::move(image)};
}

void ImagePool::give_back(cl_mem image) {
  for (Entry& entry : entries_) entry.is_taken &= entry.image.get() != image;
}

void ImagePool::give_back_all() {
  for (Entry& entry : entries_) entry.is_taken = false;
}

void ImagePool::trim() {
  std::erase_if(entries_, [](const Entry& entry) { return !entry.was_used; });
  for (Entry& entry : entries_) entry.was_used = false;
}

}  // namespace lissom::runtime::opencl
