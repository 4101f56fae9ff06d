#include "onnx/operators.h"

#include <map>

namespace lissom::onnx {

// One table for each file under ops/.
std::vector<Operator> activation_operators();
std::vector<Operator> arithmetic_operators();
std::vector<Operator> attention_operators();
std::vector<Operator> control_operators();
std::vector<Operator> einsum_operators();
std::vector<Operator> grid_operators();
std::vector<Operator> indexing_operators();
std::vector<Operator> layer_operators();
std::vector<Operator> loss_operators();
std::vector<Operator> microsoft_attention_operators();
std::vector<Operator> microsoft_layer_operators();
std::vector<Operator> pool_operators();
std::vector<Operator> recurrent_operators();
std::vector<Operator> packing_operators();
std::vector<Operator> quantization_operators();
std::vector<Operator> quantized_layer_operators();
std::vector<Operator> random_operators();
std::vector<Operator> reduction_operators();
std::vector<Operator> resize_operators();
std::vector<Operator> sequence_operators();
std::vector<Operator> serial_operators();
std::vector<Operator> shape_operators();
std::vector<Operator> ordering_operators();
std::vector<Operator> scatter_operators();
std::vector<Operator> slice_operators();
std::vector<Operator> signal_operators();
std::vector<Operator> source_operators();
std::vector<Operator> stateful_operators();
std::vector<Operator> string_operators();
std::vector<Operator> window_operators();

namespace {

struct Table {
  std::string_view family;
  std::vector<Operator> (*operators)();
  bool is_elementwise = false;
};

const std::vector<Table> kTables = {
    {"Activations", activation_operators, true},
    {"Arithmetic and logic", arithmetic_operators, true},
    {"Attention", attention_operators},
    {"Attention", microsoft_attention_operators},
    {"Attention", stateful_operators},
    {"Control flow", control_operators},
    {"Boxes, unique elements and determinants", serial_operators},
    {"Indexing", indexing_operators},
    {"Losses", loss_operators},
    {"Products and norms", einsum_operators},
    {"Products and norms", layer_operators},
    {"Products and norms", microsoft_layer_operators},
    {"Recurrent layers", recurrent_operators},
    {"Quantisation", packing_operators},
    {"Quantisation", quantization_operators},
    {"Quantisation", quantized_layer_operators},
    {"Random numbers", random_operators},
    {"Reductions", reduction_operators},
    {"Resizing", resize_operators},
    {"Sampling", grid_operators},
    {"Sequences and optionals", sequence_operators},
    {"Shapes", shape_operators},
    {"Scans, sorting and selection", ordering_operators},
    {"Scatters", scatter_operators},
    {"Slices and padding", slice_operators},
    {"Sources", source_operators},
    {"Strings", string_operators},
    {"Signals", signal_operators},
    {"Windows", pool_operators},
    {"Windows", window_operators},
};

}  // namespace

const std::map<std::string_view, Operator>& all_operators() {
  static const auto kByName = [] {
    std::map<std::string_view, Operator> all;
    for (const Table& table : kTables) {
      for (Operator entry : table.operators()) {
        entry.is_elementwise |= table.is_elementwise;
        entry.family = table.family;
        ensure(all.emplace(entry.name, entry).second, "{} is in two tables", entry.name);
      }
    }
    return all;
  }();
  return kByName;
}

const Operator* find_operator(std::string_view name) {
  const auto found = all_operators().find(name);
  return found == all_operators().end() ? nullptr : &found->second;
}

}  // namespace lissom::onnx
