// Each local in memory makes every access harder for the solver, and a front end makes one of each
// variable. So those that are only loaded and stored whole become values, on both sides. This does
// not use the code of mem2reg and SROA, whose work is to be checked.
#include "proofs.h"
#include "llvm/Transforms/Utils/SSAUpdater.h"

namespace sanmatrix {
namespace {

bool isPlainAccess(Use &U, AllocaInst &Local) {
  auto *I = cast<Instruction>(U.getUser());
  if (!isa<LoadInst>(I) && !(isa<StoreInst>(I) && U.getOperandNo() == 1)) return false;
  return !I->isVolatile() && !I->isAtomic() && !I->hasMetadataOtherThanDebugLoc() &&
         getLoadStoreType(I) == Local.getAllocatedType() &&
         getLoadStoreAlignment(I) <= Local.getAlign();
}

bool startsALifetime(const Instruction &I) {
  const auto *Marker = dyn_cast<IntrinsicInst>(&I);
  return Marker && Marker->getIntrinsicID() == Intrinsic::lifetime_start;
}

// Whether a run can come to an access while the local is dead, which alive-tv must then see.
bool mayBeUsedDead(AllocaInst &Local, ArrayRef<Instruction *> Markers) {
  SmallSetVector<Instruction *, 16> Dead;
  for (Instruction *Each : Markers) Dead.insert(startsALifetime(*Each) ? &Local : Each);
  for (size_t At = 0; At < Dead.size(); At++) {
    Instruction *I = Dead[At];
    if (isa<LoadInst, StoreInst>(I) && getLoadStorePointerOperand(I) == &Local) return true;
    if (startsALifetime(*I) && is_contained(Markers, I)) continue;
    if (!I->isTerminator())
      Dead.insert(I->getNextNode());
    else
      for (BasicBlock *Next : successors(I)) Dead.insert(&Next->front());
  }
  return false;
}

void promote(AllocaInst &Local) {
  SmallVector<Instruction *> Markers;
  for (Use &U : Local.uses())
    if (auto *I = cast<Instruction>(U.getUser()); I->isLifetimeStartOrEnd())
      Markers.push_back(I);
    else if (!isPlainAccess(U, Local))
      return;
  if (mayBeUsedDead(Local, Markers)) return;
  auto Forget = [&](Instruction *Before) {
    IRBuilder<>(Before).CreateStore(UndefValue::get(Local.getAllocatedType()), &Local);
  };
  Forget(Local.getNextNode());
  for (Instruction *Each : Markers) {
    if (startsALifetime(*Each)) Forget(Each);
    Each->eraseFromParent();
  }
  SmallVector<Instruction *> Accesses(
      map_range(Local.users(), [](User *Each) { return cast<Instruction>(Each); }));
  SSAUpdater Values;
  LoadAndStorePromoter(Accesses, Values, "local").run(Accesses);
  Local.eraseFromParent();
}

} // namespace

void promoteLocals(Function &F) {
  SmallVector<AllocaInst *> Locals;
  for (Instruction &I : F.getEntryBlock())
    if (auto *Local = dyn_cast<AllocaInst>(&I);
        Local && !Local->isArrayAllocation() && Local->getAllocatedType()->isSingleValueType())
      Locals.push_back(Local);
  for (AllocaInst *Each : Locals) promote(*Each);
}

std::string outline(Function &F) {
  std::unique_ptr<Module> Cut = cut(F, false);
  Function &Copy = *Cut->getFunction(F.getName());
  promoteLocals(Copy);
  // `tail` says that the callee uses none of these.
  bool HasLocals = Copy.isVarArg() || Copy.getAttributes().hasAttrSomewhere(Attribute::ByVal) ||
                   any_of(instructions(Copy), [](Instruction &I) { return isa<AllocaInst>(I); }) ||
                   Copy.callsFunctionThatReturnsTwice();
  for (BasicBlock &Block : Copy) {
    Block.setName("");
    for (Instruction &I : Block) {
      I.setName("");
      if (auto *Call = dyn_cast<CallInst>(&I);
          Call && !HasLocals && Call->getTailCallKind() == CallInst::TCK_Tail)
        Call->setTailCallKind(CallInst::TCK_None);
    }
  }
  // A second cut has no declarations that are no longer used.
  return printed(*cut(Copy, false));
}

} // namespace sanmatrix
