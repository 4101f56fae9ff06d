#include "runtime/opencl/api.h"

#include <dlfcn.h>

#include "base/error.h"

namespace lissom::runtime::opencl {
namespace {

// Android's has no version in its name.
void* library() {
  static void* const opened = [] {
    for (const char* name : {"libOpenCL.so.1", "libOpenCL.so"}) {
      if (void* handle = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return handle;
    }
    fail("cannot open the OpenCL library: {}", dlerror());
  }();
  return opened;
}

std::string_view meaning_of(cl_int status) {
  switch (status) {
    case CL_DEVICE_NOT_AVAILABLE: return "the device is not available";
    case CL_COMPILER_NOT_AVAILABLE: return "the driver has no compiler";
    case CL_MEM_OBJECT_ALLOCATION_FAILURE: return "the device is out of memory";
    case CL_OUT_OF_RESOURCES: return "the device is out of resources";
    case CL_OUT_OF_HOST_MEMORY: return "the host is out of memory";
    case CL_INVALID_BUFFER_SIZE: return "the device has no buffers of that size";
    case CL_INVALID_IMAGE_SIZE: return "the device has no images of that size";
    case CL_INVALID_WORK_GROUP_SIZE: return "the device has no work groups of that size";
    default: return "the driver refuses";
  }
}

}  // namespace

void* find_symbol(const char* name) {
  void* symbol = dlsym(library(), name);
  if (symbol == nullptr)
    fail("the OpenCL library lacks {}: it must be of OpenCL 1.2 or newer", name);
  return symbol;
}

const Api& api() {
  static const Api found;
  return found;
}

void check(cl_int status, std::string_view action) {
  if (status != CL_SUCCESS)
    fail("OpenCL cannot {}: {} (error {})", action, meaning_of(status), status);
}

}  // namespace lissom::runtime::opencl
