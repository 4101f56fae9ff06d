#include "contexts.h"

#include <algorithm>
#include <optional>

namespace lissom::ort {
namespace {

struct Queued {
  const Contexts* pool;
  Lease context;
  Gpu* gpu;
  cuda::Handle stream;

  void wait() const {
    gpu->wait(stream);
    check(lissom_context_synchronize(context.get()));
  }
};

// There is none on the other threads of a session that runs its nodes in parallel.
thread_local std::optional<std::vector<Queued>> open_run;

Queued* queued_with(const Contexts* pool) {
  if (!open_run) return nullptr;
  const auto found = std::ranges::find(*open_run, pool, &Queued::pool);
  return found == open_run->end() ? nullptr : &*found;
}

}  // namespace

Lease Contexts::take() {
  if (const Queued* queued = queued_with(this)) return queued->context;
  std::unique_lock lock(mutex_);
  lissom_context* context = nullptr;
  if (!idle_.empty()) {
    context = idle_.back().release();
    idle_.pop_back();
  }
  lock.unlock();
  if (context == nullptr) check(lissom_context_create(model.get(), &context));
  return {context, [pool = shared_from_this()](lissom_context* done) {
            const std::scoped_lock lock(pool->mutex_);
            pool->idle_.emplace_back(done);
          }};
}

void Contexts::settle(Lease context, Gpu& gpu, cuda::Handle stream) {
  Queued queued{this, std::move(context), &gpu, stream};
  if (!open_run) return queued.wait();
  if (queued_with(this) == nullptr) open_run->push_back(std::move(queued));
}

void begin_run() {
  if (!open_run) open_run.emplace();
}

// All are waited for, so that no context keeps an error for a later run.
void end_run(bool waits) {
  const std::optional<std::vector<Queued>> run = std::exchange(open_run, std::nullopt);
  if (!run || !waits) return;
  std::exception_ptr first;
  for (const Queued& queued : *run) {
    try {
      queued.wait();
    } catch (...) {
      if (!first) first = std::current_exception();
    }
  }
  if (first) std::rethrow_exception(first);
}

}  // namespace lissom::ort
