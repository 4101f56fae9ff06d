#include "offload/offload.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/progress.h"
#include "base/warn.h"
#include "graph/ops/sources.h"
#include "graph/origin.h"
#include "graph/splice.h"
#include "offload/onnx/export.h"
#include "offload/partition.h"

namespace lissom::offload {
namespace {

using graph::Function;
using graph::Node;
using graph::Value;

// A value keeps the name that the model's callers know it by.
class PortNames {
 public:
  PortNames(const Function& function, bool is_main) {
    if (!is_main) return;
    for (const Value input : function.inputs) known_[input] = input.made_by<graph::Input>()->label;
    for (const auto& [name, value] : function.outputs) known_.emplace(value, name);
  }

  std::string name_in(std::vector<std::string>& taken, Value value) const {
    const auto found = known_.find(value);
    const bool is_named = found != known_.end() && !found->second.empty();
    std::string name = is_named ? found->second : str("value{}", taken.size());
    while (std::ranges::count(taken, name) > 0) name += '_';
    return taken.emplace_back(name);
  }

 private:
  std::unordered_map<Value, std::string> known_;
};

std::string origin_of(const Part& part) {
  std::vector<std::string_view> origins;
  std::set<std::string_view> seen;
  for (const Node* node : part.nodes) {
    if (node->origin.empty() || node->op.as<graph::Constant>() != nullptr) continue;
    if (seen.insert(node->origin).second) origins.emplace_back(node->origin);
  }
  return join(origins, graph::kWith);
}

graph::Offload cut_out(const Part& part, const PortNames& names) {
  graph::Offload op;
  graph::Builder build("region");
  graph::Renewed renewed;
  for (const Value input : part.inputs) {
    renewed[input] = build.input(names.name_in(op.names, input), input.dtype(), input.shape());
  }
  for (const Node* node : part.nodes) copy_node(build, *node, renewed);
  std::vector<graph::Output> outputs;
  outputs.reserve(part.outputs.size());
  for (const Value value : part.outputs) {
    outputs.push_back({names.name_in(op.names, value), renewed.at(value)});
  }
  op.body = {std::make_shared<const Function>(std::move(build).finish(std::move(outputs)))};
  return op;
}

class Offloader {
 public:
  explicit Offloader(const Job& job) : job_(job) {}

  bool has_regions() const { return regions_ > 0; }

  Function hand_to(const std::string& library, const Function& function) {
    library_ = library;
    backend_ = (library == "tensorrt" ? make_tensorrt : make_cublas)(job_.settings);
    if (job_.builds) backend_->open();
    earlier_ = std::exchange(left_out, {});
    return hand_over(function, true);
  }

  std::vector<LeftOut> left_out;
  std::vector<std::string> failures;

 private:
  Function hand_over(const Function& function, bool is_main) {
    const PortNames names(function, is_main);
    const auto on_refusal = [this](const Node& node, const std::string& why) { note(node, why); };
    graph::Builder build(function.name);
    graph::Renewed renewed;
    for (const Part& part : partition(function, *backend_, on_refusal)) {
      if (part.is_region) {
        add_region(build, part, names, renewed);
        continue;
      }
      for (const Node* node : part.nodes) add_own(build, *node, renewed);
    }
    std::vector<graph::Output> outputs = function.outputs;
    for (graph::Output& output : outputs) output.value = renewed.at(output.value);
    Function made = std::move(build).finish(std::move(outputs));
    made.purity = function.purity;
    return made;
  }

  void add_own(graph::Builder& build, const Node& node, graph::Renewed& renewed) {
    if (node.op.as<graph::Offload>() != nullptr) return copy_node(build, node, renewed);
    const auto inside = [&](const Function& inner) { return hand_over(inner, false); };
    build.set_origin(node.origin);
    const Node& made =
        build.add(with_regions(node.op, inside), renewed_values(node.operands, renewed));
    for (int i = 0; i < std::ssize(node.results); ++i) renewed[node.result(i)] = made.result(i);
  }

  void add_region(graph::Builder& build, const Part& part, const PortNames& names,
                  graph::Renewed& renewed) {
    if (part.outputs.empty()) return;
    Region region{str("region{}", regions_), cut_out(part, names), origin_of(part)};
    region.op.library = library_;
    const std::vector<Value> operands = renewed_values(part.inputs, renewed);
    build.set_origin(region.origin);
    const std::vector<Value> results =
        prepare(region) ? results_of(build.add(region.op, operands))
                        : splice(build, region.body(), with_inputs(region.body(), operands));
    for (size_t i = 0; i < results.size(); ++i) renewed[part.outputs[i]] = results[i];
  }

  // Tells whether the library is to run it.
  bool prepare(Region& region) {
    const ProgressStage stage(region.name);
    ++regions_;
    const auto attempt = [&](const auto& work) {
      try {
        work();
        return true;
      } catch (const Error& error) {
        failures.push_back(
            str("{} cannot build region {}: {}", library_, regions_ - 1, error.what()));
        return false;
      }
    };
    if (!attempt([&] { backend_->describe(region); })) return false;
    if (!job_.folder.empty()) save(region);
    return !job_.builds || attempt([&] {
      const SharedBytes bytes = backend_->build(region);
      region.op.built = Tensor(DType::U8, {static_cast<int64_t>(bytes.size)}, bytes.data);
    });
  }

  void save(const Region& region) const {
    std::error_code error;
    std::filesystem::create_directories(job_.folder, error);
    if (error) fail("{}: cannot make the folder: {}", job_.folder, error.message());
    const SharedBytes onnx =
        region.onnx.size > 0 ? region.onnx : export_onnx(region, job_.settings).bytes;
    write_file(str("{}/{}.onnx", job_.folder, region.name), onnx.text());
  }

  void note(const Node& node, const std::string& reason) {
    LeftOut entry{node.origin, std::string(spelling(node.op)), reason};
    const auto is_same = [&](const LeftOut& other) {
      return other.origin == entry.origin && other.operation == entry.operation;
    };
    if (!entry.origin.empty() && std::ranges::any_of(left_out, is_same)) return;
    const auto earlier = std::ranges::find_if(earlier_, is_same);
    if (earlier != earlier_.end() && earlier->reason != reason) {
      entry.reason = str("{}; {}", earlier->reason, reason);
    }
    left_out.push_back(std::move(entry));
  }

  const Job& job_;
  std::string library_;
  std::unique_ptr<Backend> backend_;
  std::vector<LeftOut> earlier_;  // What the library before this one left.
  int regions_ = 0;
};

}  // namespace

bool Settings::keeps_fp32(const Node& node) const {
  const std::vector<std::string_view> names = graph::node_names(node.origin);
  return std::ranges::find_first_of(names, keep_fp32) != names.end();
}

std::vector<LeftOut> offload(Function& function, const Job& job) {
  Offloader offloader(job);
  for (const std::string& library : job.libraries) function = offloader.hand_to(library, function);
  if (const size_t count = offloader.failures.size(); count > 0) {
    warn(str("{} on Lissom's own kernels, since {}",
             count == 1 ? "one region runs" : str("{} regions run", count), offloader.failures[0]));
  } else if (job.builds && !offloader.has_regions()) {
    warn(str("{} takes no part of this model; lissom inspect --offload says why",
             join(job.libraries, " or ")));
  }
  return std::move(offloader.left_out);
}

}  // namespace lissom::offload
