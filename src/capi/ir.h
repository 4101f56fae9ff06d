// What `lissom opt` and the Python module need of the IR. Like internal.h, it is not installed, and
// its functions throw.
#pragma once

#include <lissom/lissom.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace lissom::graph {
struct Module;
}

namespace lissom::capi::ir {

using Module = std::shared_ptr<const graph::Module>;

struct Passes {
  std::vector<std::string> only;  // To run in place of the pipeline.
  std::string stop_after = "schedule";
  std::vector<std::string> skipped;
  std::function<void(std::string_view pass, double seconds)> on_pass;
};

LISSOM_API Module parse(const std::string& text);
// An .onnx or .lir file.
LISSOM_API Module load(const std::string& path, const lissom_options* options);
LISSOM_API std::string print(const Module& module);
LISSOM_API void save(const Module& module, const std::string& path);
LISSOM_API void verify(const Module& module);
LISSOM_API std::optional<std::string> first_difference(const Module& a, const Module& b);

LISSOM_API std::vector<std::string> pass_names();
LISSOM_API std::string describe_pipeline();
LISSOM_API Module run(const Module& module, const lissom_options* options, const Passes& passes);
LISSOM_API Module run(const std::string& path, const lissom_options* options, const Passes& passes);

// The caller owns the model.
LISSOM_API lissom_model* compile(const Module& module, const lissom_options* options);

}  // namespace lissom::capi::ir
