#include "emit/llvm/products.h"

#include <array>

#include "base/error.h"
#include "emit/llvm/arithmetic.h"
#include "kernel/walk.h"

namespace lissom::emit::llvm {
namespace {

using kernel::Expr;
using kernel::Type;

constexpr int kTiles = 8;
constexpr int kTileRows = 16;
constexpr int kRowBytes = 64;
constexpr Type kRow = {DType::U8, kRowBytes};

bool is_for_tiles(std::string_view intrinsic) { return intrinsic.starts_with("amx_"); }

// What ldtilecfg reads: palette 1, with every tile at its full size.
Value full_tiles(const Code& code) {
  constexpr int kFirstWidth = 16;
  constexpr int kFirstHeight = 48;
  std::array<int, kRowBytes> bytes = {1};
  for (int tile = 0; tile < kTiles; ++tile) {
    bytes[kFirstWidth + 2 * tile] = kRowBytes;
    bytes[kFirstHeight + tile] = kTileRows;
  }
  return code.gather(kRowBytes, [&](int i) { return code.integer(bytes[i], {DType::U8}); });
}

void store(const Code& code, Value value, Value address) {
  LLVMSetAlignment(LLVMBuildStore(code.builder(), value, address), 1);
}

// Of the factors of an amx_dot_bytes or an amx_dot_bf16.
DType factor_type(const Expr& dot, int factor) {
  if (dot->name == "amx_dot_bf16") return DType::BF16;
  return dot->picks[3 + factor] != 0 ? DType::I8 : DType::U8;
}

}  // namespace

void Products::enter(const kernel::Kernel& kernel) {
  bool uses_tiles = false;
  for_each_statement(kernel.body, [&](const kernel::Statement& statement) {
    const auto* effect = statement.as<kernel::Do>();
    uses_tiles |= effect != nullptr && is_for_tiles(effect->call->name);
  });
  if (!uses_tiles) return;
  if (!target_.has_amx()) {
    plain_tiles_ = code_.stack(DType::U8, int64_t{kTiles} * kTileRows * kRowBytes, kRowBytes);
    return;
  }
  callers_configuration_ = code_.stack(DType::U8, kRowBytes, kRowBytes);
  Value own = code_.stack(DType::U8, kRowBytes, kRowBytes);
  store(code_, full_tiles(code_), own);
  instruction("sttilecfg", {callers_configuration_});
  instruction("ldtilecfg", {own});
}

// If the caller had no tiles, its configuration is all zeros, and loading that releases them.
void Products::leave() const {
  if (callers_configuration_ != nullptr) instruction("ldtilecfg", {callers_configuration_});
}

Value Products::to_bf16(Value value, Type from) const {
  if (callers_configuration_ == nullptr || from != Type{DType::F32, kRowBytes / 4}) return nullptr;
  return code_.convert(LLVMBitCast, instruction("avx512bf16.cvtneps2bf16.512", {value}),
                       code_.type({DType::BF16, from.lanes}));
}

bool Products::has(std::string_view intrinsic) {
  return intrinsic == "dot_lanes" || is_for_tiles(intrinsic);
}

Value Products::call(const Expr& node, const std::vector<Value>& operands) const {
  if (node->name == "dot_lanes") {
    return dot_lanes(node->operands[0].type(), node->operands[1].type(), operands);
  }
  if (target_.has_amx()) return tile_instruction(node, operands);
  node->name.starts_with("amx_dot") ? plain_tile_dot(node) : plain_tile_move(node, operands);
  return nullptr;
}

Value Products::dot_lanes(Type a, Type b, const std::vector<Value>& operands) const {
  const int bytes = a.lanes * size_of(a.dtype);
  if (bytes != target_.vector_bytes) return plain_dot_lanes(a, b, operands);
  if (target_.has_vnni()) {
    return instruction(a.dtype == DType::I16 ? "avx512.vpdpwssd.512" : "avx512.vpdpbusd.512",
                       {operands[2], operands[0], operands[1]});
  }
  if (a.dtype != DType::I16) return plain_dot_lanes(a, b, operands);
  const char* name = bytes == 16   ? "sse2.pmadd.wd"
                     : bytes == 32 ? "avx2.pmadd.wd"
                                   : "avx512.pmaddw.d.512";
  // LLVM would add the products of several steps to each other first, and run out of registers.
  return code_.hidden(
      code_.binary(LLVMAdd, operands[2], instruction(name, {operands[0], operands[1]})));
}

Value Products::plain_dot_lanes(Type a, Type b, const std::vector<Value>& operands) const {
  const int group = 4 / size_of(a.dtype);
  const int lanes = a.lanes / group;
  const bool is_real = is_float(a.dtype);
  Value sum = operands[2];
  for (int member = 0; member < group; ++member) {
    std::vector<int> picks(lanes);
    for (int lane = 0; lane < lanes; ++lane) picks[lane] = lane * group + member;
    const auto widened = [&](Value vector, DType dtype) {
      return cast(code_, code_.shuffle(vector, nullptr, picks), {dtype, lanes},
                  is_real ? DType::F32 : DType::I32);
    };
    Value product = code_.binary(is_real ? LLVMFMul : LLVMMul, widened(operands[0], a.dtype),
                                 widened(operands[1], b.dtype));
    sum = code_.binary(is_real ? LLVMFAdd : LLVMAdd, sum, product);
  }
  return sum;
}

Value Products::tile_instruction(const Expr& node, std::vector<Value> operands) const {
  const auto tile = [&](int i) { return code_.integer(node->picks[i], {DType::U8}); };
  if (node->name == "amx_dot_bf16") return instruction("tdpbf16ps", {tile(0), tile(1), tile(2)});
  if (node->name == "amx_dot_bytes") {
    const auto sign = [&](int factor) { return is_signed(factor_type(node, factor)) ? "s" : "u"; };
    return instruction(str("tdpb{}{}d", sign(0), sign(1)), {tile(0), tile(1), tile(2)});
  }
  if (node->name == "amx_zero") return instruction("tilezero", {tile(0)});
  operands.insert(operands.begin(), tile(0));
  return instruction(node->name == "amx_load" ? "tileloadd64" : "tilestored64", operands);
}

void Products::plain_tile_dot(const Expr& node) const {
  const auto row_of = [](DType dtype) { return Type{dtype, kRowBytes / size_of(dtype)}; };
  const Type a = row_of(factor_type(node, 0));
  const Type b = row_of(factor_type(node, 1));
  const Type sums = row_of(is_float(a.dtype) ? DType::F32 : DType::I32);
  code_.loop(code_.integer(0), code_.integer(kTileRows), [&](Value row) {
    code_.loop(code_.integer(0), code_.integer(kTileRows), [&](Value k) {
      Value group = load(code_.advance(tile_row(node->picks[1], row), DType::I32, k), {DType::I32});
      Value spread = code_.convert(LLVMBitCast, code_.splat(group, sums.lanes), code_.type(a));
      Value place = tile_row(node->picks[0], row);
      Value second = load(tile_row(node->picks[2], k), b);
      store(code_, plain_dot_lanes(a, b, {spread, second, load(place, sums)}), place);
    });
  });
}

void Products::plain_tile_move(const Expr& node, const std::vector<Value>& operands) const {
  code_.loop(code_.integer(0), code_.integer(kTileRows), [&](Value row) {
    Value held = tile_row(node->picks[0], row);
    if (node->name == "amx_zero") return store(code_, code_.integer(0, kRow), held);
    Value memory = code_.advance(operands[0], DType::U8, code_.binary(LLVMMul, row, operands[1]));
    if (node->name == "amx_load") return store(code_, load(memory, kRow), held);
    store(code_, load(held, kRow), memory);
  });
}

Value Products::tile_row(int tile, Value row) const {
  Value number = code_.binary(LLVMAdd, code_.integer(int64_t{tile} * kTileRows), row);
  return code_.advance(plain_tiles_, DType::U8,
                       code_.binary(LLVMMul, number, code_.integer(kRowBytes)));
}

Value Products::load(Value address, Type type) const {
  Value value = LLVMBuildLoad2(code_.builder(), code_.type(type), address, "");
  LLVMSetAlignment(value, 1);
  return value;
}

// Versions of LLVM differ in the element types that they give to the vectors.
Value Products::instruction(std::string_view name, std::vector<Value> arguments) const {
  const std::string whole = str("llvm.x86.{}", name);
  const unsigned id = LLVMLookupIntrinsicID(whole.data(), whole.size());
  ensure(id != 0, "LLVM has no intrinsic {}", whole);
  Value callee = LLVMGetIntrinsicDeclaration(code_.module(), id, nullptr, 0);
  for (size_t i = 0; i < arguments.size(); ++i) {
    arguments[i] = code_.convert(LLVMBitCast, arguments[i], LLVMTypeOf(LLVMGetParam(callee, i)));
  }
  return LLVMBuildCall2(code_.builder(), LLVMGlobalGetValueType(callee), callee, arguments.data(),
                        arguments.size(), "");
}

}  // namespace lissom::emit::llvm
