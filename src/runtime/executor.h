// Runs stretches of launches: it remembers what their sizes need, and owns the arena and the queue.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/device.h"
#include "runtime/model.h"
#include "runtime/sized_program.h"

namespace lissom::runtime {

// Where one input or output is during a run.
struct Placement {
  Pointer caller;
  int64_t bytes = 0;
  bool staged = false;  // Kernels cannot use the caller's array, and use a copy in the arena.
  void* start = nullptr;
  int64_t room = 0;      // What such a copy takes, if more, so that it can grow without moving.
  bool is_kept = false;  // An output that holds values already.
};

class Executor {
 public:
  explicit Executor(const Device& device);

  void begin_run();

  // What was worked out for a stretch at these sizes; null if they are not remembered.
  SizedProgram* find(int stretch, const std::vector<int64_t>& sizes);
  SizedProgram& work_out(int stretch, const std::vector<int64_t>& sizes,
                         const SymbolValues& value_of);

  // The same for steps that have no number, such as an entry's, under entry_number().
  SizedProgram& work_out(int number, const Stretch& steps, const std::vector<int64_t>& sizes,
                         const SymbolValues& value_of);
  int entry_number() const { return static_cast<int>(remembered_.size()) - 1; }

  // Throws an Error that names the array if the device cannot have it. `role` is "input" or
  // "output".
  Placement placement_for(Pointer pointer, int64_t bytes, std::string_view role,
                          std::string_view name) const;
  // Has `work` fill the queue, on that stream. If it throws, all that it queued is waited for,
  // since the caller may then free its arrays and its stream.
  template <class Work>
  void on_stream(Stream stream, const Work& work) {
    queue_->use(stream);
    try {
      work();
    } catch (...) {
      queue_->wait();
      throw;
    }
  }
  // Does all that comes before the launches. The placements are those of the stretch's inputs, and
  // then of its outputs.
  void place(SizedProgram& program, std::span<Placement> placements);
  void launch(SizedProgram& program, std::span<const Placement> placements);

  // As Context::profile.
  std::vector<LaunchTime> profile(const std::function<void()>& run, int repeats);

  // Throws an Error with this message if a kernel that has ended met a bad index.
  void report_bad_index(std::string_view message = "an index is out of range");
  void synchronize();

  Queue& queue() { return *queue_; }

  const Device& device;
  Statistics statistics;

 private:
  struct Remembered {
    SizedProgram program;
    int64_t last_use = 0;
  };

  struct Profile {
    int repeats = 0;
    std::vector<LaunchTime> launches;
  };

  void reserve(int64_t bytes);
  void add_to_profile(SizedProgram& program);

  std::shared_ptr<void> arena_;
  int64_t capacity_ = 0;
  std::vector<std::map<std::vector<int64_t>, Remembered>> remembered_;  // For each stretch.
  std::vector<SizedProgram> forgotten_;  // Their libraries' work may still be queued.
  int64_t clock_ = 0;
  std::optional<Profile> profile_;
  std::unique_ptr<Queue> queue_;  // Goes first, and so waits for work that uses the rest.
};

}  // namespace lissom::runtime
