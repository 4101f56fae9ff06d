// Drives LLVM: lower, optimise, generate code, link.
#include <llvm-c/Analysis.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>

#include "base/error.h"
#include "emit/emit.h"
#include "emit/llvm/link.h"
#include "emit/llvm/lower.h"

namespace lissom::emit {
namespace llvm {
namespace {

constexpr const char* kTriple = "x86_64-unknown-linux-gnu";

// Templates have vectorised and unrolled already. What is left is to put local buffers in
// registers, and to share and hoist index arithmetic.
constexpr const char* kPasses =
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm),"
    "early-cse<memssa>,adce,simplifycfg)";

[[noreturn]] void llvm_failed(char* message, void (*dispose)(char*)) {
  const Owned<char*> owner(message, dispose);
  bug("LLVM: {}", std::string_view(message));
}

LLVMTargetRef find_x86() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  return LLVMGetTargetFromName("x86-64");
}

Owned<LLVMTargetMachineRef> make_machine(const kernel::Target& target) {
  static LLVMTargetRef x86 = find_x86();
  const char* processor = target.has_vnni() ? "x86-64-v4" : target.name.c_str();
  const char* features = target.has_amx()    ? "+avx512vnni,+avx512bf16,+amx-int8,+amx-bf16"
                         : target.has_vnni() ? "+avx512vnni"
                                             : "";
  return {LLVMCreateTargetMachine(x86, kTriple, processor, features, LLVMCodeGenLevelDefault,
                                  LLVMRelocPIC, LLVMCodeModelSmall),
          LLVMDisposeTargetMachine};
}

void verify(LLVMModuleRef module) {
  char* message = nullptr;
  if (LLVMVerifyModule(module, LLVMReturnStatusAction, &message) != 0) {
    llvm_failed(message, LLVMDisposeMessage);
  }
  LLVMDisposeMessage(message);
}

void optimize(LLVMModuleRef module, LLVMTargetMachineRef machine) {
  const Owned<LLVMPassBuilderOptionsRef> options(LLVMCreatePassBuilderOptions(),
                                                 LLVMDisposePassBuilderOptions);
  if (LLVMErrorRef error = LLVMRunPasses(module, kPasses, machine, options.get())) {
    llvm_failed(LLVMGetErrorMessage(error), LLVMDisposeErrorMessage);
  }
}

Owned<LLVMMemoryBufferRef> generate_object(LLVMModuleRef module, LLVMTargetMachineRef machine) {
  char* message = nullptr;
  LLVMMemoryBufferRef object = nullptr;
  if (LLVMTargetMachineEmitToMemoryBuffer(machine, module, LLVMObjectFile, &message, &object) !=
      0) {
    llvm_failed(message, LLVMDisposeMessage);
  }
  return {object, LLVMDisposeMemoryBuffer};
}

std::string compile(const kernel::Kernel& kernel, const kernel::Target& target) {
  const auto machine = make_machine(target);
  const Owned<LLVMTargetDataRef> layout(LLVMCreateTargetDataLayout(machine.get()),
                                        LLVMDisposeTargetData);
  const Code code;
  LLVMSetTarget(code.module(), kTriple);
  LLVMSetModuleDataLayout(code.module(), layout.get());
  lower(kernel, target, code);
  verify(code.module());
  optimize(code.module(), machine.get());
  const auto object = generate_object(code.module(), machine.get());
  return link_image({LLVMGetBufferStart(object.get()), LLVMGetBufferSize(object.get())},
                    kEntryName);
}

}  // namespace
}  // namespace llvm

std::string compile_for_cpu(const kernel::Kernel& kernel, const kernel::Target& target) {
  ensure(!target.is_gpu(), "{} is not a CPU", target.name);
  return with_context(str("kernel {}", kernel.name), [&] { return llvm::compile(kernel, target); });
}

}  // namespace lissom::emit
