// How values pass between generated code and ../driver.
#include "proofs.h"

namespace sanmatrix {
namespace {

unsigned partsOf(Type *T) {
  if (auto *Lanes = dyn_cast<FixedVectorType>(T)) return Lanes->getNumElements();
  return T->isArrayTy() ? T->getArrayNumElements() : T->getStructNumElements();
}

Value *inputPointer(IRBuilder<> &B, Type *T, const Twine &Label, AttributeSet Given, unsigned How) {
  const DataLayout &Layout = B.GetInsertBlock()->getDataLayout();
  uint64_t Bytes = std::max(Given.getDereferenceableBytes(), Given.getDereferenceableOrNullBytes());
  Type *Whole = Given.getByValType() ? Given.getByValType() : Given.getStructRetType();
  if (Whole) Bytes = Layout.getTypeAllocSize(Whole);
  if (Whole || Given.hasAttribute(Attribute::NonNull) || Given.getDereferenceableBytes())
    How |= NOT_NULL;
  if (Whole || Given.hasAttribute(Attribute::NoAlias)) How |= EXCLUSIVE;
  if (Whole) How |= Given.getByValType() ? COPIED | UNROOTED : UNSET | DEAD_ON_UNWIND;
  if (StringRef(Given.getAsString()).contains("dead_on_return"))
    How |= EXCLUSIVE | UNROOTED | DEAD_ON_RETURN;
  if (Given.hasAttribute(Attribute::DeadOnUnwind)) How |= EXCLUSIVE | DEAD_ON_UNWIND;
  return B.CreateIntToPtr(callDriver(B, "sanmatrix_pointer", B.getInt64Ty(),
                                     {text(B, Label), B.getInt32(How), B.getInt64(Bytes)}),
                          T);
}

} // namespace

Value *callDriver(IRBuilder<> &B, StringRef Name, Type *Result, ArrayRef<Value *> Arguments) {
  SmallVector<Type *> Types(map_range(Arguments, [](Value *V) { return V->getType(); }));
  Module *M = B.GetInsertBlock()->getModule();
  return B.CreateCall(M->getOrInsertFunction(Name, FunctionType::get(Result, Types, false)),
                      Arguments);
}

void tell(IRBuilder<> &B, StringRef Name, ArrayRef<Value *> Arguments) {
  callDriver(B, Name, B.getVoidTy(), Arguments);
}

Value *text(IRBuilder<> &B, const Twine &Text) {
  std::string Line = Text.str();
  std::replace_if(Line.begin(), Line.end(), [](char Each) { return Each >= 0 && Each < ' '; }, '?');
  GlobalVariable *Had = B.GetInsertBlock()->getModule()->getNamedGlobal("sanmatrix.text." + Line);
  return Had ? Had : B.CreateGlobalString(Line, "sanmatrix.text." + Line);
}

bool isPlain(Type *T) {
  if (T->isAggregateType() || isa<FixedVectorType>(T))
    return partsOf(T) <= 64 && all_of(T->subtypes(), isPlain);
  return T->isVoidTy() || T->isIntegerTy() || T->isFloatTy() || T->isDoubleTy() ||
         T->isX86_FP80Ty() || T->isFP128Ty() || (T->isPointerTy() && !T->getPointerAddressSpace());
}

Value *input(IRBuilder<> &B, Type *T, const Twine &Label, AttributeSet Promised, unsigned How) {
  if (T->isPointerTy()) return inputPointer(B, T, Label, Promised, How);
  Value *Whole = Constant::getNullValue(T);
  if (T->isAggregateType() || T->isVectorTy()) {
    for (unsigned At = 0; At < partsOf(T); At++) {
      Type *Part = T->isVectorTy() ? T->getScalarType() : ExtractValueInst::getIndexedType(T, At);
      Value *Given = input(B, Part, Label + "." + Twine(At), {});
      Whole = T->isVectorTy() ? B.CreateInsertElement(Whole, Given, At)
                              : B.CreateInsertValue(Whole, Given, At);
    }
    return Whole;
  }
  // Most patterns of bits are no number of these types, or a huge one. A quotient has all digits.
  if (T->isX86_FP80Ty() || T->isFP128Ty()) {
    Value *Near = B.CreateFPExt(input(B, B.getDoubleTy(), Label, {}), T);
    return B.CreateSelect(input(B, B.getInt1Ty(), Label + " is divided by 3", {}),
                          B.CreateFDiv(Near, ConstantFP::get(T, 3)), Near);
  }
  unsigned Bits = T->getPrimitiveSizeInBits();
  uint64_t Below = Bits == 1 ? 2 : 0;
  if (Attribute Range = Promised.getAttribute(Attribute::Range);
      Range.isValid() && Range.getRange().getLower().isZero())
    Below = Range.getRange().getUpper().getLimitedValue();
  type As = T->isFloatTy() ? AS_FLOAT : T->isDoubleTy() ? AS_DOUBLE : AS_INTEGER;
  for (unsigned At = 0; At < Bits; At += 64) {
    Value *Bytes = B.getInt32(std::min((Bits - At + 7) / 8, 8U));
    Value *Word = callDriver(B, "sanmatrix_value", B.getInt64Ty(),
                             {text(B, Label), B.getInt32(As), Bytes, B.getInt64(Below)});
    Word = B.CreateZExtOrTrunc(Word, B.getIntNTy(Bits));
    Whole = At ? B.CreateOr(Whole, B.CreateShl(Word, At)) : Word;
  }
  return B.CreateBitCast(Whole, T);
}

void note(IRBuilder<> &B, Value *V, const Twine &Label, unsigned How, uint64_t Size) {
  Type *T = V->getType();
  if (T->isVoidTy()) return;
  if (T->isAggregateType() || T->isVectorTy()) {
    for (unsigned At = 0; At < partsOf(T); At++)
      note(B, T->isVectorTy() ? B.CreateExtractElement(V, At) : B.CreateExtractValue(V, At),
           Label + "." + Twine(At), How & (SEES | FOLLOWS));
    return;
  }
  if (T->isPointerTy()) {
    tell(B, "sanmatrix_note_pointer", {text(B, Label), V, B.getInt32(How), B.getInt64(Size)});
    return;
  }
  unsigned Bits = T->getPrimitiveSizeInBits();
  Value *Whole = B.CreateBitCast(V, B.getIntNTy(Bits));
  // A callee can reach memory through a number only if it can reach any.
  unsigned Reach = T->isIntegerTy(64) && How & FOLLOWS ? SEES | FOLLOWS : 0;
  for (unsigned At = 0; At < Bits; At += 64)
    tell(B, "sanmatrix_note",
         {text(B, Label + (T->isIntegerTy() ? "" : " (its bits)")),
          B.CreateZExtOrTrunc(B.CreateLShr(Whole, At), B.getInt64Ty()),
          B.getInt32(std::min((Bits - At + 7) / 8, 8U)), B.getInt32(Reach)});
}

} // namespace sanmatrix
