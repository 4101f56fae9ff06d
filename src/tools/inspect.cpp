#include <algorithm>
#include <set>

#include "graph/origin.h"
#include "runtime/decoder.h"
#include "runtime/footprint.h"
#include "tools/partition.h"
#include "tools/tools.h"

namespace lissom::tools {
namespace {

std::vector<Inspection::Port> describe(const std::vector<runtime::Port>& ports,
                                       const Bindings& known) {
  std::vector<Inspection::Port> described;
  for (const runtime::Port& port : ports) {
    described.push_back({port.name, port.dtype, {}, port.form, port.has_default});
    described.back().form.is_optional &= !port.has_default;
    for (const Dim& size : substitute(port.shape, known)) {
      const std::string spelled = size.is_symbol() ? size.name() : to_string(size);
      described.back().shape.push_back(size == kUnknownSize ? "?" : spelled);
    }
  }
  return described;
}

std::optional<runtime::Footprint> footprint_at(const runtime::Program& program,
                                               const Bindings& known) {
  if (!program.script.empty()) return std::nullopt;
  std::vector<Tensor::Sizes> shapes(program.inputs.size());
  std::vector<runtime::Array> inputs;
  for (const runtime::Port& port : program.inputs) {
    Tensor::Sizes& shape = shapes[inputs.size()];
    for (const Dim& size : substitute(port.shape, known)) {
      if (!size.is_constant()) return std::nullopt;
      shape.push_back(size.value());
    }
    inputs.push_back({port.name, port.dtype, shape});
  }
  return runtime::footprint(program, inputs);
}

std::optional<int> plan_at(const runtime::Program& program, const Bindings& known) {
  for (int i = 0; i < std::ssize(program.plans); ++i) {
    const Dim holds = substitute(program.plans[i].guard, known);
    if (!holds.is_constant()) break;
    if (holds != 0) return i;
  }
  return std::nullopt;
}

Inspection::Allocation describe(bool is_constant, const Dim& bytes,
                                const std::optional<runtime::Texture>& texture,
                                const Bindings& known) {
  Inspection::Allocation allocation = {is_constant, to_string(substitute(bytes, known))};
  if (!texture) return allocation;
  allocation.texel_bytes = texture->texel_bytes;
  for (const Dim& size : substitute(texture->size, known))
    allocation.image.push_back(to_string(size));
  return allocation;
}

std::vector<Inspection::Allocation> allocations_of(const runtime::Program& program,
                                                   const runtime::Plan& plan,
                                                   const Bindings& known) {
  std::vector<Inspection::Allocation> allocations;
  for (int i = plan.first_buffer; i < plan.end_buffer; ++i) {
    allocations.push_back(
        describe(false, program.buffers[i].bytes, program.buffers[i].texture, known));
  }
  std::set<int> constants;
  for (int i = plan.first_step; i < plan.end_step; ++i) {
    const auto* launch = std::get_if<runtime::Launch>(&program.steps[i]);
    if (launch == nullptr) continue;
    for (const runtime::Address& address : launch->addresses) {
      if (address.space == runtime::Space::Constant) constants.insert(address.index);
    }
  }
  for (const int number : constants) {
    const auto& textures = program.constant_textures;
    const auto texture =
        textures.contains(number) ? std::optional(textures.at(number)) : std::nullopt;
    allocations.push_back(
        describe(true, std::ssize(program.constants[number].text()), texture, known));
  }
  return allocations;
}

std::vector<Inspection::Step> steps_of(const runtime::Program& program, const runtime::Plan& plan,
                                       const Bindings& known) {
  std::vector<Inspection::Step> steps;
  int fallbacks = 0;
  for (int i = plan.first_step; i < plan.end_step; ++i) {
    const auto* launch = std::get_if<runtime::Launch>(&program.steps[i]);
    if (launch == nullptr) continue;
    Inspection::Step step{.kernel = name_of(program, *launch),
                          .threads = launch->threads,
                          .is_fallback = fallbacks > 0};
    for (const std::string_view name : graph::node_names(launch->origin))
      step.nodes.emplace_back(name);
    for (const Dim& size : substitute(launch->grid, known)) step.grid.push_back(to_string(size));
    steps.push_back(std::move(step));
    fallbacks = fallbacks > 0 ? fallbacks - 1 : launch->replaces;
  }
  return steps;
}

void describe_state(const runtime::Decoder& decoder, Inspection& result) {
  result.has_state = !decoder.entries.empty();
  result.why_no_state = decoder.refusal;
  for (Inspection::Port& port : result.inputs)
    port.is_cache = std::ranges::count(decoder.pasts, port.name) > 0;
  for (Inspection::Port& port : result.outputs)
    port.is_cache = std::ranges::count(decoder.presents, port.name) > 0;
}

}  // namespace

Inspection inspect(const runtime::Program& program, const driver::Shapes& shapes) {
  const Bindings known = bind_shapes(program, shapes);
  Inspection result{
      .device = std::string(to_string(program.device)),
      .target = program.target,
      .inputs = describe(program.inputs, known),
      .outputs = describe(program.outputs, known),
      .metadata = program.metadata,
      .kernels = std::ssize(program.code),
      .is_steered = !program.script.empty(),
  };
  if (program.decoder) describe_state(*program.decoder, result);
  if (const auto footprint = footprint_at(program, known)) {
    result.arena_bytes = footprint->arena_bytes;
    result.live_bytes = footprint->live_bytes;
  }
  if (program.plans.size() > 1) {
    for (const runtime::Plan& plan : program.plans) result.plans.push_back(plan.shapes);
    result.plan = plan_at(program, known);
  }
  const runtime::Plan plan = plans_of(program)[result.plan.value_or(0)];
  result.steps = steps_of(program, plan, known);
  result.allocations = allocations_of(program, plan, known);
  result.regions = regions_of(program);
  for (const runtime::Code& code : program.code) result.code_bytes += std::ssize(code.bytes.text());
  for (const SharedBytes& constant : program.constants) {
    result.weight_bytes += std::ssize(constant.text());
  }
  return result;
}

}  // namespace lissom::tools
