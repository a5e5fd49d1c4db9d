// What may be assumed of the variables that only their own module can name.
#include "proofs.h"
#include "llvm/IR/Operator.h"

namespace sanmatrix {
namespace {

// Whether any use of an address, or of one into the same object, is such that `Holds`.
bool anyUse(const Value &Address, function_ref<bool(const Use &)> Holds) {
  return any_of(Address.uses(), [&](const Use &U) {
    return isa<GEPOperator>(U.getUser()) ? anyUse(*U.getUser(), Holds) : Holds(U);
  });
}

bool isStoredTo(const Use &U) { return isa<StoreInst>(U.getUser()) && U.getOperandNo() == 1; }

bool holdsPointers(Type *T) { return T->isPointerTy() || any_of(T->subtypes(), holdsPointers); }

bool isPartlyUndefined(const Value *Content) {
  const auto *Whole = dyn_cast<ConstantAggregate>(Content);
  return isa<UndefValue>(Content) || (Whole && any_of(Whole->operand_values(), isPartlyUndefined));
}

} // namespace

bool isNeverWritten(const GlobalVariable &Variable) {
  return Variable.hasLocalLinkage() && Variable.hasDefinitiveInitializer() &&
         !anyUse(Variable, [](const Use &U) {
           const auto *Load = dyn_cast<LoadInst>(U.getUser());
           return !Load || !Load->isSimple();
         });
}

StringMap<unsigned> keptVariables(const Module &Source, const Module &Target) {
  StringMap<unsigned> Kept;
  for (const GlobalVariable &New : Target.globals()) {
    const GlobalVariable *Old = Source.getNamedGlobal(New.getName());
    if (!Old || !Old->hasLocalLinkage() || !New.hasLocalLinkage() || Old->isConstant() ||
        New.isConstant() || isPartlyUndefined(Old->getInitializer()) ||
        printed(*Old->getInitializer()) != printed(*New.getInitializer()))
      continue;
    // If nothing reads it, LLVM may drop some stores and keep the others for leak checkers.
    if (holdsPointers(New.getValueType()) &&
        !anyUse(New, [](const Use &U) { return !isStoredTo(U); }))
      continue;
    bool Escapes = any_of(New.uses(), [](const Use &U) {
      return isa<ICmpInst, StoreInst>(U.getUser()) && !isStoredTo(U);
    });
    Kept[New.getName()] = INTERNAL | (Escapes ? 0 : NOT_POINTED_TO);
  }
  return Kept;
}

} // namespace sanmatrix
