#include "runtime/program.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "runtime/cpu_part.h"
#include "runtime/decoder.h"

namespace lissom::runtime {
namespace {

bool is_below(int index, size_t count) { return index >= 0 && std::cmp_less(index, count); }

size_t count_in(const Program& program, const Stretch& stretch, Space space) {
  switch (space) {
    case Space::Input: return stretch.inputs.size();
    case Space::Output: return stretch.outputs.size();
    case Space::Constant: return program.constants.size();
    case Space::Buffer: return stretch.end_buffer - stretch.first_buffer;
  }
  return 0;
}

void verify_input(const Port& input) {
  const auto can_bind = [](const Dim& size) { return size.is_constant() || size.is_symbol(); };
  if (!std::ranges::all_of(input.shape, can_bind)) {
    fail("input \"{}\" has the shape {}, but a size must be a number or a symbol", input.name,
         input.shape);
  }
}

void verify_offload(const Program& program, const Launch& launch) {
  if (!is_below(launch.offload, program.offloads.size())) fail("a launch has no region");
  const Offload& offload = program.offloads[launch.offload];
  if (launch.addresses.size() != offload.inputs.size() + offload.outputs.size() ||
      launch.sizes.size() != offload.size_names.size() || !launch.tensor_maps.empty() ||
      launch.cluster != 1 ||
      offload.min.size() != offload.profiles() * offload.numbers_in_a_profile() ||
      offload.opt.size() != offload.min.size() || offload.max.size() != offload.min.size()) {
    fail("region {} is malformed", launch.offload);
  }
}

[[noreturn]] void fail_for_array(const Program& program, const Launch& launch) {
  fail("kernel {} is given an array that does not exist", name_of(program, launch));
}

// All that needs no stretch. Loaders look at every launch, even one that no stretch runs.
void verify_launch(const Program& program, const Launch& launch) {
  if (!launch.has_kernel()) {
    verify_offload(program, launch);
  } else if (!is_below(launch.kernel, program.code.size())) {
    fail("a launch has no kernel");
  }
  const std::string& name = name_of(program, launch);
  if (launch.grid.size() > 3 || launch.threads < 1 || launch.cluster < 1) {
    fail("kernel {} is launched with an impossible grid", name);
  }
  for (const Address& address : launch.addresses) {
    if (address.space == Space::Constant && !is_below(address.index, program.constants.size())) {
      fail_for_array(program, launch);
    }
  }
  for (const TensorMap& map : launch.tensor_maps) {
    const size_t axes = map.box.size();
    if (!is_below(map.address, launch.addresses.size()) || axes > 5 || map.shape.size() != axes ||
        map.strides.size() + 1 != axes) {
      fail("kernel {} is given an impossible tensor map", name);
    }
  }
}

void verify_texture(const Program& program, const Texture& texture, const Dim& bytes) {
  const int texel = texture.texel_bytes;
  if (program.device != DeviceKind::OpenCl || (texel != 4 && texel != 8 && texel != 16) ||
      texture.size.size() != 3 || product(texture.size) * texel != bytes) {
    fail("a texture is malformed");
  }
}

void verify_textures(const Program& program) {
  for (const Buffer& buffer : program.buffers) {
    if (buffer.texture) verify_texture(program, *buffer.texture, buffer.bytes);
  }
  for (const auto& [number, texture] : program.constant_textures) {
    if (!is_below(number, program.constants.size())) fail("a texture has no constant");
    verify_texture(program, texture, std::ssize(program.constants[number].text()));
  }
}

void verify_extent(const Program& program, const Stretch& stretch) {
  const auto is_part = [](int first, int end, size_t count) {
    return is_below(end, count + 1) && is_below(first, end + 1);
  };
  if (!is_part(stretch.first_step, stretch.end_step, program.steps.size()) ||
      !is_part(stretch.first_buffer, stretch.end_buffer, program.buffers.size())) {
    fail("a stretch has steps or buffers that do not exist");
  }
}

void verify_stretch(const Program& program, const Stretch& stretch) {
  verify_extent(program, stretch);
  for (int i = stretch.first_buffer; i < stretch.end_buffer; ++i) {
    for (const int below : program.buffers[i].below) {
      if (!is_below(below, i - stretch.first_buffer))
        fail("buffer {} rests on one that does not come before it", i);
    }
  }
  for (int i = stretch.first_step; i < stretch.end_step; ++i) {
    const auto* launch = std::get_if<Launch>(&program.steps[i]);
    if (launch == nullptr) continue;
    for (const Address& address : launch->addresses) {
      if (!is_below(address.index, count_in(program, stretch, address.space))) {
        fail_for_array(program, *launch);
      }
    }
    const bool on_cpu = !program.script.empty() && runs_on_cpu(program, stretch);
    if (runs_on_cpu(program, *launch) != on_cpu) {
      fail("a stretch has kernels for two devices");
    }
  }
}

bool is_well_formed(const Program& program, const Instruction& instruction) {
  const size_t operands = instruction.operands.size();
  const size_t results = instruction.results.size();
  const int number = instruction.number;
  switch (instruction.kind) {
    using enum Instruction::Kind;
    case Run:
      return is_below(number, program.stretches.size()) &&
             operands == program.stretches[number].inputs.size() &&
             results == program.stretches[number].outputs.size();
    case Bind: return instruction.symbols.size() == instruction.sizes.size();
    case Read: return operands == 1;
    case Narrow:
      return operands == 1 && results == 1 &&
             std::ranges::all_of(instruction.symbols, [&](const Dim& symbol) {
               return std::ranges::count(instruction.sizes, symbol) > 0;
             });
    case External: return !instruction.texts.empty();
    case Constant:
      return is_below(number, program.constants.size()) && results == 1 &&
             product(instruction.sizes) * size_of(instruction.dtype) ==
                 std::ssize(program.constants[number].text());
    case Move:
    case Append: return operands == results;
    case Release: return true;
    case Jump: return is_below(number, program.script.size() + 1) && instruction.sizes.size() == 1;
  }
  return false;
}

void verify_script(const Program& program) {
  if (program.slots < std::ssize(program.inputs) + std::ssize(program.outputs))
    fail("the script has too few slots");
  for (const Stretch& stretch : program.stretches) verify_stretch(program, stretch);
  const auto is_slot = [&](int slot) { return is_below(slot, program.slots); };
  for (const Instruction& instruction : program.script) {
    if (!is_well_formed(program, instruction) ||
        !std::ranges::all_of(instruction.operands, is_slot) ||
        !std::ranges::all_of(instruction.results, is_slot) ||
        !std::ranges::all_of(instruction.symbols, &Dim::is_symbol)) {
      fail("instruction {} is malformed", &instruction - program.script.data());
    }
  }
}

void verify_entry(const Program& program, const Entry& entry) {
  const size_t inputs = entry.inputs.size();
  if (inputs < EntrySizes::kOwnInputs || entry.outputs.size() < program.decoder->pasts.size() ||
      entry.inputs[inputs - EntrySizes::kOwnInputs].shape.size() < EntrySizes::kLeastRank ||
      entry.plans.empty() || entry.plans.back().guard != 1) {
    fail("an entry is malformed");
  }
  const EntrySizes sizes = entry.sizes();
  if (!std::ranges::all_of(Shape{sizes.past, sizes.capacity, sizes.kept}, &Dim::is_symbol) ||
      !std::ranges::all_of(sizes.others, &Dim::is_symbol)) {
    fail("an entry is malformed");
  }
  for (const Port& input : entry.inputs) verify_input(input);
  for (const Plan& plan : entry.plans) verify_stretch(program, entry.stretch(plan));
}

}  // namespace

std::string type_of(const Port& port) {
  std::vector<std::string> sizes;
  sizes.reserve(port.shape.size());
  for (const Dim& size : port.shape) sizes.push_back(size == kUnknownSize ? "?" : to_string(size));
  return spell_type(port.form, port.dtype, join(sizes));
}

size_t Offload::numbers_in_a_profile() const {
  size_t count = size_names.size();
  for (const Port& input : inputs) count += input.shape.size();
  return count;
}

size_t Offload::profiles() const {
  const size_t numbers = numbers_in_a_profile();
  return numbers == 0 ? 0 : min.size() / numbers;
}

const std::string& name_of(const Program& program, const Launch& launch) {
  return launch.has_kernel() ? program.code[launch.kernel].name
                             : program.offloads[launch.offload].library;
}

std::vector<Plan> plans_of(const Program& program) {
  if (!program.plans.empty()) return program.plans;
  return {{.end_step = static_cast<int>(program.steps.size()),
           .end_buffer = static_cast<int>(program.buffers.size())}};
}

Stretch stretch_of(const Program& program, const Plan& plan) {
  return {.first_step = plan.first_step,
          .end_step = plan.end_step,
          .first_buffer = plan.first_buffer,
          .end_buffer = plan.end_buffer,
          .inputs = program.inputs,
          .outputs = program.outputs};
}

void verify(const Program& program) {
  for (const Port& input : program.inputs) verify_input(input);
  for (const SharedBytes& constant : program.constants) {
    if (!is_aligned(constant.data.get())) fail("a constant is misaligned");
  }
  verify_textures(program);
  for (const Step& step : program.steps) {
    if (const auto* launch = std::get_if<Launch>(&step)) verify_launch(program, *launch);
  }
  if (plans_of(program).back().guard != 1) fail("some calls would have no plan");
  for (const Plan& plan : plans_of(program)) {
    (program.script.empty() ? verify_stretch : verify_extent)(program, stretch_of(program, plan));
  }
  if (!program.script.empty()) verify_script(program);
  if (!program.decoder) return;
  for (const Entry& entry : program.decoder->entries) verify_entry(program, entry);
}

}  // namespace lissom::runtime
