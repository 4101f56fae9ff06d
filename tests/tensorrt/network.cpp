#include "network.h"

#include <algorithm>
#include <functional>
#include <protozero/pbf_reader.hpp>
#include <set>
#include <sstream>

namespace trt_double {
namespace {

using Bytes = std::string_view;

// Each occurrence of a field that holds a message or a string.
std::vector<Bytes> fields(Bytes message, uint32_t number) {
  std::vector<Bytes> found;
  for (protozero::pbf_reader reader(message.data(), message.size()); reader.next(number);) {
    const auto view = reader.get_view();
    found.emplace_back(view.data(), view.size());
  }
  return found;
}

Bytes field(Bytes message, uint32_t number) {
  const std::vector<Bytes> found = fields(message, number);
  return found.empty() ? "" : found.front();
}

int64_t integer(Bytes message, uint32_t number, int64_t absent) {
  protozero::pbf_reader reader(message.data(), message.size());
  return reader.next(number) ? reader.get_int64() : absent;
}

Port read_port(Bytes value_info, bool is_input) {
  const Bytes tensor = field(field(value_info, 2), 1);
  Port port = {std::string(field(value_info, 1)), static_cast<int>(integer(tensor, 1, 0))};
  for (const Bytes dim : fields(field(tensor, 2), 1)) port.shape.push_back(integer(dim, 1, -1));
  port.is_input = is_input;
  port.type();
  to_dims(port.shape);
  return port;
}

// The values that decide some shape, found from the last node to the first.
std::set<Bytes> shape_tensors(Bytes graph) {
  static const std::map<Bytes, std::vector<size_t>> kOperandsThatAreShapes = {
      {"ConstantOfShape", {0}}, {"Expand", {1}},  {"OneHot", {1}}, {"Pad", {1}},
      {"Range", {0, 1, 2}},     {"Reshape", {1}}, {"Resize", {3}}, {"Slice", {1, 2, 3, 4}},
      {"Split", {1}},           {"Tile", {1}},    {"TopK", {1}}};
  std::set<Bytes> found;
  std::vector<Bytes> nodes = fields(graph, 1);
  std::ranges::reverse(nodes);
  for (const Bytes node : nodes) {
    const Bytes op = field(node, 4);
    if (op == "Shape" || op == "Size") continue;
    const std::vector<Bytes> inputs = fields(node, 1);
    if (std::ranges::any_of(fields(node, 2), [&](Bytes name) { return found.contains(name); })) {
      found.insert(inputs.begin(), inputs.end());
    } else if (kOperandsThatAreShapes.contains(op)) {
      for (const size_t i : kOperandsThatAreShapes.at(op)) {
        if (i < inputs.size()) found.insert(inputs[i]);
      }
    }
  }
  return found;
}

struct ElementType {
  nv::DataType type;
  int bytes;
};

ElementType element_type(const Port& port) {
  using enum nv::DataType;
  static const std::map<int, ElementType> kByOnnxNumber = {
      {1, {kFLOAT, 4}}, {2, {kUINT8, 1}}, {3, {kINT8, 1}},  {6, {kINT32, 4}}, {7, {kINT64, 8}},
      {9, {kBOOL, 1}},  {10, {kHALF, 2}}, {16, {kBF16, 2}}, {17, {kFP8, 1}}};
  if (!kByOnnxNumber.contains(port.onnx_type)) {
    lissom::fail("\"{}\" has ONNX's type {}, which TensorRT lacks", port.name, port.onnx_type);
  }
  return kByOnnxNumber.at(port.onnx_type);
}

void write(std::ostream& out, const std::string& text) { out << text.size() << ' ' << text; }

std::string read_text(std::istream& in) {
  size_t size = 0;
  (in >> size).ignore();
  std::string text(size, '\0');
  in.read(text.data(), static_cast<std::streamsize>(size));
  return text;
}

size_t read_count(std::istream& in) {
  size_t count = 0;
  in >> count;
  return count;
}

}  // namespace

bool Port::needs_bounds() const {
  return is_input && (is_shape_tensor || std::ranges::count(shape, -1) > 0);
}

nv::DataType Port::type() const { return element_type(*this).type; }
int Port::element_bytes() const { return element_type(*this).bytes; }

std::vector<Port> read_ports(std::string_view onnx) {
  const Bytes graph = field(onnx, 7);
  const std::set<Bytes> shapes = shape_tensors(graph);
  std::vector<Port> ports;
  for (const Bytes input : fields(graph, 11)) {
    Port& port = ports.emplace_back(read_port(input, true));
    port.is_shape_tensor = shapes.contains(port.name);
  }
  for (const Bytes output : fields(graph, 12)) ports.push_back(read_port(output, false));
  std::set<Bytes> names;
  for (const Port& port : ports) {
    rule(names.insert(port.name).second, "two inputs or outputs are named \"{}\"", port.name);
  }
  return ports;
}

bool Bounds::holds(const Numbers& numbers) const {
  return std::ranges::equal(min, numbers, std::less_equal()) &&
         std::ranges::equal(numbers, max, std::less_equal());
}

std::string serialize(const Plan& plan) {
  std::ostringstream out;
  out << plan.version << ' ';
  write(out, plan.onnx);
  out << ' ' << plan.profiles.size() << ' ';
  for (const Profile& profile : plan.profiles) {
    out << profile.size() << ' ';
    for (const auto& [name, bounds] : profile) {
      write(out, name);
      out << ' ' << bounds.min.size() << ' ';
      for (size_t i = 0; i < bounds.min.size(); ++i) {
        out << bounds.min[i] << ' ' << bounds.max[i] << ' ';
      }
    }
  }
  return out.str();
}

Plan deserialize(std::string_view bytes) {
  std::istringstream in((std::string(bytes)));
  Plan plan;
  in >> plan.version;
  plan.onnx = read_text(in);
  plan.profiles.resize(read_count(in));
  for (Profile& profile : plan.profiles) {
    for (size_t left = read_count(in); left > 0; --left) {
      Bounds& bounds = profile[read_text(in)];
      for (size_t axes = read_count(in); axes > 0; --axes) {
        in >> bounds.min.emplace_back() >> bounds.max.emplace_back();
      }
    }
  }
  rule(!in.fail(), "these bytes are no engine");
  return plan;
}

}  // namespace trt_double
