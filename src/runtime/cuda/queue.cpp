#include "runtime/cuda/queue.h"

#include <utility>
#include "runtime/cuda/nvtx.h"

namespace lissom::runtime::cuda {
namespace {

class CudaQueue final : public Queue {
 public:
  CudaQueue(const Kernels& kernels, const libraries::Offloads& offloads)
      : kernels_(kernels), offloads_(offloads), context_(kernels.context()) {
    const Current current(context_);
    // It is a blocking stream, so it waits for inputs that were made on the default stream.
    own_stream_ = make(context_, api_.create_stream, api_.destroy_stream, 0U);
    left_ = make_event(context_, kEventWithoutTime);
    status_ = make(context_, api_.allocate_on_host, api_.free_on_host, sizeof(int32_t),
                   kHostMemoryMapped);
    *static_cast<int32_t*>(status_.get()) = 0;
  }

  ~CudaQueue() override {
    if (!api_.push_context.attempt(context_)) return;
    if (state_ == State::Open) api_.synchronize_stream.attempt(stream_);
    if (state_ == State::Left) api_.synchronize_event.attempt(left_.get());
    Handle popped = nullptr;
    api_.pop_context.attempt(&popped);
  }

  int32_t* status() override { return static_cast<int32_t*>(status_.get()); }
  void admit(const SizedLaunch& launch) override { kernels_.admit(launch); }

  std::shared_ptr<libraries::Call> hand_over(const Launch& launch,
                                             const SymbolValues& value_of) override {
    const Current current(context_);
    return offloads_.prepare(launch, value_of);
  }

  void use(Stream stream) override {
    if (state_ == State::Open) wait();  // An error cut the last run short.
    Handle next = stream.value_or(own_stream_.get());
    const Current current(context_);
    const uint64_t id = id_of(next);
    if (state_ == State::Left && id != stream_id_) api_.wait_for_event(next, left_.get(), 0);
    stream_ = next;
    stream_id_ = id;
    state_ = State::Open;
  }

  void copy(void* to, const void* from, int64_t bytes) override {
    const Current current(context_);
    api_.copy(to, from, bytes, stream_);
  }

  void fill(void* to, uint8_t byte, int64_t bytes) override {
    const Current current(context_);
    api_.fill(to, byte, bytes, stream_);
  }

  // Building a graph costs more than it saves for a shape that comes only once.
  bool launch(SizedProgram& program) override {
    const Current current(context_);
    const NvtxRange range("lissom");
    if (!program.has_run || program.launches().empty()) {
      kernels_.launch(program.launches(), stream_);
      program.has_run = true;
      return false;
    }
    if (!program.recording) {
      program.recording = std::make_unique<Graph>(kernels_, program.launches());
    }
    return static_cast<Graph&>(*program.recording).replay(program.launches(), stream_);
  }

  void drain() override {
    const Current current(context_);
    api_.synchronize_stream(stream_);
  }

  void leave() override {
    const Current current(context_);
    api_.record_event(left_.get(), stream_);
    state_ = State::Left;
  }

  Completion completion() const override {
    return [context = context_, left = left_](Handle stream) {
      const Current current(context);
      driver().wait_for_event(stream, left.get(), 0);
    };
  }

  void wait() override {
    const State state = std::exchange(state_, State::Idle);
    if (state == State::Idle) return;
    const Current current(context_);
    if (state == State::Open) api_.synchronize_stream(stream_);
    if (state == State::Left) api_.synchronize_event(left_.get());
  }

  // An event between two kernels would stop their overlap and take longer than many of them do.
  // So this times ever longer beginnings of the chain, and the differences add up to a real run.
  std::vector<double> time(SizedProgram& program, int repeats) override {
    const Current current(context_);
    if (!program.has_run && program.library_calls() > 0) launch(program);  // Before any capture.
    program.recording.reset();  // The graphs below take the news of moved addresses from it.
    std::vector<Owned> marks(repeats + 1);
    for (Owned& mark : marks) mark = make_event(context_, 0);
    std::vector<double> seconds;
    double before = 0;
    for (size_t count = 1; count <= program.launches().size(); ++count) {
      const double after = std::max(time_replays(program.launches().first(count), marks), before);
      seconds.push_back(after - before);
      before = after;
    }
    return seconds;
  }

 private:
  enum class State : uint8_t {
    Idle,
    Open,  // Work is being put on `stream_`.
    Left,  // Work is queued up to the event `left_`, and its stream may be gone.
  };

  double time_replays(std::span<SizedLaunch> launches, std::span<const Owned> marks) {
    Graph graph(kernels_, launches);
    for (const Owned& mark : marks) {
      graph.replay(launches, stream_);
      api_.record_event(mark.get(), stream_);
    }
    api_.synchronize_stream(stream_);
    std::vector<double> samples;
    for (size_t i = 1; i < marks.size(); ++i) {
      float milliseconds = 0;
      api_.elapsed_milliseconds(&milliseconds, marks[i - 1].get(), marks[i].get());
      samples.push_back(milliseconds / 1e3);
    }
    return median(std::move(samples));
  }

  const Driver& api_ = driver();
  const Kernels& kernels_;
  const libraries::Offloads& offloads_;
  Handle context_;
  Owned own_stream_;
  Owned left_;
  Owned status_;
  Handle stream_ = nullptr;
  uint64_t stream_id_ = 0;
  State state_ = State::Idle;
};

}  // namespace

std::unique_ptr<Queue> make_queue(const Kernels& kernels, const libraries::Offloads& offloads) {
  return std::make_unique<CudaQueue>(kernels, offloads);
}

}  // namespace lissom::runtime::cuda
