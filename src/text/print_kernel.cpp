#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "kernel/walk.h"
#include "text/spelling.h"
#include "text/text.h"

namespace lissom::text {
namespace {

using namespace kernel;  // NOLINT(google-build-using-namespace)

// In a block, a value whose text is longer than this gets a line of its own.
constexpr size_t kLongestInline = 48;

std::string declare_buffer(const BufferNode& buffer) {
  const std::string_view scope =
      buffer.is_inout ? "inout" : kScopeNames[static_cast<int>(buffer.scope)];
  std::string text = str("{} {}: {}[{}]", scope, buffer.name, buffer.dtype, spell(buffer.shape));
  if (buffer.is_texture()) text += str(" in {}", buffer.memory);
  if (buffer.strides != row_major_strides(buffer.shape)) {
    text += str(" strides=[{}]", spell(buffer.strides));
  }
  if (buffer.swizzle != 0) text += str(" swizzle={}", buffer.swizzle);
  return text + str(" align={}", buffer.alignment);
}

std::string spell_access(const Buffer& buffer, const Shape& indices, int lanes, const Dim& count,
                         const Dim& guard, bool names_lanes = true) {
  std::vector<std::string> options;
  if (lanes != 1 && names_lanes) options.push_back(str("lanes={}", lanes));
  if (count != lanes) options.push_back("count=" + spell(count));
  if (guard != 1) options.push_back("if=" + spell(guard));
  return str("{}[{}{}{}]", buffer->name, spell(indices), options.empty() ? "" : "; ",
             join(options));
}

std::string spell_constant(const ExprNode& node) {
  Tensor scalar(node.type.dtype, {});
  if (is_float(scalar.dtype())) {
    scalar.set_float(0, node.real);
  } else {
    scalar.set_int(0, node.integer);
  }
  return spell_element(scalar, 0);
}

std::string spell_intrinsic(const ExprNode& node, const std::string& operands) {
  if (node.name == "ptx") {
    return str("@ptx{}({}{}{})", node.type.lanes > 0 ? str("<{}>", node.type) : "",
               quote(node.code), operands.empty() ? "" : ", ", operands);
  }
  if (node.picks.empty()) return str("@{}({})", node.name, operands);
  const std::string reducer = node.name == "reduce" ? str("{}, ", node.reducer) : "";
  return str("@{}<{}{}>({})", node.name, reducer, join(node.picks), operands);
}

std::string spell_node(const ExprNode& node, const std::string& operands) {
  switch (node.kind) {
    case ExprKind::Constant: return str("{}({})", node.type, spell_constant(node));
    case ExprKind::Size: return str("size<{}>({})", node.type, spell(node.dims));
    case ExprKind::Apply: return str("{}({})", node.function, operands);
    case ExprKind::Cast: return str("cast<{}>({})", node.type.dtype, operands);
    case ExprKind::Load:
      return spell_access(node.buffer, node.dims, node.type.lanes, node.count, node.guard);
    case ExprKind::Reduce:
      return str("reduce<{}>({}; {})", node.reducer, spell(node.dims), operands);
    case ExprKind::Choose: return str("choose({}; {})", spell(node.dims), operands);
    case ExprKind::Lookup: return str("lookup({}; {})", spell(node.dims), operands);
    case ExprKind::Variable: return "%" + node.name;
    case ExprKind::Bitcast: return str("bitcast<{}>({})", node.type, operands);
    case ExprKind::Splat: return str("splat<{}>({})", node.type.lanes, operands);
    case ExprKind::Shuffle: return str("shuffle<{}>({})", join(node.picks), operands);
    case ExprKind::Address: return "&" + spell_access(node.buffer, node.dims, 1, 1, 1);
    case ExprKind::Intrinsic: return spell_intrinsic(node, operands);
  }
  bug("unknown kind of expression");
}

// In loops, an expression is a tree.
std::string spell_tree(const Expr& value) {
  std::vector<std::string> operands;
  for (const Expr& operand : value->operands) operands.push_back(spell_tree(operand));
  return spell_node(*value, join(operands));
}

std::string spell_store(const Store& store, const std::string& value) {
  // The value says how many lanes there are.
  const int lanes = store.value.type().lanes;
  return spell_access(store.buffer, store.indices, lanes, store.count, store.guard, false) + " = " +
         value;
}

// The indices that reductions and lookups bind, each before those whose extents may mention it.
Shape inner_indices(std::span<const Expr> nodes) {
  Shape indices;
  std::unordered_set<Dim> seen;
  for (size_t i = nodes.size(); i-- > 0;) {
    if (!nodes[i]->binds_indices()) continue;
    for (const Dim& index : nodes[i]->dims) {
      if (seen.insert(index).second) indices.push_back(index);
    }
  }
  return indices;
}

class KernelPrinter {
 public:
  std::string print(const Kernel& kernel) && {
    line("kernel {}[{}](", spell_name(kernel.name), declare(kernel.sizes));
    for (const Buffer& parameter : kernel.parameters) line("  {},", declare_buffer(*parameter));
    line(") {{");
    ++depth_;
    launch(kernel);
    --depth_;
    nested(kernel.body);
    line("}}");
    return std::move(text_);
  }

 private:
  template <class... Args>
  void line(std::string_view pattern, const Args&... args) {
    text_.append(2 * depth_, ' ');
    text_ += str(pattern, args...);
    text_ += '\n';
  }

  void launch(const Kernel& kernel) {
    if (!kernel.grid.empty()) line("grid {}", declare(kernel.grid));
    if (kernel.thread != 0) line("thread {}", declare(kernel.thread));
    if (kernel.cluster != 1) line("cluster {}", kernel.cluster);
    if (kernel.occupancy != 0) line("occupancy {}", kernel.occupancy);
    if (kernel.reserved_shared != 0) line("reserved_shared {}", kernel.reserved_shared);
  }

  void nested(const Body& body) {
    ++depth_;
    for (const Statement& each : body) each.visit([&](const auto& kind) { statement(kind); });
    --depth_;
  }

  void statement(const Store& store) { line("{}", spell_store(store, spell_tree(store.value))); }
  void statement(const Let& let) { line("%{} = {}", let.variable->name, spell_tree(let.value)); }
  void statement(const Allocate& allocate) { line("{}", declare_buffer(*allocate.buffer)); }
  void statement(const Do& effect) { line("{}", spell_tree(effect.call)); }
  void statement(const Bind& bind) {
    line("bind {} = {}", declare(bind.symbol), spell_tree(bind.value));
  }

  void statement(const For& loop) {
    line("{} {} {{", loop.unrolled ? "unrolled" : "for", declare(loop.index));
    nested(loop.body);
    line("}}");
  }

  void statement(const If& branch) {
    line("if {} {{", spell(branch.condition));
    nested(branch.then);
    if (!branch.otherwise.empty()) line("}} else {{");
    nested(branch.otherwise);
    line("}}");
  }

  void statement(const Block& block) {
    line("block {}{}{{", declare(block.axes), block.axes.empty() ? "" : " ");
    ++depth_;
    block_contents(block);
    --depth_;
    line("}}");
  }

  // A node that is reached twice is named, so it stays shared and the text stays linear in size.
  void block_contents(const Block& block) {
    const std::vector<Expr> nodes = post_order(block);
    if (const Shape indices = inner_indices(nodes); !indices.empty()) {
      line("index {}", declare(indices));
    }
    std::unordered_map<const ExprNode*, int> uses;
    for (const Store& store : block.stores) ++uses[store.value.get()];
    for (const Expr& node : nodes) {
      for (const Expr& operand : node->operands) ++uses[operand.get()];
    }
    std::unordered_map<const ExprNode*, std::string> texts;
    int named = 0;
    for (const Expr& node : nodes) {
      std::vector<std::string> operands;
      for (const Expr& operand : node->operands) operands.push_back(texts.at(operand.get()));
      std::string text = spell_node(*node, join(operands));
      if (uses[node.get()] > 1 || text.size() > kLongestInline) {
        line("%{} = {}", named, text);
        text = str("%{}", named++);
      }
      texts[node.get()] = std::move(text);
    }
    for (const Store& store : block.stores) {
      line("{}", spell_store(store, texts.at(store.value.get())));
    }
  }

  std::string text_;
  size_t depth_ = 0;
};

}  // namespace

std::string print(const kernel::Kernel& kernel) { return KernelPrinter().print(kernel); }

}  // namespace lissom::text
