#include "driver/entries.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "driver/backend.h"
#include "driver/entry_plans.h"
#include "graph/copy.h"
#include "onnx/decoder.h"
#include "passes/decoder/entry.h"
#include "runtime/decoder.h"
#include "schedule/late_length.h"

namespace lissom::driver {
namespace {

using runtime::Program;

// The number in `whole` of each of the part's constants. Equal weights are held once.
std::vector<int> merge_constants(Program& whole, const Program& part) {
  std::map<std::string_view, int> known;
  for (int i = 0; i < std::ssize(whole.constants); ++i) {
    if (!whole.constant_textures.contains(i)) known.emplace(whole.constants[i].text(), i);
  }
  std::vector<int> numbers;
  for (int i = 0; i < std::ssize(part.constants); ++i) {
    const auto texture = part.constant_textures.find(i);
    const bool is_texture = texture != part.constant_textures.end();
    const auto found = is_texture ? known.end() : known.find(part.constants[i].text());
    numbers.push_back(found != known.end() ? found->second
                                           : static_cast<int>(whole.constants.size()));
    if (is_texture) whole.constant_textures[numbers.back()] = texture->second;
    if (found == known.end()) whole.constants.push_back(part.constants[i]);
  }
  return numbers;
}

// The part's plans take the calls for which `guard` holds, and that the entry has no plan for yet.
void append(Program& whole, runtime::Entry& entry, Program part, const Dim& guard) {
  const std::vector<int> constants = merge_constants(whole, part);
  const auto first_kernel = static_cast<int>(whole.code.size());
  const auto first_step = static_cast<int>(whole.steps.size());
  const auto first_buffer = static_cast<int>(whole.buffers.size());
  for (const runtime::Plan& plan : plans_of(part)) {
    entry.plans.push_back({plan.shapes, guard * plan.guard, first_step + plan.first_step,
                           first_step + plan.end_step, first_buffer + plan.first_buffer,
                           first_buffer + plan.end_buffer});
  }
  for (runtime::Step& step : part.steps) {
    auto* launch = std::get_if<runtime::Launch>(&step);
    if (launch == nullptr) continue;
    launch->kernel += first_kernel;
    for (runtime::Address& address : launch->addresses) {
      if (address.space == runtime::Space::Constant) address.index = constants[address.index];
    }
  }
  std::ranges::move(part.code, std::back_inserter(whole.code));
  std::ranges::move(part.steps, std::back_inserter(whole.steps));
  std::ranges::move(part.buffers, std::back_inserter(whole.buffers));
  entry.inputs = std::move(part.inputs);
  entry.outputs = std::move(part.outputs);
}

Options for_entry(Options options, std::string name) {
  options.entry = std::move(name);
  options.offload.clear();  // Libraries cannot read sizes from memory.
  options.save_regions.clear();
  return options;
}

graph::Module simplified_entry(const Source& source, const Options& options) {
  return lower(read_model(source, options), options, "simplify");
}

Program compile_entry(const graph::Module& simplified, const Options& options) {
  const graph::Module module =
      run_passes(copy_of(simplified), options, std::array{std::string("fuse")});
  const kernel::Target target = target_of(options);
  schedule::LateLength late(passes::entry_sizes(module.main).value());
  Backend backend(module, target, schedule_settings(options));
  backend.after_scheduling = [&](graph::Module& scheduled) { late.apply(scheduled); };
  Program program = backend.build(entry_plans(module, target, options)).program;
  if (!program.script.empty()) fail("a part of the model runs on another device");
  return program;
}

bool needs_first_entry(const Program& program, const runtime::Decoder& decoder) {
  const runtime::Entry& later = decoder.entries[0];
  const auto stays = [capacity = later.sizes().capacity](const runtime::Port& cache) {
    return std::ranges::count(cache.shape, capacity) == 0;
  };
  return std::ranges::any_of(decoder.caches(later), stays) ||
         std::ranges::count(program.inputs, onnx::kBranchInput, &runtime::Port::name) > 0;
}

void compile_entries(Program& program, runtime::Decoder& decoder, const Source& source,
                     const Options& options) {
  program.plans = plans_of(program);
  // A step and a prompt differ only from fusion on.
  const graph::Module later = simplified_entry(source, for_entry(options, "step"));
  Program step = compile_entry(later, for_entry(options, "step"));
  const Dim is_step = takes_step(runtime::Entry{step.inputs}.sizes(), target_of(options));
  append(program, decoder.entries.emplace_back(), std::move(step), is_step);
  append(program, decoder.entries.back(), compile_entry(later, for_entry(options, "prompt")), 1);
  if (!needs_first_entry(program, decoder)) return;
  const Options first = for_entry(options, "first");
  append(program, decoder.entries.emplace_back(),
         compile_entry(simplified_entry(source, first), first), 1);
}

}  // namespace

graph::Module read_entry(const std::function<graph::Module(bool has_past)>& read,
                         const Options& options) {
  graph::Module later = read(true);
  if (passes::entry_sizes(later.main)) return later;  // It has been through this before.
  const std::vector<passes::CachePorts> caches = passes::find_caches(later.main);
  const bool is_first = options.entry == "first";
  return passes::make_entry(is_first ? read(false) : std::move(later), caches,
                            {is_first, options.precision});
}

void add_entries(Program& program, const std::vector<passes::CachePorts>& caches,
                 const Source& source, const Options& options) {
  const auto decoder = std::make_shared<runtime::Decoder>();
  for (const passes::CachePorts& cache : caches) {
    decoder->pasts.push_back(cache.past);
    if (!cache.present.empty()) decoder->presents.push_back(cache.present);
  }
  try {
    Program extended = program;
    compile_entries(extended, *decoder, source, options);
    program = std::move(extended);
  } catch (const Error& error) {
    decoder->entries.clear();
    decoder->refusal = error.what();
  }
  program.decoder = decoder;
}

}  // namespace lissom::driver
