// Between the arrays of files and a model's values.
#include <algorithm>

#include "base/error.h"
#include "onnx/read_tensor.h"
#include "tools/tools.h"

namespace lissom::tools {
namespace {

using runtime::Object;
using runtime::Port;

Object typed_for(const Port& port, Object array) {
  const Tensor& tensor = array.tensor;
  if (tensor.dtype() == kRawByte && is_coded(port.dtype) && size_of(port.dtype) == 1) {
    array.tensor = Tensor(port.dtype, tensor.shape(), tensor.storage());
  }
  return array;
}

// numpy.savez calls the arrays that it is given no names for arr_0, arr_1 and so on.
void name_by_places(std::span<const Port> ports, NamedValues& arrays, std::string_view role) {
  int place = 0;
  for (const Port& port : ports) {
    if (port.has_default) continue;
    const std::string key = str("arr_{}", place++);
    if (!arrays.contains(key) || std::ranges::count(ports, key, &Port::name) > 0) continue;
    if (!arrays.emplace(port.name, arrays.extract(key).mapped()).second && role == "input") {
      fail("the input \"{}\" is given by its name and as {}", port.name, key);
    }
  }
}

}  // namespace

const Port& find_port(std::span<const Port> ports, const std::string& name, std::string_view role) {
  std::vector<std::string> names;
  for (const Port& port : ports) {
    if (port.name == name) return port;
    names.push_back(str("\"{}\"", port.name));
  }
  fail("the model has no {} \"{}\"; its {}s are {}", role, name, role, join(names));
}

NamedValues fit_to_ports(std::span<const Port> ports, NamedValues arrays, std::string_view role) {
  if (arrays.contains("")) {
    const auto is_needed = [](const Port& port) { return !port.has_default; };
    const auto count = std::ranges::count_if(ports, is_needed);
    if (count != 1 || arrays.size() != 1) {
      fail("say which {} the file is, as NAME=FILE; the model has {}", role, count);
    }
    arrays = {{std::ranges::find_if(ports, is_needed)->name, arrays[""]}};
  }
  name_by_places(ports, arrays, role);
  NamedValues values;
  for (const Port& port : ports) {
    if (auto whole = arrays.extract(port.name)) values[port.name] = typed_for(port, whole.mapped());
    if (!port.form.is_sequence || values.contains(port.name)) continue;
    std::vector<Object> items;
    while (auto item = arrays.extract(str("{}/{}", port.name, items.size()))) {
      items.push_back(typed_for(port, item.mapped()));
    }
    if (!items.empty()) values[port.name] = Object::of(std::move(items));
  }
  if (!arrays.empty()) find_port(ports, arrays.begin()->first, role);
  return values;
}

std::pair<std::string, Object> read_tensor_proto(const std::string& path) {
  const SharedBytes file = map_file(path);
  onnx::ExternalData external(path);
  onnx::NamedTensor read;
  try {
    read = with_context(path, [&] {
      return onnx::TensorReader{file, external}.dense(
          {reinterpret_cast<const char*>(file.data.get()), file.size});
    });
  } catch (const protozero::exception&) {
    fail("{}: not an ONNX tensor, or a corrupt one", path);
  }
  if (const auto* other = std::get_if<onnx::Unsupported>(&read.value)) {
    fail("{}: {} is not supported", path, other->what);
  }
  if (const auto* tensor = std::get_if<Tensor>(&read.value))
    return {read.name, Object::of(tensor->dense())};
  auto& [shape, texts] = std::get<onnx::StringTensor>(read.value);
  return {read.name, strings_of(shape, std::move(texts))};
}

std::vector<runtime::NamedObject> as_arguments(const NamedValues& values) {
  std::vector<runtime::NamedObject> arguments;
  for (const auto& [name, value] : values) arguments.push_back({name, value});
  return arguments;
}

std::vector<Object> run(const runtime::Model& model, const NamedValues& inputs) {
  return runtime::Context(model).run_objects(as_arguments(inputs));
}

}  // namespace lissom::tools
