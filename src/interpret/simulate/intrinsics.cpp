// What each intrinsic does to the simulated machine. Their meanings are in kernel/intrinsics.cpp.
// An asynchronous copy happens at once; the history of its elements catches early readers.
#include <cstring>

#include "interpret/simulate/program.h"

namespace lissom::interpret::simulator {
namespace {

using kernel::ExprNode;

void require_converged(const Warp& warp, std::string_view what) {
  if (warp.active != warp.threads) {
    warp.fault(std::countr_zero(warp.active), "runs {} without the rest of its warp", what);
  }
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

Registers warp_barrier(Program& program, const ExprNode& /*call*/) {
  program.add([](Warp& warp) { require_converged(warp, "a barrier"); });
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
  const Place to = program.place(call.operands[0]);
  const Place from = program.place(call.operands[1]);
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

Registers mbarrier_arrive_after_copies(Program& program, const ExprNode& call) {
  commit_copies(program, call);
  finish_copies(program, 0);
  return mbarrier_arrive(program, call);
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
          {"mbarrier_arrive_remote", mbarrier_arrive},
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
          {"tma_load", tma_load},
          {"tma_store", tma_store},
          {"tma_wait", tma_wait},
          {"warp_barrier", warp_barrier},
          {"tcgen05_allocate", tcgen05_allocate},
          {"tcgen05_free", tcgen05_free},
          {"tcgen05_mma", tcgen05_mma},
          {"tcgen05_commit", mbarrier_arrive},
          {"tcgen05_load", tcgen05_load},
          {"tcgen05_fence", nothing},
  };
  if (call.name == "ptx") fail("the simulator cannot run inline PTX");
  const auto found = all.find(call.name);
  if (found == all.end()) bug("the simulator does not know the intrinsic {}", call.name);
  return found->second(program, call);
}

}  // namespace lissom::interpret::simulator
