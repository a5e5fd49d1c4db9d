// The promise nounwind, of the family Effects. Each call under it gets a landing pad that reports.
#include "irsan.h"
#include "llvm/IR/EHPersonalities.h"
#include "llvm/Transforms/Utils/Local.h"

namespace sanmatrix {
namespace {

// Functions with different personalities are not inlined into each other.
Constant *personalityFor(Function &F) {
  for (Function &Each : *F.getParent())
    if (Each.hasPersonalityFn()) return Each.getPersonalityFn();
  auto *Type = FunctionType::get(Type::getInt32Ty(F.getContext()), true);
  return cast<Constant>(
      F.getParent()->getOrInsertFunction("__gcc_personality_v0", Type).getCallee());
}

// Whether the call is under a promise that its callee does not check by itself.
bool isPromised(const CallBase &Call) {
  const Function *Callee = Call.getCalledFunction();
  return !(Callee && !Callee->isDeclaration() && Callee->doesNotThrow()) &&
         (Call.doesNotThrow() || (isa<CallInst>(Call) && Call.getFunction()->doesNotThrow()));
}

Constant *promiseOf(Sites &Table, CallBase &Call) {
  Builder B(&Call);
  bool Own = Call.doesNotThrow();
  Table.about(Own ? cast<Value>(Call) : *Call.getFunction());
  return Table.promise(B, EFFECTS,
                       Own ? "an exception leaves a call that is nounwind"
                           : "an exception leaves a function that is nounwind",
                       "nounwind");
}

// An `invoke` has a pad already, which must learn where it was reached from.
void checkPad(Sites &Table, Builder &B, LandingPadInst &Pad) {
  SmallVector<InvokeInst *> From;
  for (BasicBlock *Before : predecessors(Pad.getParent()))
    From.push_back(cast<InvokeInst>(Before->getTerminator()));
  if (none_of(From, [](InvokeInst *Call) { return isPromised(*Call); })) return;
  B.SetInsertPoint(&Pad);
  PHINode *Which = B.CreatePHI(B.getPtrTy(), From.size());
  for (InvokeInst *Call : From)
    Which->addIncoming(isPromised(*Call) ? promiseOf(Table, *Call)
                                         : ConstantPointerNull::get(B.getPtrTy()),
                       Call->getParent());
  moveBehind(B, Pad);
  Table.hook(B, "__irsan_unwound", {Which, B.CreateExtractValue(&Pad, 0)}, Touches::Anything);
}

} // namespace

void checkUnwinding(Sites &Table, Survey &S) {
  Builder B(S.F.getContext());
  Type *Exception = StructType::get(B.getPtrTy(), B.getInt32Ty());
  SmallVector<CallInst *> Promised;
  for (Instruction *I : S.Instructions) {
    if (isa<LandingPadInst>(I) && I->getType() != Exception) return;
    if (auto *Pad = dyn_cast<LandingPadInst>(I)) checkPad(Table, B, *Pad);
    if (!isa<ResumeInst>(I) || !S.F.doesNotThrow()) continue;
    B.SetInsertPoint(I);
    Table.about(S.F);
    Table.hook(
        B, "__irsan_unwound",
        {Table.promise(B, EFFECTS, "an exception leaves a function that is nounwind", "nounwind"),
         B.CreateExtractValue(I->getOperand(0), 0)},
        Touches::Anything);
  }
  for (CallBase *Call : S.Calls)
    if (isa<CallInst>(Call) && isPromised(*Call) && !endsItsCaller(*Call) &&
        !Call->hasFnAttr(Attribute::ReturnsTwice))
      Promised.push_back(cast<CallInst>(Call));
  if (Promised.empty()) return;
  if (!S.F.hasPersonalityFn()) S.F.setPersonalityFn(personalityFor(S.F));
  if (!is_contained({EHPersonality::GNU_C, EHPersonality::GNU_CXX, EHPersonality::Rust},
                    classifyEHPersonality(S.F.getPersonalityFn())))
    return;
  BasicBlock *Pad = BasicBlock::Create(S.F.getContext(), "", &S.F);
  moveToStart(B, S.F);
  B.SetInsertPoint(Pad);
  PHINode *Which = B.CreatePHI(B.getPtrTy(), Promised.size());
  LandingPadInst *Landed = B.CreateLandingPad(Exception, 0);
  Landed->setCleanup(true);
  Table.hook(B, "__irsan_unwound", {Which, B.CreateExtractValue(Landed, 0)}, Touches::Anything);
  B.CreateResume(Landed);
  for (CallInst *Call : Promised) {
    Which->addIncoming(promiseOf(Table, *Call), Call->getParent());
    changeToInvokeAndSplitBasicBlock(Call, Pad);
  }
}

} // namespace sanmatrix
