// Models that are not in files, for the ONNX Runtime plugin and for Python's pickles. Like
// internal.h, it is not installed, and its functions throw.
#pragma once

#include <lissom/lissom.h>

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/file.h"

namespace lissom::onnx {
struct Model;
}

namespace lissom::capi {

// Options by their keys.
using Entries = std::map<std::string, std::string>;
using Shapes = std::map<std::string, std::vector<int64_t>>;

// Throws the Error that a compile would, for an unknown key or a bad value.
LISSOM_API void check_options(const Entries& options);
LISSOM_API Shapes parse_shapes(const std::string& text);

// All that can be imported with these options.
LISSOM_API std::set<std::string> operator_names(const Entries& options);

struct Refusal {
  std::string reason;
  std::optional<size_t> node;  // The position of the main graph's node that is to blame, if one is.
};

LISSOM_API std::optional<Refusal> try_import(const onnx::Model& model, const Entries& options);

// The caller owns the results. Loading passes over the options that only a compiler could obey.
LISSOM_API lissom_model* compile(std::shared_ptr<const onnx::Model> model, const Entries& options);
LISSOM_API lissom_model* load_from_bytes(const SharedBytes& bytes, const Entries& options);
// These need not be aligned, nor stay.
LISSOM_API lissom_model* load_copy_of(std::string_view bytes, const Entries& options);
// Those of an .lsm file.
LISSOM_API std::string save_to_bytes(const lissom_model* model);

}  // namespace lissom::capi
