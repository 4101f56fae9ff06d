// What a model's handle holds.
#pragma once

#include <lissom/lissom.h>

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "capi/options.h"
#include "runtime/model.h"

struct lissom_model {
 public:
  // The arrays that a lissom_port points to.
  struct Sizes {
    std::vector<int64_t> numbers;
    std::vector<std::string> formulas;
    std::vector<const char*> formula_pointers;
  };

  // Leaves the device alone until it is needed, so that a machine without one can compile for it.
  lissom_model(std::vector<lissom::runtime::Program> programs,
               const lissom::runtime::LoadOptions& options);

  const lissom::runtime::Model& on_device() const;

  const std::vector<lissom::runtime::Program> programs;  // One for each target.
  const lissom::runtime::Program& program;  // The best that this machine runs, else the first.
  const lissom::runtime::LoadOptions options;
  const std::vector<Sizes> input_sizes;
  const std::vector<Sizes> output_sizes;

 private:
  mutable std::mutex mutex_;
  mutable std::optional<lissom::runtime::Model> on_device_;
};

namespace lissom::capi {

// These put the model on its device at once.
std::unique_ptr<lissom_model> load(const std::string& path, const Settings& settings);
// It copies the bytes.
std::unique_ptr<lissom_model> load_bytes(std::string_view bytes, const Settings& settings);
std::unique_ptr<lissom_model> load(std::vector<runtime::Program> programs,
                                   const Settings& settings);

// Throws an Error for options that only a compiler could obey.
void refuse_compiler_options(const std::string& path, const Settings& settings);

}  // namespace lissom::capi
