// UBSan's checks in IR find most undefined runs. These find the rest: a pointer outside its object,
// a value that was never set, and whatever else two right compilations need not agree on.
#include "proofs.h"
#include "llvm/IR/Operator.h"

namespace sanmatrix {
namespace {

using Builder = IRBuilder<>;

void tell(Builder &B, StringRef Name, ArrayRef<Value *> Arguments = {}) {
  callDriver(B, Name, B.getVoidTy(), Arguments);
}

void giveUpIf(Builder &B, Value *If) {
  if (If->getType()->isVectorTy()) If = B.CreateOrReduce(If);
  tell(B, "sanmatrix_give_up_if", B.CreateZExt(If, B.getInt32Ty()));
}

void access(Builder &B, Value *Address, Value *Size, bool Writes) {
  tell(B, "sanmatrix_access",
       {Address, B.CreateZExtOrTrunc(Size, B.getInt64Ty()), B.getInt32(Writes)});
}

// The driver runs each input with several patterns, and keeps it only if the results agree.
Value *pattern(Builder &B, Constant *Literal) {
  Type *T = Literal->getType();
  if (T->isAggregateType() || isa<FixedVectorType>(T)) {
    Value *Whole = Literal;
    unsigned Parts = T->isVectorTy()  ? cast<FixedVectorType>(T)->getNumElements()
                     : T->isArrayTy() ? T->getArrayNumElements()
                                      : T->getStructNumElements();
    for (unsigned At = 0; At < std::min(Parts, 64U); At++)
      if (Value *Part = pattern(B, Literal->getAggregateElement(At)); !isa<Constant>(Part))
        Whole = T->isVectorTy() ? B.CreateInsertElement(Whole, Part, At)
                                : B.CreateInsertValue(Whole, Part, At);
    return Whole;
  }
  if (!isa<UndefValue>(Literal) || !(T->isIntOrPtrTy() || T->isFloatingPointTy())) return Literal;
  Value *Word = callDriver(B, "sanmatrix_pattern", B.getInt64Ty());
  if (T->isPointerTy()) return B.CreateIntToPtr(Word, T);
  return T->isIntegerTy() ? B.CreateSExtOrTrunc(Word, T) : B.CreateSIToFP(Word, T);
}

void fillLiterals(Instruction &I) {
  for (Use &U : I.operands())
    if (auto *Literal = dyn_cast<Constant>(U.get()); Literal && !isa<ConstantExpr>(Literal)) {
      auto *Phi = dyn_cast<PHINode>(&I);
      Builder B(Phi ? Phi->getIncomingBlock(U)->getTerminator() : &I);
      Value *Filled = pattern(B, Literal);
      if (Phi) Phi->setIncomingValueForBlock(Phi->getIncomingBlock(U), Filled);
      U.set(Filled);
    }
}

void fillPart(Builder &B, GlobalVariable &Variable, Constant &Part, uint64_t Offset) {
  const DataLayout &Layout = Variable.getParent()->getDataLayout();
  if (isa<UndefValue>(Part)) {
    Variable.setConstant(false);
    Value *Byte = B.CreateTrunc(callDriver(B, "sanmatrix_pattern", B.getInt64Ty()), B.getInt8Ty());
    B.CreateMemSet(B.CreateConstGEP1_64(B.getInt8Ty(), &Variable, Offset), Byte,
                   Layout.getTypeAllocSize(Part.getType()).getFixedValue(), Align(1));
  }
  if (!isa<ConstantAggregate>(Part)) return;
  auto *Fields = dyn_cast<StructType>(Part.getType());
  for (unsigned At = 0; At < Part.getNumOperands(); At++) {
    Constant *Each = Part.getAggregateElement(At);
    TypeSize Within = Fields ? Layout.getStructLayout(Fields)->getElementOffset(At)
                             : Layout.getTypeAllocSize(Each->getType()) * At;
    fillPart(B, Variable, *Each, Offset + Within.getFixedValue());
  }
}

void guardLibrary(Builder &B, CallBase &Call, StringRef Name) {
  for (Value *Each : Call.args()) {
    if (!Each->getType()->isPointerTy()) continue;
    if (Name.starts_with("str"))
      tell(B, "sanmatrix_string", Each);
    else
      access(B, Each, Call.getArgOperand(2), false);
  }
  // Only the sign of a comparison is given, and a library need not round as LLVM does.
  bool OnlySign = all_of(Call.users(), [](User *U) {
    return isa<ICmpInst>(U) && isa<Constant>(U->getOperand(1)) &&
           cast<Constant>(U->getOperand(1))->isNullValue();
  });
  bool Exact = Name.starts_with("str") || Name.starts_with("mem") ||
               any_of(ArrayRef<StringRef>{"sqrt", "fabs", "floor", "ceil", "trunc", "round", "fmod",
                                          "ldexp", "copysign"},
                      [&](StringRef Each) { return Name.starts_with(Each); });
  if (Name.ends_with("cmp") ? !OnlySign : !Exact) tell(B, "sanmatrix_give_up");
}

void guardCall(Builder &B, CallBase &Call, const DataLayout &Layout) {
  for (unsigned At = 0; At < Call.arg_size(); At++) {
    uint64_t Size = Call.isByValArgument(At)
                        ? Layout.getTypeAllocSize(Call.getParamByValType(At)).getFixedValue()
                        : Call.getParamDereferenceableBytes(At);
    if (Size) access(B, Call.getArgOperand(At), B.getInt64(Size), false);
  }
  Function *Callee = Call.getCalledFunction();
  if (auto *Block = dyn_cast<MemIntrinsic>(&Call)) {
    access(B, Block->getRawDest(), Block->getLength(), true);
    if (auto *Copy = dyn_cast<MemTransferInst>(Block))
      access(B, Copy->getRawSource(), Block->getLength(), false);
  } else if (Call.isLifetimeStartOrEnd()) {
    tell(B, "sanmatrix_lifetime",
         {Call.getArgOperand(Call.arg_size() - 1),
          B.getInt32(Call.getIntrinsicID() == Intrinsic::lifetime_start)});
  } else if (Call.getIntrinsicID() == Intrinsic::fmuladd) {
    // It may be fused or not, which is the same only if the product is exact.
    Value *L = Call.getArgOperand(0), *R = Call.getArgOperand(1);
    Value *Rest =
        B.CreateIntrinsic(Intrinsic::fma, {L->getType()}, {L, R, B.CreateFNeg(B.CreateFMul(L, R))});
    giveUpIf(B, B.CreateFCmpUNE(Rest, Constant::getNullValue(L->getType())));
  } else if (is_contained({Intrinsic::minnum, Intrinsic::maxnum}, Call.getIntrinsicID())) {
    giveUpIf(B, B.CreateFCmpUEQ(Call.getArgOperand(0), Call.getArgOperand(1)));
  } else if (Callee && Callee->isIntrinsic()) {
    // Some have results that depend on the optimiser or the library, and others touch memory.
    bool Vague = is_contained({Intrinsic::is_constant, Intrinsic::objectsize, Intrinsic::powi,
                               Intrinsic::pow, Intrinsic::exp, Intrinsic::exp2, Intrinsic::log,
                               Intrinsic::log2, Intrinsic::log10, Intrinsic::sin, Intrinsic::cos,
                               Intrinsic::returnaddress, Intrinsic::frameaddress},
                              Call.getIntrinsicID());
    if (Vague || !(Call.doesNotAccessMemory() || isa<AssumeInst, NoAliasScopeDeclInst>(Call)))
      tell(B, "sanmatrix_give_up");
  } else if (Callee && isRealLibrary(*Callee)) {
    guardLibrary(B, Call, Callee->getName());
  } else if (!Callee) {
    // A pointer among the inputs is no function, but one of the module's may have another type.
    Value *Fits = B.getFalse();
    for (Function &Each : *Call.getModule())
      if (Each.getFunctionType() == Call.getFunctionType() && !Each.isIntrinsic() &&
          Each.hasAddressTaken())
        Fits = B.CreateOr(B.CreateICmpEQ(Call.getCalledOperand(), &Each), Fits);
    giveUpIf(B, B.CreateNot(Fits));
  }
}

void guard(Instruction &I, const DataLayout &Layout) {
  Builder B(&I);
  Value *First = I.getNumOperands() ? I.getOperand(0) : nullptr;
  if (isa<LoadInst, StoreInst>(I)) {
    access(B, getLoadStorePointerOperand(&I),
           B.getInt64(Layout.getTypeStoreSize(getLoadStoreType(&I))), isa<StoreInst>(I));
  } else if (isa<AtomicRMWInst, AtomicCmpXchgInst>(I)) {
    access(B, First, B.getInt64(Layout.getTypeStoreSize(I.getOperand(1)->getType())), true);
  } else if (auto *Call = dyn_cast<CallBase>(&I)) {
    guardCall(B, *Call, Layout);
  } else if (isa<PtrToIntInst>(I) && !I.getType()->isVectorTy()) {
    tell(B, "sanmatrix_address", First);
  } else if (isa<ICmpInst>(I) && First->getType()->isPointerTy() &&
             !cast<ICmpInst>(I).isEquality()) {
    tell(B, "sanmatrix_within", {First, I.getOperand(1), B.getInt32(0)});
  } else if (isa<FreezeInst>(I)) {
    // Handing poison to a call is a use.
    tell(B, "sanmatrix_use." + printed(*First->getType()), First);
  }
  if (isa<FPMathOperator>(I) && I.getFastMathFlags().any() && !isa<PHINode>(I))
    tell(B, "sanmatrix_give_up");
  if (I.isTerminator() || isa<PHINode>(I) ||
      (isa<CallInst>(I) && cast<CallInst>(I).isMustTailCall()))
    return;
  B.SetInsertPoint(I.getNextNode());
  if (auto *Step = dyn_cast<GetElementPtrInst>(&I); Step && !I.getType()->isVectorTy()) {
    // An index so large that it wraps would come back into the object.
    for (Value *Index : Step->indices())
      if (!isa<Constant>(Index))
        giveUpIf(B, B.CreateICmpUGT(B.CreateAdd(B.CreateSExtOrTrunc(Index, B.getInt64Ty()),
                                                B.getInt64(1U << 30)),
                                    B.getInt64(1U << 31)));
    tell(B, "sanmatrix_within", {First, &I, B.getInt32(Step->hasNoUnsignedWrap())});
  } else if (auto *Local = dyn_cast<AllocaInst>(&I)) {
    Value *Count = B.CreateZExtOrTrunc(Local->getArraySize(), B.getInt64Ty());
    tell(B, "sanmatrix_local",
         {Local,
          B.CreateMul(Count, B.getInt64(Layout.getTypeAllocSize(Local->getAllocatedType())))});
    // A gap behind it keeps its end from being the start of another.
    Local->setAllocatedType(StructType::get(Local->getAllocatedType(), B.getInt64Ty()));
  } else if (I.getType()->isFPOrFPVectorTy() && !isa<LoadInst, BitCastInst, SelectInst>(I)) {
    // The bits of a NaN are not given.
    giveUpIf(B, B.CreateFCmpUNO(&I, &I));
  }
}

} // namespace

// rustc leaves the payload of a constant `None` undefined.
void fillInitialisers(IRBuilder<> &B, Module &M) {
  for (GlobalVariable &Each : M.globals())
    if (Each.hasInitializer()) fillPart(B, Each, *Each.getInitializer(), 0);
}

void addGuards(Function &F) {
  SmallVector<Instruction *, 0> Own(make_pointer_range(instructions(F)));
  for (Instruction *I : Own) {
    if (I->isEHPad()) continue;
    fillLiterals(*I);
    guard(*I, F.getDataLayout());
  }
  Builder B(&F.getEntryBlock(), F.getEntryBlock().begin());
  Value *Depth = callDriver(B, "sanmatrix_frame", B.getInt64Ty());
  for (Argument &Each : F.args())
    if (Each.hasByValAttr())
      tell(B, "sanmatrix_copy",
           {&Each, B.getInt64(F.getDataLayout().getTypeAllocSize(Each.getParamByValType()))});
  for (BasicBlock &Block : F)
    if (isa<ReturnInst>(Block.back())) {
      CallInst *Tail = Block.getTerminatingMustTailCall();
      B.SetInsertPoint(Tail ? Tail : &Block.back());
      tell(B, "sanmatrix_leave", Depth);
    }
  for (Function &Each : *F.getParent())
    if (Each.isDeclaration() && Each.getName().starts_with("sanmatrix_use.")) {
      Builder(BasicBlock::Create(F.getContext(), "", &Each)).CreateRetVoid();
      Each.setLinkage(GlobalValue::InternalLinkage);
    }
}

} // namespace sanmatrix
