// The intrinsics of kernel/tcgen05.cpp. A product happens at once, so nothing catches a read of
// tensor memory that comes too early unless it then gives a wrong result.
#include <limits>

#include "interpret/simulate/program.h"

namespace lissom::interpret::simulator {
namespace {

using kernel::ExprNode;

constexpr int kRows = 128;
constexpr int kColumns = 512;
constexpr int kTerms = 16;

float& sum_at(const Warp& warp, int thread, int64_t row, int64_t column) {
  std::vector<float>& memory = warp.block->tensor_memory;
  if (column < 0 || column >= std::ssize(memory) / kRows) {
    warp.fault(thread, "uses column {} of tensor memory, which is not allocated", column);
  }
  return memory[column * kRows + row];
}

std::vector<std::array<double, kTerms>> read_rows(Warp& warp, int thread, Place matrix, int count) {
  Access access = matrix.access(warp, thread, 8, 16);
  const kernel::BufferNode& buffer = *access.memory.buffer;
  const int64_t first = 2 * access.offset;
  std::vector<std::array<double, kTerms>> rows(count);
  for (int64_t row = 0; row < count; ++row) {
    for (int64_t k = 0; k < kTerms; k += 8) {
      access.offset = swizzled(first + row * buffer.swizzle + 2 * k, buffer.swizzle) / 2;
      const std::byte* bytes = read(warp, thread, access);
      for (int64_t i = 0; i < 8; ++i) rows[row][k + i] = load(buffer.dtype, bytes + 2 * i).real;
    }
  }
  return rows;
}

}  // namespace

Registers tcgen05_allocate(Program& program, const ExprNode& call) {
  const Place to = program.place(call.operands[0]);
  add_collective(program, call, [=, columns = call.picks[0]](Warp& warp) {
    std::vector<float>& memory = warp.block->tensor_memory;
    const int64_t first = std::ssize(memory) / kRows;
    if (first + columns > kColumns) warp.fault(0, "waits for ever for tensor memory");
    memory.resize((first + columns) * kRows, std::numeric_limits<float>::quiet_NaN());
    warp.block->tensor_columns += columns;
    store(DType::I32, {.integer = first}, write(warp, 0, to.access(warp, 0, 1, 4)));
  });
  return {};
}

Registers tcgen05_free(Program& program, const ExprNode& call) {
  add_collective(program, call,
                 [columns = call.picks[0]](Warp& warp) { warp.block->tensor_columns -= columns; });
  return {};
}

Registers tcgen05_mma(Program& program, const ExprNode& call) {
  const int sums = program.value(call.operands[0])[0];
  const Place a = program.place(call.operands[1]);
  const Place b = program.place(call.operands[2]);
  const int adds = program.value(call.operands[3])[0];
  return add_each(program, [=, count = call.picks[0]](Warp& warp, int thread) {
    const auto rows = read_rows(warp, thread, a, kRows);
    const auto columns = read_rows(warp, thread, b, count);
    for (int j = 0; j < count; ++j) {
      for (int i = 0; i < kRows; ++i) {
        float& sum = sum_at(warp, thread, i, warp.registers[sums][thread].integer + j);
        double total = warp.registers[adds][thread].integer != 0 ? sum : 0;
        for (int k = 0; k < kTerms; ++k) total += rows[i][k] * columns[j][k];
        sum = static_cast<float>(total);
      }
    }
  });
}

Registers tcgen05_load(Program& program, const ExprNode& call) {
  const int from = program.value(call.operands[0])[0];
  Registers to = program.new_registers(call.type.lanes);
  add_collective(program, call, [=](Warp& warp) {
    for_each_thread(warp.active, [&](int thread) {
      const int64_t address = warp.registers[from][thread].integer;
      const int64_t row = address >> 16;
      if (row != warp.first_thread % kRows)
        warp.fault(thread, "cannot read tensor memory from row {}", row);
      for (int j = 0; j < std::ssize(to); ++j) {
        warp.registers[to[j]][thread] =
            from_real(DType::F32, sum_at(warp, thread, row + thread, (address & 0xffff) + j));
      }
    });
  });
  return to;
}

}  // namespace lissom::interpret::simulator
