#include "interpret/simulate/machine.h"

namespace lissom::interpret::simulator {
namespace {

using kernel::Scope;

void check_write_is_over(const Warp& warp, int thread, const Access& access, const History& history,
                         std::string_view verb) {
  const std::string& name = access.memory.buffer->name;
  if (history.transfer != nullptr && !history.transfer->is_over_for(warp.clock)) {
    warp.fault(thread, "{} {}[{}] while a copy to it may be in flight", verb, name, access.offset);
  }
  if (history.transfer == nullptr && !warp.clock.covers(history.write)) {
    warp.fault(thread, "{} {}[{}] with no barrier since warp {} wrote it", verb, name,
               access.offset, history.write.warp);
  }
}

std::span<History> history_of(const Access& access) {
  if (access.memory.buffer->scope != Scope::Shared) return {};
  return std::span(access.memory.history).subspan(access.offset, access.count);
}

}  // namespace

void Warp::arrive(Barrier& barrier, int count) {
  barrier.gathering.merge(clock);
  clock.advance(id);
  barrier.arrived += count;
  barrier.end_phase_if_complete();
}

std::byte* locate(const Warp& warp, int thread, const Access& access) {
  const kernel::BufferNode& buffer = *access.memory.buffer;
  if (access.offset < 0 || access.offset + access.count > access.memory.count) {
    warp.fault(thread, "is out of bounds with {} elements at {}[{}], of {}", access.count,
               buffer.name, access.offset, access.memory.count);
  }
  const int64_t byte = access.offset * size_of(buffer.dtype);
  if (byte % access.alignment != 0 || buffer.alignment < access.alignment) {
    warp.fault(thread, "is misaligned at {}[{}], where it needs a multiple of {} bytes",
               buffer.name, access.offset, access.alignment);
  }
  if ((buffer.scope == Scope::Input || buffer.scope == Scope::Output) &&
      (warp.early >> thread & 1) != 0) {
    warp.fault(thread, "touches {} before it has waited for the previous kernel", buffer.name);
  }
  return access.memory.data + byte;
}

const std::byte* read(Warp& warp, int thread, const Access& access) {
  const std::byte* address = locate(warp, thread, access);
  for (History& history : history_of(access)) {
    check_write_is_over(warp, thread, access, history, "reads");
    if (history.reads[0].warp != warp.id) history.reads[1] = history.reads[0];
    history.reads[0] = warp.clock.moment(warp.id);
  }
  return address;
}

std::byte* write(Warp& warp, int thread, const Access& access, const Transfer* transfer) {
  std::byte* address = locate(warp, thread, access);
  for (History& history : history_of(access)) {
    // Threads that repeat each other's copy, as clamped indices make them, do no harm.
    if (transfer == nullptr || history.transfer != transfer) {
      check_write_is_over(warp, thread, access, history, "writes");
    }
    for (const Moment read : history.reads) {
      if (!warp.clock.covers(read)) {
        warp.fault(thread, "writes {}[{}] with no barrier since warp {} read it",
                   access.memory.buffer->name, access.offset, read.warp);
      }
    }
    history = {.write = warp.clock.moment(warp.id), .transfer = transfer};
  }
  return address;
}

}  // namespace lissom::interpret::simulator
