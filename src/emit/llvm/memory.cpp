#include "emit/llvm/memory.h"

#include <algorithm>
#include <optional>

#include "emit/llvm/arithmetic.h"

namespace lissom::emit::llvm {
namespace {

using kernel::Type;

Type in_memory(Type type) { return {stored_type(type.dtype), type.lanes}; }

std::optional<int> known_count(const Access& access) {
  if (LLVMIsAConstantInt(access.count) == nullptr) return std::nullopt;
  return std::clamp<int64_t>(LLVMConstIntGetSExtValue(access.count), 0, access.type.lanes);
}

Value active_lanes(const Code& code, const Access& access) {
  const int lanes = access.type.lanes;
  Value count = code.select(access.guard, access.count, code.integer(0));
  Value numbers = code.gather(lanes, [&](int lane) { return code.integer(lane, {DType::I32}); });
  return code.compare(LLVMIntSLT, numbers,
                      code.splat(cast(code, count, {DType::I64}, DType::I32), lanes));
}

Value stepped(const Code& code, const Access& access, Value base) {
  if (access.most_step == 0) return base;
  return code.advance(base, stored_type(access.type.dtype), access.step);
}

Value plain_load(const Code& code, const Access& access, Value base, Type type) {
  Value value = LLVMBuildLoad2(code.builder(), code.type(type), stepped(code, access, base), "");
  LLVMSetAlignment(value, access.alignment);
  if (access.is_read_only) code.mark_invariant(value);
  return value;
}

Value load_bits(const Code& code, const Access& access) {
  const Type type = in_memory(access.type);
  Value zeros = LLVMConstNull(code.type(type));
  if (access.is_harmless) {
    return code.select(active_lanes(code, access), plain_load(code, access, access.base, type),
                       zeros);
  }
  const std::optional<int> count = type.lanes == 1 ? 1 : known_count(access);
  if (!count) {
    Value alignment = code.integer(access.alignment, {DType::I32});
    return code.intrinsic(
        "llvm.masked.load",
        {stepped(code, access, access.base), alignment, active_lanes(code, access), zeros},
        {code.type(type), code.pointer_type()});
  }
  if (*count == 0) return zeros;
  // Reading zeros from elsewhere takes no branch, and the choice can leave the loops that step.
  Value wanted = type.lanes == 1 ? active_lanes(code, access) : access.guard;
  Value base = access.base;
  if (wanted != code.integer(1, {DType::Bool})) {
    const int64_t bytes = (access.most_step + *count) * size_of(type.dtype);
    base = code.select(wanted, base, code.zeros(bytes, access.alignment));
  }
  Value value = plain_load(code, access, base, {type.dtype, *count});
  if (*count == type.lanes) return value;
  return code.gather(type.lanes,
                     [&](int lane) { return code.lane(lane < *count ? value : zeros, lane); });
}

}  // namespace

Value load(const Code& code, const Access& access) {
  return cast(code, load_bits(code, access), in_memory(access.type), access.type.dtype);
}

void store(const Code& code, const Access& access, Value value) {
  const int lanes = access.type.lanes;
  Value bits = cast(code, value, access.type, stored_type(access.type.dtype));
  Value address = stepped(code, access, access.base);
  const auto store_first = [&](int count) {
    Value part =
        count == lanes ? bits : code.gather(count, [&](int lane) { return code.lane(bits, lane); });
    LLVMSetAlignment(LLVMBuildStore(code.builder(), part, address), access.alignment);
  };
  const auto store_masked = [&] {
    Value alignment = code.integer(access.alignment, {DType::I32});
    code.intrinsic("llvm.masked.store", {bits, address, alignment, active_lanes(code, access)},
                   {LLVMTypeOf(bits), code.pointer_type()});
  };
  code.when(access.guard, [&] {
    if (const std::optional<int> count = known_count(access)) {
      if (*count > 0) store_first(*count);
      return;
    }
    // Masked stores are slow on some processors, so only the last vector of a row takes one.
    code.when(
        code.compare(LLVMIntSGE, access.count, code.integer(lanes)), [&] { store_first(lanes); },
        lanes == 1 ? std::function<void()>() : store_masked);
  });
}

}  // namespace lissom::emit::llvm
