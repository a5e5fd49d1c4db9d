// Makes a program of one function: a caller that takes its inputs from ../driver, stubs for what
// the module does not define, and a table of its variables. The functions stay as they are.
#include "proofs.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Support/xxhash.h"
#include "llvm/TargetParser/Triple.h"

namespace sanmatrix {
namespace {

using Builder = IRBuilder<>;
// The same as in ../driver/driver.h.
constexpr uint64_t BUFFER = 256;
enum Role : uint8_t { CONSTANT, PRIVATE, SHARED };

unsigned partsOf(Type *T) {
  if (auto *Lanes = dyn_cast<FixedVectorType>(T)) return Lanes->getNumElements();
  return T->isArrayTy() ? T->getArrayNumElements() : T->getStructNumElements();
}

bool isPlain(Type *T) {
  if (T->isAggregateType() || isa<FixedVectorType>(T))
    return partsOf(T) <= 64 && all_of(T->subtypes(), isPlain);
  return T->isVoidTy() || T->isIntegerTy() || T->isFloatTy() || T->isDoubleTy() ||
         (T->isPointerTy() && !T->getPointerAddressSpace());
}

Value *input(Builder &B, Type *T, uint64_t Bytes = 0) {
  if (T->isPointerTy()) return callDriver(B, "sanmatrix_pointer", T, B.getInt64(Bytes));
  if (T->isFloatingPointTy())
    return B.CreateFPCast(callDriver(B, "sanmatrix_real", B.getDoubleTy()), T);
  if (T->isIntegerTy())
    return B.CreateSExtOrTrunc(callDriver(B, "sanmatrix_integer", B.getInt64Ty(),
                                          B.getInt32(std::min(T->getIntegerBitWidth(), 64U))),
                               T);
  Value *Whole = Constant::getNullValue(T);
  for (unsigned At = 0; At < partsOf(T); At++)
    Whole = T->isVectorTy()
                ? B.CreateInsertElement(Whole, input(B, T->getScalarType()), At)
                : B.CreateInsertValue(Whole, input(B, ExtractValueInst::getIndexedType(T, At)), At);
  return Whole;
}

void note(Builder &B, Value *V) {
  Type *T = V->getType();
  if (T->isVoidTy()) return;
  if (T->isAggregateType() || T->isVectorTy()) {
    for (unsigned At = 0; At < partsOf(T); At++)
      note(B, T->isVectorTy() ? B.CreateExtractElement(V, At) : B.CreateExtractValue(V, At));
    return;
  }
  if (T->isPointerTy()) {
    callDriver(B, "sanmatrix_note_pointer", B.getVoidTy(), V);
    return;
  }
  unsigned Bits = T->getPrimitiveSizeInBits();
  Value *Whole = B.CreateBitCast(V, B.getIntNTy(Bits));
  for (unsigned At = 0; At < Bits; At += 64)
    callDriver(B, "sanmatrix_note", B.getVoidTy(),
               B.CreateZExtOrTrunc(B.CreateLShr(Whole, At), B.getInt64Ty()));
}

bool isKnownToLlvm(const Function &F) {
  LibFunc Which{};
  return TargetLibraryInfoImpl(Triple(F.getParent()->getTargetTriple())).getLibFunc(F, Which);
}

// The driver's function that stands for an allocator's, whose calls the optimiser may remove.
StringRef allocator(const Function &F) {
  StringRef Name = F.getName();
  if (is_contained({"malloc", "_Znwm", "_Znam"}, Name) || Name.ends_with("__rust_alloc"))
    return "sanmatrix_malloc";
  if (is_contained({"free", "_ZdlPv", "_ZdaPv", "_ZdlPvm", "_ZdaPvm"}, Name) ||
      Name.ends_with("__rust_dealloc"))
    return "sanmatrix_free";
  return Name == "calloc" ? "sanmatrix_calloc" : "";
}

void stub(Function &F, bool Guarded) {
  bool Known = isKnownToLlvm(F) || F.hasFnAttribute(Attribute::AllocKind);
  Builder B(BasicBlock::Create(F.getContext(), "", &F));
  Type *Result = F.getReturnType();
  // The optimiser may put one library call in the place of another, so those are not compared.
  if ((Known && !F.doesNotReturn() && Guarded) || !isPlain(Result) ||
      !all_of(F.getFunctionType()->params(), isPlain)) {
    callDriver(B, "sanmatrix_give_up", B.getVoidTy());
    B.CreateUnreachable();
    return;
  }
  MemoryEffects Beyond = F.getMemoryEffects().getWithoutLoc(IRMemLocation::ArgMem);
  bool Counts = !F.getName().contains("__rust_no_alloc_shim") &&
                !(Beyond.onlyReadsMemory() && F.doesNotThrow());
  callDriver(B, "sanmatrix_enter", B.getVoidTy(),
             {B.getInt64(xxh3_64bits(F.getName())), B.getInt32(Counts)});
  for (Argument &Each : F.args())
    if (!Each.getType()->isPointerTy()) note(B, &Each);
  callDriver(B, "sanmatrix_answer", B.getVoidTy(), B.getInt32(F.doesNotReturn()));
  auto *Same = find_if(F.args(), [](Argument &Each) { return Each.hasReturnedAttr(); });
  Value *Answer = Result->isVoidTy() ? nullptr : Same != F.arg_end() ? Same : input(B, Result);
  B.CreateRet(Answer);
}

std::string obstacle(Function &F) {
  Module &M = *F.getParent();
  if (F.isVarArg() || !isPlain(F.getReturnType()) ||
      !all_of(F.getFunctionType()->params(), isPlain))
    return "it takes or gives a type that has no inputs";
  if (M.getNamedMetadata("sanmatrix.constructors") && any_of(M.globals(), [](GlobalVariable &Each) {
        return !Each.isConstant() && !Each.isDeclaration();
      }))
    return "a constructor may set its variables";
  for (Function &Each : M)
    for (Instruction &I : instructions(Each))
      if (auto *Call = dyn_cast<CallBase>(&I);
          Call && (Call->isInlineAsm() || Call->hasFnAttr(Attribute::ReturnsTwice)))
        return "it has assembly or setjmp";
  return "";
}

// The variables that other modules can see are inputs and results. Both sides get the source's.
void listVariables(Builder &B, Module &M, const Module &Source) {
  auto List = [&](GlobalVariable &Each, Role As) {
    Value *Size = B.getInt64(M.getDataLayout().getTypeAllocSize(Each.getValueType()));
    callDriver(B, "sanmatrix_variable", B.getVoidTy(), {&Each, Size, B.getInt32(As)});
  };
  SmallPtrSet<GlobalVariable *, 8> Shared;
  for (const GlobalVariable &Like : Source.globals()) {
    if (Like.hasLocalLinkage() || (Like.isConstant() && !Like.isDeclaration())) continue;
    uint64_t Size =
        Like.getValueType()->isSized()
            ? Source.getDataLayout().getTypeAllocSize(Like.getValueType()).getFixedValue()
            : 0;
    Type *Bytes = ArrayType::get(B.getInt8Ty(), Size ? Size : BUFFER);
    auto *Made = new GlobalVariable(M, Bytes, false, GlobalValue::InternalLinkage,
                                    Constant::getNullValue(Bytes));
    Made->setAlignment(std::max(Like.getAlign().valueOrOne(), Align(64)));
    if (GlobalVariable *Old = M.getNamedGlobal(Like.getName())) {
      Old->replaceAllUsesWith(Made);
      Old->eraseFromParent();
    }
    Shared.insert(Made);
    List(*Made, SHARED);
  }
  for (GlobalVariable &Each : M.globals())
    if (!Shared.contains(&Each) && !Each.isDeclaration())
      List(Each, Each.isConstant() ? CONSTANT : PRIVATE);
}

Builder define(Module &M, StringRef Name) {
  auto *Type = FunctionType::get(Type::getVoidTy(M.getContext()), false);
  return Builder(BasicBlock::Create(M.getContext(), "",
                                    Function::Create(Type, GlobalValue::ExternalLinkage, Name, M)));
}

} // namespace

Value *callDriver(IRBuilder<> &B, StringRef Name, Type *Result, ArrayRef<Value *> Arguments) {
  SmallVector<Type *> Types(map_range(Arguments, [](Value *V) { return V->getType(); }));
  Module *M = B.GetInsertBlock()->getModule();
  return B.CreateCall(M->getOrInsertFunction(Name, FunctionType::get(Result, Types, false)),
                      Arguments);
}

// They only compute: mathematics, and reading strings and blocks.
bool isRealLibrary(const Function &F) {
  auto IsReal = [](Type *T) { return T->isFloatingPointTy(); };
  FunctionType *Type = F.getFunctionType();
  bool Mathematics = any_of(Type->params(), IsReal) &&
                     none_of(Type->subtypes(), [](auto *T) { return T->isPointerTy(); });
  return F.isDeclaration() && isKnownToLlvm(F) &&
         (Mathematics ||
          is_contained({"strlen", "strcmp", "strchr", "memcmp", "bcmp", "memchr"}, F.getName()));
}

std::string addDriver(Function &F, const Module &Source, bool Guarded) {
  if (std::string Why = obstacle(F); !Why.empty()) return Why;
  Module &M = *F.getParent();
  std::string Name = F.getName().str();
  if (Source.getFunction(Name)->arg_size() != F.arg_size()) return "its type changed";
  SmallVector<Function *> Every(make_pointer_range(M));
  for (Function *Each : Every)
    for (Instruction &I : make_early_inc_range(instructions(Each)))
      if (auto *Call = dyn_cast<IntrinsicInst>(&I);
          Call && Call->getIntrinsicID() == Intrinsic::threadlocal_address) {
        I.replaceAllUsesWith(Call->getArgOperand(0));
        I.eraseFromParent();
      }
  for (GlobalVariable &Each : M.globals()) Each.setThreadLocal(false);
  for (Function *Each : Every)
    if (Guarded && !Each->isDeclaration()) addGuards(*Each);
  for (Function *Each : Every) {
    if (Each->isIntrinsic() || isRealLibrary(*Each)) continue;
    if (Each->isDeclaration() && !allocator(*Each).empty()) {
      Each->replaceAllUsesWith(
          M.getOrInsertFunction(allocator(*Each), Each->getFunctionType()).getCallee());
      continue;
    }
    for (BasicBlock &Block : *Each) {
      Builder B(&Block, Block.isEntryBlock() ? Block.getFirstNonPHIOrDbgOrAlloca()
                                             : Block.getFirstInsertionPt());
      callDriver(B, "sanmatrix_tick", B.getVoidTy());
    }
    if (Each->isDeclaration()) stub(*Each, Guarded);
    // Its name may be that of a function which the driver needs.
    Each->setLinkage(GlobalValue::InternalLinkage);
    Each->setName("subject." + Each->getName());
  }
  Builder Table = define(M, "sanmatrix_variables");
  listVariables(Table, M, Source);
  Table.CreateRetVoid();
  Builder B = define(M, "sanmatrix_call");
  if (Guarded) fillInitialisers(B, M);
  SmallVector<Value *> Arguments;
  for (Argument &Each : Source.getFunction(Name)->args()) {
    Type *Whole = Each.getType()->isPointerTy() ? Each.getPointeeInMemoryValueType() : nullptr;
    uint64_t Bytes = Whole ? Source.getDataLayout().getTypeAllocSize(Whole).getFixedValue() : 0;
    if (Each.getType()->isPointerTy())
      Bytes =
          std::max({Bytes, Each.getDereferenceableBytes(), Each.getDereferenceableOrNullBytes()});
    Arguments.push_back(input(B, F.getArg(Each.getArgNo())->getType(), Bytes));
  }
  CallInst *Call = B.CreateCall(&F, Arguments);
  Call->setCallingConv(F.getCallingConv());
  Call->setAttributes(F.getAttributes().removeFnAttributes(M.getContext()));
  callDriver(B, "sanmatrix_returned", B.getVoidTy());
  note(B, Call);
  B.CreateRetVoid();
  return "";
}

} // namespace sanmatrix
