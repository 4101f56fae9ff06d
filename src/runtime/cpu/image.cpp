#include "runtime/cpu/image.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <span>
#include <system_error>
#include <vector>

#include "base/dtype.h"
#include "base/error.h"

namespace lissom::runtime::cpu {
namespace {

// LLVM passes an f16 in the low bits of the register that a float would take.
float extend_f16(float carrier) {
  return f16_to_float(static_cast<uint16_t>(std::bit_cast<uint32_t>(carrier)));
}

float truncate_to_f16(float value) { return std::bit_cast<float>(uint32_t{float_to_f16(value)}); }

struct Import {
  std::string_view name;
  uint64_t address;
};

template <class Signature>
Import offer(std::string_view name, Signature* function) {
  return {name, reinterpret_cast<uint64_t>(function)};
}

// Positions are stored in .lsm files: add at the end.
const std::vector<Import>& imports() {
  using Unary = double(double);
  using Binary = double(double, double);
  static const std::vector<Import> table = {
      offer("memcpy", ::memcpy),
      offer("memmove", ::memmove),
      offer("memset", ::memset),
      offer("__extendhfsf2", extend_f16),
      offer("__truncsfhf2", truncate_to_f16),
      offer("floorf", ::floorf),
      offer("ceilf", ::ceilf),
      offer("nearbyintf", ::nearbyintf),
      offer("truncf", ::truncf),
      offer("logf", ::logf),
      offer("sinf", ::sinf),
      offer("cosf", ::cosf),
      offer("powf", ::powf),
      offer("fmodf", ::fmodf),
      offer<Unary>("floor", ::floor),
      offer<Unary>("ceil", ::ceil),
      offer<Unary>("nearbyint", ::nearbyint),
      offer<Unary>("trunc", ::trunc),
      offer<Unary>("log", ::log),
      offer<Unary>("sin", ::sin),
      offer<Unary>("cos", ::cos),
      offer<Unary>("exp", ::exp),
      offer<Unary>("exp2", ::exp2),
      offer<Unary>("tanh", ::tanh),
      offer<Unary>("erf", ::erf),
      offer<Binary>("pow", ::pow),
      offer<Binary>("fmod", ::fmod),
      offer("log1pf", ::log1pf),
      offer<Unary>("log1p", ::log1p),
      offer("expm1f", ::expm1f),
      offer<Unary>("expm1", ::expm1),
      offer("tanf", ::tanf),
      offer<Unary>("tan", ::tan),
      offer("asinf", ::asinf),
      offer<Unary>("asin", ::asin),
      offer("acosf", ::acosf),
      offer<Unary>("acos", ::acos),
      offer("atanf", ::atanf),
      offer<Unary>("atan", ::atan),
      offer("sinhf", ::sinhf),
      offer<Unary>("sinh", ::sinh),
      offer("coshf", ::coshf),
      offer<Unary>("cosh", ::cosh),
      offer("asinhf", ::asinhf),
      offer<Unary>("asinh", ::asinh),
      offer("acoshf", ::acoshf),
      offer<Unary>("acosh", ::acosh),
      offer("atanhf", ::atanhf),
      offer<Unary>("atanh", ::atanh),
  };
  return table;
}

[[noreturn]] void fail_to_map() {
  fail("cannot map a kernel's code: {}", std::generic_category().message(errno));
}

}  // namespace

std::optional<uint16_t> find_import(std::string_view name) {
  const auto found = std::ranges::find(imports(), name, &Import::name);
  if (found == imports().end()) return std::nullopt;
  return static_cast<uint16_t>(found - imports().begin());
}

Image::Image(std::string_view bytes) {
  const size_t size = bytes.size();
  ImageHeader header;
  if (size >= sizeof(header)) std::memcpy(&header, bytes.data(), sizeof(header));
  if (header.entry < sizeof(header) + header.imports * sizeof(ImportSlot) || header.entry >= size) {
    fail("a kernel's code is malformed: it has {} bytes and {} imports, and starts at byte {}",
         size, header.imports, header.entry);
  }

  // The pages are never writable and executable at once.
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) fail_to_map();
  mapping_ = std::shared_ptr<void>(pages, [size](void* start) { munmap(start, size); });
  auto* start = static_cast<std::byte*>(std::memcpy(pages, bytes.data(), size));
  auto* slots = reinterpret_cast<ImportSlot*>(start + sizeof(header));
  for (ImportSlot& slot : std::span(slots, header.imports)) {
    if (slot.number >= imports().size()) {
      fail("a kernel calls library function {}, which only a newer Lissom has", slot.number);
    }
    slot.address = imports()[slot.number].address;
  }
  if (mprotect(pages, size, PROT_READ | PROT_EXEC) != 0) fail_to_map();
  entry_ = reinterpret_cast<Entry>(start + header.entry);
}

}  // namespace lissom::runtime::cpu
