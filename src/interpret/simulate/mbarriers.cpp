// The mbarriers, and the copies that count their bytes on them.
#include <cstring>
#include <utility>

#include "interpret/simulate/program.h"

namespace lissom::interpret::simulator {

using kernel::ExprNode;

Block& block_of_rank(const Warp& warp, int thread, int64_t rank) {
  std::vector<Block>& blocks = warp.block->cluster->blocks;
  if (rank < 0 || rank >= std::ssize(blocks))
    warp.fault(thread, "names block {} of its cluster", rank);
  return blocks[rank];
}

Mbarrier& mbarrier(const Warp& warp, int thread, Block& block, Place at) {
  const int64_t offset = at.access(warp, thread, 1, 8).offset;
  const auto found =
      block.mbarriers.find(locate(warp, thread, {block.memories[at.memory], offset, 1, 8}));
  if (found == block.mbarriers.end() || !warp.clock.covers(found->second.made)) {
    warp.fault(thread, "uses an mbarrier with no barrier since it was initialised");
  }
  found->second.phases.resize(found->second.phase + 1);
  return found->second;
}

Registers mbarrier_init(Program& program, const ExprNode& call) {
  return add_each(program, [at = program.place(call.operands[0]), arrivals = call.picks[0]](
                               Warp& warp, int thread) {
    const auto [entry, is_new] =
        warp.block->mbarriers.try_emplace(locate(warp, thread, at.access(warp, thread, 1, 8)));
    if (!is_new) warp.fault(thread, "initialises an mbarrier again");
    entry->second.expected = arrivals;
    entry->second.made = warp.clock.moment(warp.id);
  });
}

Registers mbarrier_arrive(Program& program, const ExprNode& call) {
  const Place at = program.place(call.operands[0]);
  const int second = call.operands.size() > 1 ? program.value(call.operands[1])[0] : -1;
  const int bytes = call.name == "mbarrier_expect" ? second : -1;
  const int rank = call.name == "mbarrier_arrive_remote" ? second : -1;
  return add_each(program, [=](Warp& warp, int thread) {
    Block& block =
        rank < 0 ? *warp.block : block_of_rank(warp, thread, warp.registers[rank][thread].integer);
    Mbarrier& counter = mbarrier(warp, thread, block, at);
    if (counter.arrived == counter.expected)
      warp.fault(thread, "is one arrival too many at an mbarrier");
    if (bytes >= 0) counter.bytes_due += warp.registers[bytes][thread].integer;
    warp.arrive(counter);
  });
}

Registers mbarrier_wait(Program& program, const ExprNode& call) {
  const Place at = program.place(call.operands[0]);
  const int parity = program.value(call.operands[1])[0];
  program.add_wait([=](Warp& warp) {
    bool over = true;
    for_each_thread(warp.active, [&](int thread) {
      Mbarrier& counter = mbarrier(warp, thread, *warp.block, at);
      if (counter.phase % 2 == warp.registers[parity][thread].integer % 2) over = false;
      if (!over || counter.phase == 0) return;
      warp.clock.merge(counter.released);
      Transfer& delivered = counter.phases[counter.phase - 1];
      if (!delivered.is_over_for(warp.clock)) delivered.waits.push_back(warp.clock.moment(warp.id));
    });
    return over;
  });
  return {};
}

std::byte* deliver(Warp& warp, int thread, const Access& to, Mbarrier& counter) {
  std::byte* address = write(warp, thread, to, &counter.phases.back());
  counter.phases.back().has_bytes = true;
  counter.bytes_due -= to.count * size_of(to.memory.buffer->dtype);
  counter.end_phase_if_complete();
  return address;
}

Registers bulk_copy(Program& program, const ExprNode& call) {
  const Place to = program.place(call.operands[0]);
  const Place from = program.place(call.operands[1]);
  const int size = program.value(call.operands[2])[0];
  const Place at = program.place(call.operands[3]);
  return add_each(program, [=, dtype = call.operands[0]->buffer->dtype](Warp& warp, int thread) {
    const auto bytes = warp.registers[size][thread].integer;
    if (bytes <= 0 || bytes % kChunk != 0)
      warp.fault(thread, "starts a bulk copy of {} bytes", bytes);
    const int64_t count = bytes / size_of(dtype);
    const std::byte* source = read(warp, thread, from.access(warp, thread, count, kChunk));
    Mbarrier& counter = mbarrier(warp, thread, *warp.block, at);
    std::memcpy(deliver(warp, thread, to.access(warp, thread, count, kChunk), counter), source,
                bytes);
  });
}

Registers bulk_prefetch(Program& program, const ExprNode& call) {
  const Place from = program.place(call.operands[0]);
  const int size = program.value(call.operands[1])[0];
  return add_each(program, [=, dtype = call.operands[0]->buffer->dtype](Warp& warp, int thread) {
    const auto bytes = warp.registers[size][thread].integer;
    if (bytes <= 0 || bytes % kChunk != 0) warp.fault(thread, "prefetches {} bytes", bytes);
    const auto early = std::exchange(warp.early, 0);  // It reads no value, so it need not wait.
    locate(warp, thread, from.access(warp, thread, bytes / size_of(dtype), kChunk));
    warp.early = early;
  });
}

Registers store_remote(Program& program, const ExprNode& call) {
  const Place to = program.place(call.operands[0]);
  const Registers value = program.value(call.operands[1]);
  const Place at = program.place(call.operands[2]);
  const int rank = program.value(call.operands[3])[0];
  return add_each(program, [=, dtype = call.operands[1].type().dtype](Warp& warp, int thread) {
    Block& block = block_of_rank(warp, thread, warp.registers[rank][thread].integer);
    const Access access = {block.memories[to.memory], to.access(warp, thread, 4, kChunk).offset, 4,
                           kChunk};
    std::byte* bytes = deliver(warp, thread, access, mbarrier(warp, thread, block, at));
    for (size_t i = 0; i < 4; ++i)
      interpret::store(dtype, warp.registers[value[i]][thread], bytes + 4 * i);
  });
}

}  // namespace lissom::interpret::simulator
