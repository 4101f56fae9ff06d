#include "inputs.h"

#include <filesystem>

#include "base/error.h"
#include "base/extension.h"
#include "capi/internal.h"
#include "npy.h"

namespace lissom::cli {
namespace {

namespace fs = std::filesystem;

// Tensors that have no names go by their places, as NumPy spells those.
tools::NamedValues read_folder(const fs::path& folder, std::string_view role) {
  tools::NamedValues arrays;
  for (size_t place = 0;; ++place) {
    const fs::path file = folder / str("{}_{}.pb", role, place);
    if (std::error_code ignored; !fs::exists(file, ignored)) break;
    const auto [name, array] = capi::read_tensor_proto(file);
    if (!arrays.emplace(name.empty() ? str("arr_{}", place) : name, array).second &&
        role == "input") {
      fail("{}: the input \"{}\" is given twice", file.string(), name);
    }
  }
  if (arrays.empty()) fail("{}: is a folder, and has no {}_0.pb", folder.string(), role);
  return arrays;
}

tools::NamedValues read_argument(const std::string& argument, std::string_view role) {
  std::error_code ignored;
  if (fs::is_directory(argument, ignored)) return read_folder(argument, role);
  const size_t equals = fs::exists(argument, ignored) ? std::string::npos : argument.find('=');
  if (equals == std::string::npos) return read_named_arrays(argument);
  const std::string path = argument.substr(equals + 1);
  const tools::NamedValues arrays = read_named_arrays(path);
  if (arrays.size() != 1) fail("{}: an .npz file names its own arrays; leave out NAME=", path);
  return {{argument.substr(0, equals), arrays.begin()->second}};
}

bool is_same(const runtime::Object& a, const runtime::Object& b) {
  if (a.tensor.dtype() != DType::String) return a.tensor == b.tensor;
  return tools::type_of(a) == tools::type_of(b) && a.strings == b.strings;
}

}  // namespace

tools::NamedValues read_named_arrays(const std::string& path) {
  if (has_extension(path, ".pb")) return {capi::read_tensor_proto(path)};
  auto arrays = read_arrays(path);
  if (const auto* array = std::get_if<runtime::Object>(&arrays)) return {{"", *array}};
  return std::get<tools::NamedValues>(std::move(arrays));
}

tools::NamedValues read_all(const std::vector<std::string>& arguments, std::string_view role) {
  tools::NamedValues all;
  for (const std::string& argument : arguments) {
    for (const auto& [name, array] : read_argument(argument, role)) {
      const auto [earlier, is_new] = all.emplace(name, array);
      // A model may list one output twice.
      if (is_new || (role == "output" && is_same(earlier->second, array))) continue;
      if (name.empty()) fail("{}: say which {} this is, as NAME=FILE", argument, role);
      fail("{}: the {} \"{}\" is given twice", argument, role, name);
    }
  }
  return all;
}

}  // namespace lissom::cli
