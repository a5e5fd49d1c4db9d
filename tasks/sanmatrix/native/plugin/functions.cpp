// Compares the functions of two modules, for blame and for reduction.
#include "passes.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"

namespace sanmatrix {
namespace {

// Without what is printed as a number, since a change anywhere in the module shifts those.
std::string plainText(Function &F) {
  F.clearMetadata();
  F.setAttributes(F.getAttributes().removeFnAttributes(F.getContext()));
  for (Instruction &I : instructions(F)) {
    I.dropUnknownNonDebugMetadata({});
    if (auto *Call = dyn_cast<CallBase>(&I))
      Call->setAttributes(Call->getAttributes().removeFnAttributes(F.getContext()));
  }
  std::string Printed;
  raw_string_ostream(Printed) << F;
  return Printed;
}

} // namespace

json::Array changedFunctions(Module &Before, Module &After) {
  StripDebugInfo(Before);
  StripDebugInfo(After);
  json::Array Names;
  for (Function &F : Before) {
    Function *Later = After.getFunction(F.getName());
    if (!F.isDeclaration() && (!Later || plainText(*Later) != plainText(F)))
      Names.push_back(textOf(F.getName()));
  }
  return Names;
}

void refill(Module &M, const Module &Original) {
  for (Function &F : M) {
    const Function *Earlier = Original.getFunction(F.getName());
    if (!F.isDeclaration() || !Earlier || Earlier->isDeclaration()) continue;
    IRBuilder<> Body(BasicBlock::Create(M.getContext(), "", &F));
    Type *Result = F.getReturnType();
    if (Result->isVoidTy())
      Body.CreateRetVoid();
    else
      Body.CreateRet(Constant::getNullValue(Result));
  }
}

} // namespace sanmatrix
