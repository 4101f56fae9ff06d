#include "emit/source/writer.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "emit/source/dims.h"
#include "kernel/walk.h"

namespace lissom::emit::source {
namespace {

using kernel::ExprKind;
using kernel::Function;

// Whether an error in the last bit of an operand could change the result by a whole unit.
bool rounds_to_integer(const kernel::ExprNode& node) {
  if (node.operands.empty() || !is_float(node.operands[0].type().dtype)) return false;
  if (node.kind == ExprKind::Cast) return is_integer(node.type.dtype);
  return node.kind == ExprKind::Apply &&
         (node.function == Function::Floor || node.function == Function::Ceil ||
          node.function == Function::Round || node.function == Function::Rem);
}

// The device's compiler may unroll such a loop as it likes. Others are long already, and copies
// of them would only take time to compile.
bool is_short(const kernel::For& loop) {
  constexpr size_t kMostStatements = 12;
  return loop.body.size() <= kMostStatements &&
         std::ranges::none_of(loop.body, [](const kernel::Statement& statement) {
           return statement.as<kernel::For>() || statement.as<kernel::If>() ||
                  statement.as<kernel::Do>();
         });
}

}  // namespace

kernel::Expr expression_of(const kernel::Statement& statement) {
  if (const auto* store = statement.as<kernel::Store>()) return store->value;
  if (const auto* let = statement.as<kernel::Let>()) return let->value;
  if (const auto* bind = statement.as<kernel::Bind>()) return bind->value;
  if (const auto* action = statement.as<kernel::Do>()) return action->call;
  return {};
}

kernel::Type next_piece(const kernel::Buffer& buffer, int lanes) {
  constexpr int kWidestAccess = 16;
  const int most = std::min(kWidestAccess, buffer->alignment) / size_of(buffer->dtype);
  return {buffer->dtype,
          static_cast<int>(std::bit_floor<unsigned>(std::max(1, std::min(lanes, most))))};
}

Writer::Writer(const kernel::Kernel& kernel) {
  std::vector<kernel::Expr> roots;
  kernel::for_each_statement(kernel.body, [&](const kernel::Statement& statement) {
    if (const kernel::Expr root = expression_of(statement)) roots.push_back(root);
    if (const auto* store = statement.as<kernel::Store>()) {
      survey_access(store->buffer, store->indices, store->value.type().lanes);
    }
  });
  for (const kernel::Expr& node : kernel::post_order(roots)) survey(*node);
}

std::string Writer::declare_size(const Dim& size) {
  const std::string name = text_.fresh(size.name());
  bind_symbol(text_, size, name);
  return "i32 " + name;
}

void Writer::declare_index(const Dim& index, const std::string& builtin) {
  if (!index.is_constant()) bind_symbol(text_, index, text_.snapshot("i32", builtin, index.name()));
}

void Writer::survey(const kernel::ExprNode& node) {
  if (node.kind == ExprKind::Load) survey_access(node.buffer, node.dims, node.type.lanes);
  if (rounds_to_integer(node)) rounding_ = Rounding::Exact;
}

void Writer::survey_access(const kernel::Buffer& buffer, const Shape& indices, int lanes) {
  if (buffer->scope != kernel::Scope::Local) return;
  const int step = lanes_per_slot(buffer);
  if (lanes % step != 0 || !is_multiple(kernel::offset_in(buffer, indices), step)) {
    unpacked_.insert(buffer);
  }
}

std::pair<Dim, Dim> Writer::split_offset(const Dim& offset) const {
  std::vector<Term> fixed;
  for (const Term& term : offset.terms()) {
    const auto is_unrolled = [&](const Dim& symbol) { return unrolled_.contains(symbol.name()); };
    if (std::ranges::all_of(symbols_in(Dim::sum({term}, 0)), is_unrolled)) fixed.push_back(term);
  }
  const Dim known = Dim::sum(std::move(fixed), offset.constant_term());
  return {offset - known, known};
}

Value Writer::value(const kernel::Expr& expr) {
  const kernel::ExprNode& node = *expr;
  const DType dtype = node.type.dtype;
  switch (node.kind) {
    case ExprKind::Constant: return constant(node);
    case ExprKind::Size:
      if (dtype == DType::Bool) return {dtype, {{condition(text_, node.dims[0])}}};
      if (size_of(dtype) == 8) {
        return {dtype, {{str("(({}){})", dtype, wide_integer(text_, node.dims[0]))}}};
      }
      return {dtype, {{str("(({}){})", dtype, integer(text_, node.dims[0]))}}};
    case ExprKind::Apply: {
      std::vector<Value> operands;
      operands.reserve(node.operands.size());
      for (const kernel::Expr& operand : node.operands) operands.push_back(value(operand));
      return source::apply(text_, node, operands, rounding_);
    }
    case ExprKind::Cast: return cast(text_, value(node.operands[0]), dtype);
    case ExprKind::Load:
      ensure(node.count == node.type.lanes, "a GPU cannot load part of a vector");
      if (node.buffer->scope == kernel::Scope::Local) return load_local(node);
      if (node.buffer->is_texture()) return load_texture(node);
      return load(node.buffer, kernel::offset_in(node.buffer, node.dims), node.type.lanes,
                  node.guard);
    case ExprKind::Variable: return variables_.at(node.name);
    case ExprKind::Bitcast: return bitcast(text_, value(node.operands[0]), node.type);
    case ExprKind::Splat:
      return {dtype, std::vector<Lane>(node.type.lanes, value(node.operands[0]).lanes[0])};
    case ExprKind::Shuffle: return shuffle(node);
    case ExprKind::Intrinsic: return intrinsic(node);
    default: bug("a kernel's loops hold an expression that has no value there");
  }
}

Value Writer::shuffle(const kernel::ExprNode& node) {
  std::vector<Lane> all;
  for (const kernel::Expr& operand : node.operands) {
    std::ranges::move(value(operand).lanes, std::back_inserter(all));
  }
  Value result{node.type.dtype, {}};
  for (const int pick : node.picks) result.lanes.push_back(all[pick]);
  return result;
}

Value Writer::load_texel(const kernel::Buffer& texture, const Shape& /*place*/,
                         const Dim& /*guard*/) {
  bug("this language cannot read the texture {}", texture->name);
}

void Writer::store_texel(const kernel::Buffer& texture, const Shape& /*place*/,
                         const Value& /*value*/, const Dim& /*guard*/) {
  bug("this language cannot write the texture {}", texture->name);
}

// Registers have no indices, so a lane that only a run knows is found by selecting.
Value Writer::load_texture(const kernel::ExprNode& node) {
  const Value texel = load_texel(node.buffer, {node.dims.begin(), node.dims.end() - 1}, node.guard);
  const int lanes = node.type.lanes;
  const auto starting_at = [&](int64_t first) {
    return Value{texel.dtype, {texel.lanes.begin() + first, texel.lanes.begin() + first + lanes}};
  };
  const Dim& first = node.dims.back();
  if (first.is_constant()) return starting_at(first.value());
  std::vector<std::string> chosen = to_registers(text_, starting_at(0));
  for (int lane = lanes; lane < std::ssize(texel.lanes); lane += lanes) {
    const std::vector<std::string> others = to_registers(text_, starting_at(lane));
    for (size_t i = 0; i < chosen.size(); ++i) {
      chosen[i] = text_.define(
          to_string(register_type(texel.dtype)),
          str("{} == {} ? {} : {}", integer(text_, first), lane, others[i], chosen[i]));
    }
  }
  return from_registers(node.type, chosen);
}

int Writer::lanes_per_slot(const kernel::Buffer& local) const {
  return unpacked_.contains(local) ? 1 : std::max(1, 4 / size_of(local->dtype));
}

std::string Writer::slot(const kernel::Buffer& local, const Shape& indices, int after) {
  const Dim first = kernel::offset_in(local, indices) / lanes_per_slot(local);
  return str("{}[{} + {}]", locals_.at(local), integer(text_, first), after);
}

Value Writer::load_local(const kernel::ExprNode& node) {
  const int step = lanes_per_slot(node.buffer);
  Value result{node.type.dtype, {}};
  for (int i = 0; i < node.type.lanes / step; ++i) {
    std::string element = slot(node.buffer, node.dims, i);
    if (node.guard != 1) element = str("{} ? {} : 0", condition(text_, node.guard), element);
    const std::string name = text_.snapshot(to_string(register_type(result.dtype)), element);
    std::ranges::move(from_registers({result.dtype, step}, {name}).lanes,
                      std::back_inserter(result.lanes));
  }
  return result;
}

void Writer::store_local(const kernel::Store& store, const Value& value) {
  const int step = lanes_per_slot(store.buffer);
  const std::string test = store.guard == 1 ? "" : str("if ({}) ", condition(text_, store.guard));
  for (auto first = value.lanes.begin(); first != value.lanes.end(); first += step) {
    const std::string name = to_registers(text_, {value.dtype, {first, first + step}})[0];
    const int after = static_cast<int>(first - value.lanes.begin()) / step;
    text_.line(str("{}{} = {};", test, slot(store.buffer, store.indices, after), name));
  }
}

void Writer::write(const kernel::Body& body) {
  for (auto statement = body.begin(); statement != body.end(); ++statement) {
    const auto* action = statement->as<kernel::Do>();
    if (action != nullptr && action->call->name == "wait_for_previous") {
      look_ahead({statement + 1, body.end()}, true);
    }
    statement->visit([&](const auto& which) { write(which); });
  }
}

void Writer::write(const kernel::Store& store) {
  ensure(store.count == store.value.type().lanes, "a GPU cannot store part of a vector");
  const Value stored = value(store.value);
  if (store.buffer->scope == kernel::Scope::Local) return store_local(store, stored);
  if (store.buffer->is_texture()) {
    return store_texel(store.buffer, {store.indices.begin(), store.indices.end() - 1}, stored,
                       store.guard);
  }
  this->store(store.buffer, kernel::offset_in(store.buffer, store.indices), stored, store.guard);
}

void Writer::write(const kernel::Block& /*block*/) { bug("a block was not scheduled"); }

void Writer::write(const kernel::Let& let) {
  variables_.insert_or_assign(let.variable->name, value(let.value));
}

void Writer::write(const kernel::Bind& bind) {
  const Value bound = value(bind.value);
  const std::string number = scalar(text_, bound.dtype, bound.lanes[0]);
  bind_symbol(text_, bind.symbol, text_.define("i32", number));
}

void Writer::write(const kernel::Allocate& allocate) {
  const kernel::Buffer& buffer = allocate.buffer;
  if (buffer->scope != kernel::Scope::Local) return;
  const int step = lanes_per_slot(buffer);
  const int64_t slots = std::max<int64_t>(1, ceil_div(product(buffer->shape), step).value());
  locals_[buffer] = text_.fresh(buffer->name);
  text_.line(str("{} {}[{}];", register_type(buffer->dtype), locals_[buffer], slots));
}

void Writer::write(const kernel::For& loop) {
  const std::string extent = integer(text_, loop.index.extent());
  const std::string index = text_.fresh(loop.index.name());
  if (loop.unrolled) {
    unrolled_.insert(loop.index.name());
    text_.line("#pragma unroll");
  } else if (!is_short(loop)) {
    text_.line("#pragma unroll 1");
  }
  text_.open(str("for (i32 {0} = 0; {0} < {1}; ++{0})", index, extent));
  bind_symbol(text_, loop.index, index);
  write(loop.body);
  text_.close();
  unrolled_.erase(loop.index.name());
}

void Writer::write(const kernel::If& branch) {
  text_.open(str("if ({})", condition(text_, branch.condition)));
  write(branch.then);
  text_.close();
  if (branch.otherwise.empty()) return;
  text_.open("else");
  write(branch.otherwise);
  text_.close();
}

void Writer::write(const kernel::Do& action) { value(action.call); }

}  // namespace lissom::emit::source
