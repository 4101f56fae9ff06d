// What each intrinsic does to the simulated machine. Their meanings are in kernel/intrinsics.cpp.
// An asynchronous copy happens at once; the history of its elements catches early readers.
#include <cstring>

#include "interpret/simulate/program.h"

namespace lissom::interpret::simulator {
namespace {

using kernel::ExprNode;

constexpr int kChunk = 16;  // The bytes of a copy, or of a row of a matrix.

Place place(Program& program, const kernel::Expr& address) {
  return program.place(address->buffer, address->dims);
}

void require_converged(const Warp& warp, std::string_view what) {
  if (warp.active != warp.threads) {
    warp.fault(std::countr_zero(warp.active), "runs {} without the rest of its warp", what);
  }
}

// Adds an action for each active thread.
template <class Action>
Registers add_each(Program& program, Action action) {
  program.add([action = std::move(action)](Warp& warp) {
    for_each_thread(warp.active, [&](int thread) { action(warp, thread); });
  });
  return {};
}

Registers nothing(Program& /*program*/, const ExprNode& /*call*/) { return {}; }

Registers pin(Program& program, const ExprNode& call) { return program.value(call.operands[0]); }

Registers report_bad_index(Program& program, const ExprNode& /*call*/) {
  program.add([](Warp& warp) { warp.block->cluster->met_bad_index = true; });
  return {};
}

Registers wait_for_previous(Program& program, const ExprNode& /*call*/) {
  program.add([](Warp& warp) {
    warp.early &= ~warp.active;
    warp.block->has_waited = true;
  });
  return {};
}

bool passes(Warp& warp, const Barrier& barrier, int phase) {
  if (barrier.phase == phase) return false;
  warp.clock.merge(barrier.released);
  return true;
}

Registers barrier(Program& program, const ExprNode& /*call*/) {
  program.add([](Warp& warp) {
    require_converged(warp, "a barrier");
    warp.barrier_phase = warp.block->barrier.phase;
    warp.arrive(warp.block->barrier);
  });
  program.add_wait(
      [](Warp& warp) { return passes(warp, warp.block->barrier, warp.barrier_phase); });
  return {};
}

Registers named_barrier(Program& program, const ExprNode& call) {
  const int number = program.value(call.operands[0])[0];
  const auto chosen = [number](Warp& warp) -> Barrier& {
    const int64_t which = warp.registers[number][0].integer;
    if (which < 1 || which > 15) warp.fault(0, "names barrier {}", which);
    return warp.block->named_barriers[which];
  };
  add_collective(program, call, [=, warps = call.picks[0] / kWarpSize](Warp& warp) {
    Barrier& named = chosen(warp);
    named.expected = warps;
    warp.barrier_phase = named.phase;
    warp.arrive(named);
  });
  program.add_wait([=](Warp& warp) { return passes(warp, chosen(warp), warp.barrier_phase); });
  return {};
}

Registers cluster_arrive(Program& program, const ExprNode& /*call*/) {
  program.add([](Warp& warp) {
    require_converged(warp, "cluster_arrive");
    if (warp.cluster_phase >= 0) warp.fault(0, "runs cluster_arrive twice without a wait");
    warp.cluster_phase = warp.block->cluster->barrier.phase;
    warp.arrive(warp.block->cluster->barrier);
  });
  return {};
}

Registers cluster_wait(Program& program, const ExprNode& /*call*/) {
  program.add_wait([](Warp& warp) {
    require_converged(warp, "cluster_wait");
    if (warp.cluster_phase < 0) warp.fault(0, "runs cluster_wait without having arrived");
    if (!passes(warp, warp.block->cluster->barrier, warp.cluster_phase)) return false;
    warp.cluster_phase = -1;
    return true;
  });
  return {};
}

Registers exchange(Program& program, const ExprNode& call) {
  const Registers from = program.value(call.operands[0]);
  Registers to = program.new_registers(call.type.lanes);
  const int width = call.picks.size() > 1 ? call.picks[1] : kWarpSize;
  const int own_bits = call.name == "shuffle_xor" ? kWarpSize - 1 : kWarpSize - width;
  add_collective(program, call, [=, other = call.picks[0]](Warp& warp) {
    for (size_t i = 0; i < to.size(); ++i) {
      for (int thread = 0; thread < kWarpSize; ++thread) {
        warp.registers[to[i]][thread] =
            warp.registers[from[i]][((thread & own_bits) ^ other) % kWarpSize];
      }
    }
  });
  return to;
}

Registers copy_async(Program& program, const ExprNode& call) {
  const Place to = place(program, call.operands[0]);
  const Place from = place(program, call.operands[1]);
  const int wanted = program.value(call.operands[2])[0];
  const int count = kChunk / size_of(call.operands[0]->buffer->dtype);
  return add_each(program, [=](Warp& warp, int thread) {
    std::byte* bytes =
        write(warp, thread, to.access(warp, thread, count, kChunk), &warp.copy_groups.back());
    std::memset(bytes, 0, kChunk);
    if (warp.registers[wanted][thread].integer == 0) return;
    std::memcpy(bytes, read(warp, thread, from.access(warp, thread, count, kChunk)), kChunk);
  });
}

Registers commit_copies(Program& program, const ExprNode& /*call*/) {
  program.add([](Warp& warp) {
    require_converged(warp, "commit_copies");
    warp.copy_groups.emplace_back();
  });
  return {};
}

void finish_copies(Program& program, int pending) {
  program.add([pending](Warp& warp) {
    require_converged(warp, "wait_copies");
    for (; warp.finished_groups + pending + 1 < warp.copy_groups.size(); ++warp.finished_groups) {
      warp.copy_groups[warp.finished_groups].waits.push_back(warp.clock.moment(warp.id));
    }
  });
}

Registers wait_copies(Program& program, const ExprNode& call) {
  finish_copies(program, call.picks[0]);
  return {};
}

// The mbarrier at that place in `block`, which the warp must know to be initialised.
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
  return add_each(program, [at = place(program, call.operands[0]), arrivals = call.picks[0]](
                               Warp& warp, int thread) {
    const auto [entry, is_new] =
        warp.block->mbarriers.try_emplace(locate(warp, thread, at.access(warp, thread, 1, 8)));
    if (!is_new) warp.fault(thread, "initialises an mbarrier again");
    entry->second.expected = arrivals;
    entry->second.made = warp.clock.moment(warp.id);
  });
}

Registers mbarrier_arrive(Program& program, const ExprNode& call) {
  const Place at = place(program, call.operands[0]);
  const int bytes = call.operands.size() > 1 ? program.value(call.operands[1])[0] : -1;
  return add_each(program, [=](Warp& warp, int thread) {
    Mbarrier& counter = mbarrier(warp, thread, *warp.block, at);
    if (counter.arrived == counter.expected)
      warp.fault(thread, "is one arrival too many at an mbarrier");
    if (bytes >= 0) counter.bytes_due += warp.registers[bytes][thread].integer;
    warp.arrive(counter);
  });
}

Registers mbarrier_arrive_after_copies(Program& program, const ExprNode& call) {
  commit_copies(program, call);
  finish_copies(program, 0);
  return mbarrier_arrive(program, call);
}

Registers mbarrier_wait(Program& program, const ExprNode& call) {
  const Place at = place(program, call.operands[0]);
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

// Writes to shared memory, and counts the bytes on the mbarrier.
std::byte* deliver(Warp& warp, int thread, const Access& to, Mbarrier& counter) {
  std::byte* address = write(warp, thread, to, &counter.phases.back());
  counter.phases.back().has_bytes = true;
  counter.bytes_due -= to.count * size_of(to.memory.buffer->dtype);
  counter.end_phase_if_complete();
  return address;
}

Registers bulk_copy(Program& program, const ExprNode& call) {
  const Place to = place(program, call.operands[0]);
  const Place from = place(program, call.operands[1]);
  const int size = program.value(call.operands[2])[0];
  const Place at = place(program, call.operands[3]);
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
  const Place from = place(program, call.operands[0]);
  const int size = program.value(call.operands[1])[0];
  return add_each(program, [=, dtype = call.operands[0]->buffer->dtype](Warp& warp, int thread) {
    const auto bytes = warp.registers[size][thread].integer;
    if (bytes <= 0 || bytes % kChunk != 0) warp.fault(thread, "prefetches {} bytes", bytes);
    locate(warp, thread, from.access(warp, thread, bytes / size_of(dtype), kChunk));
  });
}

Registers store_remote(Program& program, const ExprNode& call) {
  const Place to = place(program, call.operands[0]);
  const Registers value = program.value(call.operands[1]);
  const Place at = place(program, call.operands[2]);
  const int rank = program.value(call.operands[3])[0];
  return add_each(program, [=](Warp& warp, int thread) {
    std::vector<Block>& blocks = warp.block->cluster->blocks;
    const int64_t which = warp.registers[rank][thread].integer;
    if (which < 0 || which >= std::ssize(blocks))
      warp.fault(thread, "stores to block {} of its cluster", which);
    Block& block = blocks[which];
    const Access access = {block.memories[to.memory], to.access(warp, thread, 4, kChunk).offset, 4,
                           kChunk};
    std::byte* bytes = deliver(warp, thread, access, mbarrier(warp, thread, block, at));
    for (size_t i = 0; i < 4; ++i)
      interpret::store(DType::F32, warp.registers[value[i]][thread], bytes + 4 * i);
  });
}

}  // namespace

Registers translate_intrinsic(Program& program, const ExprNode& call) {
  static const std::unordered_map<std::string_view, Registers (*)(Program&, const ExprNode&)> all =
      {
          {"report_bad_index", report_bad_index},
          {"barrier", barrier},
          {"shuffle_xor", exchange},
          {"shuffle_from", exchange},
          {"wait_for_previous", wait_for_previous},
          {"release_next", nothing},
          {"pin", pin},
          {"mma", mma},
          {"load_matrix", load_matrix},
          {"copy_async", copy_async},
          {"commit_copies", commit_copies},
          {"wait_copies", wait_copies},
          {"mbarrier_init", mbarrier_init},
          {"mbarrier_fence", nothing},
          {"mbarrier_arrive", mbarrier_arrive},
          {"mbarrier_arrive_after_copies", mbarrier_arrive_after_copies},
          {"mbarrier_expect", mbarrier_arrive},
          {"mbarrier_wait", mbarrier_wait},
          {"bulk_copy", bulk_copy},
          {"bulk_prefetch", bulk_prefetch},
          {"warpgroup_mma", warpgroup_mma},
          {"warpgroup_begin", nothing},
          {"warpgroup_commit", warpgroup_commit},
          {"warpgroup_wait", warpgroup_wait},
          {"warpgroup_fence", nothing},
          {"release_registers", nothing},
          {"claim_registers", nothing},
          {"round_to_tf32", round_to_tf32},
          {"named_barrier", named_barrier},
          {"cluster_arrive", cluster_arrive},
          {"cluster_wait", cluster_wait},
          {"store_remote", store_remote},
  };
  const auto found = all.find(call.name);
  if (found == all.end()) bug("the simulator does not know the intrinsic {}", call.name);
  return found->second(program, call);
}

}  // namespace lissom::interpret::simulator
