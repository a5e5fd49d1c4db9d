// What the history of a count needs of all code: its callers on the stack, and its inline writes.
#include "heaps.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

namespace sanmatrix {

// A release that became a jump would be its caller's caller's. A call that is marked `tail`, or has
// a convention of its own, may be one that the program relies on.
void keepCallers(Function &F) {
  for (Instruction &I : instructions(F))
    if (auto *Call = dyn_cast<CallInst>(&I))
      if (Call->getTailCallKind() == CallInst::TCK_None && !isa<IntrinsicInst>(Call) &&
          (Call->getCallingConv() == CallingConv::C || Call->getCallingConv() == CallingConv::Fast))
        Call->setTailCallKind(CallInst::TCK_NoTail);
}

// A constant only gives a count its first value.
void followWrites(Function &F, Constant *Descriptor) {
  for (Instruction *I : SmallVector<Instruction *, 0>(make_pointer_range(instructions(F)))) {
    auto *Store = dyn_cast<StoreInst>(I);
    auto *Atomic = dyn_cast<AtomicRMWInst>(I);
    bool Subtracts = Atomic && Atomic->getOperation() == AtomicRMWInst::Sub;
    if (Store ? isa<Constant>(Store->getValueOperand())
              : !Subtracts && !(Atomic && Atomic->getOperation() == AtomicRMWInst::Add))
      continue;
    Value *Pointer = Store ? Store->getPointerOperand() : Atomic->getPointerOperand();
    Value *Written = Store ? Store->getValueOperand() : Atomic->getValOperand();
    Value *Base = getUnderlyingObject(Pointer);
    if (!Written->getType()->isIntegerTy() || Written->getType()->getIntegerBitWidth() > 64 ||
        isa<AllocaInst, GlobalValue>(Base) || Pointer->getType()->getPointerAddressSpace() ||
        I->hasMetadata(LLVMContext::MD_nosanitize))
      continue;
    IRBuilder<> B(I);
    Value *Word = B.CreateSExt(Subtracts ? B.CreateNeg(Written) : Written, B.getInt64Ty());
    uint64_t Bytes =
        Store ? F.getDataLayout().getTypeStoreSize(Written->getType()).getKnownMinValue() : 0;
    callRuntime(B, "write", B.getVoidTy(),
                {Descriptor, Pointer, Word, B.getInt32(static_cast<uint32_t>(Bytes))});
  }
}

} // namespace sanmatrix
