// Makes one side of a program out of one function: a caller that takes its inputs from ../driver,
// stubs for what the module does not define, and a table of its variables.
#include "proofs.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Demangle/Demangle.h"

namespace sanmatrix {
namespace {

using Builder = IRBuilder<>;
constexpr uint64_t UNKNOWN_SIZE = 4096;

std::string obstacle(Function &F, Module &Source) {
  if (!isPlain(F.getReturnType()) || !all_of(F.getFunctionType()->params(), isPlain))
    return "it takes or gives a type that has no inputs";
  Function &Like = *Source.getFunction(F.getName());
  if (Like.arg_size() != F.arg_size() || Like.isVarArg() != F.isVarArg()) return "its type changed";
  if (Source.getNamedMetadata("sanmatrix.constructors") &&
      any_of(Source.globals(),
             [](GlobalVariable &Each) { return !Each.isConstant() && Each.hasLocalLinkage(); }))
    return "a constructor may set its variables";
  return "";
}

// Whether the source says anything of memory that overlapping inputs or a callee could make false.
bool promisesNothing(Module &Source, StringRef Subject) {
  for (Function &F : Source) {
    if (F.isDeclaration()) continue;
    if (F.getMemoryEffects() != MemoryEffects::unknown()) return false;
    for (Argument &Each : F.args())
      if (Each.getType()->isPointerTy() &&
          (Each.onlyReadsMemory() || (Each.hasNoAliasAttr() && F.getName() != Subject)))
        return false;
    for (Instruction &I : instructions(F))
      for (unsigned Kind : {LLVMContext::MD_tbaa, LLVMContext::MD_noalias,
                            LLVMContext::MD_invariant_load, LLVMContext::MD_invariant_group})
        if (I.hasMetadata(Kind)) return false;
  }
  return true;
}

template <typename Each> void constantsOf(Module &M, Each Take) {
  for (Function &F : M)
    for (Instruction &I : instructions(F))
      for (Value *Operand : isa<CmpInst, SwitchInst, BinaryOperator>(I)
                                ? SmallVector<Value *>(I.operand_values())
                                : SmallVector<Value *>())
        if (auto *Number = dyn_cast<ConstantInt>(Operand))
          Take(Number->getValue().sextOrTrunc(64).getZExtValue());
        else if (auto *Real = dyn_cast<ConstantFP>(Operand);
                 Real && (Real->getType()->isDoubleTy() || Real->getType()->isFloatTy()))
          Take(bit_cast<uint64_t>(Real->getValueAPF().convertToDouble()));
}

void defineConstant(Module &M, StringRef Name, Constant *Value) {
  auto *Made = cast<GlobalVariable>(M.getOrInsertGlobal(Name, Value->getType()));
  Made->setInitializer(Value);
}

void shareFacts(Module &M, Module &Source, StringRef Subject) {
  SetVector<uint64_t, SmallVector<uint64_t>, std::set<uint64_t>> Found;
  Found.insert(0);
  for (Module *Side : {&M, &Source}) constantsOf(*Side, [&](uint64_t Each) { Found.insert(Each); });
  Builder B(M.getContext());
  defineConstant(M, "sanmatrix_constants",
                 ConstantDataArray::get(M.getContext(), Found.getArrayRef()));
  defineConstant(M, "sanmatrix_constant_count", B.getInt64(Found.size()));
  defineConstant(M, "sanmatrix_plain", B.getInt32(promisesNothing(Source, Subject)));
}

// The variables that other modules can see are inputs and results, and so are the `Kept` ones.
// All sides share the source's.
void listVariables(Builder &B, Module &M, const Module &Source, Side Which,
                   const StringMap<unsigned> &Kept) {
  auto List = [&](GlobalVariable &Each, unsigned How, StringRef Name) {
    Value *Size = B.getInt64(M.getDataLayout().getTypeAllocSize(Each.getValueType()));
    tell(B, "sanmatrix_variable", {&Each, Size, B.getInt32(How), text(B, "@" + demangle(Name))});
  };
  for (const GlobalVariable &Like : Source.globals()) {
    unsigned Internal = Kept.lookup(Like.getName());
    if ((Like.hasLocalLinkage() && !Internal) || (Like.isConstant() && !Like.isDeclaration()))
      continue;
    uint64_t Size =
        Like.getValueType()->isSized()
            ? Source.getDataLayout().getTypeAllocSize(Like.getValueType()).getFixedValue()
            : 0;
    Type *Bytes = ArrayType::get(B.getInt8Ty(), Size ? Size : UNKNOWN_SIZE);
    auto *Made = new GlobalVariable(M, Bytes, false, GlobalValue::ExternalLinkage,
                                    Which == Side::Source ? Constant::getNullValue(Bytes) : nullptr,
                                    "sanmatrix.shared." + Like.getName());
    Made->setAlignment(std::max(Like.getAlign().valueOrOne(), Align(64)));
    if (GlobalVariable *Old = M.getNamedGlobal(Like.getName())) {
      Old->replaceAllUsesWith(Made);
      Old->eraseFromParent();
    }
    if (Which == Side::Source)
      List(*Made, SHARED | Internal | (Like.isConstant() ? CONSTANT : 0), Like.getName());
  }
  for (GlobalVariable *Each : SmallVector<GlobalVariable *>(make_pointer_range(M.globals()))) {
    if (Each->getName().starts_with("sanmatrix")) continue;
    if (Each->isDeclaration()) Each->setInitializer(Constant::getNullValue(Each->getValueType()));
    Each->setLinkage(GlobalValue::InternalLinkage);
    Each->setSection("");
    if (Which == Side::Source || !Each->isConstant())
      List(*Each, Each->isConstant() ? CONSTANT : 0, "");
    Each->setName("subject." + Each->getName());
  }
}

Builder define(Module &M, const Twine &Name) {
  auto *Type = FunctionType::get(Type::getVoidTy(M.getContext()), false);
  return Builder(BasicBlock::Create(M.getContext(), "",
                                    Function::Create(Type, GlobalValue::ExternalLinkage, Name, M)));
}

// libFuzzer puts the other operand of a comparison into its next inputs.
void traceComparison(Instruction &I) {
  Value *First = isa<ICmpInst, SwitchInst>(I) ? I.getOperand(0) : nullptr;
  if (!First || !First->getType()->isIntegerTy()) return;
  unsigned Bits = First->getType()->getIntegerBitWidth();
  if (!is_contained({8U, 16U, 32U, 64U}, Bits)) return;
  Builder B(&I);
  Type *Passed = B.getIntNTy(std::max(Bits, 32U));
  unsigned Count = 0;
  for (Value *Other : drop_begin(I.operand_values()))
    if (Other->getType() == First->getType() && Count++ < 32)
      tell(B, "__sanitizer_cov_trace_cmp" + std::to_string(Bits / 8),
           {B.CreateZExt(B.CreateFreeze(First), Passed),
            B.CreateZExt(B.CreateFreeze(Other), Passed)});
}

void traceVolatile(Instruction &I) {
  if (!isa<LoadInst, StoreInst>(I) || !I.isVolatile()) return;
  Builder B(&I);
  auto *Store = dyn_cast<StoreInst>(&I);
  tell(B, "sanmatrix_volatile",
       text(B, Store ? "makes a volatile store" : "makes a volatile load"));
  note(B, getLoadStorePointerOperand(&I), "its address", 0);
  // The optimiser may store the same bytes as another type.
  if (Value *Stored = Store ? Store->getValueOperand() : nullptr;
      Stored && isPlain(Stored->getType()))
    note(B, Stored, "its value", 0);
}

// The optimiser may turn a volatile copy into volatile loads and stores.
bool hasVolatileCopies(Module &M) {
  return any_of(M, [](Function &F) {
    return any_of(instructions(F),
                  [](Instruction &I) { return isa<CallBase>(I) && I.isVolatile(); });
  });
}

// A bare `unreachable` says that no run comes here.
void countBlocks(Function &F) {
  unsigned Count = 0;
  for (BasicBlock &Block : F)
    if (!isa<UnreachableInst>(Block.front())) {
      Builder B(&Block, Block.getFirstInsertionPt());
      tell(B, "sanmatrix_reached", B.getInt32(Count++));
    }
  defineConstant(*F.getParent(), "sanmatrix_block_count", Builder(F.getContext()).getInt64(Count));
}

// Even at O0, the back end drops a call that has no effect, and with it what we put in there.
void keepCalls(Function &F) {
  F.removeFnAttr(Attribute::Memory);
  for (Instruction &I : instructions(F))
    if (auto *Call = dyn_cast<CallBase>(&I); Call && !isa<IntrinsicInst>(Call))
      Call->removeFnAttr(Attribute::Memory);
}

// Some front ends call the library where clang uses an intrinsic. LLVM takes the two for the same.
void asIntrinsic(CallInst &Call) {
  Function *Callee = Call.getCalledFunction();
  if (!Callee || !Callee->isDeclaration() || !isKnownToLlvm(*Callee)) return;
  StringRef Name = Callee->getName();
  if (!is_contained({"memcpy", "memmove", "memset"}, Name)) return;
  Builder B(&Call);
  Value *To = Call.getArgOperand(0), *From = Call.getArgOperand(1), *Size = Call.getArgOperand(2);
  if (Name == "memset")
    B.CreateMemSet(To, B.CreateTrunc(From, B.getInt8Ty()), Size, Align(1));
  else if (Name == "memcpy")
    B.CreateMemCpy(To, Align(1), From, Align(1), Size);
  else
    B.CreateMemMove(To, Align(1), From, Align(1), Size);
  Call.replaceAllUsesWith(To);
  Call.eraseFromParent();
}

// A trap is a defined way to stop, which a target must keep. As a callee, it gets a stub.
void trapsAsCalls(Module &M) {
  for (Function &F : M)
    for (Instruction &I : make_early_inc_range(instructions(F)))
      if (auto *Call = dyn_cast<IntrinsicInst>(&I);
          Call && is_contained({Intrinsic::trap, Intrinsic::ubsantrap}, Call->getIntrinsicID())) {
        Builder B(Call);
        auto *Trap = cast<Function>(M.getOrInsertFunction("a trap", B.getVoidTy()).getCallee());
        Trap->setDoesNotReturn(), Trap->setDoesNotThrow(),
            Trap->setOnlyAccessesInaccessibleMemory();
        B.CreateCall(Trap);
        Call->eraseFromParent();
      }
}

void addCaller(Function &F, Function &Like, Side Which, const StringMap<unsigned> &Kept) {
  Module &M = *F.getParent();
  Builder B = define(M, "sanmatrix_call_" + Twine(static_cast<int>(Which)));
  if (Attribute Features = F.getFnAttribute("target-features"); Features.isValid())
    B.GetInsertBlock()->getParent()->addFnAttr(Features);
  tell(B, "sanmatrix_begin", B.CreateAlloca(B.getInt8Ty()));
  if (Which == Side::Source) fillInitialisers(B, M);
  // LLVM may know all values that a scalar ever has, so that is no input.
  for (GlobalVariable &Each : M.globals())
    if (Kept.contains(Each.getName()) && !Each.getValueType()->isAggregateType()) {
      tell(B, "sanmatrix_access",
           {&Each, B.getInt64(M.getDataLayout().getTypeStoreSize(Each.getValueType())),
            B.getInt32(WRITES), B.getInt32(AS_WORDS), B.getInt64(8), B.getInt64(0)});
      B.CreateStore(Each.getInitializer(), &Each);
    }
  SmallVector<Value *> Arguments;
  for (Argument &Each : Like.args()) {
    unsigned At = Each.getArgNo();
    std::string Label = Each.hasName() ? "%" + Each.getName().str() : "%" + std::to_string(At);
    Arguments.push_back(
        input(B, F.getArg(At)->getType(), Label, Like.getAttributes().getParamAttrs(At)));
  }
  for (unsigned At = 0; F.isVarArg() && At < FURTHER_WORDS; At++)
    Arguments.push_back(
        callDriver(B, "sanmatrix_word", B.getInt64Ty(), text(B, "further word " + Twine(At + 1))));
  for (unsigned At = 0; F.isVarArg() && At < FURTHER_DOUBLES; At++)
    Arguments.push_back(input(B, B.getDoubleTy(), "further double " + Twine(At + 1), {}));
  CallInst *Call = B.CreateCall(&F, Arguments);
  Call->setCallingConv(F.getCallingConv());
  Call->setAttributes(F.getAttributes().removeFnAttributes(M.getContext()));
  tell(B, "sanmatrix_returned");
  note(B, Call, "the result", SEES | FOLLOWS);
  B.CreateRetVoid();
}

} // namespace

std::string addDriver(Function &F, Module &Source, Side Which, const StringMap<unsigned> &Kept) {
  if (std::string Why = obstacle(F, Source); !Why.empty()) return Why;
  Module &M = *F.getParent();
  Function &Like = *Source.getFunction(F.getName());
  describeLibrary(M), describeLibrary(Source);
  trapsAsCalls(M), trapsAsCalls(Source);
  SmallVector<Function *> Own;
  for (Function &Each : M)
    if (!Each.isDeclaration()) Own.push_back(&Each);
  for (GlobalVariable &Each : M.globals()) Each.setThreadLocal(false);
  if (Which == Side::Counted) shareFacts(M, Source, F.getName()), countBlocks(F);
  bool Volatiles = !hasVolatileCopies(Source);
  unsigned Block = Which == Side::Source ? 0 : 4096;
  for (Function *Each : Own) {
    for (Instruction &I : make_early_inc_range(instructions(Each)))
      if (auto *Call = dyn_cast<IntrinsicInst>(&I);
          Call && Call->getIntrinsicID() == Intrinsic::threadlocal_address) {
        I.replaceAllUsesWith(Call->getArgOperand(0));
        I.eraseFromParent();
      } else if (auto *Plain = dyn_cast<CallInst>(&I)) {
        // Only the real side is to have the back end's way with it, unless it forwards arguments.
        if (Which != Side::Real && Plain->isMustTailCall() && !Each->isVarArg())
          Plain->setTailCallKind(CallInst::TCK_None);
        asIntrinsic(*Plain);
      }
    if (Which == Side::Real) continue;
    SmallVector<Instruction *, 0> Given(make_pointer_range(instructions(Each)));
    if (Which == Side::Source) addGuards(*Each, Each == &F && F.use_empty());
    for (Instruction *I : Given) {
      traceComparison(*I);
      if (Volatiles) traceVolatile(*I);
    }
    for (BasicBlock &One : *Each) {
      Builder B(&One,
                One.isEntryBlock() ? One.getFirstNonPHIOrDbgOrAlloca() : One.getFirstInsertionPt());
      tell(B, "sanmatrix_tick", B.getInt32(Block++));
    }
  }
  addStubs(M, Source, F.getName());
  for (Function &Each : M)
    if (!Each.isDeclaration()) {
      if (Which != Side::Real) keepCalls(Each);
      // Its name may be that of a function which the driver needs.
      Each.setLinkage(GlobalValue::InternalLinkage);
      Each.setName("subject." + Each.getName());
    }
  addCaller(F, Like, Which, Kept);
  Builder Table = define(M, "sanmatrix_variables_" + Twine(static_cast<int>(Which)));
  listVariables(Table, M, Source, Which, Kept);
  Table.CreateRetVoid();
  return "";
}

} // namespace sanmatrix
