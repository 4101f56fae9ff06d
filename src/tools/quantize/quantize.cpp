#include "tools/quantize/quantize.h"

#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/extension.h"
#include "base/parallel.h"
#include "base/words.h"
#include "onnx/order.h"
#include "onnx/read.h"
#include "onnx/rewrite.h"
#include "onnx/upgrade.h"
#include "tools/quantize/placement.h"
#include "tools/quantize/trials.h"
#include "tools/quantize/variants.h"

namespace lissom::tools::quantize {
namespace {

namespace fs = std::filesystem;

using Errors = std::vector<QuantizeReport::Output>;

double worst(const Errors& outputs) {
  return std::ranges::max(outputs, {}, &QuantizeReport::Output::error).error;
}

void check_destination(const std::string& path, const std::vector<std::string>& others) {
  std::error_code ignored;
  const fs::path whole = fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  if (path.empty() || fs::is_directory(whole, ignored)) fail("\"{}\" names no file to write", path);
  if (!fs::is_directory(whole.parent_path(), ignored)) fail("{}: its folder does not exist", path);
  for (const std::string& other : others) {
    if (other.empty() || whole != fs::weakly_canonical(fs::absolute(other, ignored), ignored))
      continue;
    fail("{}: writing it would replace {}", path, other);
  }
}

// Before the long work, not after it.
void check_destinations(const QuantizeRequest& request, const Settings& settings) {
  std::vector<std::string> files = {request.model};
  for (const SampleSource& source : request.samples) files.push_back(source.name);
  if (!settings.write_table.empty()) check_destination(settings.write_table, files);
  files.insert(files.end(), {settings.read_table, settings.write_table});
  check_destination(request.output, files);
}

// Some exporters list all weights as inputs, and before IR version 4 all had to.
void make_weights_constant(onnx::Model& model) {
  std::set<std::string> weights;
  for (const onnx::Node& node : model.graph.nodes) {
    if (is_layer(node)) weights.insert(node.inputs.begin() + 1, node.inputs.end());
  }
  std::erase_if(model.graph.inputs, [&](const onnx::Input& input) {
    return model.graph.initializers.contains(input.name) &&
           (model.ir_version < 4 || weights.contains(input.name));
  });
}

// With its nodes in running order, and an opset that has scales for each channel.
onnx::Model prepare(onnx::Model model, const Variants& variants) {
  make_weights_constant(model);
  variants.types_of(model, model.graph.outputs);  // All that follows takes the model to be valid.
  std::vector<onnx::Node> nodes;
  for (const onnx::Node* node : in_running_order(model.graph)) nodes.push_back(*node);
  model.graph.nodes = std::move(nodes);
  return onnx::with_opset_13(model, [&](const std::vector<std::string>& names) {
    return variants.types_of(model, names);
  });
}

bool is_named_by(const Layer& layer, const std::string& pattern) {
  return layer.name == pattern || fnmatch(pattern.c_str(), layer.name.c_str(), 0) == 0;
}

// With all the layers that may be quantised in INT8.
std::vector<QuantizeReport::Layer> list_layers(const std::vector<Layer>& layers,
                                               const std::vector<std::string>& kept) {
  if (layers.empty()) fail("its main graph has no Conv, ConvTranspose, Gemm or MatMul to quantise");
  for (const std::string& pattern : kept) {
    if (std::ranges::none_of(layers,
                             [&](const Layer& each) { return is_named_by(each, pattern); })) {
      fail("keep_fp32: \"{}\" names no convolution or matrix product; the first of those is \"{}\"",
           pattern, layers[0].name);
    }
  }
  std::vector<QuantizeReport::Layer> listed;
  for (const Layer& layer : layers) {
    const bool is_kept =
        std::ranges::any_of(kept, [&](const auto& pattern) { return is_named_by(layer, pattern); });
    listed.push_back({layer.name, layer.op_type, is_kept ? "keep_fp32 names it" : layer.obstacle});
  }
  if (std::ranges::count(listed, "", &QuantizeReport::Layer::why_float) == 0) {
    fail("none of its layers can be quantised; for \"{}\", {}", listed[0].name,
         listed[0].why_float);
  }
  return listed;
}

class Quantizer {
 public:
  Quantizer(const QuantizeRequest& request, const Settings& settings)
      : request_(request),
        settings_(settings),
        progress_(request.progress ? request.progress : [](std::string_view, int64_t, int64_t) {}),
        file_(map_file(request.model)),
        external_(request.model),
        variants_(settings),
        model_(with_context(
            request.model, [&] { return prepare(onnx::read_model(file_, external_), variants_); })),
        network_(model_.graph) {}

  QuantizeReport run() && {
    report_.layers = with_context(request_.model, [&] {
      return list_layers(network_.layers(), settings_.compiler.keep_fp32);
    });
    for (size_t i = 0; i < report_.layers.size(); ++i) {
      if (report_.layers[i].why_float.empty()) coded_.push_back({&network_.layers()[i]});
    }
    if (settings_.keep_worst >= std::ssize(coded_)) {
      fail("keep_worst is {}, but only {} can be quantised", settings_.keep_worst,
           counted(std::ssize(coded_), "layer"));
    }
    if (!settings_.read_table.empty()) read_scales();
    if (!request_.samples.empty()) start_trials();
    if (settings_.read_table.empty()) calibrate();
    const std::string table = settings_.write_table.empty() ? "" : format_table(scales_);
    parallel_for(coded_.size(), [&](size_t i) {
      const Layer& layer = *coded_[i].layer;
      coded_[i].weights = code_weights(layer, scales_.at(network_.tensor(layer.edges[0])));
    });

    const size_t left_out = trials_ ? choose_layers() : 0;
    const std::string bytes = with_context(request_.model, [&] {
      return onnx::rewrite_model(file_, external_, variant(std::span(coded_).subspan(left_out)));
    });
    write_file(request_.output, bytes);
    if (!table.empty()) write_file(settings_.write_table, table);
    report_.bytes = std::ssize(bytes);
    return std::move(report_);
  }

 private:
  QuantizeReport::Layer& entry(const CodedLayer& coded) {
    return report_.layers[coded.layer - network_.layers().data()];
  }

  onnx::Model variant(std::span<const CodedLayer> layers) const {
    onnx::Model model = model_;
    model.graph = with_codes(network_, layers, scales_);
    return model;
  }

  void start_trials() {
    trials_.emplace(variants_.compile(model_), request_.samples, settings_.batch_size, progress_);
    report_.samples = trials_->batches().samples();
    report_.batches = std::ssize(trials_->batches());
  }

  void read_scales() {
    const SharedBytes text = map_file(settings_.read_table);
    report_.method = "table";
    with_context(settings_.read_table, [&] {
      scales_ = parse_table(text.text());
      for (const CodedLayer& coded : coded_) {
        for (const Edge edge : coded.layer->edges) check_scale(network_.tensor(edge), *coded.layer);
      }
    });
  }

  void check_scale(const std::string& tensor, const Layer& layer) const {
    const auto found = scales_.find(tensor);
    if (found == scales_.end()) {
      fail("it has no scale for \"{}\", which the layer \"{}\" needs unless keep_fp32 names it",
           tensor, layer.name);
    }
    if (!std::isfinite(found->second) || found->second < 0) {
      fail("\"{}\" has the scale {}", tensor, found->second);
    }
  }

  // TensorRT places codes by itself, so it wants a table to have every float activation.
  std::vector<std::string> all_activations() const {
    std::vector<std::string> names;
    names.reserve(model_.graph.inputs.size() + model_.graph.nodes.size());
    for (const onnx::Input& input : model_.graph.inputs) names.push_back(input.name);
    for (const onnx::Node& node : model_.graph.nodes) {
      std::ranges::copy_if(node.outputs, std::back_inserter(names),
                           [&](const std::string& name) { return network_.varies(name); });
    }
    const std::vector<graph::Type> types = variants_.types_of(model_, names);
    std::vector<std::string> floats;
    for (size_t i = 0; i < names.size(); ++i) {
      if (types[i].dtype == DType::F32 && types[i].form.is_tensor()) floats.push_back(names[i]);
    }
    return floats;
  }

  void calibrate() {
    onnx::Model watched = model_;
    std::vector<std::string>& names = watched.graph.outputs;
    names.clear();
    std::set<std::string> seen;
    const auto watch = [&](const std::string& name) {
      if (seen.insert(name).second) names.push_back(name);
    };
    for (const CodedLayer& coded : coded_) {
      for (const Edge edge : coded.layer->edges) watch(network_.tensor(edge));
    }
    const size_t needed = names.size();
    if (!settings_.write_table.empty()) std::ranges::for_each(all_activations(), watch);
    scales_ = trials_->calibrate(variants_.compile(watched), needed, settings_);
    report_.method = to_string(settings_.method);
  }

  // Puts the worst layers first.
  void rank_layers() {
    const std::vector<size_t> batches = trials_->batches().spread(settings_.trial_samples);
    int64_t done = 0;
    for (const CodedLayer& coded : coded_) {
      const runtime::Model alone = variants_.compile(variant({&coded, 1}));
      entry(coded).sensitivity = worst(trials_->compare(alone, batches));
      progress_("ranking layers", ++done, std::ssize(coded_));
    }
    std::ranges::stable_sort(coded_, std::greater(),
                             [&](const CodedLayer& coded) { return *entry(coded).sensitivity; });
  }

  // On all the samples, with that many of the first layers in floats.
  Errors errors_without(size_t count) {
    const runtime::Model model = variants_.compile(variant(std::span(coded_).subspan(count)));
    return trials_->compare(model, trials_->batches().spread(INT64_MAX),
                            str("measuring {} in INT8", counted(coded_.size() - count, "layer")));
  }

  // Given that leaving out none is too few. The error nearly always falls as layers are left out;
  // where it does not, bisection still ends on a count that was seen to be enough.
  size_t fewest_to_leave_out(double budget) {
    size_t too_few = 0;
    size_t enough = coded_.size();
    double error = worst(report_.outputs);
    while (enough - too_few > 1) {
      const size_t count = (too_few + enough) / 2;
      Errors errors = errors_without(count);
      error = worst(errors);
      (error <= budget ? enough : too_few) = count;
      if (error <= budget) report_.outputs = std::move(errors);
    }
    if (enough < coded_.size()) return enough;
    fail(
        "max_error is {}, but even the least sensitive layer, \"{}\", alone gives an error of "
        "{:.3g}",
        budget, coded_.back().layer->name, error);
  }

  // Gives how many layers stay in floats, having put those first.
  size_t choose_layers() {
    size_t count = settings_.keep_worst;
    const bool ranks_anyway = count > 0 || settings_.measures_sensitivity;
    if (ranks_anyway) rank_layers();
    report_.outputs = errors_without(count);
    if (settings_.max_error && worst(report_.outputs) > *settings_.max_error) {
      if (!ranks_anyway) rank_layers();
      count = fewest_to_leave_out(*settings_.max_error);
    }
    for (size_t i = 0; i < count; ++i)
      entry(coded_[i]).why_float = "it is among the most sensitive";
    return count;
  }

  const QuantizeRequest& request_;
  const Settings& settings_;
  const Progress progress_;
  const SharedBytes file_;
  onnx::ExternalData external_;
  Variants variants_;
  const onnx::Model model_;
  const Network network_;
  std::optional<Trials> trials_;  // If there are samples.
  Scales scales_;
  std::vector<CodedLayer> coded_;
  QuantizeReport report_;
};

}  // namespace

QuantizeReport quantize_model(const QuantizeRequest& request, const Settings& settings) {
  if (has_extension(request.model, ".lsm") || has_extension(request.model, ".lir")) {
    fail("{}: only an ONNX model can be quantised", request.model);
  }
  if (request.samples.empty() && settings.read_table.empty()) {
    fail("there is nothing to calibrate with: give data, or a table to read");
  }
  if (request.samples.empty() &&
      (settings.max_error || settings.keep_worst > 0 || settings.measures_sensitivity)) {
    fail("max_error, keep_worst and sensitivity need data to measure the error on");
  }
  check_destinations(request, settings);
  return Quantizer(request, settings).run();
}

}  // namespace lissom::tools::quantize
