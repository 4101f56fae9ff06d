#include "passes/decoder/entry.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "dim/analysis.h"
#include "graph/builder.h"
#include "graph/compose.h"
#include "graph/ops/assemble.h"
#include "graph/ops/cache.h"
#include "graph/ops/invoke.h"
#include "graph/ops/sources.h"
#include "passes/canonicalize.h"
#include "passes/passes.h"

namespace lissom::passes {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)

constexpr const char* kSizesInput = "lissom.sizes";
constexpr const char* kLengthInput = "lissom.length";

// Calls the model from a new main function, which passes it caches.
class Caller {
 public:
  Caller(const Function& model, const std::vector<CachePorts>& caches, const EntryOptions& options)
      : model_(model), caches_(caches), options_(options) {
    for (const Value input : model.inputs) {
      if (!input.type().is_plain()) fail("input \"{}\" is no plain tensor", label_of(input));
    }
    for (const CachePorts& cache : caches) {
      if (cache.axis) note_growth(cache);
    }
    if (sizes_.tokens == 0) fail("no cache grows by a number of rows that is a size of an input");
    for (const Value input : model.inputs) {
      if (cache_of(input) == nullptr) note_totals(input);
    }
  }

  Function call(const std::shared_ptr<const Function>& callee) {
    std::vector<Value> arguments;
    arguments.reserve(model_.inputs.size());
    for (const Value input : model_.inputs) arguments.push_back(declare(input));
    build_.input(kSizesInput, DType::U8, sizes_.shape());
    build_.input(kLengthInput, DType::I32, {1});
    for (size_t i = 0; i < arguments.size(); ++i) {
      arguments[i] = argument_for(model_.inputs[i], arguments[i]);
    }
    Invoke invoke;
    invoke.graph = callee->name;
    invoke.callee = callee;
    const Node& results = build_.add(invoke, arguments);

    std::vector<Output> outputs;
    for (int i = 0; i < std::ssize(model_.outputs); ++i) {
      const std::string& name = model_.outputs[i].name;
      if (std::ranges::count(caches_, name, &CachePorts::present) > 0) continue;
      outputs.push_back({name, kept_tokens_of(name, results.result(i))});
    }
    for (const CachePorts& cache : caches_) {
      const auto present = std::ranges::find(model_.outputs, cache.present, &Output::name);
      const auto position = static_cast<int>(present - model_.outputs.begin());
      const bool is_computed = cache.axis || (options_.is_first && !is_given(cache));
      const Value value = is_computed ? results.result(position) : passed_.at(cache.past);
      outputs.push_back({cache.past, value});
    }
    return std::move(build_).finish(std::move(outputs));
  }

  Cache cache(const CachePorts& ports, const Type& type) const {
    const int64_t axis = ports.axis.value_or(0);
    return {.label = ports.past,
            .dtype = type.dtype,
            .shape = type.shape,
            .axis = axis,
            .capacity = ports.axis ? sizes_.capacity : type.shape.at(0),
            .stored = type.dtype == DType::F32 ? options_.precision : type.dtype};
  }

  const Dim& tokens() const { return sizes_.tokens; }

 private:
  Dim past() const { return options_.is_first ? 0 : sizes_.past; }

  const CachePorts* cache_of(Value input) const {
    const auto found = std::ranges::find(caches_, label_of(input), &CachePorts::past);
    return found != caches_.end() ? &*found : nullptr;
  }

  // Whether the caller passes it to a first entry, which would else compute it.
  bool is_given(const CachePorts& cache) const {
    const Value present = output_named(model_, cache.present);
    return options_.is_first && !cache.axis &&
           (!present || present == input_named(model_, cache.past));
  }

  // The first branch of a merged export gives its new rows alone.
  Shape new_rows_of(const CachePorts& cache) const {
    const Value present = output_named(model_, cache.present);
    const Value past = input_named(model_, cache.past);
    const bool has_past = depends_on(present.shape().at(*cache.axis), past.shape()[*cache.axis]);
    return (has_past ? appended_rows(present) : present).shape();
  }

  // Positions that are cut from a running sum of the mask make the new rows a formula. This gives
  // the symbol that it comes to if its others count the cached tokens and the new ones.
  static Dim as_tokens(const Dim& rows, const Dim& past) {
    const std::vector<Dim> symbols = symbols_in(rows);
    for (const Dim& tokens : symbols) {
      Bindings totals;
      for (const Dim& other : symbols) {
        if (other != tokens && other != past) totals.emplace(other, past + tokens);
      }
      if (tokens != past && substitute(rows, totals) == tokens) return tokens;
    }
    return rows;
  }

  // After the first layer a size may be a formula, which is plain only once the mask's length is
  // known.
  void note_growth(const CachePorts& cache) {
    const Shape rows = new_rows_of(cache);
    const Shape& declared = input_named(model_, cache.past).shape();
    for (int64_t axis = 0; axis < std::ssize(rows); ++axis) {
      const Dim size = axis == *cache.axis ? as_tokens(rows[axis], declared[axis]) : rows[axis];
      if (!size.is_symbol() && !size.is_constant()) continue;
      if (axis == *cache.axis) {
        if (sizes_.tokens == 0) sizes_.tokens = size;
        continue;
      }
      if (declared[axis].is_symbol()) true_sizes_.try_emplace(declared[axis], size);
      if (axis < *cache.axis && size.is_symbol() && sizes_.batch == 1) sizes_.batch = size;
    }
  }

  // ONNX cannot say that a mask's length is the sum of two others, so its names must tell.
  void note_totals(Value input) {
    for (int axis = 0; axis < input.rank(); ++axis) {
      const Dim& size = input.shape()[axis];
      if (!size.is_symbol() || size == sizes_.tokens) continue;
      for (const CachePorts& cache : caches_) {
        if (!cache.axis || input_named(model_, cache.past).shape()[*cache.axis] != size) continue;
        fail("input \"{}\" has as many rows as \"{}\", but is no cache", label_of(input),
             cache.past);
      }
      const auto says = [&](const char* word) {
        return size.name().find(word) != std::string::npos;
      };
      const auto has_it = [&](Value other) { return std::ranges::count(other.shape(), size) > 0; };
      const bool is_own_mask = label_of(input).ends_with("mask") && axis == input.rank() - 1 &&
                               std::ranges::count_if(model_.inputs, has_it) == 1;
      if (says("past") || says("total") || is_own_mask) totals_.insert(size);
    }
  }

  Shape with_totals(Shape shape, const Dim& total) const {
    std::ranges::replace_if(shape, [&](const Dim& size) { return totals_.contains(size); }, total);
    return shape;
  }

  // Null for a cache that the caller does not pass.
  Value declare(Value input) {
    const CachePorts* cache = cache_of(input);
    if (cache == nullptr || is_given(*cache)) {
      return build_.input(label_of(input), input.dtype(),
                          with_totals(input.shape(), sizes_.capacity));
    }
    if (cache->axis || options_.is_first) return {};
    for (const Dim& size : input.shape()) {
      if (size.is_symbol() && size != sizes_.batch && std::ranges::count(sizes_.others, size) == 0)
        sizes_.others.push_back(size);
    }
    return {};
  }

  Value argument_for(Value input, Value declared) {
    const CachePorts* ports = cache_of(input);
    if (ports == nullptr) return dense_start(declared, with_totals(input.shape(), total()));
    Value& passed = passed_[ports->past];
    if (declared) return passed = build_(cache(*ports, input.type()), {declared});
    Type type = {input.dtype(), input.shape()};
    if (ports->axis) {
      type.shape = substitute(type.shape, true_sizes_);
      type.shape[*ports->axis] = past();
    } else if (options_.is_first) {
      type.shape = output_named(model_, ports->present).shape();  // It goes unread.
    }
    return passed = build_(cache(*ports, type));
  }

  Dim total() const { return past() + sizes_.tokens; }

  Value dense_start(Value roomy, const Shape& shape) {
    if (roomy.shape() == shape) return roomy;
    const Value flat = reshape(build_, roomy, {roomy.type().count()});
    return reshape(build_, slice(build_, flat, 0, 0, product(shape)), shape);
  }

  Value kept_tokens_of(const std::string& name, Value output) {
    if (!output.type().is_plain() || depends_on(output.type().count(), sizes_.past)) {
      fail("the size of output \"{}\" does not follow from the new tokens alone", name);
    }
    const Shape& shape = output.shape();
    if (sizes_.tokens == 1 || !sizes_.tokens.is_symbol()) return output;
    const auto axis = std::ranges::find(shape, sizes_.tokens);
    if (axis == shape.end()) return output;
    return slice(build_, output, axis - shape.begin(), sizes_.tokens - sizes_.kept, sizes_.kept);
  }

  const Function& model_;
  const std::vector<CachePorts>& caches_;
  EntryOptions options_;
  EntrySizes sizes_ = {Dim::symbol("cached_tokens"), Dim::symbol("cache_capacity"),
                       Dim::symbol("kept_tokens"), 0, 1};
  std::unordered_set<Dim> totals_;  // The symbols that count the cached tokens and the new ones.
  Bindings true_sizes_;             // Of the symbols that the caches are declared with.
  std::map<std::string, Value> passed_;
  Builder build_;
};

// Each cache that an output stands for is written where the model made its value.
Function write_caches(const Function& function, const std::vector<CachePorts>& caches,
                      const Caller& caller) {
  std::unordered_multimap<Value, const CachePorts*> owners;
  for (const CachePorts& cache : caches) owners.emplace(output_named(function, cache.past), &cache);
  return rebuild(function, [&](Builder& build, const Node& node, std::vector<Value> operands) {
    if (node.results.size() != 1 || !owners.contains(node.result())) return Value();
    const CachePorts& ports = *owners.find(node.result())->second;
    if (owners.count(node.result()) > 1) fail("\"{}\" holds what another cache does", ports.past);
    if (node.op.as<Cache>() != nullptr) return Value();
    const bool appends = node.op.as<Concat>() != nullptr && operands[0].made_by<Cache>() != nullptr;
    const Value fresh = appends ? operands[1] : build(node.op, std::move(operands));
    if (ports.axis) {
      const Dim& rows = fresh.shape()[*ports.axis];
      build.require(equal(rows, caller.tokens()), "a cache grows by {} rows, and another by {}",
                    {rows, caller.tokens()});
    }
    return build(caller.cache(ports, node.results[0]), {fresh});
  });
}

// An input that nothing reads may still be there for its sizes.
Function without_unused_inputs(const Function& function) {
  const auto users = find_users(function);
  const auto is_read = [&](Value input) {
    return !users[input.node->position].empty() || label_of(input).starts_with("lissom.") ||
           std::ranges::count(function.outputs, input, &Output::value) > 0;
  };
  std::unordered_set<Dim> unbound;
  for_each_node(function, [&](const Node& node) {
    if (node.op.as<Input>() != nullptr) return;
    for (const Dim& size : sizes_in(node.op)) {
      for (const Dim& symbol : symbols_in(size)) unbound.insert(symbol);
    }
  });
  for (const Value input : function.inputs) {
    for (const Dim& size : is_read(input) ? input.shape() : Shape()) unbound.erase(size);
  }
  const auto is_needed = [&](const Dim& size) { return unbound.contains(size); };
  return copy_nodes(function, [&](Builder& build, const Node& node, std::vector<Value> operands) {
    const bool goes = node.op.as<Input>() != nullptr && !is_read(node.result()) &&
                      std::ranges::none_of(node.results[0].shape, is_needed);
    return goes ? std::vector<Value>() : results_of(build.add(node.op, std::move(operands)));
  });
}

}  // namespace

Module make_entry(Module model, const std::vector<CachePorts>& caches,
                  const EntryOptions& options) {
  model.main.name = "lissom.model";
  const auto callee = std::make_shared<const Function>(std::move(model.main));
  Caller caller(*callee, caches, options);
  model.functions[callee->name] = callee;
  model.main = caller.call(callee);
  inline_functions(model);
  const Function written = write_caches(canonicalize(model.main), caches, caller);
  model.main = without_unused_inputs(remove_dead_code(written));
  return model;
}

std::optional<EntrySizes> entry_sizes(const Function& function) {
  const Value sizes = input_named(function, kSizesInput);
  if (!sizes || sizes.shape().size() < EntrySizes::kLeastRank) return std::nullopt;
  return EntrySizes::of(sizes.shape());
}

}  // namespace lissom::passes
