// A stretch of a program at one set of sizes: its checks passed, its offsets and arguments worked
// out.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "runtime/binding.h"

namespace lissom::runtime {

namespace libraries {
class Call;
}

struct SizedMap {
  alignas(128) std::array<uint64_t, 16> encoded{};  // By the device, which passes it to the kernel.
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
};

// A launch with work to do.
struct SizedLaunch {
  const Launch* step = nullptr;
  std::array<int64_t, 3> grid = {1, 1, 1};
  int64_t shared_bytes = 0;
  int64_t flops = 0;
  int64_t bytes = 0;
  // Addresses, sizes, the status's address, and the step's position plus one to store there.
  std::vector<int64_t> arguments;
  std::vector<SizedMap> tensor_maps;
  bool moved = false;  // Set when an address changes, for a device that keeps copies of them.
  // Of an offload, whose arguments are its addresses and then that of its scratch memory.
  std::shared_ptr<libraries::Call> call;
};

// As Queue::hand_over.
using HandOver = std::function<std::shared_ptr<libraries::Call>(const Launch&)>;

// What a device keeps to run the same launches again, such as a CUDA graph.
class Recording {
 public:
  virtual ~Recording() = default;
};

// Its regions are the inputs, then the outputs, then the arena.
class SizedProgram {
 public:
  // Throws an Error if a check fails.
  SizedProgram(const Program& program, const Stretch& stretch, const SymbolValues& value_of,
               std::span<const void* const> constants, int32_t* status,
               const ImageRules& images = {}, const HandOver& hand_over = {});

  const std::vector<std::vector<int64_t>>& output_shapes() const { return output_shapes_; }
  int64_t bytes(size_t region) const { return regions_[region].bytes; }
  int64_t arena_bytes() const { return regions_.back().bytes; }
  std::span<SizedLaunch> launches() { return launches_; }
  // One for each of the stretch's buffers, or none if it has no textures.
  std::span<const SizedTexture> textures() const { return textures_; }

  int64_t library_calls() const { return library_calls_; }
  bool is_given_to_a_library(size_t region) const { return regions_[region].is_given_to_a_library; }

  // Points the arguments that lie in a region at its new start.
  void place(size_t region, const void* start);
  void place_arena(const void* start) { place(regions_.size() - 1, start); }

  bool has_run = false;
  std::unique_ptr<Recording> recording;
  std::vector<double> seconds;  // Of each launch, while a profile is being taken.

 private:
  struct Use {
    size_t launch;
    size_t argument;
    int64_t offset;
  };
  struct Region {
    int64_t bytes = 0;
    const void* start = nullptr;
    std::vector<Use> uses;
    bool is_given_to_a_library = false;
  };

  std::vector<std::vector<int64_t>> output_shapes_;
  std::vector<Region> regions_;
  std::vector<SizedLaunch> launches_;
  std::vector<SizedTexture> textures_;
  int64_t library_calls_ = 0;
};

// Throws an Error with the check's message unless it holds.
void run_check(const Check& check, const SymbolValues& value_of);

// `message`, after the place in the model that it is about, if that is known.
[[noreturn]] void fail_at(std::string_view origin, std::string_view message);

}  // namespace lissom::runtime
