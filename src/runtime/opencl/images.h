// The images that hold textures. Their texels are raw bits, so one serves any element type.
#pragma once

#include <vector>

#include "runtime/opencl/gpu.h"
#include "runtime/texture.h"

namespace lissom::runtime::opencl {

// No size passes $LISSOM_IMAGE_LIMIT, if that is set.
ImageRules image_rules(cl_device_id device);

// With `texels`, kernels may only read it.
Owned<cl_mem> make_image(const Gpu& gpu, const SizedTexture& texture, const void* texels = nullptr);

// One queue's images for intermediate values. Where the device allows it, each is a view of the
// arena, whose bytes then serve buffers and images in turn. Elsewhere an image has its own memory,
// and a texture lies in a corner of any free one that is large enough.
class ImagePool {
 public:
  ImagePool(const Gpu& gpu, const ImageRules& rules) : gpu_(gpu), rules_(rules) {}

  // `place` is what the memory plan gave the texture.
  cl_mem take(const SizedTexture& texture, const Location& place);
  // Kernels that are queued after this may write it again.
  void give_back(cl_mem image);
  void give_back_all();
  // Frees those that were not taken since the last time.
  void trim();

 private:
  struct Entry {
    SizedTexture texture;
    Location place;
    Owned<cl_mem> part;  // Of the arena, if the image is a view.
    Owned<cl_mem> image;
    bool is_taken = false;
    bool was_used = false;
  };

  bool serves(const Entry& entry, const SizedTexture& texture, const Location& place) const;
  Entry new_entry(const SizedTexture& texture, const Location& place) const;

  const Gpu& gpu_;
  const ImageRules& rules_;
  std::vector<Entry> entries_;
};

}  // namespace lissom::runtime::opencl
