// Describes where a promise stands, without the names and numbers that vary between programs.
// Fingerprints are made of these words, so they must stay as they are.
#include "irsan.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IntrinsicInst.h"

namespace sanmatrix {
namespace {

std::string targetOf(const Value *Address) {
  const Value *Object = getUnderlyingObject(Address);
  return isa<AllocaInst>(Object) ? "a local" : isa<GlobalValue>(Object) ? "a global" : "";
}

const Value *accessedBy(const Instruction &I) {
  return isa<AtomicRMWInst, AtomicCmpXchgInst>(I) ? I.getOperand(0)
                                                  : getLoadStorePointerOperand(&I);
}

} // namespace

const Function *declaredCallee(const Value &Subject) {
  const auto *Call = dyn_cast<CallBase>(&Subject);
  const auto *Callee =
      Call ? dyn_cast<Function>(Call->getCalledOperand()->stripPointerCasts()) : nullptr;
  return Callee && Callee->isDeclaration() && !Callee->isIntrinsic() ? Callee : nullptr;
}

std::string shapeOf(const Value &Subject, bool WithAlignment) {
  const auto *I = dyn_cast<Instruction>(&Subject);
  if (!I) return "a definition";
  if (const Function *Callee = declaredCallee(Subject)) {
    std::string Name;
    raw_string_ostream Out(Name);
    printEscapedString(Callee->getName(), Out);
    return "a call of " + Name;
  }
  if (const auto *Call = dyn_cast<CallBase>(I)) {
    if (Call->getIntrinsicID()) return Intrinsic::getBaseName(Call->getIntrinsicID()).str();
    return Call->isIndirectCall() ? "an indirect call" : "a call";
  }
  if (const Value *Address = accessedBy(*I)) {
    if (std::string Target = targetOf(Address); !Target.empty()) return "an access to " + Target;
    if (!WithAlignment || !isa<LoadInst, StoreInst>(I)) return "an access";
    const auto *Step = dyn_cast<GEPOperator>(Address);
    bool InBytes = Step && Step->getSourceElementType()->isIntegerTy(8);
    const auto *Load = dyn_cast<LoadInst>(I);
    Align Claimed = Load ? Load->getAlign() : cast<StoreInst>(I)->getAlign();
    return "an access with align " + utostr(Claimed.value()) + (InBytes ? " at a byte offset" : "");
  }
  std::string Target = isa<GetElementPtrInst>(I) ? targetOf(I) : "";
  return I->getOpcodeName() + (Target.empty() ? "" : " into " + Target);
}

} // namespace sanmatrix
