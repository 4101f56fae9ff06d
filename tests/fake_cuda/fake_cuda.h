// A strict stand-in for libcuda.so.1, so that the CUDA runtime is tested on machines with no GPU.
// It is compiled against NVIDIA's cuda.h, which checks the runtime's own declarations.
//
// Its GPUs have compute capability 9.0, their memory is the host's, and their kernels are host
// functions. Work on a stream happens only when something waits for it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace fake_cuda {

inline constexpr int kMostSharedBytes = 227 << 10;
inline constexpr int64_t kMemoryBytes = int64_t{1} << 30;

// What it takes for a cubin. The kernel is called as a CPU's is.
struct Cubin {
  void (*kernel)(const int64_t* arguments, int64_t first, int64_t last, void* scratch);
  int addresses;
  int sizes;
  int tensor_maps = 0;  // The kernel gets the address of each one's array as a further argument.
};

// What a test may change. The results are what those calls return.
struct Machine {
  std::vector<std::string> bus_ids = {"0000:65:00.0"};  // One for each GPU. Empty ones fail.
  int init_result = 0;
  int count_result = 0;
  int free_result = 0;
};

struct Counters {
  int direct_launches = 0;
  int graph_launches = 0;
  int graphs_built = 0;
  int patched_nodes = 0;
  int kernels_run = 0;
  int early_starts = 0;  // Of the kernels run, those that may overlap the one before.
  int in_clusters = 0;   // And those whose blocks formed clusters.
};

}  // namespace fake_cuda

#pragma GCC visibility push(default)
namespace fake_cuda {

Machine& machine();
// What has happened since the last call.
Counters take_counters();
// Streams, events, modules, graphs and allocations that have not been released.
int live_objects();
bool has_current_context();
void* make_stream();
// Work that is queued on it still happens.
void destroy_stream(void* stream);
void synchronize(void* stream);

}  // namespace fake_cuda
#pragma GCC visibility pop
