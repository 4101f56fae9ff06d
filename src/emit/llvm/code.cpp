#include "emit/llvm/code.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "base/error.h"

namespace lissom::emit::llvm {
namespace {

constexpr uint64_t kPageBytes = 4096;

LLVMTypeRef widen(LLVMTypeRef scalar, int lanes) {
  return lanes == 1 ? scalar : LLVMVectorType(scalar, lanes);
}

}  // namespace

Code::Code()
    : context_(LLVMContextCreate(), LLVMContextDispose),
      module_(LLVMModuleCreateWithNameInContext("", context_.get()), LLVMDisposeModule),
      builder_(LLVMCreateBuilderInContext(context_.get()), LLVMDisposeBuilder) {
  LLVMContextSetDiscardValueNames(context_.get(), 1);
  LLVMTypeRef i64 = type({DType::I64});
  std::array parameters = {pointer_type(), i64, i64, pointer_type(), i64};
  function_ = LLVMAddFunction(module(), kEntryName,
                              LLVMFunctionType(LLVMVoidTypeInContext(context_.get()),
                                               parameters.data(), parameters.size(), 0));
  LLVMAddAttributeAtIndex(function_, LLVMAttributeFunctionIndex, attribute("nounwind"));
  constexpr unsigned kScratch = 4;  // Counted from 1.
  LLVMAddAttributeAtIndex(function_, kScratch, attribute("noalias"));
  LLVMPositionBuilderAtEnd(builder(), new_block());
}

LLVMTypeRef Code::type(kernel::Type type) const {
  LLVMContextRef context = context_.get();
  if (type.dtype == DType::F32) return widen(LLVMFloatTypeInContext(context), type.lanes);
  if (type.dtype == DType::F64) return widen(LLVMDoubleTypeInContext(context), type.lanes);
  const int bits = type.dtype == DType::Bool ? 1 : 8 * size_of(type.dtype);
  return widen(LLVMIntTypeInContext(context, bits), type.lanes);
}

LLVMTypeRef Code::half_type(int lanes) const {
  return widen(LLVMHalfTypeInContext(context_.get()), lanes);
}

LLVMTypeRef Code::pointer_type() const { return LLVMPointerTypeInContext(context_.get(), 0); }

Value Code::integer(int64_t value, kernel::Type type) const {
  Value wide = LLVMConstInt(this->type({DType::I64}), value, 1);
  return splat(LLVMConstTruncOrBitCast(wide, this->type({type.dtype})), type.lanes);
}

Value Code::real(double value, kernel::Type type) const {
  if (type.dtype == DType::F16) return integer(float_to_f16(static_cast<float>(value)), type);
  if (type.dtype == DType::BF16) return integer(float_to_bf16(static_cast<float>(value)), type);
  return splat(LLVMConstReal(this->type({type.dtype}), value), type.lanes);
}

Value Code::shuffle(Value first, Value second, std::span<const int> picks) const {
  std::vector<Value> mask;
  for (const int pick : picks) {
    mask.push_back(pick < 0 ? LLVMGetPoison(type({DType::I32})) : integer(pick, {DType::I32}));
  }
  if (second == nullptr) second = LLVMGetPoison(LLVMTypeOf(first));
  return LLVMBuildShuffleVector(builder(), first, second, LLVMConstVector(mask.data(), mask.size()),
                                "");
}

Value Code::concatenate(std::vector<Value> vectors) const {
  while (vectors.size() > 1) {
    std::vector<int> picks(size_t{2} * LLVMGetVectorSize(LLVMTypeOf(vectors[0])));
    std::iota(picks.begin(), picks.end(), 0);
    std::vector<Value> pairs;
    for (size_t i = 0; i < vectors.size(); i += 2) {
      pairs.push_back(
          shuffle(vectors[i], i + 1 < vectors.size() ? vectors[i + 1] : nullptr, picks));
    }
    vectors = std::move(pairs);
  }
  return vectors[0];
}

Value Code::splat(Value scalar, int lanes) const {
  if (lanes == 1) return scalar;
  Value empty = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(scalar), lanes));
  return shuffle(LLVMBuildInsertElement(builder(), empty, scalar, integer(0), ""), nullptr,
                 std::vector(lanes, 0));
}

Value Code::lane(Value vector, int index) const {
  if (LLVMGetTypeKind(LLVMTypeOf(vector)) != LLVMVectorTypeKind) return vector;
  return LLVMBuildExtractElement(builder(), vector, integer(index), "");
}

Value Code::gather(int lanes, const std::function<Value(int)>& lane_at) const {
  Value first = lane_at(0);
  if (lanes == 1) return first;
  Value vector = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(first), lanes));
  for (int i = 0; i < lanes; ++i) {
    vector = LLVMBuildInsertElement(builder(), vector, i == 0 ? first : lane_at(i), integer(i), "");
  }
  return vector;
}

Value Code::binary(LLVMOpcode opcode, Value a, Value b) const {
  return LLVMBuildBinOp(builder(), opcode, a, b, "");
}

Value Code::compare(LLVMIntPredicate predicate, Value a, Value b) const {
  return LLVMBuildICmp(builder(), predicate, a, b, "");
}

Value Code::compare(LLVMRealPredicate predicate, Value a, Value b) const {
  return LLVMBuildFCmp(builder(), predicate, a, b, "");
}

Value Code::select(Value condition, Value then, Value otherwise) const {
  return LLVMBuildSelect(builder(), condition, then, otherwise, "");
}

Value Code::convert(LLVMOpcode opcode, Value value, LLVMTypeRef to) const {
  return LLVMBuildCast(builder(), opcode, value, to, "");
}

Value Code::divide(bool wants_quotient, Value dividend, Value divisor) const {
  Value result = binary(wants_quotient ? LLVMUDiv : LLVMURem, dividend, divisor);
  if (LLVMIsConstant(divisor) != 0) return result;
  // Otherwise LLVM's strength reduction would divide again in each loop that uses it.
  return hidden(result);
}

// Empty assembly that leaves its result where its operand was.
Value Code::hidden(Value value) const {
  LLVMTypeRef type = LLVMTypeOf(value);
  const std::string_view registers = LLVMGetTypeKind(type) == LLVMVectorTypeKind ? "=v,0" : "=r,0";
  LLVMTypeRef signature = LLVMFunctionType(type, &type, 1, 0);
  Value nothing = LLVMGetInlineAsm(signature, "", 0, registers.data(), registers.size(), 0, 0,
                                   LLVMInlineAsmDialectATT, 0);
  Value same = LLVMBuildCall2(builder(), signature, nothing, &value, 1, "");
  mark_pure(same);
  return same;
}

Value Code::advance(Value base, DType element, Value count) const {
  return LLVMBuildGEP2(builder(), type({element}), base, &count, 1, "");
}

Value Code::intrinsic(std::string_view name, std::vector<Value> arguments,
                      std::vector<LLVMTypeRef> overloads) const {
  const unsigned id = LLVMLookupIntrinsicID(name.data(), name.size());
  ensure(id != 0, "LLVM has no intrinsic {}", name);
  if (overloads.empty()) overloads.push_back(LLVMTypeOf(arguments[0]));
  Value callee = LLVMGetIntrinsicDeclaration(module(), id, overloads.data(), overloads.size());
  return LLVMBuildCall2(builder(), LLVMGlobalGetValueType(callee), callee, arguments.data(),
                        arguments.size(), "");
}

Value Code::call_import(const std::string& name, std::vector<Value> arguments) const {
  Value callee = LLVMGetNamedFunction(module(), name.c_str());
  if (callee == nullptr) {
    std::vector types(arguments.size(), LLVMTypeOf(arguments[0]));
    callee = LLVMAddFunction(module(), name.c_str(),
                             LLVMFunctionType(types[0], types.data(), types.size(), 0));
    // Otherwise LLVM would turn some calls into others that the table lacks.
    LLVMAddAttributeAtIndex(callee, LLVMAttributeFunctionIndex, attribute("nobuiltin"));
  }
  Value call = LLVMBuildCall2(builder(), LLVMGlobalGetValueType(callee), callee, arguments.data(),
                              arguments.size(), "");
  mark_pure(call);
  return call;
}

Value Code::stack(DType element, int64_t count, int alignment) const {
  // LLVM keeps in registers only what the entry block allocates.
  LLVMBasicBlockRef here = LLVMGetInsertBlock(builder());
  LLVMPositionBuilderBefore(builder(), LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(function_)));
  Value memory = LLVMBuildAlloca(builder(), LLVMArrayType2(type({element}), count), "");
  LLVMSetAlignment(memory, alignment);
  LLVMPositionBuilderAtEnd(builder(), here);
  return memory;
}

Value Code::zeros(int64_t bytes, int alignment) const {
  // Rounding up lets loads share them.
  const uint64_t size = std::bit_ceil<uint64_t>(std::max<int64_t>(bytes, alignment));
  const std::string name = str("zeros_{}", size);
  if (Value known = LLVMGetNamedGlobal(module(), name.c_str())) return known;
  LLVMTypeRef array = LLVMArrayType2(type({DType::U8}), size);
  Value global = LLVMAddGlobal(module(), array, name.c_str());
  LLVMSetInitializer(global, LLVMConstNull(array));
  LLVMSetGlobalConstant(global, 1);
  LLVMSetLinkage(global, LLVMPrivateLinkage);
  LLVMSetAlignment(global, std::min(size, kPageBytes));
  return global;
}

void Code::mark_invariant(Value load) const {
  constexpr std::string_view kKind = "invariant.load";
  LLVMContextRef context = context_.get();
  LLVMSetMetadata(load, LLVMGetMDKindIDInContext(context, kKind.data(), kKind.size()),
                  LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, nullptr, 0)));
}

void Code::when(Value condition, const std::function<void()>& then,
                const std::function<void()>& otherwise) const {
  if (LLVMIsAConstantInt(condition) != nullptr) {
    const auto& taken = LLVMIsNull(condition) != 0 ? otherwise : then;
    if (taken) taken();
    return;
  }
  LLVMBasicBlockRef yes = new_block();
  LLVMBasicBlockRef done = new_block();
  LLVMBasicBlockRef no = otherwise ? new_block() : done;
  LLVMBuildCondBr(builder(), condition, yes, no);
  const auto fill = [&](LLVMBasicBlockRef block, const std::function<void()>& body) {
    LLVMPositionBuilderAtEnd(builder(), block);
    body();
    LLVMBuildBr(builder(), done);
  };
  fill(yes, then);
  if (otherwise) fill(no, otherwise);
  LLVMPositionBuilderAtEnd(builder(), done);
}

// The test is at the bottom, so that no pass has to rotate the loop.
void Code::loop(Value first, Value last, const std::function<void(Value)>& body) const {
  when(compare(LLVMIntSLT, first, last), [&] {
    LLVMBasicBlockRef before = LLVMGetInsertBlock(builder());
    LLVMBasicBlockRef top = new_block();
    LLVMBuildBr(builder(), top);
    LLVMPositionBuilderAtEnd(builder(), top);
    Value index = LLVMBuildPhi(builder(), LLVMTypeOf(first), "");
    body(index);
    Value next = LLVMBuildNSWAdd(builder(), index, integer(1), "");
    std::array values = {first, next};
    std::array sources = {before, LLVMGetInsertBlock(builder())};
    LLVMAddIncoming(index, values.data(), sources.data(), values.size());
    LLVMBasicBlockRef after = new_block();
    LLVMBuildCondBr(builder(), compare(LLVMIntNE, next, last), top, after);
    LLVMPositionBuilderAtEnd(builder(), after);
  });
}

LLVMBasicBlockRef Code::new_block() const {
  return LLVMAppendBasicBlockInContext(context_.get(), function_, "");
}

LLVMAttributeRef Code::attribute(std::string_view name) const {
  const unsigned kind = LLVMGetEnumAttributeKindForName(name.data(), name.size());
  return LLVMCreateEnumAttribute(context_.get(), kind, 0);
}

void Code::mark_pure(Value call) const {
  // The value of "memory" is zero, which means that it touches none.
  for (const char* name : {"nounwind", "willreturn", "memory"}) {
    LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, attribute(name));
  }
}

}  // namespace lissom::emit::llvm
