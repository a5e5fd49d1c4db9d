// The family Bounds, for which ASan knows where objects end, and the flags of the family Values.
#include "irsan.h"
#include "llvm/Analysis/Utils/Local.h"
#include "llvm/IR/IntrinsicInst.h"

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
    Found.push_back(
        {BOUNDS, B.CreateIsNeg(Offset), "getelementptr nuw wraps by %d bytes", {Offset}});
  if (mayLeaveItsObject(Step)) {
    Value *Outside = Table.hook(B, "__irsan_outside", {Base, B.CreateFreeze(Offset)},
                                Touches::Nothing, B.getInt64Ty());
    Found.push_back({BOUNDS,
                     B.CreateIsNotNull(Outside),
                     "getelementptr inbounds leaves its object, by an offset of %d bytes",
                     {Offset}});
  }
  return Found;
}

Hazards ofFloats(Builder &B, Instruction &I) {
  Hazards Found;
  SmallVector<Value *> Values(I.operand_values());
  Values.push_back(withoutFlags(B, I));
  auto Add = [&](FPClassTest Class, const char *Message) {
    Value *Any = Constant::getNullValue(CmpInst::makeCmpResultType(I.getType()));
    for (Value *Each : Values)
      if (Each->getType()->isFPOrFPVectorTy() &&
          CmpInst::makeCmpResultType(Each->getType()) == Any->getType())
        Any = B.CreateOr(B.createIsFPClass(Each, Class), Any);
    Found.push_back({VALUES, Any, Message});
  };
  if (I.hasNoNaNs()) Add(fcNan, "an operand or the result is a NaN (nnan)");
  if (I.hasNoInfs()) Add(fcInf, "an operand or the result is infinite (ninf)");
  return Found;
}

void checkExtent(Sites &Table, Builder &B, Value *Pointer, uint64_t Bytes, const Twine &What) {
  if (!Bytes || !isPlainPointer(Pointer) || isa<UndefValue>(Pointer)) return;
  // Where the optimiser knows the object, this goes, and the object may then live in registers.
  auto InDoubt = [&] {
    Value *Known = B.CreateIntrinsic(Intrinsic::objectsize, {B.getInt64Ty(), B.getPtrTy()},
                                     {Pointer, B.getTrue(), B.getTrue(), B.getFalse()});
    return B.CreateICmpULT(Known, B.getInt64(Bytes));
  };
  std::string Message = (What + " is declared dereferenceable(" + Twine(Bytes) +
                         "), and its object is freed or ends earlier")
                            .str();
  Table.skipUnless(B, InDoubt, [&] {
    Table.hook(B, "__irsan_extent",
               {Table.promise(B, BOUNDS, Message), Pointer, B.getInt64(Bytes)});
  });
}

uint64_t extentOf(AttributeSet Given) {
  return std::max(Given.getDereferenceableBytes(), Given.getDereferenceableOrNullBytes());
}

// What a call and a declaration say. A definition checks its own.
uint64_t extentOf(CallBase &Call, unsigned Index) {
  uint64_t Own = extentOf(Call.getAttributes().getAttributes(Index));
  Function *Callee = Call.getCalledFunction();
  uint64_t Declared = Callee ? extentOf(Callee->getAttributes().getAttributes(Index)) : 0;
  if (Callee && !Callee->isDeclaration()) return Own > Declared ? Own : 0;
  return std::max(Own, Declared);
}

} // namespace

bool hasIrsanFlags(const Instruction &I) {
  if (const auto *Step = dyn_cast<GetElementPtrInst>(&I))
    return isPlainPointer(Step) && !Step->getSourceElementType()->isScalableTy() &&
           I.getDataLayout().getIndexSizeInBits(0) == 64 &&
           (mayWrap(*Step) || mayLeaveItsObject(*Step));
  bool Computes = isa<BinaryOperator, UnaryOperator, CastInst, FCmpInst>(I) ||
                  (isa<IntrinsicInst>(I) && !I.mayHaveSideEffects() && !I.mayReadFromMemory());
  return Computes && isa<FPMathOperator>(I) && !I.getType()->isScalableTy() &&
         !I.getType()->isAggregateType() && (I.hasNoNaNs() || I.hasNoInfs());
}

Hazards brokenFlags(Sites &Table, Builder &B, Instruction &I) {
  auto *Step = dyn_cast<GetElementPtrInst>(&I);
  Hazards Found = Step ? ofAddress(Table, B, *Step) : ofFloats(B, I);
  for (Hazard &Each : Found) Each.Weak = true;
  I.dropPoisonGeneratingFlags();
  return Found;
}

void checkExtents(Sites &Table, Survey &S) {
  Builder B(S.F.getContext());
  AttributeList Declared = S.F.getAttributes();
  for (Argument &Each : S.F.args()) {
    moveToStart(B, S.F);
    checkExtent(Table, B, &Each, extentOf(Declared.getParamAttrs(Each.getArgNo())),
                "argument " + Twine(Each.getArgNo() + 1));
  }
  for (CallBase *Call : S.Calls) {
    B.SetInsertPoint(Call);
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
    if (isa<ReturnInst>(I) && I->getNumOperands() && !(Last && endsItsCaller(*Last))) {
      B.SetInsertPoint(I);
      checkExtent(Table, B, I->getOperand(0), extentOf(Declared.getRetAttrs()), "the result");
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
