// Follows poison from where it arises to where it is used.
//
// A value that may be poison has a shadow of the same shape, with an i64 for each scalar: 0 if
// that is sound, QUIET if it comes from a literal `poison`, or else the site that made it poison.
#include "irsan.h"
#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/CFG.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include <map>

namespace sanmatrix {
namespace {

// The unused lanes of a vector hold anything, and must not be reported when that overflows.
constexpr uint64_t QUIET = 1;
constexpr uint64_t LONGEST_ARRAY = 64;

// What goes into a long array is not followed.
bool isLong(Type *T) { return T->isArrayTy() && T->getArrayNumElements() > LONGEST_ARRAY; }

bool passesALongArray(Type *T, ArrayRef<unsigned> Path) {
  for (; !Path.empty() && !isLong(T); Path = Path.drop_front())
    T = ExtractValueInst::getIndexedType(T, Path.front());
  return !Path.empty();
}

Type *shadowType(Type *T) {
  Type *Word = Type::getInt64Ty(T->getContext());
  if (isa<FixedVectorType>(T)) return T->getWithNewType(Word);
  if (isLong(T)) return StructType::get(T->getContext());
  if (T->isArrayTy())
    return ArrayType::get(shadowType(T->getArrayElementType()), T->getArrayNumElements());
  if (!T->isStructTy()) return Word;
  return StructType::get(T->getContext(),
                         SmallVector<Type *>(map_range(T->subtypes(), shadowType)));
}

bool hasShadow(Type *T) {
  return T->isSized() && !T->isScalableTy() && all_of(T->subtypes(), hasShadow);
}

bool isClean(Value *Shadow) {
  return isa<Constant>(Shadow) && cast<Constant>(Shadow)->isNullValue();
}

unsigned partsOf(Type *T) {
  return T->isArrayTy() ? T->getArrayNumElements() : T->getNumContainedTypes();
}

// The shadow of a value of which any part is poison where one of the two says so.
Value *either(Builder &B, Value *L, Value *R) {
  if (isClean(L) || isClean(R)) return isClean(L) ? R : L;
  if (!L->getType()->isAggregateType()) return B.CreateBinaryIntrinsic(Intrinsic::umax, L, R);
  for (unsigned At = 0; At < partsOf(L->getType()); At++)
    L = B.CreateInsertValue(L, either(B, B.CreateExtractValue(L, At), B.CreateExtractValue(R, At)),
                            At);
  return L;
}

// The shadow in another shape: lane by lane where the lanes agree, and otherwise all for one.
Value *reshaped(Builder &B, Value *Shadow, Type *To) {
  Type *From = Shadow->getType();
  if (From == To) return Shadow;
  Value *Result = Constant::getNullValue(To);
  if (isClean(Shadow)) return Result;
  if (To->isAggregateType()) {
    for (unsigned At = 0; At < partsOf(To); At++)
      Result = B.CreateInsertValue(
          Result, reshaped(B, Shadow, ExtractValueInst::getIndexedType(To, At)), At);
  } else if (From->isAggregateType()) {
    for (unsigned At = 0; At < partsOf(From); At++)
      Result = either(B, Result, reshaped(B, B.CreateExtractValue(Shadow, At), To));
  } else {
    Result = From->isVectorTy() ? B.CreateIntMaxReduce(Shadow) : Shadow;
    if (auto *Lanes = dyn_cast<FixedVectorType>(To))
      Result = B.CreateVectorSplat(Lanes->getNumElements(), Result);
  }
  return Result;
}

// Each lane of the result has the poison of those that its bits come from.
Value *recast(Builder &B, Value *Shadow, FixedVectorType *To) {
  unsigned Old = cast<FixedVectorType>(Shadow->getType())->getNumElements(),
           New = To->getNumElements();
  Value *Result = Constant::getNullValue(To);
  for (unsigned Step = 0; Step <= Old / New + 1; Step++) {
    SmallVector<int> Lanes;
    for (unsigned At = 0; At < New; At++)
      Lanes.push_back(
          static_cast<int>(std::min(At * Old / New + Step, ((At + 1) * Old - 1) / New)));
    Result = either(B, Result, B.CreateShuffleVector(Shadow, Lanes));
  }
  return Result;
}

// Whether it is known which lanes of its result an intrinsic's operands reach.
bool hasKnownLanes(const IntrinsicInst &Call) {
  return isTriviallyVectorizable(Call.getIntrinsicID()) || isa<WithOverflowInst>(Call) ||
         Intrinsic::getBaseName(Call.getIntrinsicID()).starts_with("llvm.vector.reduce.") ||
         none_of(Call.args(), [](Value *V) { return V->getType()->isVectorTy(); });
}

// Whether it only computes a value, so that poison passes through it.
bool passesOn(const Instruction &I) {
  if (const auto *Call = dyn_cast<IntrinsicInst>(&I))
    return isTriviallyVectorizable(Call->getIntrinsicID()) ||
           (Call->doesNotAccessMemory() && !Call->mayHaveSideEffects() && !I.getType()->isVoidTy());
  return isa<BinaryOperator, UnaryOperator, CastInst, CmpInst, GetElementPtrInst, SelectInst,
             PHINode, ExtractElementInst, InsertElementInst, ShuffleVectorInst, ExtractValueInst,
             InsertValueInst>(I);
}

class Instrumenter {
public:
  Instrumenter(Sites &Table, Function &F) : Table(Table), F(F), B(F.getContext()) {}

  void run() {
    Instruction *Start = hoistLocals();
    for (Instruction &I : make_early_inc_range(instructions(F)))
      if (isa<InvokeInst>(I) && Promises(I).any()) moveBehind(B, I);
    SmallVector<Instruction *, 0> Own;
    for (BasicBlock *Block : ReversePostOrderTraversal<Function *>(&F))
      append_range(Own, make_pointer_range(*Block));
    for (Instruction *I : Own)
      if (auto *Local = dyn_cast<AllocaInst>(I)) findSlots(*Local);
    for (Instruction *I : Own)
      if (isSource(*I)) suspect(I);
    checkParameters(*Start);
    for (Instruction *I : Own) visit(*I);
    for (auto [Phi, Shadow] : Phis)
      for (unsigned At = 0; At < Phi->getNumIncomingValues(); At++)
        Shadow->addIncoming(shadowOf(Phi->getIncomingValue(At)), Phi->getIncomingBlock(At));
    checkResults(Table, B, F);
    Start->eraseFromParent();
    // The optimiser would take each for true, and remove the checks that follow.
    for (Instruction *I : Own)
      if (isa<AssumeInst>(I)) I->eraseFromParent();
  }

private:
  // A part of a local that is only ever loaded and stored whole, and whose address goes nowhere.
  struct Slot {
    SmallVector<Instruction *> Accesses;
    AllocaInst *Shadow = nullptr;
  };

  Sites &Table;
  Function &F;
  Builder B;
  std::map<std::pair<AllocaInst *, int64_t>, Slot> Slots;
  DenseMap<Instruction *, Slot *> SlotOf;
  SmallPtrSet<Value *, 32> Suspects;
  DenseMap<Value *, Value *> Shadows;
  SmallVector<std::pair<PHINode *, PHINode *>> Phis;

  // A local behind a check's branch would become a dynamic one. Returns a mark behind them all.
  Instruction *hoistLocals() {
    BasicBlock &Entry = F.getEntryBlock();
    B.SetInsertPoint(&Entry, Entry.begin());
    Instruction *Mark = B.Insert(new FreezeInst(B.getTrue()));
    for (Instruction &I : make_early_inc_range(Entry))
      if (auto *Local = dyn_cast<AllocaInst>(&I); Local && Local->isStaticAlloca())
        Local->moveBefore(Entry, Mark->getIterator());
    return Mark;
  }

  // Without `noundef`, a broken promise makes the parameter poison.
  void checkParameters(Instruction &Start) {
    B.SetInsertPoint(Start.getNextNode());
    B.SetCurrentDebugLocation(
        DILocation::get(F.getContext(), F.getSubprogram()->getLine(), 0, F.getSubprogram()));
    Table.about(F);
    for (Argument &Each : F.args()) {
      Promises Promised = promisedOf(Each);
      Promised.Binding |= Table.isStrict();
      bool Poisons = Promised.any() && !Promised.Binding && hasShadow(Each.getType());
      if (Poisons) suspect(&Each);
      for (Hazard &Own : brokenParameter(B, Each)) {
        Own.Weak = true;
        // Zig gives an empty slice any address, and compares it. An access has its own check.
        if (Poisons && !Table.forIrsan() && StringRef(Own.Broken.Kind) == MISALIGNED.Kind) continue;
        if (Promised.Binding) Table.report(B, Own);
        if (!Poisons) continue;
        Value *Shadow = withOwn(shadowOf(&Each), Own);
        Shadows[&Each] = Shadow;
      }
    }
  }

  bool collect(Value *Address, int64_t Offset, std::map<int64_t, Slot> &Found) const {
    return all_of(Address->uses(), [&](Use &U) {
      auto *I = cast<Instruction>(U.getUser());
      APInt More(F.getDataLayout().getIndexTypeSizeInBits(Address->getType()), 0);
      if (auto *Part = dyn_cast<GetElementPtrInst>(I))
        return Part->accumulateConstantOffset(F.getDataLayout(), More) &&
               collect(Part, Offset + More.getSExtValue(), Found);
      if (!isa<LoadInst>(I) && !(isa<StoreInst>(I) && U.getOperandNo() == 1))
        return I->isLifetimeStartOrEnd();
      Found[Offset].Accesses.push_back(I);
      return !I->isVolatile() && hasShadow(getLoadStoreType(I));
    });
  }

  void findSlots(AllocaInst &Local) {
    std::map<int64_t, Slot> Found;
    if (!collect(&Local, 0, Found)) return;
    int64_t End = 0;
    for (auto &[Offset, Each] : Found) {
      Type *T = getLoadStoreType(Each.Accesses.front());
      if (Offset < End ||
          any_of(Each.Accesses, [&](Instruction *I) { return getLoadStoreType(I) != T; }))
        return;
      End = Offset + static_cast<int64_t>(F.getDataLayout().getTypeStoreSize(T));
    }
    for (auto &[Offset, Each] : Found)
      for (Instruction *Access : Each.Accesses)
        SlotOf[Access] = &Slots.try_emplace({&Local, Offset}, Each).first->second;
  }

  bool isSource(Instruction &I) const {
    Promises Promised(I);
    bool HasUnusedLanes =
        I.getType()->isVectorTy() && passesOn(I) && any_of(I.operand_values(), [](Value *V) {
          return isa<Constant>(V) && cast<Constant>(V)->containsUndefOrPoisonElement();
        });
    return mayMakePoison(I) || (Promised.any() && !Promised.Binding) || HasUnusedLanes ||
           (Table.forIrsan() && hasIrsanFlags(I));
  }

  void suspect(Value *Source) {
    SmallVector<Value *> Waiting{Source};
    while (!Waiting.empty()) {
      Value *I = Waiting.pop_back_val();
      if (!hasShadow(I->getType()) || !Suspects.insert(I).second) continue;
      for (User *U : I->users()) {
        auto *Next = cast<Instruction>(U);
        Slot *Into = isa<StoreInst>(Next) ? SlotOf.lookup(Next) : nullptr;
        if (passesOn(*Next)) Waiting.push_back(Next);
        if (!Into || Into->Shadow) continue;
        Builder Entry(&F.getEntryBlock(), F.getEntryBlock().begin());
        Into->Shadow = Entry.CreateAlloca(shadowType(I->getType()));
        Entry.CreateStore(Constant::getNullValue(shadowType(I->getType())), Into->Shadow);
        append_range(Waiting, Into->Accesses);
      }
    }
  }

  Value *shadowOf(Value *V) {
    if (Value *Known = Shadows.lookup(V)) return Known;
    auto *Literal = dyn_cast<Constant>(V);
    auto *Lanes = dyn_cast<FixedVectorType>(V->getType());
    if (!Literal || !Lanes) return Constant::getNullValue(shadowType(V->getType()));
    SmallVector<Constant *> Each;
    for (unsigned At = 0; At < Lanes->getNumElements(); At++)
      Each.push_back(
          B.getInt64(isa_and_nonnull<UndefValue>(Literal->getAggregateElement(At)) ? QUIET : 0));
    return ConstantVector::get(Each);
  }

  void use(Value *V, StringRef As, bool IsUndefined = true) {
    Value *Shadow = Shadows.lookup(V);
    if (Shadow && !isClean(Shadow))
      Table.use(B, reshaped(B, Shadow, B.getInt64Ty()), As, IsUndefined);
  }

  static bool isUndefinedFor(Use &Operand) {
    auto *I = cast<Instruction>(Operand.getUser());
    if (auto *Call = dyn_cast<CallBase>(I))
      return Call->isCallee(&Operand) ||
             (Call->isArgOperand(&Operand) && Call->isPassingUndefUB(Operand.getOperandNo()));
    if (isa<ReturnInst>(I)) return I->getFunction()->hasRetAttribute(Attribute::NoUndef);
    return Operand.getOperandNo() == 0 && !isa<ResumeInst>(I);
  }

  void checkUses(Instruction &I) {
    if (auto *Store = dyn_cast<StoreInst>(&I)) {
      use(Store->getPointerOperand(), "as an address");
      Slot *Into = SlotOf.lookup(Store);
      if (!Into) use(Store->getValueOperand(), "by a store to memory", false);
      if (Into && Into->Shadow) B.CreateStore(shadowOf(Store->getValueOperand()), Into->Shadow);
    } else if (I.isIntDivRem()) {
      use(I.getOperand(1), "as a divisor");
    } else if (!passesOn(I) && !isa<FreezeInst>(I) && !I.isEHPad()) {
      const char *As = isa<CallBase>(I)     ? "by a call"
                       : isa<ReturnInst>(I) ? "by a return"
                       : I.isTerminator()   ? "by a branch"
                                            : "by an access to memory";
      // A mask may leave out the lanes that are poison.
      for (Use &Each : I.operands())
        if (!(isa<IntrinsicInst>(I) && Each->getType()->isVectorTy()))
          use(Each, As, isUndefinedFor(Each));
    }
  }

  // The shadow that an instruction has from its operands.
  Value *inherited(Instruction &I) {
    Type *T = shadowType(I.getType());
    auto Of = [&](unsigned At) { return shadowOf(I.getOperand(At)); };
    auto With = [&](Value *Chosen, unsigned At) {
      return either(B, Chosen, reshaped(B, Of(At), T));
    };
    Value *Result = Constant::getNullValue(T);
    if (Slot *From = SlotOf.lookup(&I); From && From->Shadow) return B.CreateLoad(T, From->Shadow);
    if (!passesOn(I)) return Result;
    if (isa<SelectInst>(I))
      return With(B.CreateSelect(B.CreateFreeze(I.getOperand(0)), Of(1), Of(2)), 0);
    if (!all_of(I.operand_values(), [](Value *V) { return hasShadow(V->getType()); }))
      return Result;
    if (isa<ExtractElementInst>(I)) return With(B.CreateExtractElement(Of(0), laneOf(I)), 1);
    if (isa<InsertElementInst>(I)) return With(B.CreateInsertElement(Of(0), Of(1), laneOf(I)), 2);
    if (auto *Part = dyn_cast<ExtractValueInst>(&I))
      return passesALongArray(I.getOperand(0)->getType(), Part->getIndices())
                 ? Result
                 : B.CreateExtractValue(Of(0), Part->getIndices());
    if (auto *Part = dyn_cast<InsertValueInst>(&I))
      return passesALongArray(I.getType(), Part->getIndices())
                 ? Of(0)
                 : B.CreateInsertValue(Of(0), Of(1), Part->getIndices());
    if (isa<BitCastInst>(I) && T->isVectorTy() && Of(0)->getType()->isVectorTy() &&
        Of(0)->getType() != T)
      return recast(B, Of(0), cast<FixedVectorType>(T));
    if (auto *Call = dyn_cast<IntrinsicInst>(&I); Call && !hasKnownLanes(*Call)) {
      if (Call->getIntrinsicID() == Intrinsic::vector_reverse) return B.CreateVectorReverse(Of(0));
      return reshaped(B, B.getInt64(QUIET), T);
    }
    if (auto *Shuffle = dyn_cast<ShuffleVectorInst>(&I)) {
      Result = B.CreateShuffleVector(Of(0), Of(1), Shuffle->getShuffleMask());
      for (auto [At, From] : enumerate(Shuffle->getShuffleMask()))
        if (From < 0) Result = B.CreateInsertElement(Result, B.getInt64(QUIET), At);
      return Result;
    }
    for (unsigned At = 0; At < I.getNumOperands(); At++) Result = With(Result, At);
    return Result;
  }

  Value *laneOf(Instruction &I) {
    Value *Index = I.getOperand(I.getNumOperands() - 1);
    unsigned Lanes = cast<FixedVectorType>(I.getOperand(0)->getType())->getNumElements();
    return B.CreateURem(B.CreateZExtOrTrunc(B.CreateFreeze(Index), B.getInt64Ty()),
                        B.getInt64(Lanes));
  }

  // Poison that an operand brought keeps its site, and so does that of an earlier hazard.
  Value *withOwn(Value *Shadow, Hazard Own) {
    if (!Table.wants(Own)) return Shadow;
    Type *T = Shadow->getType();
    Value *Earlier = reshaped(B, Shadow, shadowType(Own.If->getType()));
    // An index is wrong for the whole vector, whatever its lanes hold.
    if (Earlier->getType() == T && !isClean(Earlier))
      Own.If = B.CreateAnd(B.CreateIsNull(Earlier), Own.If);
    Own.If = B.CreateFreeze(Own.If);
    return B.CreateSelect(Own.If, reshaped(B, Table.arise(B, Own), T), Shadow);
  }

  Value *withIrsanFlags(Value *Shadow, Instruction &I) {
    if (Table.forIrsan() && hasIrsanFlags(I))
      for (Hazard &Own : brokenFlags(Table, B, I)) Shadow = withOwn(Shadow, Own);
    return Shadow;
  }

  // What LLVM itself still takes for poison would let the optimiser remove the code that uses it.
  void freeze(Instruction &I) {
    moveBehind(B, I);
    Value *Frozen = B.CreateFreeze(&I);
    I.replaceUsesWithIf(Frozen, [&](Use &U) { return U.getUser() != Frozen; });
    Shadows[Frozen] = Shadows.lookup(&I);
  }

  void visit(Instruction &I) {
    B.SetInsertPoint(&I);
    Table.about(I);
    if (auto *Phi = dyn_cast<PHINode>(&I)) {
      if (!Suspects.contains(Phi)) return;
      Value *Shadow = Phis.emplace_back(Phi, B.CreatePHI(shadowType(I.getType()), 2)).second;
      Shadows[Phi] = withIrsanFlags(Shadow, I);
      return;
    }
    // Nothing may stand between such a call and its return.
    auto *Before = dyn_cast_or_null<CallInst>(I.getPrevNode());
    if ((Before && Before->isMustTailCall()) || I.hasMetadata(LLVMContext::MD_nosanitize)) return;
    checkUses(I);
    checkUndefined(Table, B, I);
    Value *Shadow = Suspects.contains(&I) ? inherited(I) : nullptr;
    bool Makes = Shadow && mayMakePoison(I);
    for (Hazard &Own : Makes ? poisonOf(B, I) : Hazards()) Shadow = withOwn(Shadow, Own);
    if (Shadow) Shadow = withIrsanFlags(Shadow, I);
    if (Promises Promised(I); Promised.any()) {
      if (&*B.GetInsertPoint() == &I) moveBehind(B, I);
      for (Hazard &Own : brokenResult(B, I, Promised))
        if (Promised.Binding)
          Table.report(B, Own);
        else if (Shadow)
          Shadow = withOwn(Shadow, Own);
    }
    if (Shadow) Shadows[&I] = Shadow;
    if (isa<LoadInst>(I) && I.hasMetadata(LLVMContext::MD_noundef))
      use(&I, "by a load with !noundef");
    if (Makes &&
        (I.isShift() || isa<FPToSIInst, FPToUIInst, ExtractElementInst, InsertElementInst>(I)))
      freeze(I);
  }
};

} // namespace

void instrument(Sites &Table, Function &F) { Instrumenter(Table, F).run(); }

} // namespace sanmatrix
