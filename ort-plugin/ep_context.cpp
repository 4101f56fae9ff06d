#include "ep_context.h"

#include <algorithm>
#include <filesystem>
#include <limits>

#include "base/error.h"
#include "capi/read_models.h"
#include "runtime/file_layout.h"

namespace lissom::ort {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDomain = "com.microsoft";
constexpr const char* kOperator = "EPContext";
constexpr const char* kContents = "ep_cache_context";

template <class T>
T attribute_of(Ort::ConstNode node, const char* name, T otherwise) {
  Ort::ConstOpAttr attribute;
  if (node.GetAttributeByName(name, attribute).IsOK() && attribute != nullptr) {
    Ort::ThrowOnError(attribute.GetValue(otherwise));
  }
  return otherwise;
}

std::vector<std::string> names_of_ports(const std::vector<lissom_port>& ports) {
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(), &lissom_port::name);
  return names;
}

std::string embed(const Model& model) {
  std::string bytes = capi::save_to_bytes(model.get());
  if (bytes.size() > std::numeric_limits<int>::max()) {
    fail("a compiled region of {} bytes is too large to embed; set ep.context_embed_mode to 0",
         bytes.size());
  }
  return bytes;
}

// Gives the file's name. Unless told otherwise, ONNX Runtime writes "m_ctx.onnx" beside "m.onnx".
// It does so later, or never, so the name follows from the contents: an older model keeps its own.
std::string save_beside(const Model& model, const std::string& model_path,
                        const ContextOptions& options) {
  const bool is_named = !options.model_path.empty();
  const fs::path beside = is_named ? options.model_path : model_path;
  if (beside.empty()) {
    fail(
        "a model in memory has no folder for its compiled regions; set ep.context_file_path, or "
        "embed them");
  }
  const std::string bytes = capi::save_to_bytes(model.get());
  std::string file = str("{}{}_{:016x}.lsm", beside.stem().string(), is_named ? "" : "_ctx",
                         runtime::checksum(bytes));
  write_file(beside.parent_path() / file, bytes);
  return file;
}

fs::path file_beside(const fs::path& model_path, const fs::path& file) {
  if (model_path.empty()) {
    fail("it is in the file {}, and a model in memory has no folder; set ep.context_file_path",
         file.string());
  }
  if (file.is_absolute() || std::ranges::count(file, "..") > 0) {
    fail("its file {} lies outside the model's folder", file.string());
  }
  return model_path.parent_path() / file;
}

}  // namespace

bool is_context(Ort::ConstNode node) {
  return node.GetOperatorType() == kOperator && node.GetDomain() == kDomain;
}

bool is_our_context(Ort::ConstNode node) {
  return is_context(node) && attribute_of<std::string>(node, "source", "") == kProviderName;
}

Ort::Node write_context(const Model& model, const std::string& name, const std::string& model_path,
                        const ContextOptions& options) {
  const std::string node_name = options.name_prefix + name;
  std::vector<Ort::OpAttr> attributes;
  const auto add_text = [&](const char* key, const std::string& text) {
    attributes.emplace_back(key, text.data(), static_cast<int>(text.size()), ORT_OP_ATTR_STRING);
  };
  const auto add_number = [&](const char* key, int64_t number) {
    attributes.emplace_back(key, &number, 1, ORT_OP_ATTR_INT);
  };
  add_text(kContents, options.is_embedded ? embed(model) : save_beside(model, model_path, options));
  add_number("embed_mode", options.is_embedded ? 1 : 0);
  add_number("main_context", 1);
  add_text("source", kProviderName);
  add_text("ep_sdk_version", lissom_version());
  add_text("hardware_architecture", lissom_model_target(model.get()));
  add_text("partition_name", node_name);
  return {kOperator,
          kDomain,
          node_name,
          names_of_ports(model.inputs()),
          names_of_ports(model.outputs()),
          attributes};
}

Model read_context(Ort::ConstNode node, const std::string& model_path,
                   const ProviderOptions& options) {
  const auto contents = attribute_of<std::string>(node, kContents, "");
  if (attribute_of<int64_t>(node, "embed_mode", 1) != 0) {
    return Model(capi::load_copy_of(contents, options.for_lissom));
  }
  const std::string file =
      file_beside(model_path.empty() ? options.context.model_path : model_path, contents);
  const SharedBytes bytes = map_file(file);
  return with_context(file,
                      [&] { return Model(capi::load_from_bytes(bytes, options.for_lissom)); });
}

}  // namespace lissom::ort
