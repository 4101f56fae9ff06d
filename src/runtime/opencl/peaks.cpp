#include "runtime/opencl/peaks.h"

#include <algorithm>
#include <limits>

#include "base/stopwatch.h"
#include "runtime/opencl/kernels.h"

namespace lissom::runtime::opencl {
namespace {

// Sixteen sums in each thread hide the latency of one another.
constexpr const char* kProducts = R"(
__kernel void products(__global float16* out) {
  float16 sums = (float16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15) + get_global_id(0);
  for (int i = 0; i < 1024; ++i) sums = sums * 0.999f + 0.5f;
  out[get_global_id(0)] = sums;
})";
constexpr double kFlopsInThread = 2.0 * 16 * 1024;
constexpr int64_t kBytesInThread = 64;

template <class Work>
double shortest_time(cl_command_queue queue, const Work& work) {
  double shortest = std::numeric_limits<double>::infinity();
  for (int attempt = 0; attempt < 4; ++attempt) {
    const Stopwatch watch;
    work();
    check(api().clFinish(queue), "finish a measurement");
    shortest = std::min(shortest, watch.seconds());
  }
  return shortest;
}

double flops_per_second(const Gpu& gpu, cl_command_queue queue) {
  const size_t threads = size_t{8192} * number_of<cl_uint>(gpu.id(), CL_DEVICE_MAX_COMPUTE_UNITS);
  const Owned<cl_mem> out = make("allocate", api().clCreateBuffer, gpu.context(), CL_MEM_WRITE_ONLY,
                                 threads * kBytesInThread, nullptr);
  const Owned<cl_program> program = build(gpu, kProducts, {.cache = false});
  const Owned<cl_kernel> kernel =
      make("find a kernel", api().clCreateKernel, program.get(), "products");
  cl_mem argument = out.get();
  check(api().clSetKernelArg(kernel.get(), 0, sizeof(cl_mem), static_cast<const void*>(&argument)),
        "pass an argument to a kernel");
  const double seconds = shortest_time(queue, [&] {
    check(api().clEnqueueNDRangeKernel(queue, kernel.get(), 1, nullptr, &threads, nullptr, 0,
                                       nullptr, nullptr),
          "run a kernel");
  });
  return kFlopsInThread * static_cast<double>(threads) / seconds;
}

}  // namespace

Peaks measure_peaks(Gpu& gpu, int64_t working_bytes) {
  const Owned<cl_command_queue> queue = gpu.make_queue();
  const int64_t bytes = std::clamp<int64_t>(working_bytes, 16 << 20, 128 << 20);
  const std::shared_ptr<void> from = gpu.allocate(bytes);
  const std::shared_ptr<void> to = gpu.allocate(bytes);
  gpu.fill(queue.get(), from.get(), 1, bytes);
  const double seconds =
      shortest_time(queue.get(), [&] { gpu.copy(queue.get(), to.get(), from.get(), bytes); });
  const double flops = flops_per_second(gpu, queue.get());
  return {true, 2 * static_cast<double>(bytes) / seconds, flops, flops, flops, flops, flops};
}

}  // namespace lissom::runtime::opencl
