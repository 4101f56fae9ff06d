// How the runtime calls another library for a region of a model. The library's own context, such as
// CUDA's, is current during every call here but destructors.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "base/file.h"
#include "runtime/devices.h"

namespace lissom::runtime::libraries {

// A dense, row-major array on the device.
struct Array {
  std::string name;
  DType dtype = DType::F32;
  std::vector<int64_t> shape;
};

// An input of the type i64[1] whose value decides shapes. The library reads it on the host.
struct Size {
  std::string name;
  int64_t value = 0;
};

struct Arguments {
  int profile = 0;  // The first of the region's that holds these shapes and sizes.
  std::vector<Array> inputs;
  std::vector<Array> outputs;
  std::vector<Size> sizes;
};

// A region at one set of shapes, for one context, and so for one thread at a time.
class Call {
 public:
  virtual ~Call() = default;

  virtual int64_t scratch_bytes() const = 0;
  // Whether enqueue() may be captured into a CUDA graph, once it has run outside one.
  virtual bool can_be_captured() const = 0;
  // `arrays` are the inputs and then the outputs. They and the scratch memory are never null, and
  // are aligned to kPlacementAlignment. On a CPU the stream is null, and the work is done at once.
  // Throws an Error, which fails the run.
  virtual void enqueue(std::span<void* const> arrays, void* scratch, void* stream) = 0;
};

// A region on a device. Threads share it, and it outlives its Calls.
class Region {
 public:
  virtual ~Region() = default;

  // After an Error, our own kernels run these shapes.
  virtual std::unique_ptr<Call> prepare(const Arguments& arguments) const = 0;
};

// Each takes the bytes that its back end built. After an Error, our own kernels run the region.
std::unique_ptr<Region> load_tensorrt(const SharedBytes& bytes, const DeviceInfo& device);
std::unique_ptr<Region> load_cublas(const SharedBytes& bytes, const DeviceInfo& device);

}  // namespace lissom::runtime::libraries
