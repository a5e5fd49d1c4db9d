// The family Stack. A tail call that uses a local through its callee is a watch, in effects.cpp.
#include "irsan.h"
#include "llvm/IR/IntrinsicInst.h"

namespace sanmatrix {

// Such an alloca is legal, and a few rounds do no harm.
constexpr uint64_t MOST_ROUNDS = 1000;

void checkFrame(Sites &Table, Survey &S) {
  Builder B(S.F.getContext());
  for (Instruction *I : S.Instructions) {
    auto *Local = dyn_cast<AllocaInst>(I);
    if (!Local || !S.InLoops.contains(Local) || !isa<Constant>(Local->getArraySize())) continue;
    AllocaInst *Rounds = newLocal(S.F, 1);
    moveToStart(B, S.F);
    quiet(B.CreateStore(B.getInt64(0), Rounds));
    for (Instruction *Other : S.Instructions)
      if (auto *Call = dyn_cast<IntrinsicInst>(Other);
          Call && Call->getIntrinsicID() == Intrinsic::stackrestore)
        quiet(Builder(Call).CreateStore(B.getInt64(0), Rounds));
    B.SetInsertPoint(Local);
    Table.about(*Local);
    Value *Now = B.CreateAdd(quiet(B.CreateLoad(B.getInt64Ty(), Rounds)), B.getInt64(1));
    quiet(B.CreateStore(Now, Rounds));
    Table.report(B, {FRAMES,
                     B.CreateICmpEQ(Now, B.getInt64(MOST_ROUNDS)),
                     "an alloca of a fixed size has run %u times in one frame, and takes new stack "
                     "each time. Move it to the entry block",
                     {Now}});
  }
}

} // namespace sanmatrix
