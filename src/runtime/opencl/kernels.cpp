#include "runtime/opencl/kernels.h"

#include "base/cache_folder.h"
#include "base/error.h"
#include "base/parallel.h"
#include "runtime/seal.h"

namespace lissom::runtime::opencl {
namespace {

// Starting a driver's compiler costs as much as several kernels do.
constexpr size_t kKernelsInBatch = 16;

// The entries of a decoder may each have a kernel of the same name.
std::string function_name(size_t number) { return str("kernel_{}", number); }

// A kernel that rounds a quotient to an integer needs all its bits.
const char* options_for(const Gpu& gpu) {
  const auto floats = number_of<cl_device_fp_config>(gpu.id(), CL_DEVICE_SINGLE_FP_CONFIG);
  return (floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0
             ? "-w -cl-fp32-correctly-rounded-divide-sqrt"
             : "-w";
}

std::string cached_name(const Gpu& gpu, const std::string& source) {
  std::string driver = options_for(gpu);
  for (const cl_device_info which : {CL_DEVICE_NAME, CL_DEVICE_VERSION, CL_DRIVER_VERSION}) {
    driver += digest(text_of(api().clGetDeviceInfo, gpu.id(), which));
  }
  return digest(source) + digest(driver) + ".opencl";
}

cl_int compile(const Gpu& gpu, cl_program program) {
  cl_device_id device = gpu.id();
  return api().clBuildProgram(program, 1, &device, options_for(gpu), nullptr, nullptr);
}

Owned<cl_program> from_binary(const Gpu& gpu, std::string_view binary) {
  cl_device_id device = gpu.id();
  const size_t size = binary.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  Owned<cl_program> program(
      api().clCreateProgramWithBinary(gpu.context(), 1, &device, &size, &bytes, nullptr, nullptr));
  return program && compile(gpu, program.get()) == CL_SUCCESS ? std::move(program) : nullptr;
}

void keep(const CacheFolder& cache, const std::string& name, cl_program program) {
  size_t size = 0;
  api().clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr);
  std::string binary(size, '\0');
  char* start = binary.data();
  if (size == 0 || api().clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof start,
                                          static_cast<void*>(&start), nullptr) != CL_SUCCESS)
    return;
  cache.write(name, seal(binary));
}

Owned<cl_program> from_source(const Gpu& gpu, const std::string& source) {
  const char* text = source.c_str();
  Owned<cl_program> program =
      make("take source", api().clCreateProgramWithSource, gpu.context(), 1, &text, nullptr);
  const cl_int status = compile(gpu, program.get());
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    fail("the OpenCL driver cannot compile the model's kernels:\n{}",
         text_of(api().clGetProgramBuildInfo, program.get(), gpu.id(), CL_PROGRAM_BUILD_LOG));
  }
  check(status, "compile the model's kernels");
  return program;
}

}  // namespace

Owned<cl_program> build(const Gpu& gpu, const std::string& source, const LoadOptions& options) {
  if (!options.cache) return from_source(gpu, source);
  const CacheFolder cache = CacheFolder::of_user(options.cache_dir);
  if (cache.most_bytes() == 0) return from_source(gpu, source);
  const std::string name = cached_name(gpu, source);
  if (const std::optional<SharedBytes> binary = unseal(cache.read(name))) {
    if (Owned<cl_program> program = from_binary(gpu, binary->text())) return program;
  }
  Owned<cl_program> program = from_source(gpu, source);
  keep(cache, name, program.get());
  return program;
}

Kernels::Kernels(const Gpu& gpu, const Program& program, const LoadOptions& options)
    : gpu_(gpu), program_(program), options_(options), batches_(build_all("")) {}

std::vector<Owned<cl_program>> Kernels::build_all(std::string_view heading) const {
  const std::vector<Code>& code = program_.code;
  std::vector<std::string> sources((code.size() + kKernelsInBatch - 1) / kKernelsInBatch);
  for (size_t i = 0; i < code.size(); ++i) {
    if (code[i].cpu_level > 0) continue;
    sources[i / kKernelsInBatch] +=
        str("#define KERNEL {}\n{}#undef KERNEL\n", function_name(i), code[i].bytes.text());
  }
  std::vector<Owned<cl_program>> batches(sources.size());
  parallel_for(sources.size(), [&](size_t i) {
    if (!sources[i].empty()) batches[i] = build(gpu_, std::string(heading) + sources[i], options_);
  });
  return batches;
}

Owned<cl_kernel> Kernels::make_kernel(int number, bool spills) const {
  if (spills) {
    const std::scoped_lock lock(mutex_);
    if (spilling_batches_.empty()) spilling_batches_ = build_all("#define SPILLS\n");
  }
  const Owned<cl_program>& batch =
      (spills ? spilling_batches_ : batches_)[number / kKernelsInBatch];
  return make("find the kernel " + program_.code[number].name, api().clCreateKernel, batch.get(),
              function_name(number).c_str());
}

}  // namespace lissom::runtime::opencl
