// Runs a grid, one cluster after another.
#include "interpret/interpret.h"
#include "interpret/simulate.h"
#include "interpret/simulate/program.h"
#include "kernel/effects.h"

namespace lissom::interpret {
namespace simulator {
namespace {

class Launch {
 public:
  Launch(const kernel::Kernel& kernel, const kernel::Target& target, const Memory& arguments,
         const Bindings& sizes)
      : kernel_(kernel),
        target_(target),
        starts_early_(kernel::runs_intrinsic(kernel, "wait_for_previous")),
        arguments_(arguments),
        sizes_(sizes),
        program_(kernel),
        layout_(kernel::shared_layout(kernel)) {
    for (const Dim& index : kernel.grid) grid_.push_back(extent_of(index));
    check_limits();
    cluster_.blocks.resize(kernel.cluster);
    cluster_.warps.resize(static_cast<size_t>(kernel.cluster) * warps_per_block());
  }

  void run() {
    int64_t blocks = 1;
    for (const int64_t extent : grid_) blocks *= extent;
    for (int64_t first = 0; first < blocks; first += kernel_.cluster) {
      start_cluster(first);
      with_context(str("block {}", position(first)), [&] { run_cluster(); });
    }
  }

 private:
  int64_t extent_of(const Dim& index) const {
    return index.is_constant() ? 1 : lissom::evaluate(index.extent(), sizes_);
  }
  int threads() const { return static_cast<int>(extent_of(kernel_.thread)); }
  int warps_per_block() const { return (threads() + kWarpSize - 1) / kWarpSize; }

  std::vector<int64_t> position(int64_t block) const {
    std::vector<int64_t> indices;
    for (const int64_t extent : grid_) {
      indices.push_back(block % extent);
      block /= extent;
    }
    return indices;
  }

  void check_limits() const {
    constexpr int kMostThreads = 1024;
    constexpr int kLongestSide = 65535;  // Of a grid's second and third axes.
    if (threads() > kMostThreads) fail("a block has {} threads", threads());
    const int64_t shared = lissom::evaluate(layout_.bytes, sizes_);
    if (shared > target_.shared_bytes) fail("a block needs {} bytes of shared memory", shared);
    for (size_t axis = 0; axis < grid_.size(); ++axis) {
      if (axis == 0 ? grid_[0] % kernel_.cluster != 0 : grid_[axis] > kLongestSide) {
        fail("a grid of {} in clusters of {} cannot be launched", grid_, kernel_.cluster);
      }
    }
  }

  void start_block(Block& block) {
    block = {.cluster = &cluster_, .barrier = {.expected = warps_per_block()}};
    for (const kernel::Buffer& buffer : kernel_.parameters) {
      const std::span<std::byte> bytes = arguments_.at(buffer);
      // The runtime aligns inputs and constants as it uploads them.
      if (buffer->scope == kernel::Scope::Output &&
          std::bit_cast<uintptr_t>(bytes.data()) % buffer->alignment != 0) {
        fail("the argument for {} is not aligned to {} bytes", buffer->name, buffer->alignment);
      }
      block.memories.push_back({buffer, bytes.data(), std::ssize(bytes) / size_of(buffer->dtype)});
    }
    block.shared.assign(lissom::evaluate(layout_.bytes, sizes_), std::byte{0xff});
    for (const auto& [buffer, offset] : layout_.offsets) {
      const int64_t count = lissom::evaluate(product(buffer->shape), sizes_);
      block.memories.push_back({buffer, block.shared.data() + lissom::evaluate(offset, sizes_),
                                count, std::vector<History>(count)});
    }
  }

  void start_warp(int id, int64_t first_block) {
    Warp& warp = cluster_.warps[id];
    const int first_thread = id % warps_per_block() * kWarpSize;
    const Mask all = ~Mask{0} >> std::max(0, first_thread + kWarpSize - threads());
    warp = {.block = &cluster_.blocks[id / warps_per_block()],
            .id = id,
            .first_thread = first_thread,
            .registers = std::move(warp.registers),
            .threads = all,
            .active = all,
            .early = starts_early_ ? all : 0,
            .clock = Clock(static_cast<int>(cluster_.warps.size())),
            .copy_groups = std::deque<Transfer>(1),
            .product_groups = {{}}};
    warp.clock.advance(id);
    warp.registers.resize(program_.register_count());
    auto row = warp.registers.begin();
    for (const Dim& size : kernel_.sizes) row++->fill({.integer = sizes_.at(size).value()});
    for (const int64_t index : position(first_block + id / warps_per_block()))
      row++->fill({.integer = index});
    for (int thread = 0; thread < kWarpSize; ++thread)
      (*row)[thread].integer = first_thread + thread;
  }

  void start_cluster(int64_t first_block) {
    const int warps = static_cast<int>(cluster_.warps.size());
    cluster_.barrier = {.expected = warps};
    for (Block& block : cluster_.blocks) start_block(block);
    for (int id = 0; id < warps; ++id) start_warp(id, first_block);
  }

  // Whether the warp got any further.
  bool run_warp(Warp& warp) const {
    const std::vector<Instruction>& instructions = program_.instructions();
    bool moved = false;
    while (warp.next < instructions.size()) {
      if (!instructions[warp.next++](warp)) {
        --warp.next;
        break;
      }
      moved = true;
    }
    return moved;
  }

  void run_cluster() {
    for (bool moved = true; moved;) {
      moved = false;
      for (Warp& warp : cluster_.warps) moved = run_warp(warp) || moved;
    }
    for (const Warp& warp : cluster_.warps) {
      if (warp.next < program_.instructions().size()) warp.fault(0, "waits for ever");
    }
    for (const Block& block : cluster_.blocks) check_exit(block);
    if (cluster_.met_bad_index) fail("an index is out of range");
  }

  void check_exit(const Block& block) const {
    if (block.tensor_columns != 0) fail("it ends without having freed its tensor memory");
    if (starts_early_ && !block.has_waited) {
      fail("it ends without having waited for the previous kernel");
    }
    for (const auto& [address, counter] : block.mbarriers) {
      const Transfer* last = counter.phase > 0 ? &counter.phases[counter.phase - 1] : nullptr;
      if (counter.bytes_due < 0 || (last != nullptr && last->has_bytes && last->waits.empty())) {
        fail("it ends while a copy to its shared memory may be in flight");
      }
    }
  }

  const kernel::Kernel& kernel_;
  const kernel::Target& target_;
  bool starts_early_;
  const Memory& arguments_;
  const Bindings& sizes_;
  Program program_;
  kernel::SharedLayout layout_;
  std::vector<int64_t> grid_;
  Cluster cluster_;
};

}  // namespace
}  // namespace simulator

std::vector<Tensor> simulate(const graph::Module& module, const kernel::Target& target,
                             std::span<const Tensor> inputs) {
  return run(module, inputs,
             [&](const kernel::Kernel& kernel, const Memory& memory, const Bindings& sizes) {
               with_context(kernel.name,
                            [&] { simulator::Launch(kernel, target, memory, sizes).run(); });
             });
}

}  // namespace lissom::interpret
