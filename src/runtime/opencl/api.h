// The functions of OpenCL 1.2 that Lissom calls, found in the system's library when first needed.
#pragma once

#define CL_TARGET_OPENCL_VERSION 200  // For the names of the alignments of images.
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#include <memory>
#include <string>
#include <type_traits>

namespace lissom::runtime::opencl {

// Throws an Error if the library or the function is missing.
void* find_symbol(const char* name);

// NOLINTBEGIN(bugprone-macro-parentheses)
#define LISSOM_OPENCL(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(find_symbol(#name))
// NOLINTEND(bugprone-macro-parentheses)

struct Api {
  LISSOM_OPENCL(clGetPlatformIDs);
  LISSOM_OPENCL(clGetPlatformInfo);
  LISSOM_OPENCL(clGetDeviceIDs);
  LISSOM_OPENCL(clGetDeviceInfo);
  LISSOM_OPENCL(clCreateContext);
  LISSOM_OPENCL(clCreateCommandQueue);
  LISSOM_OPENCL(clReleaseCommandQueue);
  LISSOM_OPENCL(clFinish);

  LISSOM_OPENCL(clCreateBuffer);
  LISSOM_OPENCL(clCreateSubBuffer);
  LISSOM_OPENCL(clCreateImage);
  LISSOM_OPENCL(clReleaseMemObject);
  LISSOM_OPENCL(clEnqueueReadBuffer);
  LISSOM_OPENCL(clEnqueueWriteBuffer);
  LISSOM_OPENCL(clEnqueueCopyBuffer);
  LISSOM_OPENCL(clEnqueueFillBuffer);
  LISSOM_OPENCL(clEnqueueFillImage);

  LISSOM_OPENCL(clCreateProgramWithSource);
  LISSOM_OPENCL(clCreateProgramWithBinary);
  LISSOM_OPENCL(clBuildProgram);
  LISSOM_OPENCL(clGetProgramInfo);
  LISSOM_OPENCL(clGetProgramBuildInfo);
  LISSOM_OPENCL(clReleaseProgram);
  LISSOM_OPENCL(clCreateKernel);
  LISSOM_OPENCL(clSetKernelArg);
  LISSOM_OPENCL(clEnqueueNDRangeKernel);
  LISSOM_OPENCL(clReleaseKernel);
  LISSOM_OPENCL(clGetEventProfilingInfo);
  LISSOM_OPENCL(clReleaseEvent);
};

#undef LISSOM_OPENCL

const Api& api();

// Throws an Error that says what could not be done, unless the status is CL_SUCCESS.
void check(cl_int status, std::string_view action);

struct Release {
  void operator()(cl_command_queue queue) const { api().clReleaseCommandQueue(queue); }
  void operator()(cl_mem memory) const { api().clReleaseMemObject(memory); }
  void operator()(cl_program program) const { api().clReleaseProgram(program); }
  void operator()(cl_kernel kernel) const { api().clReleaseKernel(kernel); }
  void operator()(cl_event event) const { api().clReleaseEvent(event); }
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

// Calls a function whose last parameter takes its status.
template <class Function, class... Arguments>
auto make(std::string_view action, Function create, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  auto* handle = create(arguments..., &status);
  check(status, action);
  return Owned<decltype(handle)>(handle);
}

// Calls a function whose last three parameters ask for a text.
template <class Function, class... Arguments>
std::string text_of(Function query, Arguments... arguments) {
  size_t size = 0;
  check(query(arguments..., 0, nullptr, &size), "answer a query");
  std::string text(size, '\0');
  check(query(arguments..., size, text.data(), nullptr), "answer a query");
  return text.substr(0, text.find('\0'));
}

// Zero if the device does not know the question.
template <class T>
T number_of(cl_device_id device, cl_device_info which) {
  T value = 0;
  api().clGetDeviceInfo(device, which, sizeof value, &value, nullptr);
  return value;
}

}  // namespace lissom::runtime::opencl
