#include <algorithm>

#include "base/error.h"
#include "fuzz/targets.h"
#include "runtime/cpu_part.h"
#include "runtime/decoder.h"
#include "runtime/footprint.h"
#include "runtime/model.h"
#include "runtime/program_file.h"
#include "runtime/sized_program.h"

namespace lissom::fuzz {
namespace {

using namespace runtime;  // NOLINT(google-build-using-namespace)

// Aligned as a mapped file is, but with ends that the sanitizer guards.
SharedBytes aligned(std::string_view bytes) {
  Tensor copy(DType::U8, {std::ssize(bytes)});
  std::ranges::copy(bytes, reinterpret_cast<char*>(copy.mutable_data()));
  return {copy.storage(), bytes.size()};
}

constexpr int64_t kAnySize = 8;

void size_for_inputs(const Program& program) {
  std::vector<Tensor::Sizes> shapes(program.inputs.size());
  std::vector<Array> inputs;
  for (const Port& port : program.inputs) {
    Tensor::Sizes& shape = shapes[inputs.size()];
    for (const Dim& size : port.shape) shape.push_back(size.constant().value_or(kAnySize));
    inputs.push_back({port.name, port.dtype, shape});
  }
  footprint(program, inputs);
}

// As a script or a decoder would, before it runs the stretch.
void size_stretch(const Program& program, const Stretch& stretch) {
  SymbolValues value_of({}, std::span<const Object>());
  for (const Port& port : stretch.inputs) {
    for (const Dim& size : port.shape) {
      if (size.is_symbol())
        value_of.set(size, std::clamp(kAnySize, size.range().min, size.range().max));
    }
  }
  const std::vector<const void*> nowhere(program.constants.size());
  const SizedProgram sized(program, stretch, value_of, nowhere, nullptr);
}

std::vector<Stretch> stretches_in(const Program& program) {
  std::vector<Stretch> all = program.script.empty() ? std::vector<Stretch>() : program.stretches;
  if (!program.decoder) return all;
  for (const Entry& entry : program.decoder->entries) {
    for (const Plan& plan : entry.plans) all.push_back(entry.stretch(plan));
  }
  return all;
}

// As the loaders for GPUs and `lissom inspect` do.
void look_at_launches(const Program& program) {
  constants_for_gpu(program);
  for (const Step& step : program.steps) {
    const auto* launch = std::get_if<Launch>(&step);
    if (launch != nullptr) static_cast<void>(name_of(program, *launch));
  }
}

template <class Work>
bool succeeds(const Work& work) {
  try {
    work();
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

void read_lsm(std::string_view file) {
  std::vector<Program> programs;
  if (!succeeds([&] { programs = programs_in(aligned(file)); })) return;
  programs_in(aligned(bytes_of_programs(programs)));
  for (const Program& program : programs) {
    look_at_launches(program);
    succeeds([&] { size_for_inputs(program); });
    for (const Stretch& stretch : stretches_in(program)) {
      succeeds([&] { size_stretch(program, stretch); });
    }
    if (program.device == DeviceKind::Cpu) succeeds([&] { const Context context{Model(program)}; });
  }
}

}  // namespace lissom::fuzz
