// The tensor cores' intrinsics. Their meanings are in kernel/intrinsics.cpp.
#include <numeric>

#include "base/tf32.h"
#include "interpret/simulate/program.h"

namespace lissom::interpret::simulator {
namespace {

using kernel::ExprNode;

constexpr int kRowBytes = 16;  // Of one matrix in shared memory.
constexpr int kWords = 8;      // Of terms in one product.

// A row of A or a column of B, as the hardware sees it.
using Terms = std::array<double, 16>;

int per_word(DType dtype) { return 4 / size_of(dtype); }

double as_factor(DType dtype, double value) {
  return dtype == DType::F32 ? truncate_to_tf32(static_cast<float>(value)) : value;
}

// `rows` is 16 for an A and 8 for a B.
Terms terms_in_registers(const Warp& warp, const Registers& fragment, DType dtype, int rows,
                         int row) {
  const int count = per_word(dtype);
  Terms terms{};
  for (int k = 0; k < kWords * count; ++k) {
    const int word = k / count;
    const int own = word / 4 * (rows / 8) + row / 8;
    const Scalar term = warp.registers[fragment[own * count + k % count]][row % 8 * 4 + word % 4];
    terms[k] = as_factor(dtype, term.real);
  }
  return terms;
}

Terms terms_in_memory(Warp& warp, Place matrix, int row, int stride, int swizzle) {
  Access access = matrix.access(warp, 0, 0, kRowBytes);
  const DType dtype = access.memory.buffer->dtype;
  if (access.memory.buffer->alignment < 8 * swizzle) {
    warp.fault(0, "swizzles {}, which is not aligned to {} bytes", access.memory.buffer->name,
               8 * swizzle);
  }
  const int64_t first = access.offset * size_of(dtype) + int64_t{stride} * (row / 8);
  access.count = kRowBytes / size_of(dtype);
  Terms terms{};
  for (int64_t half = 0; half < 2; ++half) {
    const int64_t byte = first + int64_t{std::max(kRowBytes, swizzle)} * (row % 8) +
                         half * (swizzle == 0 ? 128 : kRowBytes);
    access.offset = swizzled(byte, swizzle) / size_of(dtype);
    const std::byte* bytes = read(warp, 0, access);
    warp.product_groups.back().push_back(access);
    for (int64_t i = 0; i < access.count; ++i) {
      terms[half * access.count + i] =
          as_factor(dtype, load(dtype, bytes + i * size_of(dtype)).real);
    }
  }
  return terms;
}

Scalar add_products(Scalar sum, const Terms& row, const Terms& column) {
  return from_real(DType::F32,
                   std::inner_product(row.begin(), row.end(), column.begin(), sum.real));
}

// Where a warp has a result: the thread, and the element among its sums.
int thread_of(int row, int column) { return row % 8 * 4 + column % 8 / 2; }
int element_of(int row, int column) { return column / 8 * 4 + row / 8 * 2 + column % 2; }

}  // namespace

Registers mma(Program& program, const ExprNode& call) {
  const Registers a = program.value(call.operands[0]);
  const Registers b = program.value(call.operands[1]);
  const Registers sum = program.value(call.operands[2]);
  Registers to = program.new_registers(4);
  add_collective(program, call, [=, dtype = call.operands[0].type().dtype](Warp& warp) {
    std::array<Terms, 8> columns{};
    for (int j = 0; j < 8; ++j) columns[j] = terms_in_registers(warp, b, dtype, 8, j);
    for (int r = 0; r < 16; ++r) {
      const Terms row = terms_in_registers(warp, a, dtype, 16, r);
      for (int j = 0; j < 8; ++j) {
        warp.registers[to[element_of(r, j)]][thread_of(r, j)] =
            add_products(warp.registers[sum[element_of(r, j)]][thread_of(r, j)], row, columns[j]);
      }
    }
  });
  return to;
}

Registers round_to_tf32(Program& program, const ExprNode& call) {
  const Registers from = program.value(call.operands[0]);
  Registers to = program.new_registers(call.type.lanes);
  program.add([=](Warp& warp) {
    for (size_t i = 0; i < to.size(); ++i) {
      for_each_thread(warp.active, [&](int thread) {
        const auto value = static_cast<float>(warp.registers[from[i]][thread].real);
        warp.registers[to[i]][thread] = from_real(DType::F32, lissom::round_to_tf32(value));
      });
    }
  });
  return to;
}

Registers load_matrix(Program& program, const ExprNode& call) {
  const Place from = program.place(call.operands[0]->buffer, call.operands[0]->dims);
  Registers to = program.new_registers(call.type.lanes);
  const DType dtype = call.type.dtype;
  const int count = per_word(dtype);
  add_collective(
      program, call, [=, matrices = call.picks[0], transposed = call.picks[1] != 0](Warp& warp) {
        for (int giver = 0; giver < 8 * matrices; ++giver) {
          const std::byte* row =
              read(warp, giver, from.access(warp, giver, int64_t{4} * count, kRowBytes));
          for (int x = 0; x < 4 * count; ++x, row += size_of(dtype)) {
            const int r = transposed ? x : giver % 8;
            const int c = transposed ? giver % 8 : x;
            warp.registers[to[giver / 8 * count + c % count]][4 * r + c / count] = load(dtype, row);
          }
        }
      });
  return to;
}

// It happens at once, and each warp does its own rows.
Registers warpgroup_mma(Program& program, const ExprNode& call) {
  const int columns = call.picks[0];
  const auto sums =
      program.local_elements(call.operands[0]->buffer, call.operands[0]->dims, columns / 2);
  const auto place = [&](int i) {
    return program.place(call.operands[i]->buffer, call.operands[i]->dims);
  };
  const bool is_shared = call.operands[1]->kind == kernel::ExprKind::Address;
  const Registers held = is_shared ? Registers() : program.value(call.operands[1]);
  const Place a = is_shared ? place(1) : Place();
  const Place b = place(2);
  const DType dtype = call.operands[2]->buffer->dtype;
  add_collective(program, call, [=, stride = call.picks[1], swizzle = call.picks[2]](Warp& warp) {
    std::array<Terms, 16> rows{};
    for (int r = 0; r < 16; ++r) {
      const int row = warp.first_thread / kWarpSize % 4 * 16 + r;
      rows[r] = is_shared ? terms_in_memory(warp, a, row, stride, swizzle)
                          : terms_in_registers(warp, held, dtype, 16, r);
    }
    const int first = sums(warp, 0);
    for (int j = 0; j < columns; ++j) {
      const Terms column = terms_in_memory(warp, b, j, stride, swizzle);
      for (int r = 0; r < 16; ++r) {
        Scalar& sum = warp.registers[first + element_of(r, j)][thread_of(r, j)];
        sum = add_products(sum, rows[r], column);
      }
    }
  });
  return {};
}

Registers warpgroup_commit(Program& program, const ExprNode& call) {
  add_collective(program, call, [](Warp& warp) { warp.product_groups.emplace_back(); });
  return {};
}

// The factors are read once more, which catches whoever was let write them too soon.
Registers warpgroup_wait(Program& program, const ExprNode& call) {
  add_collective(program, call, [pending = call.picks[0]](Warp& warp) {
    for (; warp.product_groups.size() > pending + 1; warp.product_groups.pop_front()) {
      for (const Access& access : warp.product_groups.front()) read(warp, 0, access);
    }
  });
  return {};
}

}  // namespace lissom::interpret::simulator
