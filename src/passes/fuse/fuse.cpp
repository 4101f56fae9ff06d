// Gives each stored value its place, and a kernel that writes it there.
#include <algorithm>
#include <numeric>
#include <unordered_set>
#include <utility>

#include "dim/analysis.h"
#include "graph/ops/assemble.h"
#include "graph/ops/cache.h"
#include "graph/ops/contractions.h"
#include "graph/ops/host.h"
#include "graph/ops/kernel_call.h"
#include "graph/ops/sources.h"
#include "graph/ops/storage.h"
#include "passes/fuse/block_writer.h"
#include "passes/fuse/kernel_calls.h"
#include "passes/fuse/offloads.h"
#include "passes/passes.h"

namespace lissom::passes {
namespace {

using namespace fusion;

graph::Function prepared(const graph::Function& function) {
  const auto calls_kernel = [](const auto& node) {
    return node->op.name() == graph::KernelCall::name;
  };
  if (std::ranges::none_of(function.nodes, calls_kernel)) return remove_dead_code(function);
  return remove_dead_code(inline_scalars(function));
}

class Fuser {
 public:
  Fuser(const graph::Function& function, DType precision, const FuseOptions& options,
        graph::Kernels& kernels)
      : function_(function),
        precision_(precision),
        options_(options),
        decisions_(options.is_plain ? store_everything(function)
                                    : choose_stored_values(function, options.carries_moments)),
        build_(function.name),
        kernels_(kernels),
        caller_(function, build_, memory_, kernels) {
    choose_layouts(function, decisions_);
    if (!options.is_plain) {
      pin(function, options.keep_fp32, decisions_);
      choose_storage_types(function, precision, decisions_);
    }
    for (const auto& node : function.nodes) {
      const Decision& decision = decisions_[*node];
      if (decision.carrier != nullptr) carried_[decision.carrier].push_back(node->result());
    }
    if (options.watcher) watched_ = options.watcher(function, decisions_);
  }

  // The caller's outputs share their storage with nothing else; those of a region may.
  graph::Function fuse(bool is_region) && {
    for (const auto& node : function_.nodes) {
      build_.set_origin(node->origin);
      if (node->op.as<graph::Check>() != nullptr) {
        build_.add(node->op);
      } else if (node->op.as<graph::Input>() != nullptr || stands_alone(*node)) {
        if (node->op.on_host()) show_watched();
        keep(*node);
      } else if (const auto* cache = node->op.as<graph::Cache>()) {
        append_to(*cache, *node);
      } else {
        compute(*node);
      }
      if (watched_.contains(node->position)) watch(node->result());
    }
    std::vector<graph::Output> outputs = function_.outputs;
    std::unordered_set<Value> returned;
    for (auto& [name, value] : outputs) {
      if (const auto* cache = value.made_by<graph::Cache>(); cache && cache->label == name) {
        value = caches_.at(name);
        continue;
      }
      const bool is_made = decisions_[value].is_stored || stands_alone(*value.node);
      const bool is_in_a_slot =
          value.node->op.on_host() && value.made_by<graph::Offload>() == nullptr;
      const bool is_own = is_in_a_slot || (is_made && returned.insert(value).second);
      value = is_own || is_region || !value.type().is_plain() ? whole(value, value.dtype())
                                                              : own_copy(value, value.dtype());
    }
    show_watched();
    return std::move(build_).finish(std::move(outputs));
  }

 private:
  Value whole(Value value, DType dtype) {
    const auto found = memory_.places.find(value);
    const Value storage =
        found != memory_.places.end() ? found->second.storage : build_(value.node->op);
    // A cache's storage has room for more than the value.
    const bool fits = storage.dtype() == dtype && value.made_by<graph::Cache>() == nullptr;
    return fits ? storage : own_copy(value, dtype);
  }

  // For a node that is no block's business.
  void keep(const Node& node) {
    std::vector<Value> operands;
    operands.reserve(node.operands.size());
    for (const Value operand : node.operands)
      operands.push_back(whole(operand, taken_as(node, operand)));
    const graph::Op op = with_regions(node.op, [&](const graph::Function& region) {
      if (const auto* offload = node.op.as<graph::Offload>()) {
        return Fuser(prepared(with_stored_border(*offload)), precision_, options_, kernels_)
            .fuse(false);
      }
      return Fuser(prepared(region), precision_, options_, kernels_).fuse(true);
    });
    const auto copy_operand = [&](Value value) { return own_copy(value, value.dtype()); };
    const std::vector<Value> made = op.as<graph::KernelCall>() != nullptr
                                        ? caller_.call(node, operands, copy_operand)
                                        : results_of(build_.add(op, std::move(operands)));
    for (int i = 0; i < made.size(); ++i) {
      const Shape& shape = node.results[i].shape;
      memory_.places[node.result(i)] = {made[i], shape, row_major_strides(shape)};
    }
  }

  void append_to(const graph::Cache& cache, const Node& node) {
    Shape roomy = cache.shape;
    roomy[cache.axis] = cache.capacity;
    Value& storage = caches_[cache.label];
    if (!storage) storage = build_(graph::Alloc{cache.stored, roomy});
    for (int axis = 0; axis < storage.rank(); ++axis) {
      build_.require(equal(roomy[axis], storage.shape()[axis]),
                     "caches of one name must have room for the same sizes, got {} and {}",
                     {storage.shape()[axis], roomy[axis]});
    }
    Place place = memory_.places[node.result()] = {storage, cache.shape, row_major_strides(roomy)};
    if (node.operands.empty()) return;
    place.shape = node.operands[0].shape();
    place.offset = (cache.shape[cache.axis] - place.shape[cache.axis]) * place.strides[cache.axis];
    write(node.operands[0], place);
  }

  void compute(const Node& node) {
    if (multiplies_matrices(node)) stage_factors(node);
    if (!decisions_[node].is_stored) return;
    const Value value = node.result();
    if (decisions_[node].is_assembled) {
      for (int i = 0; i < node.operands.size(); ++i) {
        const Decision& operand = decisions_[node.operands[i]];
        const bool is_there = operand.concat == &node && operand.concat_operand == i;
        if (!is_there) write(node.operands[i], part_of(node, i));
      }
    } else if (carried_.contains(decisions_[node].anchor)) {
      write_carrying(value, *decisions_[node].anchor);
    } else {
      write(value, place_for(value));
    }
    memory_.places[value] = place_for(value);
  }

  // A matmul that reads a copy of its rows, or multiplies in f32, leaves their sums to other
  // kernels.
  void write_carrying(Value value, const Node& anchor) {
    const bool can_carry = is_half(precision_of(&anchor)) && !memory_.staged.contains({&anchor, 0});
    std::vector<std::pair<Value, Place>> statistics;
    for (const Value statistic : carried_.at(&anchor)) {
      if (memory_.places.contains(statistic)) continue;
      if (!can_carry && kind_of(*statistic.node) == Kind::Reduce) {
        memory_.places[statistic] = copy(statistic, statistic.dtype(), std::nullopt);
      } else if (decisions_[statistic].is_carried_out) {
        statistics.emplace_back(statistic, allocate(statistic, statistic.dtype(), std::nullopt));
      }
    }
    BlockWriter(build_, decisions_, memory_, precision_of(&anchor))
        .write(value, place_for(value), kernels_, statistics);
    memory_.places.insert(statistics.begin(), statistics.end());
  }

  void watch(Value value) {
    const int64_t number = watched_.at(value.node->position);
    if (options_.is_plain) {
      Place& place = memory_.places.at(value);
      if (decisions_[value].minor_axis) place = copy(value, place.storage.dtype(), std::nullopt);
      Value& storage = place.storage;
      const graph::Type type = {storage.dtype(), storage.shape()};
      storage = build_(graph::External{"exchange", {number}, {}, {type}}, {storage});
    } else {
      unshown_.push_back(own_copy(value, compute_type(value.dtype())));
      unshown_numbers_.emplace_back(number);
    }
  }

  // Only where the host has a turn anyway, so that the launches stay as close as they were.
  void show_watched() {
    if (unshown_.empty()) return;
    build_.add(graph::External{"show", std::exchange(unshown_numbers_, {})},
               std::exchange(unshown_, {}));
  }

  // Of the factors of a contraction.
  DType precision_of(const Node* anchor) const {
    return anchor != nullptr && decisions_[*anchor].is_pinned ? DType::F32 : precision_;
  }

  void write(Value value, const Place& target) {
    BlockWriter(build_, decisions_, memory_, precision_of(decisions_[value].anchor))
        .write(value, target, kernels_);
  }

  Place allocate(Value value, DType dtype, std::optional<int> minor_axis) {
    const Shape& shape = value.shape();
    std::vector<int> order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    if (minor_axis)
      std::rotate(order.begin() + *minor_axis, order.begin() + *minor_axis + 1, order.end());
    Shape stored;
    for (const int axis : order) stored.push_back(shape[axis]);
    Place place = {build_(graph::Alloc{dtype, stored, value.type().device}), shape, shape};
    const Shape strides = row_major_strides(stored);
    for (size_t i = 0; i < order.size(); ++i) place.strides[order[i]] = strides[i];
    return place;
  }

  Place place_for(Value value) {
    // Outermost first, and in a loop, since concats may be nested to any depth.
    std::vector<Value> missing;
    for (Value part = value; !reserved_.contains(part); part = decisions_[part].concat->result()) {
      missing.push_back(part);
      if (decisions_[part].concat == nullptr) break;
    }
    for (; !missing.empty(); missing.pop_back()) {
      const Decision& decision = decisions_[missing.back()];
      Place place = decision.concat != nullptr
                        ? part_of(*decision.concat, decision.concat_operand)
                        : allocate(missing.back(), decision.dtype, decision.minor_axis);
      reserved_[missing.back()] = std::move(place);
    }
    return reserved_.at(value);
  }

  Place part_of(const Node& concat, int operand) {
    const int64_t axis = concat.op.as<graph::Concat>()->axis;
    Place place = place_for(concat.result());
    place.shape = concat.operands[operand].shape();
    Shape& starts = starts_.try_emplace(&concat, 1, 0).first->second;
    while (starts.size() <= operand)
      starts.push_back(starts.back() + concat.operands[starts.size() - 1].shape()[axis]);
    place.offset += starts[operand] * place.strides[axis];
    return place;
  }

  Place copy(Value value, DType dtype, std::optional<int> minor_axis) {
    Place place = allocate(value, dtype, minor_axis);
    write(value, place);
    return place;
  }

  // Row-major.
  Value own_copy(Value value, DType dtype) { return copy(value, dtype, std::nullopt).storage; }

  void stage_factors(const Node& anchor) {
    for (int i = 0; i < anchor.operands.size(); ++i) {
      const std::optional<int> axis = wanted_minor_axis(anchor, i);
      const Value value = anchor.operands[i];
      const DType dtype = value.dtype() == DType::F32 ? precision_of(&anchor) : value.dtype();
      if (!axis || is_usable(value, dtype, *axis)) continue;
      // A matmul's second operand is rearranged as it is read, whichever way it lies.
      const bool may_be_transposed =
          i == 1 && anchor.op.as<graph::MatMul>() != nullptr && !is_weight(anchor.operands[0]);
      if (may_be_transposed && is_usable(value, dtype, *axis - 1)) continue;
      const auto [entry, is_new] = copies_[value].try_emplace({*axis, dtype});
      if (is_new) entry->second = copy(value, dtype, axis);
      memory_.staged[{&anchor, i}] = entry->second;
    }
  }

  // Whether the value is in memory in this type, with a stride for each axis and 1 for this one.
  bool is_usable(Value value, DType dtype, int minor_axis) const {
    const Shape indices = indices_over(value.shape(), "i");
    Shape at = indices;
    for (; !memory_.places.contains(value); value = value.operand(0)) {
      if (kind_of(*value.node) != Kind::View) return false;
      at = value.node->op.source(value.operand(0).type(), value.type(), at);
    }
    const Place& place = memory_.places.at(value);
    const Dim offset = dot(at, place.strides);
    const Dim& minor = indices[minor_axis];
    return place.storage.dtype() == dtype && (minor == 0 || stride_of(offset, minor) == Dim(1)) &&
           std::ranges::all_of(indices,
                               [&](const Dim& i) { return stride_of(offset, i).has_value(); });
  }

  const graph::Function& function_;
  DType precision_;
  const FuseOptions& options_;
  Decisions decisions_;
  graph::Builder build_;
  graph::Kernels& kernels_;
  Memory memory_;
  KernelCaller caller_;
  std::unordered_map<const Node*, Shape> starts_;  // Of a concat's operands, along its axis.
  std::unordered_map<Value, Place> reserved_;      // Places that may not be written yet.
  std::unordered_map<Value, std::map<std::pair<int, DType>, Place>> copies_;  // By innermost axis.
  std::unordered_map<const Node*, std::vector<Value>> carried_;               // By carrier.
  std::map<std::string, Value> caches_;                                       // By label.
  std::map<int, int64_t> watched_;
  std::vector<Value> unshown_;  // Copies of watched values.
  Shape unshown_numbers_;
};

}  // namespace

graph::Module fuse(const graph::Function& function, DType precision, const FuseOptions& options) {
  graph::Module module;
  module.main = Fuser(prepared(function), precision, options, module.kernels).fuse(false);
  return module;
}

}  // namespace lissom::passes
