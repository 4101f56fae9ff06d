#include "fake_cuda.h"

#pragma GCC visibility push(default)
#include <cuda.h>
#undef cuEventElapsedTime  // Drivers before CUDA 12.8 have only the symbol without a version.
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end);
#pragma GCC visibility pop

#include <cstdlib>
#include <cstring>
#include <deque>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

struct CUctx_st {};

struct CUstream_st {
  void run_until(size_t position) {
    while (done < position) std::exchange(work[done++], nullptr)();
  }
  std::deque<std::function<void()>> work;
  size_t done = 0;
  bool destroyed = false;
  CUgraph capture = nullptr;  // Its only node takes the work instead.
};

struct CUevent_st {
  CUstream stream = nullptr;
  size_t position = 0;
  std::shared_ptr<int> time;  // In kernels run.
};

struct CUfunc_st {
  fake_cuda::Cubin cubin;
  int most_shared_bytes = 48 << 10;
  int carveout = -1;
};

struct CUmod_st {
  CUfunc_st function;
};

struct CUgraphNode_st {
  CUfunc_st function;
  int64_t blocks = 0;
  unsigned shared_bytes = 0;
  std::vector<int64_t> arguments;
  bool early = false;
  bool clustered = false;
  bool follows_previous = false;
  std::vector<std::function<void()>> captured;  // In place of a kernel.
};

struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
};

struct CUgraphExec_st {
  std::vector<std::pair<CUgraphNode, CUgraphNode_st>> nodes;
};

namespace {

std::recursive_mutex mutex;
CUctx_st primary;
thread_local int contexts_pushed = 0;
std::deque<CUstream_st> streams(1);  // The first is the default stream.
using Ranges = std::map<CUdeviceptr, size_t>;
Ranges allocations;
Ranges pinned;
fake_cuda::Counters counters;
int ticks = 0;
int live = 0;

struct Invalid : std::exception {};
void require(bool condition) {
  if (!condition) throw Invalid();
}

template <class Work>
CUresult in_context(const Work& work) {
  const std::scoped_lock lock(mutex);
  if (contexts_pushed == 0) return CUDA_ERROR_INVALID_CONTEXT;
  try {
    work();
  } catch (const Invalid&) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

template <class T>
CUresult create(T** made, T value = {}) {
  return in_context([&] { *made = new T(std::move(value)), ++live; });
}

template <class T>
CUresult destroy(T* object) {
  return in_context([&] { delete object, --live; });
}

template <class T, class Value>
CUresult answer(T* result, Value value) {
  *result = value;
  return CUDA_SUCCESS;
}

CUstream resolve(CUstream stream) {
  if (stream == nullptr || stream == CU_STREAM_LEGACY) return &streams.front();
  require(!stream->destroyed);
  return stream;
}

CUresult enqueue(CUstream stream, std::function<void()> work) {
  return in_context([&] {
    CUstream resolved = resolve(stream);
    if (resolved->capture == nullptr) return resolved->work.push_back(std::move(work));
    resolved->capture->nodes[0].captured.push_back(std::move(work));
  });
}

void* allocate(Ranges& ranges, size_t bytes) {
  void* start = nullptr;
  require(bytes > 0 && posix_memalign(&start, 256, bytes) == 0);
  ranges[reinterpret_cast<CUdeviceptr>(start)] = bytes;
  ++live;
  return start;
}

void release(Ranges& ranges, void* start) {
  require(ranges.erase(reinterpret_cast<CUdeviceptr>(start)) == 1);
  std::free(start);
  --live;
}

bool holds(const Ranges& ranges, CUdeviceptr address) {
  auto range = ranges.upper_bound(address);
  if (range == ranges.begin()) return false;
  --range;
  return address < range->first + range->second;
}

void* on_host(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// Copies a launch's arguments, as the driver does. It serves both structures that describe one.
template <class Geometry>
void describe(CUgraphNode_st& node, CUfunction function, const Geometry& in, void** parameters) {
  require(in.gridDimX > 0 && in.gridDimY - 1 < 65535 && in.gridDimZ - 1 < 65535);
  require(in.blockDimX - 1 < 1024 && in.blockDimY == 1 && in.blockDimZ == 1);
  require(in.sharedMemBytes <= function->most_shared_bytes && function->carveout == 100);
  node.function = *function;
  node.blocks = int64_t{in.gridDimX} * in.gridDimY * in.gridDimZ;
  node.shared_bytes = in.sharedMemBytes;
  node.arguments.clear();
  const int addresses = function->cubin.addresses;
  const int status = addresses + function->cubin.sizes;
  for (int i = 0; i < status + 2; ++i) {
    node.arguments.push_back(i < addresses || i == status ? *static_cast<int64_t*>(parameters[i])
                                                          : *static_cast<int32_t*>(parameters[i]));
  }
  for (int i = 0; i < function->cubin.tensor_maps; ++i) {
    node.arguments.push_back(*static_cast<int64_t*>(parameters[status + 2 + i]));
  }
}

void describe(CUgraphNode_st& node, const CUDA_KERNEL_NODE_PARAMS& in) {
  require(in.extra == nullptr && in.kern == nullptr && in.ctx == nullptr);
  describe(node, in.func, in, in.kernelParams);
}

void set_cluster(CUgraphNode_st& node, const CUlaunchAttributeValue& value) {
  const auto [x, y, z] = value.clusterDim;
  require(x > 0 && node.blocks % x == 0 && y == 1 && z == 1);
  node.clustered = true;
}

void run(const CUgraphNode_st& node) {
  for (const auto& work : node.captured) work();
  if (node.blocks == 0) return;
  std::vector<std::byte> shared(node.shared_bytes);
  node.function.cubin.kernel(node.arguments.data(), 0, node.blocks, shared.data());
  ++ticks;
  ++counters.kernels_run;
  counters.early_starts += node.early ? 1 : 0;
  counters.in_clusters += node.clustered ? 1 : 0;
}

}  // namespace

namespace fake_cuda {

Machine& machine() {
  static Machine only;
  return only;
}

Counters take_counters() { return std::exchange(counters, {}); }
int live_objects() { return live; }
bool has_current_context() { return contexts_pushed > 0; }
void* make_stream() { return &streams.emplace_back(); }
void destroy_stream(void* stream) { static_cast<CUstream>(stream)->destroyed = true; }

void synchronize(void* stream) {
  CUstream resolved = resolve(static_cast<CUstream>(stream));
  resolved->run_until(resolved->work.size());
}

}  // namespace fake_cuda

CUresult cuInit(unsigned flags) {
  return flags == 0 ? CUresult(fake_cuda::machine().init_result) : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuGetErrorName(CUresult /*error*/, const char** name) {
  return answer(name, "FAKE_ERROR");
}
CUresult cuGetErrorString(CUresult error, const char** text) {
  return answer(text, error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "invalid call");
}

CUresult cuDeviceGetCount(int* count) {
  *count = static_cast<int>(fake_cuda::machine().bus_ids.size());
  return CUresult(fake_cuda::machine().count_result);
}
CUresult cuDeviceGetPCIBusId(char* text, int length, CUdevice device) {
  std::strncpy(text, fake_cuda::machine().bus_ids.at(device).c_str(), length);
  return *text == '\0' ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}
CUresult cuDeviceGet(CUdevice* device, int index) { return answer(device, index); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*device*/) {
  return answer(bytes, fake_cuda::kMemoryBytes);
}
CUresult cuDeviceGetName(char* name, int length, CUdevice /*device*/) {
  std::strncpy(name, "Fake GPU", length);
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return answer(value, 9);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return answer(value, 0);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return answer(value, 132);
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: return answer(value, 1'830'000);
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: return answer(value, 2'619'000);
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: return answer(value, 5120);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return answer(value, fake_cuda::kMostSharedBytes);
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice /*device*/) {
  return answer(context, &primary);
}
CUresult cuCtxPushCurrent(CUcontext context) {
  if (context != &primary) return CUDA_ERROR_INVALID_CONTEXT;
  return answer(&contexts_pushed, contexts_pushed + 1);
}
CUresult cuCtxGetCurrent(CUcontext* context) {
  return answer(context, contexts_pushed > 0 ? &primary : nullptr);
}
CUresult cuCtxPopCurrent(CUcontext* context) {
  return in_context([&] { *context = &primary, --contexts_pushed; });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  if (bytes > fake_cuda::kMemoryBytes) return CUDA_ERROR_OUT_OF_MEMORY;
  return in_context(
      [&] { *address = reinterpret_cast<CUdeviceptr>(allocate(allocations, bytes)); });
}
// Unlike the real one it waits for nothing, so that a sanitizer sees memory freed while in use.
CUresult cuMemFree(CUdeviceptr address) {
  const CUresult result = in_context([&] { release(allocations, on_host(address)); });
  return result == CUDA_SUCCESS ? CUresult(fake_cuda::machine().free_result) : result;
}
CUresult cuMemHostAlloc(void** start, size_t bytes, unsigned flags) {
  return in_context([&] {
    require((flags & ~CU_MEMHOSTALLOC_DEVICEMAP) == 0), *start = allocate(pinned, bytes);
  });
}
CUresult cuMemFreeHost(void* start) {
  return in_context([&] { release(pinned, start); });
}
CUresult cuPointerGetAttribute(void* value, CUpointer_attribute which, CUdeviceptr address) {
  return in_context([&] {
    const bool is_pinned = holds(pinned, address);
    require(which == CU_POINTER_ATTRIBUTE_MEMORY_TYPE &&
            (is_pinned || holds(allocations, address)));
    *static_cast<unsigned*>(value) = is_pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  });
}
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  bool is_pageable = false;
  in_context([&] { is_pageable = !holds(pinned, from) && !holds(allocations, from); });
  if (is_pageable) {  // The driver has read such memory by the time that it returns.
    const std::string staged(static_cast<const char*>(on_host(from)), bytes);
    return enqueue(stream, [=] { staged.copy(static_cast<char*>(on_host(to)), bytes); });
  }
  return enqueue(stream, [=] { std::memcpy(on_host(to), on_host(from), bytes); });
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t bytes, CUstream stream) {
  return enqueue(stream, [=] { std::memset(on_host(to), byte, bytes); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return in_context(
      [&] { require(flags <= CU_STREAM_NON_BLOCKING), *stream = &streams.emplace_back(), ++live; });
}
CUresult cuStreamDestroy(CUstream stream) {
  return in_context([&] { resolve(stream)->destroyed = true, --live; });
}
CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  return in_context([&] { *id = reinterpret_cast<uintptr_t>(resolve(stream)); });
}
CUresult cuStreamSynchronize(CUstream stream) {
  return in_context([&] { fake_cuda::synchronize(stream); });
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  return enqueue(stream, [recorded = *event] {
    if (recorded.stream != nullptr) recorded.stream->run_until(recorded.position);
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return enqueue(stream, [=] { function(data); });
}

// Only copies, fills and host functions can be captured.
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  return in_context([&] {
    require(resolve(stream) != &streams.front() && stream->capture == nullptr);
    create(&stream->capture);
    stream->capture->nodes.emplace_back();
  });
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return in_context([&] {
    *status = resolve(stream)->capture != nullptr ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                  : CU_STREAM_CAPTURE_STATUS_NONE;
  });
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return in_context([&] {
    *graph = std::exchange(resolve(stream)->capture, nullptr);
    require(*graph != nullptr);
  });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  if (flags != CU_EVENT_DEFAULT && flags != CU_EVENT_DISABLE_TIMING)
    return CUDA_ERROR_INVALID_VALUE;
  return create(event, {.time = flags == CU_EVENT_DEFAULT ? std::make_shared<int>() : nullptr});
}
CUresult cuEventDestroy(CUevent event) { return destroy(event); }
CUresult cuEventRecord(CUevent event, CUstream stream) {
  return in_context([&] {
    event->stream = resolve(stream);
    if (event->time) event->stream->work.emplace_back([time = event->time] { *time = ticks; });
    event->position = event->stream->work.size();
  });
}
CUresult cuEventSynchronize(CUevent event) {
  return in_context([&] { event->stream->run_until(event->position); });
}
CUresult cuEventQuery(CUevent event) {
  const std::scoped_lock lock(mutex);
  const bool is_pending = event->stream != nullptr && event->stream->done < event->position;
  return is_pending ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}
// Every kernel takes a millisecond.
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return in_context([&] {
    require(start->time && end->time && end->stream->done >= end->position);
    *milliseconds = static_cast<float>(*end->time - *start->time);
  });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return create(module, {{*static_cast<const fake_cuda::Cubin*>(image)}});
}
CUresult cuModuleUnload(CUmodule module) { return destroy(module); }
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* /*name*/) {
  return in_context([&] { *function = &module->function; });
}
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute which, CUfunction /*function*/) {
  return in_context([&] { require(which == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES), *value = 0; });
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
  return in_context([&] {
    if (which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
      require(value <= fake_cuda::kMostSharedBytes);
      function->most_shared_bytes = value;
    } else if (which == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
      function->carveout = value;
    } else {
      require(which == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED);
    }
  });
}

// It takes only what the tests ask for: swizzled rows of 4 bytes an element.
CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank,
                                void* address, const cuuint64_t* shape, const cuuint64_t* strides,
                                const cuuint32_t* box, const cuuint32_t* steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion /*promotion*/,
                                CUtensorMapFloatOOBfill fill) {
  return in_context([&] {
    require(reinterpret_cast<uintptr_t>(map) % alignof(CUtensorMap) == 0);
    require(type == CU_TENSOR_MAP_DATA_TYPE_UINT32 && swizzle == CU_TENSOR_MAP_SWIZZLE_32B);
    require(interleave == CU_TENSOR_MAP_INTERLEAVE_NONE &&
            fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    require(rank == 2 && address != nullptr && strides[0] % 16 == 0);
    for (cuuint32_t i = 0; i < rank; ++i)
      require(shape[i] > 0 && box[i] - 1 < 256 && steps[i] == 1);
    map->opaque[0] = reinterpret_cast<uintptr_t>(address);
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters,
                          void** extra) {
  return in_context([&] {
    require(extra == nullptr);
    CUgraphNode_st node;
    describe(node, function, *config, parameters);
    for (unsigned i = 0; i < config->numAttrs; ++i) {
      const CUlaunchAttribute& attribute = config->attrs[i];
      if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
        set_cluster(node, attribute.value);
      } else {
        require(attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
        node.early = attribute.value.programmaticStreamSerializationAllowed == 1;
      }
    }
    resolve(config->hStream)->work.emplace_back([node] { run(node); });
    ++counters.direct_launches;
  });
}

CUresult cuGraphCreate(CUgraph* graph, unsigned /*flags*/) { return create(graph); }
CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph); }
CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* /*after*/,
                              size_t edges, const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return in_context([&] {
    require(edges == 0);
    *node = &graph->nodes.emplace_back();
    describe(**node, *parameters);
  });
}
CUresult cuGraphAddChildGraphNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* /*after*/,
                                  size_t edges, CUgraph child) {
  return in_context([&] {
    require(edges == 0 && child->nodes.size() == 1);
    *node = &graph->nodes.emplace_back(child->nodes[0]);
  });
}
CUresult cuGraphKernelNodeSetAttribute(CUgraphNode node, CUkernelNodeAttrID which,
                                       const CUkernelNodeAttrValue* value) {
  return in_context(
      [&] { require(which == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION), set_cluster(*node, *value); });
}
CUresult cuGraphAddDependencies_v2(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                   const CUgraphEdgeData* edge, size_t count) {
  return in_context([&] {
    require(count == 1 && *to == &graph->nodes.back() && *from == &graph->nodes.end()[-2]);
    require(edge == nullptr ||
            (edge->type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC &&
             edge->from_port == CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC && edge->to_port == 0));
    (*to)->follows_previous = true;
    (*to)->early = edge != nullptr;
  });
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long /*flags*/) {
  return in_context([&] {
    CUgraphExec_st chain;
    for (CUgraphNode_st& node : graph->nodes) {
      require(chain.nodes.empty() || node.follows_previous);
      chain.nodes.emplace_back(&node, node);
    }
    create(executable, std::move(chain));
    ++counters.graphs_built;
  });
}
CUresult cuGraphExecDestroy(CUgraphExec executable) { return destroy(executable); }
CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return in_context([&] {
    require(node->blocks > 0);  // The graph must still exist.
    for (auto& [original, copy] : executable->nodes) {
      if (original == node) describe(copy, *parameters), ++counters.patched_nodes;
    }
  });
}
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return in_context([&] {
    for (const auto& entry : executable->nodes) {
      resolve(stream)->work.emplace_back([node = entry.second] { run(node); });
    }
    ++counters.graph_launches;
  });
}
