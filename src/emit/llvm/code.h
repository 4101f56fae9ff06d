// One LLVM function in the making, over LLVM's C API.
#pragma once

#include <llvm-c/Core.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernel/expr.h"

namespace lissom::emit::llvm {

using Value = LLVMValueRef;

// The function's name in the object file.
inline constexpr const char* kEntryName = "kernel";

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, void (*)(Handle)>;

// The function has the signature of runtime::cpu::Entry.
class Code {
 public:
  Code();

  LLVMModuleRef module() const { return module_.get(); }
  LLVMBuilderRef builder() const { return builder_.get(); }
  Value argument(int position) const { return LLVMGetParam(function_, position); }

  // A bool is one bit here and a byte in memory. The half types are held as 16-bit integers.
  LLVMTypeRef type(kernel::Type type) const;
  LLVMTypeRef half_type(int lanes) const;
  LLVMTypeRef pointer_type() const;

  Value integer(int64_t value, kernel::Type type = {DType::I64}) const;
  Value real(double value, kernel::Type type) const;
  // Lanes of the two vectors laid end to end; -1 picks any value. `second` may be null.
  Value shuffle(Value first, Value second, std::span<const int> picks) const;
  // Vectors of one type, end to end. Lanes of any value may follow them.
  Value concatenate(std::vector<Value> vectors) const;
  Value splat(Value scalar, int lanes) const;
  Value lane(Value vector, int index) const;
  // Makes a value from its lanes; one lane is a scalar.
  Value gather(int lanes, const std::function<Value(int lane)>& lane_at) const;

  Value binary(LLVMOpcode opcode, Value a, Value b) const;
  Value compare(LLVMIntPredicate predicate, Value a, Value b) const;
  Value compare(LLVMRealPredicate predicate, Value a, Value b) const;
  Value select(Value condition, Value then, Value otherwise) const;
  Value convert(LLVMOpcode opcode, Value value, LLVMTypeRef to) const;
  // The same integer or vector, but LLVM cannot see where it came from.
  Value hidden(Value value) const;
  // Unsigned, by a divisor that is not zero: the quotient or else the remainder.
  Value divide(bool wants_quotient, Value dividend, Value divisor) const;
  // The address `count` elements after `base`.
  Value advance(Value base, DType element, Value count) const;

  // Calls one of LLVM's intrinsics. Unless given, its overloaded type is the first argument's.
  Value intrinsic(std::string_view name, std::vector<Value> arguments,
                  std::vector<LLVMTypeRef> overloads = {}) const;
  // Calls a pure function of the runtime's import table, whose result is typed as its arguments.
  Value call_import(const std::string& name, std::vector<Value> arguments) const;

  // Uninitialised memory that lasts as long as the function runs.
  Value stack(DType element, int64_t count, int alignment) const;
  // The address of at least so many zero bytes.
  Value zeros(int64_t bytes, int alignment) const;
  // Says that nothing changes the memory that a load reads while the function runs.
  void mark_invariant(Value load) const;

  void when(Value condition, const std::function<void()>& then,
            const std::function<void()>& otherwise = {}) const;
  void loop(Value first, Value last, const std::function<void(Value index)>& body) const;

 private:
  LLVMBasicBlockRef new_block() const;
  LLVMAttributeRef attribute(std::string_view name) const;
  void mark_pure(Value call) const;

  Owned<LLVMContextRef> context_;
  Owned<LLVMModuleRef> module_;
  Owned<LLVMBuilderRef> builder_;
  Value function_;
};

}  // namespace lissom::emit::llvm
