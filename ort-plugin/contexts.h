// The working memory of a region, for each of the runs that are in it at once.
#pragma once

#include <lissom/lissom.hpp>
#include <memory>
#include <mutex>
#include <vector>

#include "gpu.h"

namespace lissom::ort {

// A context that goes back to its pool with its last reference.
using Lease = std::shared_ptr<lissom_context>;

class Contexts : public std::enable_shared_from_this<Contexts> {
 public:
  explicit Contexts(Model model) : model(std::move(model)) {}

  // One that nobody else is using, or the one that this thread's run has work queued with.
  Lease take();
  // Follows the queuing of work. If the thread is in a run, the end of that waits for it.
  void settle(Lease context, Gpu& gpu, cuda::Handle stream);

  const Model model;

 private:
  std::mutex mutex_;
  std::vector<Handle<lissom_context, lissom_context_free>> idle_;
};

// A kernel that meets a bad index fails its run, so somebody has to wait for it. Doing so only once
// the run's copies are queued too keeps the GPU busy.
void begin_run();
void end_run(bool waits);

}  // namespace lissom::ort
