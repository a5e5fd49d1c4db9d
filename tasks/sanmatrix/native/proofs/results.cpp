// alive-tv lets a callee return the address of any local that it takes for escaped, and gives the
// target the source's number for that block. The number may mean another block there, or none, so a
// counterexample with such a result says nothing.
#include "proofs.h"
#include "llvm/Analysis/AliasAnalysis.h"
#include "llvm/Analysis/MemoryBuiltins.h"

namespace sanmatrix {

void markResults(Function &F) {
  KnownLibrary Library(*F.getParent());
  for (Instruction &I : instructions(F)) {
    auto *Call = dyn_cast<CallBase>(&I);
    if (!Call || isModelled(*Call, Library.Info) || isNoAliasCall(Call) ||
        isAllocationFn(Call, &Library.Info) || Call->getReturnedArgOperand())
      continue;
    if (I.getType()->isPtrOrPtrVectorTy() || I.getType()->isAggregateType())
      I.setName(I.getName() + ".from.callee");
  }
}

void forbidCaptures(Function &F) {
#if LLVM_VERSION_MAJOR >= 21
  Attribute None = Attribute::getWithCaptureInfo(F.getContext(), CaptureInfo::none());
#else
  Attribute None = Attribute::get(F.getContext(), Attribute::NoCapture);
#endif
  for (Instruction &I : instructions(F))
    if (auto *Call = dyn_cast<CallBase>(&I); Call && !isa<IntrinsicInst>(Call))
      for (unsigned At = 0; At < Call->arg_size(); At++)
        if (Call->getArgOperand(At)->getType()->isPointerTy() &&
            !Call->paramHasAttr(At, Attribute::Returned))
          Call->addParamAttr(At, None);
}

} // namespace sanmatrix
