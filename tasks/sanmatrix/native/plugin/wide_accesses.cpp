// Shows TSan the accesses that its own pass leaves out for their size, such as those of AVX.
#include "passes.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"

namespace sanmatrix {
namespace {

void expose(Instruction &I) {
  constexpr uint64_t Widest = 16;
  Value *Address = getLoadStorePointerOperand(&I);
  if (!Address || Address->getType()->getPointerAddressSpace() || I.isAtomic() ||
      I.hasMetadata(LLVMContext::MD_nosanitize))
    return;
  uint64_t Size = I.getDataLayout().getTypeStoreSize(getLoadStoreType(&I)).getKnownMinValue();
  if (!Size || (Size <= Widest && isPowerOf2_64(Size))) return;
  IRBuilder<> B(&I);
  StringRef Name = isa<LoadInst>(I) ? "__tsan_read_range" : "__tsan_write_range";
  B.CreateCall(
      I.getModule()->getOrInsertFunction(Name, B.getVoidTy(), B.getPtrTy(), B.getInt64Ty()),
      {Address, B.getInt64(Size)});
}

} // namespace

void exposeWideAccesses(Module &M) {
  // TSan's pass leaves that flag.
  if (M.getModuleFlag("nosanitize_thread")) return;
  for (Function &F : M)
    if (F.hasFnAttribute(Attribute::SanitizeThread) &&
        !F.hasFnAttribute(Attribute::DisableSanitizerInstrumentation))
      for (Instruction &I : instructions(F)) expose(I);
}

} // namespace sanmatrix
