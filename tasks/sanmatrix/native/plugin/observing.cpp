// Shows the runtime what a function does, for the watches of the calls that it is in.
#include "irsan.h"
#include "llvm/IR/IntrinsicInst.h"

namespace sanmatrix {
namespace {

unsigned deedsOf(const Access &Each) {
  auto *Given = dyn_cast_or_null<Argument>(Each.Root);
  bool Global = isa_and_nonnull<GlobalVariable>(Each.Root);
  unsigned Deeds = Each.Deeds | (Global ? Each.Deeds << OF_A_GLOBAL : 0);
  Deeds |= Given ? Each.Deeds << OF_AN_ARGUMENT : 0;
  if (!Each.Length) return Deeds;
  // In Rust nearly every access is through such an argument, and would cost a call.
  Deeds |= Given && Given->hasNoAliasAttr() ? 0 : Each.Deeds << AS_ANOTHER;
  return Deeds | TOUCHES | Each.Deeds << ELSEWHERE | (Given || Global ? SHARES : 0) |
         (Each.Deeds & WRITES ? OVERWRITES : 0);
}

// Whether it may write through a pointer in a way that no deed shows.
bool writesUnseen(const Instruction &I) {
  const auto *Call = dyn_cast<CallBase>(&I);
  if (!Call || isa<MemIntrinsic, CallBrInst>(I) || I.isLifetimeStartOrEnd() ||
      Call->onlyReadsMemory() || Call->doesNotReturn())
    return isa<AtomicCmpXchgInst>(I);
  const Function *Callee = Call->getCalledFunction();
  return !(Callee && !Callee->isDeclaration()) &&
         any_of(Call->args(), [](Value *V) { return V->getType()->isPtrOrPtrVectorTy(); });
}

// These end the process without running what `atexit` was given.
bool exitsAtOnce(const CallBase &Call) {
  return is_contained({"_exit", "_Exit", "quick_exit", "abort"},
                      Call.getCalledOperand()->getName());
}

} // namespace

void observe(Sites &Table, Survey &S) {
  Builder B(S.F.getContext());
  Constant *Null = ConstantPointerNull::get(B.getPtrTy());
  auto Tell = [&](Constant *Site, uint64_t Deeds, Value *Address, Value *Size, Argument *By) {
    bool Known = By && !S.F.hasAvailableExternallyLinkage();
    Table.hook(B, "__irsan_deed",
               {Site, B.getInt64(Deeds | (By ? uint64_t{By->getArgNo()} << ABOVE_DEEDS : 0)),
                Address, Size, Known ? Table.identity(&S.F) : Null, By ? cast<Value>(By) : Null});
  };
  auto Copies = [&](const char *Words, unsigned Deed, Value *To, Value *Copy, Argument *Of) {
    Tell(Table.site(B, Words), Deed, To, B.CreatePtrToInt(flattened(B, Copy), B.getInt64Ty()), Of);
  };
  for (Access &Each : S.Accesses) {
    if (ownsItsMemory(Each)) continue;
    B.SetInsertPoint(Each.At);
    Tell(Table.site(B, Each.words()), deedsOf(Each), Each.address(),
         Each.Length ? Each.length(B) : B.getInt64(1), dyn_cast_or_null<Argument>(Each.Root));
    if (Each.Kept)
      Copies("a copy outlives the call. It is stored", KEEPS, Each.address(),
             Each.At->getOperand(0), Each.Kept);
  }
  for (Handing &Each : S.Returned) {
    B.SetInsertPoint(Each.At);
    Copies("it is returned", RETURNS, Each.Copy, Each.Copy, Each.Given);
  }
  for (Instruction *I : S.Instructions) {
    auto *Call = dyn_cast<CallBase>(I);
    B.SetInsertPoint(I);
    if (Call && exitsAtOnce(*Call)) {
      Table.hook(B, "__irsan_exit", {});
    } else if (Call && Call->doesNotReturn() && !isa<IntrinsicInst>(I)) {
      Table.hook(B, "__irsan_leave", {});
    } else if (isa<LandingPadInst>(I) || (Call && Call->hasFnAttr(Attribute::ReturnsTwice))) {
      moveBehind(B, *I);
      Table.hook(B, "__irsan_land", {});
    } else if (writesUnseen(*I)) {
      if (!(Call && endsItsCaller(*Call))) moveBehind(B, *I);
      Tell(Null, OVERWRITES, Null, B.getInt64(-1), nullptr);
    }
  }
}

} // namespace sanmatrix
