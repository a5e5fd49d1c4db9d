// What is undefined at once.
#include "sites.h"
#include "llvm/IR/IntrinsicInst.h"

namespace sanmatrix {
namespace {

constexpr Rule UNREACHABLE{"unreachable-call", "unreachable", false};
constexpr Rule CONVENTION{"function-type-mismatch", "function"};

void checkNull(Sites &Table, Builder &B, Value *Address, Value *If, StringRef What) {
  Value *Base = Address->stripInBoundsConstantOffsets();
  bool Defined = NullPointerIsDefined(B.GetInsertBlock()->getParent(),
                                      Address->getType()->getPointerAddressSpace());
  if (!Defined && !isa<AllocaInst>(Base))
    Table.report(B, {{"null-pointer-use", "null", false},
                     B.CreateLogicalAnd(If, B.CreateIsNull(Address)),
                     What.str() + " a null pointer"});
}

void checkAccess(Sites &Table, Builder &B, Value *Address, Align Stated, StringRef What) {
  if (Address->isSwiftError()) return;
  checkNull(Table, B, Address, B.getTrue(), What);
  const DataLayout &Layout = B.GetInsertBlock()->getModule()->getDataLayout();
  APInt Offset(Layout.getIndexTypeSizeInBits(Address->getType()), 0);
  Value *Base = Address->stripAndAccumulateConstantOffsets(Layout, Offset, true);
  bool Known = isa<AllocaInst>(Base) &&
               commonAlignment(Base->getPointerAlignment(Layout), Offset.getZExtValue()) >= Stated;
  if (Stated > 1 && !Known) Table.report(B, misaligned(B, Address, Stated.value(), What));
}

// The divisor becomes 1 where it is wrong, so that the program can go on.
void checkDivision(Sites &Table, Builder &B, Instruction &I) {
  Value *L = I.getOperand(0), *R = I.getOperand(1);
  Type *T = I.getType();
  auto *Fixed = dyn_cast<ConstantInt>(R);
  if (T->isScalableTy() || (Fixed && !Fixed->isZero() && !Fixed->isMinusOne())) return;
  Hazards Found{{{"integer-divide-by-zero", "integer-divide-by-zero", false},
                 B.CreateIsNull(R),
                 "division by zero"}};
  if (I.getOpcode() == Instruction::SDiv || I.getOpcode() == Instruction::SRem) {
    Value *Least = ConstantInt::get(T, APInt::getSignedMinValue(T->getScalarSizeInBits()));
    Value *Overflows = B.CreateAnd(B.CreateICmpEQ(B.CreateFreeze(L), Least),
                                   B.CreateICmpEQ(R, Constant::getAllOnesValue(T)));
    Found.push_back({SIGNED,
                     Overflows,
                     "division of %d by -1 cannot be represented in type " + nameOf(T),
                     {L}});
  }
  for (Hazard &Each : Found) {
    Table.report(B, Each);
    if (Table.wants(Each))
      I.setOperand(1, B.CreateSelect(Each.If, ConstantInt::get(T, 1), I.getOperand(1)));
  }
}

void checkBlock(Sites &Table, Builder &B, MemIntrinsic &Call) {
  Value *Length = B.CreateZExtOrTrunc(Call.getLength(), B.getInt64Ty());
  checkNull(Table, B, Call.getRawDest(), B.CreateIsNotNull(Length), "store to");
  auto *Transfer = dyn_cast<MemTransferInst>(&Call);
  if (Transfer) checkNull(Table, B, Transfer->getRawSource(), B.CreateIsNotNull(Length), "load of");
  if (!isa<MemCpyInst>(Call)) return;
  Value *To = Call.getRawDest(), *From = Transfer->getRawSource();
  Value *Apart =
      B.CreateSub(B.CreatePtrToInt(To, B.getInt64Ty()), B.CreatePtrToInt(From, B.getInt64Ty()));
  Apart = B.CreateBinaryIntrinsic(Intrinsic::abs, Apart, B.getFalse());
  // A copy onto itself is allowed.
  Value *Overlap =
      B.CreateFreeze(B.CreateAnd(B.CreateIsNotNull(Apart), B.CreateICmpULT(Apart, Length)));
  Table.report(B, {{"memcpy-param-overlap", "undefined", false},
                   Overlap,
                   "memcpy of %u bytes between ranges that are %u apart",
                   {Length, Apart}});
  // ASan would report it once more.
  Call.setCalledFunction(
      B.CreateMemMove(To, Align(), From, Align(), Call.getLength())->getCalledFunction());
  Call.getPrevNode()->eraseFromParent();
}

void checkConvention(Sites &Table, Builder &B, CallBase &Call) {
  const char *Message = "the call's calling convention is not that of its callee";
  Value *Callee = Call.getCalledOperand();
  if (auto *Direct = dyn_cast<Function>(Callee->stripPointerCastsAndAliases())) {
    if (Direct->getCallingConv() == Call.getCallingConv()) return;
    Table.report(B, {CONVENTION, B.getTrue(), Message});
    if (!Call.isMustTailCall()) Call.setCallingConv(Direct->getCallingConv());
    return;
  }
  if (Call.isInlineAsm()) return;
  Value *Wrong = B.getFalse();
  for (Function &Each : *Call.getModule())
    if (Each.getCallingConv() != Call.getCallingConv() && Each.getType() == Callee->getType() &&
        Each.hasAddressTaken())
      Wrong = B.CreateOr(B.CreateICmpEQ(Callee, &Each), Wrong);
  Table.report(B, {CONVENTION, Wrong, Message});
}

void checkBundles(Sites &Table, Builder &B, CallBase &Assumption) {
  for (unsigned At = 0; At < Assumption.getNumOperandBundles(); At++) {
    OperandBundleUse Bundle = Assumption.getOperandBundleAt(At);
    if (Bundle.getTagName() == "nonnull")
      Table.report(B, {BUILTIN, B.CreateIsNull(Bundle.Inputs[0]),
                       "a pointer that is assumed not to be null is null"});
    auto *Stated =
        Bundle.getTagName() == "align" ? dyn_cast<ConstantInt>(Bundle.Inputs[1]) : nullptr;
    if (!Stated || !Stated->getValue().isPowerOf2()) continue;
    Value *Address = Bundle.Inputs[0];
    if (Bundle.Inputs.size() > 2) Address = B.CreatePtrAdd(Address, B.CreateNeg(Bundle.Inputs[2]));
    Table.report(B, misaligned(B, Address, Stated->getZExtValue(), "assumption of the"));
  }
}

void checkCall(Sites &Table, Builder &B, CallBase &Call) {
  checkArguments(Table, B, Call);
  if (auto *Block = dyn_cast<MemIntrinsic>(&Call)) {
    checkBlock(Table, B, *Block);
  } else if (isa<AssumeInst>(Call)) {
    Table.report(B, {{BUILTIN.Kind, BUILTIN.Check, false},
                     B.CreateNot(Call.getArgOperand(0)),
                     "assumption is violated during execution"});
    checkBundles(Table, B, Call);
  } else if (!isa<IntrinsicInst>(Call)) {
    checkConvention(Table, B, Call);
    // ASan clears the stack before such a call, and will no longer see the attribute.
    if (Call.doesNotReturn() && Call.getFunction()->hasFnAttribute(Attribute::SanitizeAddress))
      B.CreateCall(Call.getModule()->getOrInsertFunction("__asan_handle_no_return", B.getVoidTy()));
  }
}

} // namespace

void checkUndefined(Sites &Table, Builder &B, Instruction &I) {
  if (auto *Load = dyn_cast<LoadInst>(&I)) {
    checkAccess(Table, B, Load->getPointerOperand(), Load->getAlign(), "load of");
  } else if (auto *Store = dyn_cast<StoreInst>(&I)) {
    checkAccess(Table, B, Store->getPointerOperand(), Store->getAlign(), "store to");
  } else if (auto *Change = dyn_cast<AtomicRMWInst>(&I)) {
    checkAccess(Table, B, Change->getPointerOperand(), Change->getAlign(), "atomic access to");
  } else if (auto *Swap = dyn_cast<AtomicCmpXchgInst>(&I)) {
    checkAccess(Table, B, Swap->getPointerOperand(), Swap->getAlign(), "atomic access to");
  } else if (I.isIntDivRem()) {
    checkDivision(Table, B, I);
  } else if (auto *Call = dyn_cast<CallBase>(&I)) {
    checkCall(Table, B, *Call);
  } else if (isa<UnreachableInst>(I)) {
    auto *Before = dyn_cast_or_null<CallBase>(I.getPrevNode());
    bool Returned = Before && Before->doesNotReturn();
    Table.report(B, {UNREACHABLE, B.getTrue(),
                     Returned ? "a function that is declared noreturn returned"
                              : "execution reached an unreachable program point"});
  } else if (isa<ReturnInst>(I) && I.getFunction()->doesNotReturn()) {
    Table.report(B,
                 {UNREACHABLE, B.getTrue(), "returning from a function that is declared noreturn"});
  }
}

} // namespace sanmatrix
