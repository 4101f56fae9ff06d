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
struct Terms {
  std::array<double, 32> values{};
  int count = 0;

  void append(DType dtype, Scalar term) {
    values[count++] = !is_float(dtype)      ? static_cast<double>(term.integer)
                      : dtype == DType::F32 ? truncate_to_tf32(static_cast<float>(term.real))
                                            : term.real;
  }
};

int per_word(DType dtype) { return 4 / size_of(dtype); }

// `rows` is 16 for an A and 8 for a B.
Terms terms_in_registers(const Warp& warp, const Registers& fragment, DType dtype, int rows,
                         int row) {
  const int count = per_word(dtype);
  Terms terms{};
  for (int k = 0; k < kWords * count; ++k) {
    const int word = k / count;
    const int own = word / 4 * (rows / 8) + row / 8;
    const Scalar term = warp.registers[fragment[own * count + k % count]][row % 8 * 4 + word % 4];
    terms.append(dtype, term);
  }
  return terms;
}

// A factor of a warpgroup's product in shared memory.
struct Matrix {
  Place place;
  int stride;
  int swizzle;

  // Those of one of the 16-byte pieces of a row.
  void append_terms(Warp& warp, int row, int piece, Terms& terms) const {
    Access access = place.access(warp, 0, 0, kRowBytes);
    const DType dtype = access.memory.buffer->dtype;
    if (access.memory.buffer->alignment < 8 * swizzle) {
      warp.fault(0, "swizzles {}, which is not aligned to {} bytes", access.memory.buffer->name,
                 8 * swizzle);
    }
    const int distance = stride * (row / 8) + std::max(kRowBytes, swizzle) * (row % 8) +
                         piece * (swizzle == 0 ? 128 : kRowBytes);
    access.offset = swizzled(access.offset * size_of(dtype) + distance, swizzle) / size_of(dtype);
    access.count = kRowBytes / size_of(dtype);
    const std::byte* bytes = read(warp, 0, access);
    warp.product_groups.back().push_back(access);
    for (int64_t i = 0; i < access.count; ++i)
      terms.append(dtype, load(dtype, bytes + i * size_of(dtype)));
  }

  Terms row(Warp& warp, int index) const {
    Terms terms;
    for (int piece = 0; piece < 2; ++piece) append_terms(warp, index, piece, terms);
    return terms;
  }

  std::vector<Terms> columns(Warp& warp, int count, bool is_transposed) const {
    std::vector<Terms> all(count);
    for (int j = 0; j < count && !is_transposed; ++j) all[j] = row(warp, j);
    for (int piece = 0; piece < count / 8 && is_transposed; ++piece) {
      for (int k = 0; k < 16; ++k) {
        Terms across;
        append_terms(warp, k, piece, across);
        for (int j = 0; j < 8; ++j) all[8 * piece + j].values[k] = across.values[j];
      }
    }
    return all;
  }
};

Scalar add_products(DType dtype, Scalar sum, const Terms& row, const Terms& column) {
  const double products = std::inner_product(row.values.begin(), row.values.begin() + row.count,
                                             column.values.begin(), 0.0);
  return dtype == DType::F32 ? from_real(dtype, sum.real + products)
                             : from_integer(dtype, sum.integer + static_cast<int64_t>(products));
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
  const DType a_type = call.operands[0].type().dtype;
  const DType b_type = call.operands[1].type().dtype;
  add_collective(program, call, [=, dtype = call.type.dtype](Warp& warp) {
    std::array<Terms, 8> columns{};
    for (int j = 0; j < 8; ++j) columns[j] = terms_in_registers(warp, b, b_type, 8, j);
    for (int r = 0; r < 16; ++r) {
      const Terms row = terms_in_registers(warp, a, a_type, 16, r);
      for (int j = 0; j < 8; ++j) {
        warp.registers[to[element_of(r, j)]][thread_of(r, j)] = add_products(
            dtype, warp.registers[sum[element_of(r, j)]][thread_of(r, j)], row, columns[j]);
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
  const Place from = program.place(call.operands[0]);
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
  const auto matrix = [&](int i) {
    return Matrix{program.place(call.operands[i]), call.picks[1], call.picks[2]};
  };
  const bool is_shared = call.operands[1]->kind == kernel::ExprKind::Address;
  const Registers held = is_shared ? Registers() : program.value(call.operands[1]);
  const Matrix a = is_shared ? matrix(1) : Matrix();
  const Matrix b = matrix(2);
  const DType a_type = call.operands[1].type().dtype;
  const DType dtype = call.operands[0]->buffer->dtype;
  add_collective(program, call, [=, is_transposed = call.picks.size() > 3](Warp& warp) {
    std::array<Terms, 16> rows{};
    for (int r = 0; r < 16; ++r) {
      const int row = warp.first_thread / kWarpSize % 4 * 16 + r;
      rows[r] = is_shared ? a.row(warp, row) : terms_in_registers(warp, held, a_type, 16, r);
    }
    const std::vector<Terms> terms = b.columns(warp, columns, is_transposed);
    const int first = sums(warp, 0);
    for (int j = 0; j < columns; ++j) {
      for (int r = 0; r < 16; ++r) {
        Scalar& sum = warp.registers[first + element_of(r, j)][thread_of(r, j)];
        sum = add_products(dtype, sum, rows[r], terms[j]);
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
