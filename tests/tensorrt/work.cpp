#include "work.h"

#include <algorithm>
#include <cstring>
#include <thread>

namespace trt_double {
namespace {

namespace cuda = lissom::runtime::cuda;
using cuda::Handle;

struct MoreOfDriver {
  cuda::Call<Handle*> current_context{"cuCtxGetCurrent"};
  cuda::Call<Handle, int*> is_capturing{"cuStreamIsCapturing"};
  cuda::Call<Handle, void (*)(void*), void*> call_on_stream{"cuLaunchHostFunc"};
  cuda::Call<Handle> query_event{"cuEventQuery"};
  cuda::Call<void*, int, const void*> pointer_attribute{"cuPointerGetAttribute"};
};

const MoreOfDriver& more() {
  static const MoreOfDriver found;
  return found;
}

Handle current_context() {
  Handle context = nullptr;
  more().current_context.attempt(&context);
  return context;
}

void check_place(const Operand& operand) {
  constexpr int kMemoryType = 2;
  constexpr unsigned kDeviceMemory = 2;
  unsigned type = 0;
  const bool is_known = more().pointer_attribute.attempt(&type, kMemoryType, operand.address);
  if (operand.is_on_host) {
    rule(type != kDeviceMemory, "a shape tensor lies on the device");
  } else {
    rule(is_known, "the device cannot reach a tensor of {}", operand.shape);
  }
}

bool overlap(const Operand& a, const Operand& b) {
  return std::max(a.address, b.address) < std::min(a.address + a.bytes, b.address + b.bytes);
}

void check_overlaps(const Operands& operands) {
  std::vector<Operand> others = operands.inputs;
  std::vector<Operand> written = operands.outputs;
  written.push_back(operands.scratch);
  for (const Operand& operand : written) {
    for (const Operand& other : others) {
      rule(!overlap(operand, other), "an output or the scratch memory overlaps another tensor");
    }
    others.push_back(operand);
  }
}

}  // namespace

Work::~Work() {
  if (!done_) return;
  if (current_context() != gpu_) note_broken_rule("a context was deleted away from its GPU");
  if (more().query_event.attempt(done_.get())) return;
  note_broken_rule("a context was deleted while it ran");
  cuda::driver().synchronize_event.attempt(done_.get());
}

void Work::enqueue(const Operands& operands, void* stream) {
  constexpr uint8_t kRubbish = 0xff;
  check_overlaps(operands);
  if (stream == nullptr) {
    std::memset(operands.scratch.address, kRubbish, operands.scratch.bytes);
    return compute(operands);
  }

  int is_capturing = 0;
  more().is_capturing(stream, &is_capturing);
  if (is_capturing != 0 && !call("capture", [] {})) lissom::fail("this cannot be captured");
  rule(done_ || is_capturing == 0, "the first enqueue at new shapes was captured");
  if (!done_) stage(operands);
  rule(current_context() == gpu_, "another CUDA context is current");

  const cuda::Driver& api = cuda::driver();
  check_place(operands.scratch);
  api.fill(operands.scratch.address, kRubbish, operands.scratch.bytes, stream);
  for (size_t i = 0; i < operands.inputs.size(); ++i) {
    const Operand& input = operands.inputs[i];
    check_place(input);
    if (input.is_on_host || input.bytes == 0) continue;
    api.copy(staged_.inputs[i].address, input.address, input.bytes, stream);
  }
  const auto on_host = [](void* self) {
    const auto& work = *static_cast<const Work*>(self);
    if (!call("compute", [&] { work.compute(work.staged_); })) note_broken_rule("it cannot run");
  };
  more().call_on_stream(stream, on_host, this);
  for (size_t i = 0; i < operands.outputs.size(); ++i) {
    const Operand& output = operands.outputs[i];
    check_place(output);
    if (output.bytes == 0) continue;
    api.copy(output.address, staged_.outputs[i].address, output.bytes, stream);
  }
  if (is_capturing == 0) api.record_event(done_.get(), stream);
}

void Work::stage(const Operands& operands) {
  gpu_ = current_context();
  rule(gpu_ != nullptr, "no CUDA context is current");
  staged_ = operands;
  for (std::vector<Operand>* side : {&staged_.inputs, &staged_.outputs}) {
    for (Operand& operand : *side) {
      void* memory = nullptr;
      cuda::driver().allocate_on_host(&memory, operand.bytes + 1, 0);
      pinned_.push_back(cuda::own(gpu_, memory, cuda::driver().free_on_host));
      if (operand.is_on_host) std::memcpy(memory, operand.address, operand.bytes);
      operand.address = static_cast<char*>(memory);
    }
  }
  done_ = cuda::make_event(gpu_, cuda::kEventWithoutTime);
}

void Work::compute(const Operands& operands) const {
  std::vector<HostTensor> inputs;
  inputs.reserve(operands.inputs.size());
  for (const Operand& input : operands.inputs) {
    inputs.push_back({input.shape, {input.address, input.address + input.bytes}});
  }
  const std::vector<HostTensor> results = oracle_(std::move(inputs));
  for (size_t i = 0; i < results.size(); ++i) {
    rule(results[i].shape == operands.outputs[i].shape, "an output's shape depends on the data");
    std::ranges::copy(results[i].bytes, operands.outputs[i].address);
  }
}

std::shared_ptr<std::atomic<bool>> start_slow_copy(void* stream) {
  using Flag = std::shared_ptr<std::atomic<bool>>;
  Flag done = std::make_shared<std::atomic<bool>>(stream == nullptr);
  const auto finish = [](void* copy) {
    const std::unique_ptr<Flag> flag(static_cast<Flag*>(copy));
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    **flag = true;
  };
  if (stream != nullptr) more().call_on_stream(stream, finish, new Flag(done));
  return done;
}

}  // namespace trt_double
