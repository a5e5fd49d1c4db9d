// A literal `undef` or `poison` that reaches `noundef` or a branch, of the family Values.
#include "irsan.h"

namespace sanmatrix {
namespace {

// Only copies are followed, since an operation may make a defined value of `undef`.
class Literals {
public:
  // True where the value is a literal, at run time.
  Value *flagOf(Value *V) {
    LLVMContext &Context = V->getContext();
    if (isa<UndefValue>(V) || !mayBeOne(V))
      return ConstantInt::getBool(Context, isa<UndefValue>(V));
    if (Value *Known = Flags.lookup(V)) return Known;
    Builder B(cast<Instruction>(V));
    if (auto *Phi = dyn_cast<PHINode>(V)) {
      PHINode *Flag = B.CreatePHI(B.getInt1Ty(), Phi->getNumIncomingValues());
      Flags[V] = Flag;
      for (unsigned At = 0; At < Phi->getNumIncomingValues(); At++)
        Flag->addIncoming(flagOf(Phi->getIncomingValue(At)), Phi->getIncomingBlock(At));
      return Flag;
    }
    auto *Choice = cast<SelectInst>(V);
    Value *IfSo = flagOf(Choice->getTrueValue()), *IfNot = flagOf(Choice->getFalseValue());
    return Flags[V] = B.CreateSelect(B.CreateFreeze(Choice->getCondition()), IfSo, IfNot);
  }

private:
  DenseMap<Value *, Value *> Flags;

  static bool mayBeOne(Value *V) {
    SmallSetVector<Value *, 8> Seen;
    Seen.insert(V);
    for (size_t At = 0; At < Seen.size() && At < 64 && !V->getType()->isVectorTy(); At++) {
      if (isa<UndefValue>(Seen[At])) return true;
      if (auto *Copy = dyn_cast<User>(Seen[At]); isa<PHINode, SelectInst>(Seen[At]))
        for (Value *Each : drop_begin(Copy->operand_values(), isa<SelectInst>(Copy)))
          Seen.insert(Each);
    }
    return false;
  }
};

} // namespace

void checkLiterals(Sites &Table, Survey &S) {
  Builder B(S.F.getContext());
  Literals Followed;
  auto Check = [&](Instruction *I, unsigned At, const Twine &Use) {
    Value *V = I->getOperand(At);
    if (V->getType()->isEmptyTy()) return;
    Hazard Literal{VALUES, Followed.flagOf(V), ("a literal undef or poison reaches " + Use).str()};
    B.SetInsertPoint(I);
    Table.report(B, Literal);
    if (Table.wants(Literal)) I->setOperand(At, B.CreateFreeze(V));
  };
  for (CallBase *Call : S.Calls)
    for (unsigned At = 0; At < Call->arg_size(); At++)
      if (Call->paramHasAttr(At, Attribute::NoUndef))
        Check(Call, At, "argument " + Twine(At + 1) + ", which is declared noundef");
  for (Instruction *I : S.Instructions) {
    if (isa<ReturnInst>(I) && I->getNumOperands() && S.F.hasRetAttribute(Attribute::NoUndef))
      Check(I, 0, "the result, which is declared noundef");
    if (isa<SwitchInst>(I) || (isa<BranchInst>(I) && cast<BranchInst>(I)->isConditional()))
      Check(I, 0, "a branch");
  }
}

} // namespace sanmatrix
