// The part of NVIDIA's driver API that we use. Its binary interface never changes under a given
// symbol name, so declaring it here lets Lissom build without CUDA's headers and start without a
// driver. The tests hold these declarations against cuda.h.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace lissom::runtime::cuda {

// A CUcontext, CUstream, CUfunction and so on. A CUdeviceptr is passed as a pointer too.
using Handle = void*;

enum class DeviceAttribute : int32_t {
  Kilohertz = 13,
  Multiprocessors = 16,
  MemoryKilohertz = 36,
  MemoryBusBits = 37,
  Major = 75,
  Minor = 76,
  MostSharedBytes = 97,
};

enum class FunctionAttribute : int32_t {
  StaticSharedBytes = 1,
  MostDynamicSharedBytes = 8,
  SharedCarveout = 9,
  LargeClusters = 14,
};

enum class LaunchAttributeId : int32_t { None = 0, Cluster = 4, DependentLaunch = 6 };

inline constexpr unsigned kEventWithoutTime = 2;
inline constexpr unsigned kHostMemoryMapped = 2;

struct LaunchAttribute {
  LaunchAttributeId id = LaunchAttributeId::None;
  alignas(8) std::array<uint32_t, 16> value{};
};

// The fields that a launch and a graph's node have in common.
struct Geometry {
  std::array<uint32_t, 3> grid{};
  std::array<uint32_t, 3> block{};
  uint32_t shared_bytes = 0;
};

struct LaunchConfig {
  Geometry geometry;
  Handle stream = nullptr;
  const LaunchAttribute* attributes = nullptr;
  uint32_t attribute_count = 0;
};

struct KernelNode {
  Handle function = nullptr;
  Geometry geometry;
  void** parameters = nullptr;
  std::array<void*, 3> unused{};
};

// An edge that lets its second kernel start when the first says so, rather than when it ends.
struct DependentLaunchEdge {
  uint8_t from_port = 1;
  uint8_t to_port = 0;
  uint8_t type = 1;
  std::array<uint8_t, 5> reserved{};
};

// Both throw an Error that gives the cause.
void* find_symbol(const char* name);
void check(int result, const char* call);

template <class... Arguments>
class Call {
 public:
  explicit Call(const char* name)
      : name_(name), function_(reinterpret_cast<int (*)(Arguments...)>(find_symbol(name))) {}

  void operator()(Arguments... arguments) const { check(function_(arguments...), name_); }
  // For destructors, which may run after the driver has shut down.
  bool attempt(Arguments... arguments) const { return result(arguments...) == 0; }
  int result(Arguments... arguments) const { return function_(arguments...); }

 private:
  const char* name_;
  int (*function_)(Arguments...);
};

struct Driver {
  Call<unsigned> init{"cuInit"};
  Call<int*> count_devices{"cuDeviceGetCount"};
  Call<int*, int> get_device{"cuDeviceGet"};
  Call<char*, int, int> device_name{"cuDeviceGetName"};
  Call<size_t*, int> device_memory{"cuDeviceTotalMem_v2"};
  Call<int*, DeviceAttribute, int> device_attribute{"cuDeviceGetAttribute"};
  Call<Handle*, int> retain_primary_context{"cuDevicePrimaryCtxRetain"};
  Call<Handle> push_context{"cuCtxPushCurrent_v2"};
  Call<Handle*> pop_context{"cuCtxPopCurrent_v2"};

  Call<void**, size_t> allocate{"cuMemAlloc_v2"};
  Call<void*> free{"cuMemFree_v2"};
  Call<void**, size_t, unsigned> allocate_on_host{"cuMemHostAlloc"};
  Call<void*> free_on_host{"cuMemFreeHost"};

  Call<void*, const void*, size_t, Handle> copy{"cuMemcpyAsync"};
  Call<void*, uint8_t, size_t, Handle> fill{"cuMemsetD8Async"};

  Call<Handle*, unsigned> create_stream{"cuStreamCreate"};
  Call<Handle> destroy_stream{"cuStreamDestroy_v2"};
  Call<Handle, uint64_t*> stream_id{"cuStreamGetId"};
  Call<Handle> synchronize_stream{"cuStreamSynchronize"};
  Call<Handle, Handle, unsigned> wait_for_event{"cuStreamWaitEvent"};
  Call<Handle*, unsigned> create_event{"cuEventCreate"};
  Call<Handle> destroy_event{"cuEventDestroy_v2"};
  Call<Handle, Handle> record_event{"cuEventRecord"};
  Call<Handle> synchronize_event{"cuEventSynchronize"};
  Call<float*, Handle, Handle> elapsed_milliseconds{"cuEventElapsedTime"};

  Call<Handle*, const void*> load_module{"cuModuleLoadData"};
  Call<Handle> unload_module{"cuModuleUnload"};
  Call<Handle*, Handle, const char*> get_function{"cuModuleGetFunction"};
  Call<int*, FunctionAttribute, Handle> function_attribute{"cuFuncGetAttribute"};
  Call<Handle, FunctionAttribute, int> set_function_attribute{"cuFuncSetAttribute"};
  Call<const LaunchConfig*, Handle, void**, void**> launch{"cuLaunchKernelEx"};

  Call<Handle*, unsigned> create_graph{"cuGraphCreate"};
  Call<Handle> destroy_graph{"cuGraphDestroy"};
  Call<Handle*, Handle, const Handle*, size_t, const KernelNode*> add_kernel_node{
      "cuGraphAddKernelNode_v2"};
  Call<Handle, LaunchAttributeId, const void*> set_node_attribute{"cuGraphKernelNodeSetAttribute"};
  Call<Handle, const Handle*, const Handle*, const DependentLaunchEdge*, size_t> add_edges{
      "cuGraphAddDependencies_v2"};
  Call<Handle*, Handle, uint64_t> instantiate{"cuGraphInstantiateWithFlags"};
  Call<Handle> destroy_executable{"cuGraphExecDestroy"};
  Call<Handle, Handle, const KernelNode*> patch_node{"cuGraphExecKernelNodeSetParams_v2"};
  Call<Handle, Handle> launch_graph{"cuGraphLaunch"};
};

// Opens and starts the driver when first called. Throws an Error if it cannot.
const Driver& driver();

// Makes a context the thread's current one while it lives, and then leaves the thread as it was.
class Current {
 public:
  explicit Current(Handle context) { driver().push_context(context); }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() {
    Handle popped = nullptr;
    pop_.attempt(&popped);
  }

 private:
  const Call<Handle*>& pop_ = driver().pop_context;
};

// A driver's object that is released with its last reference.
using Owned = std::shared_ptr<void>;

// Calls `destroy` with the handle and the `rest`, on whichever thread lets go of it last.
template <class... Rest>
Owned own(Handle context, Handle handle, const Call<Handle, Rest...>& destroy, Rest... rest) {
  const Driver& api = driver();
  return {handle, [&api, &destroy, context, rest...](Handle dying) {
            if (!api.push_context.attempt(context)) return;
            destroy.attempt(dying, rest...);
            Handle popped = nullptr;
            api.pop_context.attempt(&popped);
          }};
}

// Owns what `create` makes from the arguments. The context must be current.
template <class Create, class... Arguments>
Owned make(Handle context, const Create& create, const Call<Handle>& destroy,
           Arguments... arguments) {
  Handle handle = nullptr;
  create(&handle, arguments...);
  return own(context, handle, destroy);
}

Owned make_event(Handle context, unsigned flags);

// No two streams ever have the same, though a handle may be reused, or name one for each thread.
uint64_t id_of(Handle stream);

}  // namespace lissom::runtime::cuda
