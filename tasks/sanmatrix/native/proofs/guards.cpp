// UBSan's checks in IR find most undefined runs. These find the rest: a pointer outside its object,
// a value that was never set, and whatever else two right compilations need not agree on.
#include "proofs.h"
#include "llvm/IR/ConstantRange.h"
#include "llvm/IR/Operator.h"

namespace sanmatrix {
namespace {

using Builder = IRBuilder<>;

void access(Builder &B, Value *Address, Value *Size, enum access How, type As = AS_WORDS,
            uint64_t Step = 8, uint64_t Below = 0) {
  if (Address->getType() != B.getPtrTy()) {
    giveUp(B, "it uses another address space");
    return;
  }
  tell(B, "sanmatrix_access",
       {Address, B.CreateZExtOrTrunc(Size, B.getInt64Ty()), B.getInt32(How), B.getInt32(As),
        B.getInt64(Step), B.getInt64(Below)});
}

// What is read for the first time gets a value of the type that is read.
void read(Builder &B, Instruction &I, Value *Address, Type *T) {
  const DataLayout &Layout = I.getDataLayout();
  Type *Part = T->getScalarType();
  type As = Part->isPointerTy()    ? AS_POINTER
            : Part->isFloatTy()    ? AS_FLOAT
            : Part->isDoubleTy()   ? AS_DOUBLE
            : Part->isX86_FP80Ty() ? AS_EXTENDED
                                   : AS_INTEGER;
  uint64_t Step = Layout.getTypeStoreSize(Part), Below = T->isIntegerTy(1) ? 2 : 0;
  if (MDNode *Range = I.getMetadata(LLVMContext::MD_range))
    if (ConstantRange Given = getConstantRangeFromMetadata(*Range); Given.getLower().isZero())
      Below = Given.getUpper().getLimitedValue();
  access(B, Address, B.getInt64(Layout.getTypeStoreSize(T)), READS,
         Part->isAggregateType() ? AS_WORDS : As,
         As == AS_EXTENDED ? Step : std::min<uint64_t>(Step, 8), Below);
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
  Value *Most = B.getInt64(UINT64_MAX);
  if (Name.starts_with("strn") || !Name.starts_with("st"))
    Most = Call.getArgOperand(Call.arg_size() - 1);
  for (Value *Each : Call.args()) {
    if (!Each->getType()->isPointerTy()) continue;
    if (Name.ends_with("cpy"))
      tell(B, "sanmatrix_copies_string", {Call.getArgOperand(0), Call.getArgOperand(1)});
    else if (Name.starts_with("str"))
      tell(B, "sanmatrix_string", {Each, Most});
    else
      access(B, Each, Most, READS, AS_INTEGER, 1);
  }
  // A library need not round as LLVM does.
  if (none_of(ArrayRef<StringRef>{"st", "mem", "bcmp", "sqrt", "fabs", "floor", "ceil", "trunc",
                                  "round", "fmod", "ldexp", "copysign"},
              [&](StringRef Each) { return Name.starts_with(Each); }))
    giveUp(B, "it calls " + Name + ", whose result LLVM may round otherwise");
  if (!Name.ends_with("cmp") || !isa<CallInst>(Call)) return;
  Builder After(Call.getNextNode());
  Value *Sign = callDriver(After, "sanmatrix_sign", Call.getType(), &Call);
  Call.replaceUsesWithIf(Sign, [&](Use &U) { return U.getUser() != Sign; });
}

// What the function and the calls of it promise.
unsigned promises(Function &F) {
  auto Of = [](auto &Each) {
    bool Quiet = Each.getMemoryEffects() != MemoryEffects::unknown();
    return (Each.doesNotThrow() ? NO_UNWINDING : 0) | (Quiet ? NO_EVENTS : 0);
  };
  unsigned Promised = Of(F);
  for (Function &Caller : *F.getParent())
    for (Instruction &I : instructions(Caller))
      if (auto *Call = dyn_cast<CallBase>(&I);
          Call &&
          (Call->getCalledOperand() == &F || (Call->isIndirectCall() && F.hasAddressTaken())))
        Promised |= Of(*Call);
  return Promised;
}

void guardCall(Builder &B, CallBase &Call, const DataLayout &Layout) {
  for (unsigned At = 0; At < Call.arg_size(); At++) {
    uint64_t Size = Call.isByValArgument(At)
                        ? Layout.getTypeAllocSize(Call.getParamByValType(At)).getFixedValue()
                        : Call.getParamDereferenceableBytes(At);
    if (Size)
      access(B, Call.getArgOperand(At), B.getInt64(Size),
             Call.isByValArgument(At) ? READS : CHECKS);
  }
  Function *Callee = Call.getCalledFunction();
  if (auto *Block = dyn_cast<MemIntrinsic>(&Call)) {
    if (auto *Copy = dyn_cast<MemTransferInst>(Block))
      access(B, Copy->getRawSource(), Block->getLength(), READS);
    access(B, Block->getRawDest(), Block->getLength(), WRITES);
  } else if (Call.isInlineAsm()) {
    giveUp(B, "it has assembly");
  } else if (Call.isLifetimeStartOrEnd()) {
    tell(B, "sanmatrix_lifetime",
         {Call.getArgOperand(Call.arg_size() - 1),
          B.getInt32(Call.getIntrinsicID() == Intrinsic::lifetime_start)});
  } else if (Call.getIntrinsicID() == Intrinsic::fmuladd) {
    // It may be fused or not, which is the same only if the product is exact.
    Value *L = Call.getArgOperand(0), *R = Call.getArgOperand(1);
    Value *Rest =
        B.CreateIntrinsic(Intrinsic::fma, {L->getType()}, {L, R, B.CreateFNeg(B.CreateFMul(L, R))});
    giveUp(B, "a product may be fused with a sum",
           B.CreateFCmpUNE(Rest, Constant::getNullValue(L->getType())));
  } else if (is_contained({Intrinsic::minnum, Intrinsic::maxnum}, Call.getIntrinsicID())) {
    giveUp(B, "either operand may be the result",
           B.CreateFCmpUEQ(Call.getArgOperand(0), Call.getArgOperand(1)));
  } else if (Call.getIntrinsicID() == Intrinsic::is_constant) {
    // Either answer is right.
    Call.replaceAllUsesWith(B.CreateIsNull(callDriver(B, "sanmatrix_pattern", B.getInt64Ty())));
  } else if (Callee && Callee->isIntrinsic()) {
    // Some have results that depend on the optimiser or the library, and others touch memory.
    bool Vague = is_contained({Intrinsic::objectsize, Intrinsic::powi, Intrinsic::pow,
                               Intrinsic::exp, Intrinsic::exp2, Intrinsic::log, Intrinsic::log2,
                               Intrinsic::log10, Intrinsic::sin, Intrinsic::cos,
                               Intrinsic::returnaddress, Intrinsic::frameaddress},
                              Call.getIntrinsicID());
    if (Vague ||
        !(Call.doesNotAccessMemory() || isa<AssumeInst, NoAliasScopeDeclInst>(Call) ||
          is_contained({Intrinsic::stacksave, Intrinsic::stackrestore, Intrinsic::prefetch},
                       Call.getIntrinsicID())))
      giveUp(B, "it calls " + Callee->getName());
  } else if (Callee && isRealLibrary(*Callee)) {
    guardLibrary(B, Call, Callee->getName());
  } else if (Callee && Callee->isDeclaration() && isKnownToLlvm(*Callee)) {
    // LLVM knows which of them the library reads, and takes those not to be null.
    for (Value *Each : Call.args())
      if (Each->getType()->isPointerTy() && !isa<Constant>(Each) && !Call.getType()->isVoidTy() &&
          !Call.hasFnAttr(Attribute::AllocKind))
        giveUp(B, "it hands null to the C library", B.CreateIsNull(Each));
  } else if (!Callee) {
    // A pointer among the inputs stands for a stub. One of the module's may have another type.
    Value *Fits = B.CreateIsNotNull(
        callDriver(B, "sanmatrix_is_input", B.getInt32Ty(), Call.getCalledOperand()));
    for (Function &Each : *Call.getModule())
      if (Each.getFunctionType() == Call.getFunctionType() && !Each.isIntrinsic() &&
          Each.hasAddressTaken())
        Fits = B.CreateOr(B.CreateICmpEQ(Call.getCalledOperand(), &Each), Fits);
    giveUp(B, "it calls what is no function", B.CreateNot(Fits));
  }
}

// Guards what works on a variadic function's further arguments, and says whether `I` does.
bool guardFurther(Instruction &I, bool CalledByUs) {
  Builder B(&I);
  if (isa<VAArgInst>(I)) tell(B, "sanmatrix_list", {I.getOperand(0), B.getInt32(READS)});
  if (isa<VAArgInst>(I))
    CalledByUs ? tell(B, "sanmatrix_takes_further") : giveUp(B, "it reads further arguments");
  if (isa<VACopyInst>(I)) tell(B, "sanmatrix_list", {I.getOperand(1), B.getInt32(READS)});
  if (isa<VAStartInst, VACopyInst>(I))
    tell(B, "sanmatrix_list", {I.getOperand(0), B.getInt32(WRITES)});
  if (isa<VAStartInst>(I) && CalledByUs) {
    B.SetInsertPoint(I.getNextNode());
    tell(B, "sanmatrix_further", I.getOperand(0));
  }
  return isa<VAArgInst, VAStartInst, VACopyInst, VAEndInst>(I);
}

void guard(Instruction &I, const DataLayout &Layout) {
  Builder B(&I);
  Value *First = I.getNumOperands() ? I.getOperand(0) : nullptr;
  if (isa<LoadInst>(I)) {
    read(B, I, First, I.getType());
  } else if (isa<StoreInst>(I)) {
    access(B, I.getOperand(1), B.getInt64(Layout.getTypeStoreSize(First->getType())), WRITES);
  } else if (isa<AtomicRMWInst, AtomicCmpXchgInst>(I)) {
    read(B, I, First, I.getOperand(1)->getType());
    access(B, First, B.getInt64(Layout.getTypeStoreSize(I.getOperand(1)->getType())), WRITES);
  } else if (auto *Call = dyn_cast<CallBase>(&I)) {
    guardCall(B, *Call, Layout);
  } else if (isa<PtrToIntInst>(I) && !I.getType()->isVectorTy()) {
    // The distance between two places in a variable is the same on each side.
    if (!all_of(I.users(), [](User *U) { return isa<SubOperator>(U); }))
      tell(B, "sanmatrix_address", First);
  } else if (isa<ICmpInst>(I) && First->getType()->isPointerTy() &&
             !cast<ICmpInst>(I).isEquality()) {
    tell(B, "sanmatrix_compared", {First, I.getOperand(1)});
  } else if (isa<FreezeInst>(I)) {
    // Handing poison to a call is a use.
    tell(B, "sanmatrix_use." + printed(*First->getType()), First);
  }
  if (isa<FPMathOperator>(I) && I.getFastMathFlags().any() && !isa<PHINode>(I))
    giveUp(B, "it has fast-math flags");
  if (I.isTerminator() || isa<PHINode>(I) ||
      (isa<CallInst>(I) && cast<CallInst>(I).isMustTailCall()))
    return;
  B.SetInsertPoint(I.getNextNode());
  if (auto *Step = dyn_cast<GetElementPtrInst>(&I); Step && !I.getType()->isVectorTy()) {
    // An index so large that it wraps would come back into the object.
    for (Value *Index : Step->indices())
      if (!isa<Constant>(Index))
        giveUp(B, "it leaves the memory that it has",
               B.CreateICmpUGT(
                   B.CreateAdd(B.CreateSExtOrTrunc(Index, B.getInt64Ty()), B.getInt64(1U << 30)),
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
    giveUp(B, "it computes a NaN", B.CreateFCmpUNO(&I, &I));
  }
}

} // namespace

// rustc leaves the payload of a constant `None` undefined.
void fillInitialisers(IRBuilder<> &B, Module &M) {
  for (GlobalVariable &Each : M.globals())
    if (Each.hasInitializer() && (Each.isConstant() || Each.hasLocalLinkage()))
      fillPart(B, Each, *Each.getInitializer(), 0);
}

void giveUp(IRBuilder<> &B, const Twine &Why, Value *If) {
  if (If && If->getType()->isVectorTy()) If = B.CreateOrReduce(If);
  if (If) tell(B, "sanmatrix_give_up_if", {B.CreateZExt(If, B.getInt32Ty()), text(B, Why)});
  if (!If) tell(B, "sanmatrix_give_up", text(B, Why));
}

void addGuards(Function &F, bool CalledByUs) {
  SmallVector<Instruction *, 0> Own(make_pointer_range(instructions(F)));
  for (Instruction *I : Own) {
    if (I->isEHPad()) continue;
    fillLiterals(*I);
    if (!guardFurther(*I, CalledByUs)) guard(*I, F.getDataLayout());
  }
  Builder B(&F.getEntryBlock(), F.getEntryBlock().begin());
  Value *Depth = callDriver(B, "sanmatrix_frame", B.getInt64Ty(), B.getInt32(promises(F)));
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
