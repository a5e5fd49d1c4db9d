// alive-tv sees one function at a time. So where only one side calls a function of the module,
// that side gets the callee's body in place of the call, which keeps its meaning.
#include "proofs.h"
#include "llvm/Analysis/InlineCost.h"
#include "llvm/Transforms/Utils/Cloning.h"

namespace sanmatrix {
namespace {

constexpr size_t MOST_INLINED = 4000;

// The calls in `F` of functions that `Other` does not call, and whose bodies are certain.
SmallVector<CallBase *> unshared(Function &F, Function &Other) {
  Names Shared;
  for (Instruction &I : instructions(Other))
    if (auto *Call = dyn_cast<CallBase>(&I))
      Shared.insert(Call->getCalledOperand()->getName().str());
  SmallVector<CallBase *> Found;
  for (Instruction &I : instructions(F))
    if (auto *Call = dyn_cast<CallBase>(&I))
      if (Function *Callee = Call->getCalledFunction();
          Callee && Callee != &F && !Callee->isDeclaration() && !Callee->isInterposable() &&
          Callee->getCallingConv() == Call->getCallingConv() &&
          !Shared.count(Callee->getName().str()) && isInlineViable(*Callee).isSuccess())
        Found.push_back(Call);
  return Found;
}

void addWords(AttributeList List, Names &Words) {
  for (unsigned Index : List.indexes())
    for (Attribute Each : List.getAttributes(Index))
      Words.insert(std::to_string(Index) + Each.getAsString());
}

// The attributes of a call and its callee, which inlining loses.
Names wordsOf(CallBase &Call) {
  Names Words;
  addWords(Call.getAttributes(), Words);
  addWords(Call.getCalledFunction()->getAttributes(), Words);
  return Words;
}

// Whether its function does nothing but hand its arguments to it, and return the result.
bool isAllOfAThunk(CallBase &Call) {
  Function &F = *Call.getFunction();
  auto *Return = dyn_cast_or_null<ReturnInst>(Call.getNextNode());
  return F.getInstructionCount() == 2 && Return &&
         (Call.getType()->isVoidTy() || Return->getReturnValue() == &Call) &&
         equal(F.args(), Call.args(), [](Argument &Own, Use &Given) { return Given == &Own; });
}

// A pass may have relied on it before the call went.
void keepNoUndef(CallBase &Call) {
  IRBuilder<> B(&Call);
  for (unsigned At = 0; At < Call.arg_size(); At++)
    if (Value *Given = Call.getArgOperand(At); Call.paramHasAttr(At, Attribute::NoUndef) &&
                                               !isa<Constant, AllocaInst>(Given) &&
                                               !Given->getType()->isAggregateType())
      B.CreateAssumption(B.getTrue(), OperandBundleDef("noundef", std::vector<Value *>{Given}));
}

} // namespace

std::unique_ptr<Module> withCallees(GlobalValue &F) {
  size_t Size = 0;
  return cut(
      F, [&](const Function &Each) { return (Size += Each.getInstructionCount()) < MOST_INLINED; });
}

json::Value inlineUnshared(Function &Source, Function &Target, bool Whole) {
  Names Inlined, Said;
  bool Changed = true;
  auto Inline = [&](CallBase &Call) {
    std::string Name = textOf(Call.getCalledFunction()->getName());
    InlineFunctionInfo Facts;
    if (Call.getFunction()->getInstructionCount() < MOST_INLINED &&
        InlineFunction(Call, Facts).isSuccess())
      Inlined.insert(Name), Changed = true;
  };
  for (int Round = 0; Round < 8 && std::exchange(Changed, false); Round++) {
    for (CallBase *Call : unshared(Source, Target)) {
      Said.merge(wordsOf(*Call));
      if (Whole) keepNoUndef(*Call);
      Inline(*Call);
    }
    if (Changed) continue;
    // The target may not lose an attribute that could be false.
    for (CallBase *Call : unshared(Target, Source)) {
      Names Allowed = Said, Lost = wordsOf(*Call);
      if (isAllOfAThunk(*Call)) addWords(Target.getAttributes(), Allowed);
      if (std::includes(Allowed.begin(), Allowed.end(), Lost.begin(), Lost.end())) Inline(*Call);
    }
  }
  if (Inlined.empty()) return nullptr;
  return json::Object{
      {"sides", json::Array{printed(*cut(Source, false)), printed(*cut(Target, false))}},
      {"callees", json::Array(Inlined)}};
}

} // namespace sanmatrix
