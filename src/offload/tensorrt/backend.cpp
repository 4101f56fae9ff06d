// TensorRT takes regions as large as they come, written as ONNX, with the profiles' bounds.
#include "offload/backend.h"

#include <algorithm>

#include "base/error.h"
#include "offload/onnx/export.h"
#include "offload/partition.h"
#include "offload/tensorrt/support.h"

namespace lissom::offload {
namespace {

void append(std::vector<int64_t>& to, const std::vector<int64_t>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

// A guess at one size need not suit the others, and a size cannot be negative.
void keep_to_sizes(InputRange& range) {
  for (std::vector<int64_t>* sizes : {&range.min, &range.opt, &range.max}) {
    for (int64_t& size : *sizes) size = std::max<int64_t>(size, 0);
  }
}

void add_profile(Region& region, const SymbolRanges& symbols) {
  graph::Offload& op = region.op;
  Profile& profile = region.profiles.emplace_back();
  const auto add = [&](const std::string& name, const Shape& sizes, bool of_values) {
    InputRange range = range_of(name, sizes, symbols);
    range.of_values = of_values;
    if (!of_values) keep_to_sizes(range);
    append(op.min, range.min);
    append(op.opt, range.opt);
    append(op.max, range.max);
    if (!std::ranges::all_of(sizes, &Dim::is_constant)) profile.push_back(std::move(range));
  };
  const std::vector<graph::Value>& inputs = region.body().inputs;
  for (size_t i = 0; i < inputs.size(); ++i) add(op.names[i], inputs[i].shape(), false);
  const size_t first = op.names.size() - op.sizes.size();
  for (size_t i = 0; i < op.sizes.size(); ++i) add(op.names[first + i], {op.sizes[i]}, true);
}

class TensorRt final : public Backend {
 public:
  explicit TensorRt(const Settings& settings) : settings_(settings) {}

  Claim claim(const graph::Node& node, const passes::Uses& /*uses*/,
              const graph::Function& /*function*/) const override {
    if (std::string why = tensorrt::refusal_of(node); !why.empty()) return {{}, std::move(why)};
    for (const Dim& symbol : symbols_used_by(node)) {
      if (is_bounded(symbol)) continue;
      return {{}, str("the size {} follows from data, and no profile bounds it", symbol)};
    }
    return {{&node}};
  }

  bool joins_claims() const override { return true; }

  void describe(Region& region) const override {
    const auto [bytes, sizes, names] = export_onnx(region, settings_);
    region.onnx = bytes;
    region.op.sizes = sizes;
    region.op.names.insert(region.op.names.end(), names.begin(), names.end());
    for (const SymbolRanges& symbols : settings_.profiles) {
      add_profile(region, symbols);
      if (region.profiles[0].empty()) break;
    }
  }

  void open() override { builder_ = tensorrt::open_builder(settings_.build); }

  SharedBytes build(const Region& region) override {
    return builder_->build({region.name, region.onnx, region.profiles});
  }

 private:
  bool is_bounded(const Dim& symbol) const {
    return std::ranges::all_of(settings_.profiles, [&](const SymbolRanges& ranges) {
      return ranges.opt.contains(symbol);
    });
  }

  const Settings& settings_;
  std::unique_ptr<tensorrt::Builder> builder_;
};

}  // namespace

std::unique_ptr<Backend> make_tensorrt(const Settings& settings) {
  return std::make_unique<TensorRt>(settings);
}

}  // namespace lissom::offload
