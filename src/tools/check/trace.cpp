#include "tools/check/trace.h"

#include "base/error.h"
#include "driver/compile.h"
#include "graph/ops/routines.h"
#include "graph/ops/views.h"
#include "passes/fuse/decisions.h"
#include "runtime/external/watch.h"
#include "tools/check/numbers.h"

namespace lissom::tools {
namespace {

using graph::Value;
using passes::fusion::Decisions;

// Gives what the run goes on with, given a value and how often its node ran before.
using Replace = std::function<Tensor(Tag tag, size_t turn, const Tensor& value)>;

void record(const runtime::Model& model, const NamedValues& inputs, Trace& trace,
            const Replace& replace = {}) {
  int64_t time = 0;
  const runtime::external::Watch watch([&](Tag tag, const Tensor& value) {
    std::vector<Sample>& samples = trace.samples[tag];
    samples.push_back({converted(value, value.dtype()), time++});
    return replace ? replace(tag, samples.size() - 1, value) : value;
  });
  trace.outputs = run(model, inputs);
}

Trace record(const runtime::Model& model, const NamedValues& inputs) {
  Trace trace;
  record(model, inputs, trace);
  return trace;
}

bool is_stored(Value value, const Decisions& decisions) {
  return decisions[value].is_stored ||
         (is_routine(value.node->op) && value.node->results.size() == 1);
}

// The stored value that this is, or is a view of that repeats nothing.
Value stored_source(Value value, const Decisions& decisions) {
  while (!is_stored(value, decisions)) {
    if (!value.node->op.is_view() || value.made_by<graph::Broadcast>() != nullptr) return {};
    value = value.operand(0);
  }
  return value;
}

}  // namespace

// The members are made in order: the unoptimised form must know what the optimised one stores.
Tracer::Tracer(const Lineage& lineage, const Subject& subject, const NamedValues& inputs)
    : lineage_(lineage),
      inputs_(inputs),
      optimised_(
          record(subject.load(driver::fuse_watching(lineage.module(), subject.options,
                                                    std::bind_front(&Tracer::pick_stored, this))),
                 inputs)),
      reference_(subject.load_unoptimised(lineage.module(), inputs,
                                          std::bind_front(&Tracer::pick_unoptimised, this))) {}

// Of the nodes that rewriting one node makes, the last has its value. Where that is stored only as
// part of something else, as one of several merged matmuls is, the part is watched.
std::map<int, int64_t> Tracer::pick_stored(const graph::Function& function,
                                           const Decisions& decisions) {
  std::map<Tag, int> last;
  for (const auto& node : function.nodes) {
    if (const auto tag = tag_of(*node); tag && node->results.size() == 1)
      last[*tag] = node->position;
  }
  std::map<int, int64_t> picked;
  for (const auto& node : function.nodes) {
    const std::optional<Tag> tag = tag_of(*node);
    if (!tag || node->results.size() != 1 || last[*tag] != node->position) continue;
    const Value value = node->result();
    const Value own = lineage_.node(*tag).result();
    const Value source = stored_source(value, decisions);
    if (!source || picked.contains(source.node->position) || is_coded(value.dtype())) continue;
    if (own.node->results.size() != 1 || value.dtype() != own.dtype() ||
        value.shape() != own.shape())
      continue;
    picked[node->position] = *tag;
    const Value home = decisions.home(source);
    const DType dtype = decisions[home].is_stored ? decisions[home].dtype : home.dtype();
    storage_[*tag] = {dtype, {tag_of(source), tag_of(home)}};
  }
  return picked;
}

std::map<int, int64_t> Tracer::pick_unoptimised(const graph::Function& function,
                                                const Decisions& decisions) const {
  std::map<int, int64_t> picked;
  const auto pick = [&](Value value) {
    if (is_stored(value, decisions) && !is_coded(value.dtype()))
      picked[value.node->position] = tag_of(value);
  };
  for (const auto& node : function.nodes) {
    const Tag tag = tag_of(node->result());
    if (lineage_.is_visible(tag) || storage_.contains(tag)) pick(node->result());
    if (!passes::fusion::multiplies_matrices(*node)) continue;
    for (const Value factor : node->operands) pick(factor);
  }
  return picked;
}

Trace Tracer::unoptimised() const {
  return with_context("the unoptimised run", [&] { return record(reference_, inputs_); });
}

Trace Tracer::on_the_same_operands(double shake) const { return run_altered(&optimised_, shake); }
Trace Tracer::shaken_throughout(double shake) const { return run_altered(nullptr, shake); }

Trace Tracer::run_altered(const Trace* replacements, double shake) const {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): checks should repeat.
  const auto altered = [&](const Tensor& value) {
    return shake > 0 ? shaken(value, shake, random) : value;
  };
  const Replace replace = [&](Tag tag, size_t turn, const Tensor& own) {
    if (!storage_.contains(tag)) return own;
    if (replacements == nullptr) return altered(own);
    const auto found = replacements->samples.find(tag);
    if (found == replacements->samples.end() || turn >= found->second.size()) return own;
    const Tensor& theirs = found->second[turn].value;
    return theirs.shape() == own.shape() ? altered(converted(theirs, own.dtype())) : own;
  };
  NamedValues inputs = inputs_;
  for (auto& [name, input] : inputs) {
    if (input.kind == runtime::Object::Kind::Tensor) input.tensor = altered(input.tensor);
  }
  Trace trace;
  try {
    record(reference_, inputs, trace, replace);
  } catch (const Error&) {
    trace.outputs.clear();  // Altered values may be bad indices or sizes. What came before counts.
  }
  return trace;
}

}  // namespace lissom::tools
