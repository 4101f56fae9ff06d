#include "runtime/cuda/kernels.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "runtime/cuda/capture.h"
#include "runtime/cuda/function_name.h"
#include "runtime/cuda/nvtx.h"
#include "runtime/cuda/tensor_maps.h"
#include "runtime/libraries/offloads.h"

namespace lissom::runtime::cuda {
namespace {

constexpr std::array<int64_t, 3> kLargestGrid = {(int64_t{1} << 31) - 1, 65535, 65535};
constexpr int kLargestPortableCluster = 8;

LaunchAttribute cluster_of(const SizedLaunch& launch) {
  return {LaunchAttributeId::Cluster, {static_cast<uint32_t>(launch.step->cluster), 1, 1}};
}

}  // namespace

Kernels::Kernels(Handle context, const Program& program, int most_shared_bytes, bool overlap)
    : context_(context), overlap_(overlap) {
  for (const Code& code : program.code) {
    with_context("kernel " + code.name, [&] {
      kernels_.push_back(code.cpu_level > 0 ? Kernel() : load(code, most_shared_bytes));
    });
  }
  for (const Step& step : program.steps) {
    const auto* launch = std::get_if<Launch>(&step);
    if (launch == nullptr || launch->cluster <= kLargestPortableCluster) continue;
    driver().set_function_attribute(kernels_[launch->kernel].function,
                                    FunctionAttribute::LargeClusters, 1);
  }
}

Kernels::Kernel Kernels::load(const Code& code, int most_shared_bytes) const {
  const Driver& api = driver();
  Kernel kernel{make(context_, api.load_module, api.unload_module, code.bytes.data.get())};
  api.get_function(&kernel.function, kernel.module.get(), function_name(code.name).c_str());
  int taken = 0;
  api.function_attribute(&taken, FunctionAttribute::StaticSharedBytes, kernel.function);
  kernel.most_shared_bytes = most_shared_bytes - taken;
  api.set_function_attribute(kernel.function, FunctionAttribute::MostDynamicSharedBytes,
                             kernel.most_shared_bytes);
  // Two kernels share a multiprocessor only if they split its memory alike between L1 and shared.
  api.set_function_attribute(kernel.function, FunctionAttribute::SharedCarveout, 100);
  return kernel;
}

void Kernels::admit(const SizedLaunch& launch) const {
  const Launch& step = *launch.step;
  for (size_t axis = 0; axis < kLargestGrid.size(); ++axis) {
    if (launch.grid[axis] <= kLargestGrid[axis]) continue;
    fail_at(step.origin, str("these sizes need a grid of {} blocks, and CUDA allows {}",
                             launch.grid, kLargestGrid));
  }
  if (launch.grid[0] % step.cluster != 0) {
    fail_at(step.origin, str("{} blocks do not make clusters of {}", launch.grid[0], step.cluster));
  }
  const int most = kernels_[step.kernel].most_shared_bytes;
  if (launch.shared_bytes < 0 || launch.shared_bytes > most) {
    fail_at(step.origin, str("a block needs {} bytes of shared memory, and this GPU allows {}",
                             launch.shared_bytes, most));
  }
  for (const int64_t size :
       std::span(launch.arguments).subspan(step.addresses.size(), step.sizes.size())) {
    if (std::in_range<int32_t>(size)) continue;
    fail_at(step.origin, str("the size {} is too large for a GPU's 32-bit indices", size));
  }
}

// The first kernel starts after all that the caller queued before it, like any other work, and so
// does one that follows a library's.
bool Kernels::overlaps(std::span<const SizedLaunch> launches, size_t position) const {
  return overlap_ && position > 0 && launches[position].step->waits && !launches[position - 1].call;
}

KernelNode Kernels::node_for(SizedLaunch& launch, std::vector<void*>& parameters) const {
  // The driver copies as many bytes as a parameter has, and an int32_t is an int64_t's first four.
  parameters.clear();
  for (int64_t& argument : launch.arguments) parameters.push_back(&argument);
  encode_tensor_maps(launch);
  for (SizedMap& map : launch.tensor_maps) parameters.push_back(map.encoded.data());
  const auto narrow = [](int64_t number) { return static_cast<uint32_t>(number); };
  return {
      .function = kernels_[launch.step->kernel].function,
      .geometry = {.grid = {narrow(launch.grid[0]), narrow(launch.grid[1]), narrow(launch.grid[2])},
                   .block = {narrow(launch.step->threads), 1, 1},
                   .shared_bytes = narrow(launch.shared_bytes)},
      .parameters = parameters.data()};
}

void Kernels::launch(std::span<SizedLaunch> launches, Handle stream) const {
  std::vector<void*> parameters;
  for (size_t i = 0; i < launches.size(); ++i) {
    if (launches[i].call) {
      libraries::enqueue(launches[i], stream);
      continue;
    }
    const KernelNode node = node_for(launches[i], parameters);
    std::array<LaunchAttribute, 2> attributes;
    uint32_t count = 0;
    if (launches[i].step->cluster > 1) attributes[count++] = cluster_of(launches[i]);
    if (overlaps(launches, i)) attributes[count++] = {LaunchAttributeId::DependentLaunch, {1}};
    const LaunchConfig config = {node.geometry, stream, attributes.data(), count};
    const NvtxRange range(launches[i].step->origin.c_str());
    try {
      driver().launch(&config, node.function, node.parameters, nullptr);
    } catch (const Error& error) {
      fail_at(launches[i].step->origin, error.what());
    }
  }
}

Graph::Graph(const Kernels& kernels, std::span<SizedLaunch> launches)
    : kernels_(kernels), nodes_(launches.size()) {
  build(launches);
}

void Graph::build(std::span<SizedLaunch> launches) {
  const Driver& api = driver();
  const DependentLaunchEdge early_start;
  executable_.reset();
  graph_ = make(kernels_.context(), api.create_graph, api.destroy_graph, 0U);
  for (size_t i = 0; i < launches.size(); ++i) {
    if (launches[i].call) {
      nodes_[i] = add_captured(kernels_.context(), graph_.get(), launches[i]);
      if (nodes_[i] == nullptr) return;
    } else {
      add_kernel(launches[i], nodes_[i]);
    }
    launches[i].moved = false;
    if (i == 0) continue;
    api.add_edges(graph_.get(), &nodes_[i - 1], &nodes_[i],
                  kernels_.overlaps(launches, i) ? &early_start : nullptr, 1);
  }
  executable_ = make(kernels_.context(), api.instantiate, api.destroy_executable, graph_.get(), 0U);
}

void Graph::add_kernel(SizedLaunch& launch, Handle& node) {
  const KernelNode kernel = kernels_.node_for(launch, parameters_);
  driver().add_kernel_node(&node, graph_.get(), nullptr, 0, &kernel);
  if (launch.step->cluster > 1) {
    const LaunchAttribute cluster = cluster_of(launch);
    driver().set_node_attribute(node, cluster.id, cluster.value.data());
  }
}

bool Graph::replay(std::span<SizedLaunch> launches, Handle stream) {
  const Driver& api = driver();
  const auto is_stale = [](const SizedLaunch& launch) { return launch.moved && launch.call; };
  if (executable_ && std::ranges::any_of(launches, is_stale)) build(launches);
  if (!executable_) {
    kernels_.launch(launches, stream);
    return false;
  }
  for (size_t i = 0; i < launches.size(); ++i) {
    if (!launches[i].moved) continue;
    const KernelNode node = kernels_.node_for(launches[i], parameters_);
    api.patch_node(executable_.get(), nodes_[i], &node);
    launches[i].moved = false;
  }
  api.launch_graph(executable_.get(), stream);
  return true;
}

}  // namespace lissom::runtime::cuda
