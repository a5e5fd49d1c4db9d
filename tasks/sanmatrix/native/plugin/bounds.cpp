// The family Bounds, for which ASan knows where objects end, and the flags of the family Values.
#include "irsan.h"
#include "llvm/Analysis/Utils/Local.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/ReplaceConstant.h"

namespace sanmatrix {
namespace {

bool isOnlyAccessed(const Instruction &I) {
  return all_of(I.uses(), [](const Use &U) {
    return isa<LoadInst>(U.getUser()) || (isa<StoreInst>(U.getUser()) && U.getOperandNo() == 1);
  });
}

// ASan checks an access by itself.
bool mayLeaveItsObject(const GetElementPtrInst &Step) {
  if (!Step.isInBounds() || Step.hasAllZeroIndices() || isOnlyAccessed(Step)) return false;
  APInt Offset(Step.getDataLayout().getIndexTypeSizeInBits(Step.getType()), 0);
  const Value *Base = Step.stripAndAccumulateConstantOffsets(Step.getDataLayout(), Offset, false);
  bool MayBeNull = false, MayBeFreed = false;
  return Offset.ugt(
             Base->getPointerDereferenceableBytes(Step.getDataLayout(), MayBeNull, MayBeFreed)) ||
         Base == &Step;
}

bool mayWrap(const GetElementPtrInst &Step) {
  APInt Offset(Step.getDataLayout().getIndexTypeSizeInBits(Step.getType()), 0);
  bool Forward =
      Step.accumulateConstantOffset(Step.getDataLayout(), Offset) && !Offset.isNegative();
  return Step.hasNoUnsignedWrap() && !Forward;
}

Value *withoutFlags(Builder &B, Instruction &I) {
  Instruction *Plain = B.Insert(I.clone());
  Plain->dropPoisonGeneratingFlags();
  return Plain;
}

Hazards ofAddress(Sites &Table, Builder &B, GetElementPtrInst &Step) {
  Value *Base = Step.getPointerOperand(), *Result = withoutFlags(B, Step);
  Value *Offset = emitGEPOffset(&B, Step.getDataLayout(), cast<User>(Result), true);
  Hazards Found;
  if (mayWrap(Step))
    Found.push_back({BOUNDS,
                     B.CreateIsNeg(Offset),
                     "getelementptr nuw wraps by %d bytes",
                     {Offset},
                     true,
                     "nuw"});
  if (!mayLeaveItsObject(Step)) return Found;
  Value *Frozen = B.CreateFreeze(Offset), *Outside = nullptr;
  if (std::optional<uint64_t> Size = sizeOfObject(Base, Step.getDataLayout()))
    Outside = B.CreateICmpUGT(Frozen, B.getInt64(*Size));
  else
    Outside = B.CreateIsNotNull(
        Table.hook(B, "__irsan_outside", {Base, Frozen}, Touches::Nothing, B.getInt64Ty()));
  Found.push_back({BOUNDS,
                   Outside,
                   "getelementptr inbounds leaves its object, by an offset of %d bytes",
                   {Offset},
                   true,
                   "inbounds"});
  return Found;
}

// Whether a copy of it before it gives its result.
bool computes(const Instruction &I) {
  return isa<BinaryOperator, UnaryOperator, CastInst, FCmpInst, SelectInst>(I) ||
         (isa<IntrinsicInst>(I) && !I.mayHaveSideEffects() && !I.mayReadFromMemory());
}

Hazards ofFloats(Builder &B, Instruction &I) {
  Hazards Found;
  // Of the values that it chooses among, only the chosen one counts.
  SmallVector<Value *> Values;
  if (!isa<PHINode, SelectInst>(I)) append_range(Values, I.operand_values());
  if (!computes(I)) moveBehind(B, I);
  Values.push_back(computes(I) ? withoutFlags(B, I) : &I);
  auto Add = [&](FPClassTest Class, const char *Message, const char *Flag) {
    Value *Any = Constant::getNullValue(CmpInst::makeCmpResultType(I.getType()));
    for (Value *Each : Values)
      if (Each->getType()->isFPOrFPVectorTy() &&
          CmpInst::makeCmpResultType(Each->getType()) == Any->getType())
        Any = B.CreateOr(B.createIsFPClass(Each, Class), Any);
    Found.push_back({VALUES, Any, Message, {}, true, Flag});
  };
  if (I.hasNoNaNs()) Add(fcNan, "an operand or the result is a NaN (nnan)", "nnan");
  if (I.hasNoInfs()) Add(fcInf, "an operand or the result is infinite (ninf)", "ninf");
  return Found;
}

void checkExtent(Sites &Table, Builder &B, Value *Pointer, uint64_t Bytes, const Twine &What) {
  if (!Bytes || !isPlainPointer(Pointer) || isa<UndefValue>(Pointer)) return;
  std::string Message = (What + " is declared dereferenceable for " + Twine(Bytes) +
                         " bytes, and its object is freed or ends earlier")
                            .str();
  Table.hook(B, "__irsan_extent",
             {Table.promise(B, BOUNDS, Message, "dereferenceable"), Pointer, B.getInt64(Bytes)});
}

// The place for a result must hold its type.
uint64_t extentOf(AttributeSet Given, const DataLayout &Layout) {
  Type *Result = Given.getStructRetType();
  return std::max({Given.getDereferenceableBytes(), Given.getDereferenceableOrNullBytes(),
                   Result ? Layout.getTypeStoreSize(Result).getKnownMinValue() : 0});
}

// What a call and a declaration say. A definition checks its own.
uint64_t extentOf(CallBase &Call, unsigned Index) {
  uint64_t Own = extentOf(Call.getAttributes().getAttributes(Index), Call.getDataLayout());
  Function *Callee = Call.getCalledFunction();
  uint64_t Declared =
      Callee ? extentOf(Callee->getAttributes().getAttributes(Index), Call.getDataLayout()) : 0;
  if (Callee && !Callee->isDeclaration()) return Own > Declared ? Own : 0;
  return std::max(Own, Declared);
}

} // namespace

bool hasIrsanFlags(const Instruction &I) {
  if (const auto *Step = dyn_cast<GetElementPtrInst>(&I))
    return isPlainPointer(Step) && !Step->getSourceElementType()->isScalableTy() &&
           I.getDataLayout().getIndexTypeSizeInBits(I.getType()) == 64 &&
           (mayWrap(*Step) || mayLeaveItsObject(*Step));
  const auto *Call = dyn_cast<CallInst>(&I);
  return isa<FPMathOperator>(I) && !(Call && !isa<IntrinsicInst>(I) && endsItsCaller(*Call)) &&
         !I.getType()->isScalableTy() && !I.getType()->isAggregateType() &&
         (I.hasNoNaNs() || I.hasNoInfs());
}

Hazards brokenFlags(Sites &Table, Builder &B, Instruction &I) {
  auto *Step = dyn_cast<GetElementPtrInst>(&I);
  Hazards Found = Step ? ofAddress(Table, B, *Step) : ofFloats(B, I);
  I.dropPoisonGeneratingFlags();
  return Found;
}

bool isFalseAddress(const Constant *C, const DataLayout &Layout) {
  const auto *Step = dyn_cast<GEPOperator>(C);
  if (!Step || !Step->getType()->isPointerTy()) return false;
  APInt Own(Layout.getIndexTypeSizeInBits(Step->getType()), 0), Offset = Own;
  if (!Step->accumulateConstantOffset(Layout, Own)) return false;
  auto Size = sizeOfObject(Step->stripAndAccumulateConstantOffsets(Layout, Offset, true), Layout);
  return (Step->isInBounds() && Size && Offset.ugt(*Size)) ||
         (Step->hasNoUnsignedWrap() && Own.isNegative());
}

void unfoldFalseAddresses(Function &F) {
  SmallSetVector<Constant *, 8> Seen;
  for (Instruction &I : instructions(F))
    for (Value *Each : I.operand_values())
      if (auto *Expression = dyn_cast<ConstantExpr>(Each)) Seen.insert(Expression);
  for (size_t At = 0; At < Seen.size(); At++)
    for (Value *Each : Seen[At]->operand_values())
      if (auto *Expression = dyn_cast<ConstantExpr>(Each)) Seen.insert(Expression);
  Seen.remove_if([&](Constant *C) { return !isFalseAddress(C, F.getDataLayout()); });
  convertUsersOfConstantsToInstructions(Seen.getArrayRef(), &F, false, /*IncludeSelf=*/true);
}

void checkExtents(Sites &Table, Survey &S) {
  Builder B(S.F.getContext());
  AttributeList Declared = S.F.getAttributes();
  const DataLayout &Layout = S.F.getDataLayout();
  Table.about(S.F);
  for (Argument &Each : S.F.args()) {
    moveToStart(B, S.F);
    checkExtent(Table, B, &Each, extentOf(Declared.getParamAttrs(Each.getArgNo()), Layout),
                "argument " + Twine(Each.getArgNo() + 1));
  }
  for (CallBase *Call : S.Calls) {
    B.SetInsertPoint(Call);
    Table.about(*Call);
    for (unsigned At = 0; At < Call->arg_size(); At++)
      checkExtent(Table, B, Call->getArgOperand(At),
                  extentOf(*Call, AttributeList::FirstArgIndex + At), "argument " + Twine(At + 1));
    if (uint64_t Bytes = extentOf(*Call, AttributeList::ReturnIndex);
        Bytes && !endsItsCaller(*Call)) {
      moveBehind(B, *Call);
      checkExtent(Table, B, Call, Bytes, "the result");
    }
  }
  for (Instruction *I : S.Instructions) {
    auto *Last = dyn_cast_or_null<CallBase>(I->getPrevNode());
    Table.about(*I);
    if (isa<ReturnInst>(I) && I->getNumOperands() && !(Last && endsItsCaller(*Last))) {
      B.SetInsertPoint(I);
      checkExtent(Table, B, I->getOperand(0), extentOf(Declared.getRetAttrs(), Layout),
                  "the result");
    }
    for (unsigned Kind : {LLVMContext::MD_dereferenceable, LLVMContext::MD_dereferenceable_or_null})
      if (MDNode *Node = I->getMetadata(Kind)) {
        moveBehind(B, *I);
        uint64_t Bytes = mdconst::extract<ConstantInt>(Node->getOperand(0))->getZExtValue();
        checkExtent(Table, B, I, Bytes, "the loaded value");
      }
  }
}

} // namespace sanmatrix
