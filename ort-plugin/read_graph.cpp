#include "read_graph.h"

#include "api.h"
#include "ep_context.h"
#include "tensors.h"

namespace lissom::ort {
namespace {

onnx::Input type_of(Ort::ConstValueInfo value) {
  onnx::Input input{.name = value.GetName()};
  const Ort::ConstTypeInfo type = value.TypeInfo();
  if (type == nullptr || type.GetONNXType() != ONNX_TYPE_TENSOR) return input;
  const Ort::ConstTensorTypeAndShapeInfo tensor = type.GetTensorTypeAndShapeInfo();
  input.dtype = element_type(tensor.GetElementType());
  if (!tensor.HasShape()) return input;
  const std::vector<const char*> names = tensor.GetSymbolicDimensions();
  std::vector<onnx::Size>& shape = input.shape.emplace();
  for (const int64_t count : tensor.GetShape()) {
    shape.push_back(count >= 0 ? onnx::Size(count) : onnx::Size(names[shape.size()]));
  }
  return input;
}

template <class T>
T one(Ort::ConstOpAttr attribute) {
  T value{};
  Ort::ThrowOnError(attribute.GetValue(value));
  return value;
}

template <class T>
std::vector<T> many(Ort::ConstOpAttr attribute) {
  std::vector<T> values;
  Ort::ThrowOnError(attribute.GetValueArray(values));
  return values;
}

onnx::Attribute read_attribute(Ort::ConstOpAttr attribute) {
  // ONNX Runtime has no number for a type or a sparse tensor.
  OrtOpAttrType kind = ORT_OP_ATTR_UNDEFINED;
  const Ort::Status status(Ort::GetApi().OpAttr_GetType(attribute, &kind));
  switch (status.IsOK() ? kind : ORT_OP_ATTR_UNDEFINED) {
    case ORT_OP_ATTR_INT: return one<int64_t>(attribute);
    case ORT_OP_ATTR_FLOAT: return double{one<float>(attribute)};
    case ORT_OP_ATTR_STRING: return one<std::string>(attribute);
    case ORT_OP_ATTR_INTS: return many<int64_t>(attribute);
    case ORT_OP_ATTR_STRINGS: return many<std::string>(attribute);
    case ORT_OP_ATTR_FLOATS: {
      const std::vector<float> values = many<float>(attribute);
      return std::vector<double>(values.begin(), values.end());
    }
    case ORT_OP_ATTR_TENSOR: {
      Ort::Value tensor;
      Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(tensor));
      return std::visit([](const auto& value) -> onnx::Attribute { return value; },
                        read_tensor(tensor.GetConst(), Weights::Copied));
    }
    default: return onnx::Unsupported{"an attribute that ONNX Runtime does not show a plugin"};
  }
}

class Reader {
 public:
  explicit Reader(Weights weights) : weights_(weights) {}

  Outline read(Ort::ConstGraph graph) const {
    Outline outline;
    onnx::Model& model = outline.model;
    model.ir_version = graph.GetOnnxIRVersion();
    for (const Ort::OperatorSet& set : graph.GetOperatorSets()) {
      if (set.domain.empty()) model.opset = set.version;
    }
    const auto add = [&](const std::vector<Ort::ConstValueInfo>& values) {
      for (const Ort::ConstValueInfo& value : values) {
        if (value == nullptr || outline.types.contains(value.GetName())) continue;
        outline.types[value.GetName()] = type_of(value);
      }
    };
    add(graph.GetInputs());
    for (const Ort::ConstNode& node : graph.GetNodes()) {
      model.graph.nodes.push_back(read_node(node));
      for (const auto& used : {node.GetInputs(), node.GetImplicitInputs()}) {
        add(used);
        for (const Ort::ConstValueInfo& value : used) {
          if (value != nullptr && value.IsConstantInitializer()) add_constant(value, model.graph);
        }
      }
      add(node.GetOutputs());
    }
    model.graph.outputs = names_of(graph.GetOutputs());
    return outline;
  }

 private:
  void add_constant(Ort::ConstValueInfo value, onnx::Graph& graph) const {
    if (graph.initializers.contains(value.GetName())) return;
    Ort::ConstValue tensor;
    Ort::ThrowOnError(value.GetInitializer(tensor));
    graph.initializers[value.GetName()] = read_tensor(tensor, weights_);
  }

  onnx::Node read_node(Ort::ConstNode node) const {
    onnx::Node read{node.GetName(), node.GetDomain(), node.GetOperatorType(),
                    names_of(node.GetInputs()), names_of(node.GetOutputs())};
    if (is_context(node)) return read;  // One of its attributes may be a whole compiled model.
    for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
      read.attributes[attribute.GetName()] = read_attribute(attribute);
    }
    for (const auto& [name, body] : node.GetSubgraphs()) read.attributes[name] = read_body(body);
    return read;
  }

  // The types of its inputs follow from what it is given.
  onnx::Subgraph read_body(Ort::ConstGraph body) const {
    auto graph = std::make_shared<onnx::Graph>();
    for (const Ort::ConstValueInfo& value : body.GetInitializers()) add_constant(value, *graph);
    for (const std::string& name : names_of(body.GetInputs())) graph->inputs.push_back({name});
    for (const Ort::ConstNode& node : body.GetNodes()) graph->nodes.push_back(read_node(node));
    graph->outputs = names_of(body.GetOutputs());
    return graph;
  }

  Weights weights_;
};

}  // namespace

Outline read_graph(const OrtGraph* graph, Weights weights) {
  return Reader(weights).read(Ort::ConstGraph(graph));
}

}  // namespace lissom::ort
