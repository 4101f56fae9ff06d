// Models as plain structures. What each operator computes is tested from Python.
#include "onnx/import.h"
#include "graph/support.h"

namespace lissom::onnx {
namespace {

using graph_test::checks_in;
using graph_test::FailsWith;
using graph_test::tensor;
using Integers = std::vector<int64_t>;
using testing::IsEmpty;

Input input(std::string name, std::vector<Size> shape, DType dtype = DType::F32) {
  return {std::move(name), dtype, std::move(shape)};
}

Node node(std::string type, std::vector<std::string> inputs, std::string output,
          decltype(Node::attributes) attributes = {}) {
  return {.op_type = std::move(type),
          .inputs = std::move(inputs),
          .outputs = {std::move(output)},
          .attributes = std::move(attributes)};
}

Node constant(std::string name, Integers values) {
  return node("Constant", {}, std::move(name), {{"value_ints", std::move(values)}});
}

// From x to y.
Model model(std::vector<Node> nodes, std::vector<Size> shape = {"n", "t", 12}) {
  return {
      .opset = 20,
      .graph = {
          .inputs = {input("x", std::move(shape))}, .nodes = std::move(nodes), .outputs = {"y"}}};
}

std::string output_type(const graph::Module& module) {
  return to_string(module.main.outputs[0].value.type());
}

std::string input_types(const Model& model, const ImportOptions& options = {}) {
  const graph::Module module = import_model(model, options);
  std::vector<graph::Type> types;
  types.reserve(module.main.inputs.size());
  for (const graph::Value& value : module.main.inputs) types.push_back(value.type());
  return join(types);
}

void expect_error(const Model& model, const std::string& text, const ImportOptions& options = {}) {
  EXPECT_THAT([&] { import_model(model, options); }, FailsWith(text));
}

TEST(Import, ShapeArithmeticLeavesSimpleTypesAndNoChecks) {
  const graph::Module module = import_model(model({
      node("Shape", {"x"}, "front", {{"end", int64_t{2}}}),
      constant("heads", {-1, 4}),
      node("Concat", {"front", "heads"}, "shape", {{"axis", int64_t{0}}}),
      node("Reshape", {"x", "shape"}, "y"),
  }));
  EXPECT_EQ(output_type(module), "f32[n, t, 3, 4]");
  EXPECT_THAT(checks_in(module.main), IsEmpty());
}

TEST(Import, ConstantsComputedThroughFloatsMayJoinSymbolicShapes) {
  EXPECT_EQ(output_type(import_model(model({
                node("Constant", {}, "f", {{"value_floats", std::vector{9.5, 16.0}}}),
                node("Sqrt", {"f"}, "root"),
                node("Cast", {"root"}, "back", {{"to", int64_t{7}}}),
                node("Shape", {"x"}, "front", {{"end", int64_t{2}}}),
                node("Concat", {"front", "back"}, "shape", {{"axis", int64_t{0}}}),
                node("Reshape", {"x", "shape"}, "y"),
            }))),
            "f32[n, t, 3, 4]");
}

TEST(Import, AShapeMayBeJoinedFromPartsWhoseLengthsVary) {
  Model cut = model({
      node("Shape", {"x"}, "all"),
      node("Shape", {"x"}, "n", {{"end", int64_t{1}}}),
      constant("rank", {3}),
      node("Sub", {"rank", "n"}, "rest"),
      node("Concat", {"n", "rest"}, "lengths", {{"axis", int64_t{0}}}),
      node("Split", {"all", "lengths"}, "front"),
      node("Concat", {"front", "back"}, "shape", {{"axis", int64_t{0}}}),
      node("Reshape", {"x", "shape"}, "y"),
  });
  cut.graph.nodes[5].outputs.emplace_back("back");
  EXPECT_NO_THROW(verify(import_model(cut)));
}

TEST(Import, DoesNotRecurseOnDepth) {
  constexpr int kDepth = 50000;
  Model deep = model({});
  deep.graph.initializers["v0"] = tensor(DType::F32, {1}, {-1});
  for (int i = 0; i < kDepth; ++i)
    deep.graph.nodes.push_back(node("Neg", {str("v{}", i)}, str("v{}", i + 1)));
  deep.graph.nodes.push_back(node("Cast", {str("v{}", kDepth)}, "shape", {{"to", int64_t{7}}}));
  deep.graph.nodes.push_back(node("Reshape", {"x", "shape"}, "y"));
  EXPECT_EQ(output_type(import_model(deep)), "f32[12*n*t]");
}

TEST(Import, NamesOfSizesBecomeDistinctIdentifiers) {
  Model named = model({node("Relu", {"x"}, "y")}, {"32*h", "32+h", "", "?"});
  named.graph.inputs.push_back(input("z:0", {"32*h", "?"}));
  EXPECT_EQ(input_types(named), "f32[_32_h, _32_h_2, x_2, x_3], f32[_32_h, z_0_1]");
}

TEST(Import, AFixedShapeFixesItsNamesEverywhere) {
  Model two = model({node("Relu", {"x"}, "y")});
  two.graph.inputs.push_back(input("mask", {"n", "past"}));
  EXPECT_EQ(input_types(two, {{{"x", {2, 5, 12}}}}), "f32[2, 5, 12], f32[2, past]");
  expect_error(two, "there is no input \"z\"", {{{"z", {1}}}});
  expect_error(two, "input \"x\": it has rank 3", {{{"x", {1}}}});
  expect_error(two, "axis 2 has size 12", {{{"x", {1, 1, 13}}}});
  expect_error(two, "axis 0 has size 3", {{{"x", {2, 5, 12}}, {"mask", {3, 1}}}});
}

TEST(Import, AnUnknownRankStaysSoUnlessItIsFixed) {
  Model open = model({node("Relu", {"x"}, "y")});
  open.graph.inputs[0].shape.reset();
  EXPECT_EQ(output_type(import_model(open)), "f32[...]");
  EXPECT_EQ(input_types(open, {{{"x", {4}}}}), "f32[4]");
}

TEST(Import, ListsAllUnsupportedOperatorsAtOnce) {
  Model odd = model({node("Foo", {"x"}, "a"), node("Relu", {"a"}, "b"), node("Foo", {"b"}, "c"),
                     node("Relu", {"c"}, "y")});
  odd.graph.nodes[0].name = "first";
  odd.graph.nodes[3].domain = "com.example";
  expect_error(odd,
               "unsupported operators:\n  Foo, in \"first\", \"c\"\n  com.example.Relu, in \"y\"");
}

TEST(Import, RefusesWhatItDoesNotUnderstand) {
  expect_error(model({node("Relu", {"x"}, "y", {{"leak", 0.5}})}),
               "node \"y\" (Relu): the attribute leak is not supported");
  expect_error(model({node("Relu", {"x", "x"}, "y")}), "input 1 (\"x\") is not supported");
  expect_error(model({node("Gelu", {"x"}, "y", {{"approximate", "fast"}})}),
               "approximate=\"fast\" is not supported; it may be none, tanh");
  expect_error(model({node("Cast", {"x"}, "y", {{"to", int64_t{99}}})}),
               "type 99 is not supported");

  Model extra = model({node("Relu", {"x"}, "y")});
  extra.graph.nodes[0].outputs.emplace_back("places");
  expect_error(extra, "output 1 (\"places\") is not supported");

  Model future = model({node("Relu", {"x"}, "y")});
  future.opset = 99;
  expect_error(future, "opset 99 is not supported");
}

TEST(Import, RefusesMalformedGraphs) {
  expect_error(model({node("Add", {"x"}, "y")}), "node \"y\" (Add): input 1 is missing");
  expect_error(model({node("Relu", {"y"}, "y")}), "\"y\" is not an input, an initializer or");
  expect_error(model({node("Relu", {"x"}, "x")}), "\"x\" is defined twice");
  expect_error(model({node("Concat", {"x"}, "y")}), "the attribute axis is missing");
  expect_error(model({node("Softmax", {"x"}, "y", {{"axis", 0.5}})}), "of the wrong type");
  expect_error(model({node("Softmax", {"x"}, "y", {{"axis", int64_t{3}}})}), "no axis 3 among 3");
}

TEST(Import, NamesTheNodeOnceInAnErrorOfTheBuilder) {
  Model wrong = model({node("MatMul", {"x", "w"}, "y")});
  wrong.graph.initializers["w"] = Tensor(DType::F32, {11, 2});
  EXPECT_THAT(
      [&] { import_model(wrong); },
      testing::ThrowsMessage<Error>(testing::StartsWith("node \"y\" (MatMul): the inner sizes")));
}

}  // namespace
}  // namespace lissom::onnx
