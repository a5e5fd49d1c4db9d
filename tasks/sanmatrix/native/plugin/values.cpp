// An undefined value that reaches `noundef` or a branch, of the family Values. Such a value comes
// from a literal `undef` or `poison`, from a variable that nothing wrote, or from padding.
#include "irsan.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

namespace sanmatrix {
namespace {

constexpr uint64_t PADDED_BYTES = 4;
constexpr size_t MOST_PADDING = 16;

// Adds the offset of each whole word that no member of the type covers.
void findPadding(const DataLayout &Layout, Type *T, uint64_t Start, uint64_t &End,
                 SmallVectorImpl<uint64_t> &Found) {
  if (auto *Struct = dyn_cast<StructType>(T)) {
    for (auto [At, Member] : enumerate(Struct->elements()))
      findPadding(Layout, Member, Start + Layout.getStructLayout(Struct)->getElementOffset(At), End,
                  Found);
  } else if (T->isArrayTy() && T->getArrayElementType()->isAggregateType()) {
    Type *Element = T->getArrayElementType();
    for (uint64_t At = 0; At < std::min<uint64_t>(T->getArrayNumElements(), MOST_PADDING); At++)
      findPadding(Layout, Element, Start + At * Layout.getTypeAllocSize(Element), End, Found);
    if (T->getArrayNumElements() > MOST_PADDING) End = Start + Layout.getTypeStoreSize(T);
  } else {
    for (uint64_t At = alignTo(End, PADDED_BYTES); At + PADDED_BYTES <= Start; At += PADDED_BYTES)
      if (Found.size() < MOST_PADDING) Found.push_back(At);
    End = Start + Layout.getTypeStoreSize(T);
  }
}

// LLVM stores a constant with its padding, and programs that compare the bytes rely on that.
SmallVector<uint64_t> paddingOf(const Instruction &I) {
  const auto *Store = dyn_cast<StoreInst>(&I);
  Type *T = Store ? Store->getValueOperand()->getType() : nullptr;
  if (!T || !T->isAggregateType() || T->isScalableTy() || Store->isVolatile() ||
      isa<Constant>(Store->getValueOperand()) || !isPlainPointer(Store->getPointerOperand()))
    return {};
  const DataLayout &Layout = I.getDataLayout();
  SmallVector<uint64_t> Found;
  uint64_t End = 0;
  findPadding(Layout, T, 0, End, Found);
  findPadding(Layout, Type::getInt8Ty(I.getContext()), Layout.getTypeStoreSize(T), End, Found);
  return Found;
}

// The operands that leave no bit of its result defined, if they have none themselves.
SmallVector<Value *, 2> passedOnBy(Instruction &I) {
  auto *Compare = dyn_cast<ICmpInst>(&I);
  bool Mixes = is_contained({Instruction::Add, Instruction::Sub, Instruction::Xor}, I.getOpcode());
  if (I.getType()->isVectorTy()) return {};
  if (auto *Field = dyn_cast<ExtractValueInst>(&I); Field && !I.getType()->isAggregateType())
    if (Value *Put = FindInsertedValue(Field->getAggregateOperand(), Field->getIndices()))
      return {Put};
  if (Mixes || isa<PHINode, SelectInst, TruncInst, BitCastInst>(I) ||
      (Compare && !Compare->isUnsigned()))
    return SmallVector<Value *, 2>(drop_begin(I.operand_values(), isa<SelectInst>(I)));
  return {};
}

// Whether the callee of a call that promises a defined result does not check that by itself.
bool promisesForItsCallee(CallBase &Call) {
  Function *Callee = Call.getCalledFunction();
  return Call.hasRetAttr(Attribute::NoUndef) && !endsItsCaller(Call) &&
         isPlainPointer(Call.getCalledOperand()) &&
         !(Callee && !Callee->isDeclaration() && Callee->hasRetAttribute(Attribute::NoUndef));
}

Value *lastUndefinedResult(Builder &B) { return threadLocal(B, "__irsan_undefined_from"); }

// At run time, a value's *origin* is null if it is defined, and else the site that says why not.
class Origins {
public:
  Origins(Sites &Table, Survey &S) : Table(Table), S(S) {
    for (Instruction *I : S.Instructions) {
      bool OfALiteral = any_of(passedOnBy(*I), IsaPred<UndefValue>);
      if (OfALiteral || S.Unwritten.contains(I) || mayLoadPadding(*I)) suspect(I);
      if (isa<StoreInst>(I) && isa<UndefValue>(I->getOperand(0))) suspectLoads(I->getOperand(1));
    }
  }

  Value *of(Value *V) {
    if (isa<UndefValue>(V) && !V->getType()->isEmptyTy())
      return Table.placeless("it is a literal undef or poison", "a literal");
    if (!Suspects.contains(V)) return none();
    if (Value *Known = Found.lookup(V)) return Known;
    Builder B(cast<Instruction>(V));
    if (auto *Phi = dyn_cast<PHINode>(V)) {
      PHINode *Own = B.CreatePHI(B.getPtrTy(), Phi->getNumIncomingValues());
      Found[V] = Own;
      Waiting.emplace_back(Phi, Own);
      return Own;
    }
    Value *Made =
        isa<LoadInst>(V) ? ofLoad(B, *cast<LoadInst>(V)) : ofOperands(cast<Instruction>(V));
    return Found[V] = Made;
  }

  // Gives each phi and each variable's shadow its values. They may bring in more of either.
  void finish() {
    while (!Waiting.empty()) {
      auto [Own, Shadow] = Waiting.pop_back_val();
      if (auto *Phi = dyn_cast<PHINode>(Own)) {
        for (unsigned At = 0; At < Phi->getNumIncomingValues(); At++) {
          // This may split the block that the value comes from.
          Value *Origin = of(Phi->getIncomingValue(At));
          cast<PHINode>(Shadow)->addIncoming(Origin, Phi->getIncomingBlock(At));
        }
        continue;
      }
      Builder B(S.F.getContext());
      Constant *Never = Table.placeless("it is read from a local that nothing wrote", "a local");
      moveToStart(B, S.F);
      quiet(B.CreateStore(Never, Shadow));
      for (User *Each : SmallVector<User *>(Own->users())) {
        if (isa<LoadInst>(Each)) continue;
        Value *Origin = isa<StoreInst>(Each) ? of(Each->getOperand(0)) : Never;
        B.SetInsertPoint(cast<Instruction>(Each));
        quiet(B.CreateStore(Origin, Shadow));
      }
    }
  }

private:
  Sites &Table;
  Survey &S;
  SmallPtrSet<Value *, 16> Suspects;
  // The origin of each value, and the shadow of each variable.
  DenseMap<Value *, Value *> Found;
  SmallVector<std::pair<Instruction *, Instruction *>> Waiting;

  Constant *none() const { return ConstantPointerNull::get(PointerType::get(S.F.getContext(), 0)); }

  bool mayLoadPadding(Instruction &I) const {
    return S.MayHavePadding && isa<LoadInst>(I) && isPlainPointer(I.getOperand(0)) &&
           !S.Variables.contains(I.getOperand(0)) &&
           (I.getType()->isIntegerTy(32) || I.getType()->isIntegerTy(64) || isPlainPointer(&I));
  }

  void suspectLoads(Value *Address) {
    if (S.Variables.contains(Address) && Suspects.insert(Address).second)
      for (User *Each : Address->users())
        if (isa<LoadInst>(Each)) suspect(cast<Instruction>(Each));
  }

  void suspect(Instruction *Source) {
    SmallVector<Instruction *> Left{Source};
    SmallVector<Value *> Holding;
    while (!Left.empty()) {
      Instruction *I = Left.pop_back_val();
      if (I->getType()->isEmptyTy() || !S.Reachable.contains(I) || !Suspects.insert(I).second)
        continue;
      for (User *Each : I->users()) {
        auto *Next = cast<Instruction>(Each);
        if (is_contained(passedOnBy(*Next), I)) Left.push_back(Next);
        if (isa<StoreInst>(Next) && Next->getOperand(0) == I)
          Holding.push_back(Next->getOperand(1));
      }
    }
    for (Value *Address : Holding) suspectLoads(Address);
  }

  Value *ofOperands(Instruction *I) {
    SmallVector<Value *> Each;
    for (Value *Operand : passedOnBy(*I)) Each.push_back(of(Operand));
    Builder B(I);
    if (isa<SelectInst>(I))
      return B.CreateSelect(B.CreateFreeze(I->getOperand(0)), Each[0], Each[1]);
    if (Each.size() == 1 || Each[1] == none()) return Each[0];
    return B.CreateSelect(B.CreateIsNull(Each[0]), Each[1], Each[0]);
  }

  Value *ofLoad(Builder &B, LoadInst &Load) {
    Value *Address = Load.getPointerOperand();
    if (S.Variables.contains(Address)) {
      Value *&Shadow = Found[Address];
      if (!Shadow) {
        Shadow =
            Builder(&S.F.getEntryBlock(), S.F.getEntryBlock().begin()).CreateAlloca(B.getPtrTy());
        Waiting.emplace_back(cast<Instruction>(Address), cast<Instruction>(Shadow));
      }
      return quiet(B.CreateLoad(B.getPtrTy(), Shadow));
    }
    moveBehind(B, Load);
    Value *Bits = &Load;
    if (Load.getType()->isPointerTy()) Bits = B.CreatePtrToInt(flattened(B, Bits), B.getInt64Ty());
    APInt Pattern = APInt::getSplat(Bits->getType()->getIntegerBitWidth(), APInt(32, PADDING));
    Value *Looks = B.CreateFreeze(B.CreateICmpEQ(Bits, B.getInt(Pattern)));
    BasicBlock *Before = B.GetInsertBlock();
    Instruction *Store = nullptr;
    Sites::onlyIf(B, Looks, [&] {
      Store = Table.hook(B, "__irsan_padded_by", {Address}, Touches::Nothing, B.getPtrTy());
    });
    PHINode *Origin = B.CreatePHI(B.getPtrTy(), 2);
    Origin->addIncoming(none(), Before);
    Origin->addIncoming(Store, Store->getParent());
    return Origin;
  }
};

// The reference lets such a store put anything into the padding.
void fillPadding(Sites &Table, Survey &S, Builder &B) {
  for (Instruction *I : S.Instructions) {
    SmallVector<uint64_t> Words = paddingOf(*I);
    if (Words.empty() || S.Variables.contains(I->getOperand(1))) continue;
    moveBehind(B, *I);
    Constant *Site = Table.site(B, "it is the padding of an aggregate that was stored");
    for (uint64_t Offset : Words) {
      Value *Word = B.CreatePtrAdd(flattened(B, I->getOperand(1)), B.getInt64(Offset));
      quiet(B.CreateAlignedStore(B.getInt32(PADDING), Word, Align(1)));
      Table.hook(B, "__irsan_pad", {Site, Word});
    }
  }
}

} // namespace

bool storesPadding(Module &M) {
  return any_of(M, [](Function &F) {
    return any_of(instructions(F), [](Instruction &I) { return !paddingOf(I).empty(); });
  });
}

void checkValues(Sites &Table, Survey &S) {
  Builder B(S.F.getContext());
  Origins Followed(Table, S);
  SmallVector<std::pair<Instruction *, unsigned>> Frozen;
  // It emits the check before `Next`, at the place of `At`.
  auto Report = [&](Value *Origin, Instruction &At, Instruction *Next, const Twine &Use) {
    if (isa<ConstantPointerNull>(Origin)) return false;
    B.SetInsertPoint(Next);
    B.SetCurrentDebugLocation(At.getDebugLoc());
    Table.about(At);
    Constant *Promise =
        Table.promise(B, VALUES, ("an undefined value reaches " + Use).str(), "noundef", true);
    Sites::onlyIf(B, B.CreateIsNotNull(Origin), [&] { Table.broken(B, Promise, Origin); });
    return true;
  };
  auto Check = [&](Instruction *I, unsigned At, const Twine &Use) {
    if (Report(Followed.of(I->getOperand(At)), *I, I, Use)) Frozen.emplace_back(I, At);
  };
  for (CallBase *Call : S.Calls) {
    for (unsigned At = 0; At < Call->arg_size(); At++)
      if (Call->paramHasAttr(At, Attribute::NoUndef))
        Check(Call, At, "argument " + Twine(At + 1) + ", which is declared noundef");
    if (!promisesForItsCallee(*Call)) continue;
    moveBehind(B, *Call);
    Value *From = quiet(B.CreateLoad(B.getPtrTy(), lastUndefinedResult(B), true));
    Value *Origin = B.CreateSelect(B.CreateICmpEQ(From, Table.identity(Call->getCalledOperand())),
                                   Table.placeless("its callee returns one", "a result"),
                                   ConstantPointerNull::get(B.getPtrTy()));
    Report(Origin, *Call, &*B.GetInsertPoint(), "the result, which is declared noundef");
  }
  SmallVector<std::pair<Instruction *, Value *>> Results;
  for (Instruction *I : S.Instructions) {
    auto *Last = dyn_cast_or_null<CallBase>(I->getPrevNode());
    if (isa<ReturnInst>(I) && I->getNumOperands() && S.F.hasRetAttribute(Attribute::NoUndef))
      Check(I, 0, "the result, which is declared noundef");
    else if (isa<ReturnInst>(I) && I->getNumOperands())
      Results.emplace_back(Last && endsItsCaller(*Last) ? Last : I, Followed.of(I->getOperand(0)));
    if (isa<SwitchInst>(I) || (isa<BranchInst>(I) && cast<BranchInst>(I)->isConditional()))
      Check(I, 0, "a branch");
    if (isa<LoadInst>(I) && I->hasMetadata(LLVMContext::MD_noundef)) {
      Value *Origin = Followed.of(I);
      bool IsBehind = isa<PHINode>(Origin);
      Instruction *Next = IsBehind ? cast<Instruction>(Origin)->getNextNode() : I->getNextNode();
      if (Report(Origin, *I, Next, "a load with !noundef"))
        I->setMetadata(LLVMContext::MD_noundef, nullptr);
    }
  }
  // A call may promise what the function itself does not.
  if (any_of(Results, [](auto &Each) { return !isa<ConstantPointerNull>(Each.second); }) &&
      !S.F.hasAvailableExternallyLinkage() && !S.F.getAddressSpace())
    for (auto [Before, Origin] : Results) {
      B.SetInsertPoint(Before);
      Value *Null = ConstantPointerNull::get(B.getPtrTy());
      Value *Undefined = isa<ReturnInst>(Before) ? B.CreateIsNotNull(Origin) : B.getFalse();
      Value *From = B.CreateSelect(Undefined, Table.identity(&S.F), Null);
      quiet(B.CreateStore(From, lastUndefinedResult(B), true));
    }
  Followed.finish();
  // The optimiser would remove the code that has the check.
  for (auto [I, At] : Frozen) I->setOperand(At, Builder(I).CreateFreeze(I->getOperand(At)));
  fillPadding(Table, S, B);
}

} // namespace sanmatrix
