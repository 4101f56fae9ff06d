#include "interpret/simulate/program.h"

#include <numeric>
#include <utility>

namespace lissom::interpret::simulator {
namespace {

using kernel::ExprKind;
using kernel::ExprNode;

template <class Test>
Mask where(const Test& holds) {
  Mask mask = 0;
  for (int thread = 0; thread < kWarpSize; ++thread)
    mask |= static_cast<Mask>(holds(thread)) << thread;
  return mask;
}

Mask where_nonzero(const Row& row) {
  return where([&](int thread) { return row[thread].integer != 0; });
}

// What the first and widest piece of a vector access is aligned to.
int alignment_of(const kernel::Buffer& buffer, int lanes) {
  constexpr int kWidestAccess = 16;
  const int bytes = std::min({kWidestAccess, buffer->alignment, lanes * size_of(buffer->dtype)});
  return static_cast<int>(std::bit_floor<unsigned>(bytes));
}

}  // namespace

Program::Program(const kernel::Kernel& kernel) {
  for (const Dim& size : kernel.sizes) symbols_[size.name()] = register_count_++;
  Shape indices = kernel.grid;
  indices.push_back(kernel.thread);
  for (const Dim& index : indices) {
    if (!index.is_constant()) symbols_[index.name()] = register_count_;
    ++register_count_;
  }
  for (const kernel::Buffer& buffer : kernel.parameters)
    memories_.emplace(buffer, memories_.size());
  for (const auto& [buffer, offset] : kernel::shared_layout(kernel).offsets) {
    memories_.emplace(buffer, memories_.size());
  }
  translate(kernel.body);
}

Registers Program::new_registers(int count) {
  Registers registers(count);
  std::iota(registers.begin(), registers.end(), register_count_);
  register_count_ += count;
  return registers;
}

int Program::fill(Scalar scalar) {
  const int to = register_count_++;
  add([=](Warp& warp) { warp.registers[to].fill(scalar); });
  return to;
}

int Program::factor(const Atom& atom) {
  if (atom->is_symbol()) {
    ensure(symbols_.contains(atom->name), "the symbol {} has no value here", atom->name);
    return symbols_[atom->name];
  }
  if (const auto found = computed_.find(Dim(atom)); found != computed_.end()) return found->second;
  const int left = integer(atom->left);
  const int right = integer(atom->right);
  const int to = register_count_++;
  add([=, kind = atom->kind](Warp& warp) {
    std::vector<Row>& rows = warp.registers;
    for_each_thread(warp.active, [&](int thread) {
      const Dim result =
          lissom::apply(kind, rows[left][thread].integer, rows[right][thread].integer);
      rows[to][thread].integer = result.value();
    });
  });
  return computed_[Dim(atom)] = to;
}

int Program::integer(const Dim& dim) {
  if (dim.atom() != nullptr) return factor(dim.terms()[0].factors[0]);
  if (const auto found = computed_.find(dim); found != computed_.end()) return found->second;
  std::vector<std::pair<int64_t, Registers>> terms;
  for (const Term& term : dim.terms()) {
    terms.emplace_back(term.coefficient, Registers());
    for (const Atom& atom : term.factors) terms.back().second.push_back(factor(atom));
  }
  const int to = register_count_++;
  add([=, start = dim.constant_term()](Warp& warp) {
    for_each_thread(warp.active, [&](int thread) {
      int64_t sum = start;
      for (const auto& [coefficient, factors] : terms) {
        int64_t product = coefficient;
        for (const int from : factors) product *= warp.registers[from][thread].integer;
        sum += product;
      }
      warp.registers[to][thread].integer = sum;
    });
  });
  return computed_[dim] = to;
}

Place Program::place(const kernel::Buffer& buffer, const Shape& indices) {
  return {memories_.at(buffer), integer(kernel::offset_in(buffer, indices))};
}

Registers Program::value(const kernel::Expr& expr) {
  const ExprNode& node = *expr;
  const int lanes = node.type.lanes;
  Registers result;
  switch (node.kind) {
    case ExprKind::Constant: result.assign(lanes, fill(value_of(node))); return result;
    case ExprKind::Size: return {integer(node.dims[0])};
    case ExprKind::Apply: return apply(node);
    case ExprKind::Cast: return cast(node);
    case ExprKind::Load: return load(node);
    case ExprKind::Variable: return variables_.at(node.name);
    case ExprKind::Bitcast: return bitcast(node);
    case ExprKind::Splat: result.assign(lanes, value(node.operands[0])[0]); return result;
    case ExprKind::Shuffle: {
      Registers all;
      for (const kernel::Expr& operand : node.operands) {
        std::ranges::copy(value(operand), std::back_inserter(all));
      }
      result.reserve(node.picks.size());
      for (const int pick : node.picks) result.push_back(all[pick]);
      return result;
    }
    case ExprKind::Intrinsic: return translate_intrinsic(*this, node);
    default: bug("a kernel's loops hold an expression that has no value there");
  }
}

Registers Program::apply(const ExprNode& node) {
  std::vector<Registers> from;
  from.reserve(node.operands.size());
  for (const kernel::Expr& operand : node.operands) from.push_back(value(operand));
  from.resize(3, Registers(from.back()));
  Registers to = new_registers(node.type.lanes);
  add([=, function = node.function, dtype = node.operands.back().type().dtype](Warp& warp) {
    for (size_t lane = 0; lane < to.size(); ++lane) {
      const Row& a = warp.registers[from[0][lane]];
      const Row& b = warp.registers[from[1][lane]];
      const Row& c = warp.registers[from[2][lane]];
      Row& result = warp.registers[to[lane]];
      for_each_thread(warp.active, [&](int i) {
        result[i] = interpret::apply(function, dtype, std::array{a[i], b[i], c[i]});
      });
    }
  });
  return to;
}

Registers Program::cast(const ExprNode& node) {
  const Registers from = value(node.operands[0]);
  Registers to = new_registers(node.type.lanes);
  add([=, before = node.operands[0].type().dtype, after = node.type.dtype](Warp& warp) {
    for (size_t lane = 0; lane < to.size(); ++lane) {
      for_each_thread(warp.active, [&](int thread) {
        warp.registers[to[lane]][thread] =
            interpret::cast(warp.registers[from[lane]][thread], before, after);
      });
    }
  });
  return to;
}

Registers Program::bitcast(const ExprNode& node) {
  const Registers from = value(node.operands[0]);
  Registers to = new_registers(node.type.lanes);
  add([=, before = node.operands[0].type().dtype, after = node.type.dtype](Warp& warp) {
    std::vector<std::byte> bytes(to.size() * size_of(after));
    for_each_thread(warp.active, [&](int thread) {
      for (size_t i = 0; i < from.size(); ++i) {
        interpret::store(before, warp.registers[from[i]][thread], &bytes[i * size_of(before)]);
      }
      for (size_t i = 0; i < to.size(); ++i) {
        warp.registers[to[i]][thread] = interpret::load(after, &bytes[i * size_of(after)]);
      }
    });
  });
  return to;
}

std::function<int(const Warp&, int)> Program::local_elements(const kernel::Buffer& buffer,
                                                             const Shape& indices, int count) {
  return [=, first = locals_.at(buffer), size = product(buffer->shape).value(),
          offsets = integer(kernel::offset_in(buffer, indices))](const Warp& warp, int thread) {
    const auto offset = warp.registers[offsets][thread].integer;
    if (offset < 0 || offset + count > size) {
      warp.fault(thread, "is out of bounds at {}[{}], of {}", buffer->name, offset, size);
    }
    return first + static_cast<int>(offset);
  };
}

Registers Program::load(const ExprNode& node) {
  const DType dtype = node.type.dtype;
  const int lanes = node.type.lanes;
  ensure(node.count == lanes, "a GPU cannot load part of a vector");
  const int guard = integer(node.guard);
  Registers to = new_registers(lanes);
  const auto add_load = [&](auto read_lanes) {
    add([=](Warp& warp) {
      for (const int lane : to) warp.registers[lane].fill({});
      for_each_thread(warp.active & where_nonzero(warp.registers[guard]),
                      [&](int thread) { read_lanes(warp, thread); });
    });
  };
  if (node.buffer->scope == kernel::Scope::Local) {
    add_load([=, element = local_elements(node.buffer, node.dims, lanes)](Warp& warp, int thread) {
      const int first = element(warp, thread);
      for (int i = 0; i < lanes; ++i)
        warp.registers[to[i]][thread] = warp.registers[first + i][thread];
    });
  } else {
    add_load([=, from = place(node.buffer, node.dims),
              alignment = alignment_of(node.buffer, lanes)](Warp& warp, int thread) {
      const std::byte* bytes = read(warp, thread, from.access(warp, thread, lanes, alignment));
      for (const int lane : to) {
        warp.registers[lane][thread] = interpret::load(dtype, bytes);
        bytes += size_of(dtype);
      }
    });
  }
  return to;
}

void Program::translate(const kernel::Store& store) {
  const DType dtype = store.buffer->dtype;
  const int lanes = store.value.type().lanes;
  ensure(store.count == lanes, "a GPU cannot store part of a vector");
  const Registers from = value(store.value);
  const int guard = integer(store.guard);
  const auto add_store = [&](auto write_lanes) {
    add([=](Warp& warp) {
      for_each_thread(warp.active & where_nonzero(warp.registers[guard]),
                      [&](int thread) { write_lanes(warp, thread); });
    });
  };
  if (store.buffer->scope == kernel::Scope::Local) {
    add_store(
        [=, element = local_elements(store.buffer, store.indices, lanes)](Warp& warp, int thread) {
          const int first = element(warp, thread);
          for (int i = 0; i < lanes; ++i)
            warp.registers[first + i][thread] = warp.registers[from[i]][thread];
        });
  } else {
    add_store([=, to = place(store.buffer, store.indices),
               alignment = alignment_of(store.buffer, lanes)](Warp& warp, int thread) {
      std::byte* bytes = write(warp, thread, to.access(warp, thread, lanes, alignment));
      for (const int lane : from) {
        interpret::store(dtype, warp.registers[lane][thread], bytes);
        bytes += size_of(dtype);
      }
    });
  }
}

void Program::translate(const kernel::Body& body) {
  const auto outside = computed_;
  for (const kernel::Statement& statement : body) {
    statement.visit([&](const auto& which) { translate(which); });
  }
  computed_ = outside;
}

void Program::translate(const kernel::Block& /*block*/) { bug("a block was not scheduled"); }

void Program::translate(const kernel::Let& let) {
  variables_[let.variable->name] = value(let.value);
}

void Program::translate(const kernel::Bind& bind) {
  symbols_[bind.symbol.name()] = value(bind.value)[0];
}

void Program::translate(const kernel::Allocate& allocate) {
  const kernel::Buffer& buffer = allocate.buffer;
  if (buffer->scope != kernel::Scope::Local) return;
  locals_[buffer] = register_count_;
  add([elements = new_registers(static_cast<int>(product(buffer->shape).value())),
       poison = from_real(buffer->dtype, std::numeric_limits<double>::quiet_NaN())](Warp& warp) {
    for (const int element : elements) warp.registers[element].fill(poison);
  });
}

void Program::masked(std::function<Mask(const Warp&)> choose,
                     const std::function<void()>& fill_body) {
  const size_t entry = instructions_.size();
  instructions_.emplace_back();
  fill_body();
  add([](Warp& warp) {
    warp.active = warp.enclosing.back();
    warp.enclosing.pop_back();
  });
  instructions_[entry] = [choose = std::move(choose), end = instructions_.size()](Warp& warp) {
    const Mask chosen = warp.active & choose(warp);
    if (chosen == 0) {
      warp.next = end;
    } else {
      warp.enclosing.push_back(std::exchange(warp.active, chosen));
    }
    return true;
  };
}

void Program::translate(const kernel::For& loop) {
  const int extent = integer(loop.index.extent());
  const int index = symbols_[loop.index.name()] = fill({});
  const auto unfinished = [=](const Warp& warp) {
    return where([&](int i) {
      return warp.registers[index][i].integer < warp.registers[extent][i].integer;
    });
  };
  masked(unfinished, [&] {
    const size_t start = instructions_.size();
    translate(loop.body);
    add([=](Warp& warp) {
      for (Scalar& scalar : warp.registers[index]) ++scalar.integer;
      warp.active &= unfinished(warp);
      if (warp.active != 0) warp.next = start;
    });
  });
}

void Program::translate(const kernel::If& branch) {
  const int condition = integer(branch.condition);
  masked([=](const Warp& warp) { return where_nonzero(warp.registers[condition]); },
         [&] { translate(branch.then); });
  if (branch.otherwise.empty()) return;
  masked([=](const Warp& warp) { return ~where_nonzero(warp.registers[condition]); },
         [&] { translate(branch.otherwise); });
}

void Program::translate(const kernel::Do& action) { value(action.call); }

}  // namespace lissom::interpret::simulator
