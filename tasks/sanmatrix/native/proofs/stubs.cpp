// A stub stands for a callee that the module does not define. It does all that the source's
// declaration and each of its calls allow, and nothing else.
#include "proofs.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Demangle/Demangle.h"
#include "llvm/Support/xxhash.h"
#include "llvm/TargetParser/Triple.h"
#include "llvm/Transforms/Utils/BuildLibCalls.h"

namespace sanmatrix {
namespace {

constexpr int64_t MOST_FILLED = 256;

// LLVM knows what these may touch, and rewrites a call of one only for a plain format.
bool isLeftAlone(StringRef Name) {
  return is_contained({"open",
                       "read",
                       "write",
                       "fopen",
                       "fclose",
                       "fread",
                       "fflush",
                       "fgets",
                       "getc",
                       "ungetc",
                       "feof",
                       "ferror",
                       "fseek",
                       "ftell",
                       "getenv",
                       "qsort",
                       "__cxa_throw",
                       "__cxa_guard_acquire",
                       "__cxa_guard_release",
                       "__cxa_guard_abort",
                       "__cxa_atexit"},
                      Name) ||
         Name.ends_with("scanf") || Name.ends_with("printf");
}

// The driver's function that stands for an allocator's, whose calls the optimiser may remove.
StringRef allocator(StringRef Name) {
  if (is_contained({"malloc", "_Znwm", "_Znam"}, Name) || Name.ends_with("__rust_alloc"))
    return "sanmatrix_malloc";
  if (is_contained({"free", "_ZdlPv", "_ZdaPv", "_ZdlPvm", "_ZdaPvm"}, Name) ||
      Name.ends_with("__rust_dealloc"))
    return "sanmatrix_free";
  if (Name.ends_with("__rust_alloc_zeroed")) return "sanmatrix_zalloc";
  if (Name.ends_with("__rust_realloc")) return "sanmatrix_rust_realloc";
  return Name == "calloc" ? "sanmatrix_calloc" : Name == "realloc" ? "sanmatrix_realloc" : "";
}

// What holds for one callee, or for all that are called through a pointer with one type.
struct Callee {
  std::string Name;
  SmallVector<const CallBase *> Calls;

  bool any(function_ref<bool(const CallBase &)> Holds) const {
    return any_of(Calls, [&](const CallBase *Each) { return Holds(*Each); });
  }

  MemoryEffects effects() const {
    MemoryEffects Allowed = MemoryEffects::unknown();
    for (const CallBase *Each : Calls) Allowed &= Each->getMemoryEffects();
    return Allowed;
  }

  // The bytes from the start of an argument that it must write, or -1 if that is no one range.
  int64_t fills(unsigned At) const {
    for (const CallBase *Each : Calls) {
      if (At >= Each->arg_size()) continue;
      if (Type *Whole = Each->getParamStructRetType(At))
        return static_cast<int64_t>(Each->getDataLayout().getTypeAllocSize(Whole));
      Attribute Ranges = Each->getAttributes().getParamAttr(At, Attribute::Initializes);
      if (Function *F = Each->getCalledFunction(); F && !Ranges.isValid())
        Ranges = F->getAttributes().getParamAttr(At, Attribute::Initializes);
      if (!Ranges.isValid()) continue;
      ArrayRef<ConstantRange> Every = Ranges.getInitializes();
      return Every.size() == 1 && Every[0].getLower().isZero() ? Every[0].getUpper().getSExtValue()
                                                               : -1;
    }
    return 0;
  }

  unsigned reach(unsigned At) const {
    auto Says = [&](function_ref<bool(const CallBase &)> Holds) {
      return any([&](const CallBase &Each) { return At < Each.arg_size() && Holds(Each); });
    };
    ModRefInfo Own = effects().getModRef(IRMemLocation::ArgMem);
    bool Beyond = isRefSet(effects().getModRef(IRMemLocation::Other));
    bool Sees = isRefSet(Own) && !Says([&](const CallBase &C) { return C.onlyWritesMemory(At); });
    bool Changes = isModSet(Own) && !Says([&](const CallBase &C) { return C.onlyReadsMemory(At); });
    return (Sees ? SEES : 0) | (Sees && Beyond ? FOLLOWS : 0) | (Changes ? CHANGES : 0);
  }
};

Callee calleeOf(const CallBase &Call, Module &Source) {
  const auto *Direct = dyn_cast<Function>(Call.getCalledOperand());
  Callee Found{Direct ? Direct->getName().str() : "", {}};
  for (Function &F : Source)
    for (Instruction &I : instructions(F))
      if (auto *Each = dyn_cast<CallBase>(&I); Each && !Each->isInlineAsm()) {
        const auto *Other = dyn_cast<Function>(Each->getCalledOperand());
        bool Alike = !Other && !Direct &&
                     printed(*Each->getFunctionType()) == printed(*Call.getFunctionType());
        if (Alike || (Other && Direct && Other->getName() == Found.Name))
          Found.Calls.push_back(Each);
      }
  if (Found.Calls.empty()) Found.Calls.push_back(&Call);
  return Found;
}

// What a pure callee must write is a part of its answer.
void fill(IRBuilder<> &B, Value &Address, int64_t Size) {
  if (Size)
    tell(B, "sanmatrix_access",
         {&Address, B.getInt64(Size), B.getInt32(WRITES), B.getInt32(AS_WORDS), B.getInt64(8),
          B.getInt64(0)});
  int64_t Step = Size % 8 == 0 ? 8 : Size % 4 == 0 ? 4 : 1;
  for (int64_t At = 0; At < Size; At += Step)
    B.CreateAlignedStore(input(B, B.getIntNTy(8 * Step), "", {}),
                         B.CreateConstGEP1_64(B.getInt8Ty(), &Address, At), Align(1));
}

void defineStub(Function &Stub, const Callee &Of, const Function *Declared) {
  IRBuilder<> B(BasicBlock::Create(Stub.getContext(), "", &Stub));
  std::string Name = Of.Name.empty() ? "a pointer" : demangle(Of.Name);
  bool Stops = Of.any([](const CallBase &Each) { return Each.doesNotReturn(); });
  bool Throws = !Of.any([](const CallBase &Each) { return Each.doesNotThrow(); });
  MemoryEffects Beyond = Of.effects().getWithoutLoc(IRMemLocation::ArgMem);
  // The optimiser may remove or merge such calls, so they cannot be events.
  bool Pure = !Stops && (Of.effects().onlyReadsMemory() || (Beyond.onlyReadsMemory() && !Throws) ||
                         StringRef(Of.Name).contains("__rust_no_alloc_shim"));
  bool Unfit = !isPlain(Stub.getReturnType()) || !all_of(Stub.getFunctionType()->params(), isPlain);
  for (Argument &Each : Stub.args())
    Unfit |= Of.fills(Each.getArgNo()) < 0 || (Pure && Of.fills(Each.getArgNo()) > MOST_FILLED);
  // It may put one call of the library in the place of another.
  Unfit |= Declared && !Stops && isKnownToLlvm(*Declared) && !isLeftAlone(Of.Name);
  for (auto Kind : {Attribute::AllocKind, Attribute::AllocSize, Attribute::ReturnsTwice})
    Unfit |= Of.any([&](const CallBase &Each) { return Each.hasFnAttr(Kind); });
  if (Unfit) {
    giveUp(B, "it calls " + Name + ", which has no stub");
    B.CreateUnreachable();
    return;
  }
  if (Declared && isKnownToLlvm(*Declared) && Declared->isVarArg() &&
      StringRef(Of.Name).ends_with("printf"))
    tell(B, "sanmatrix_format", Stub.getArg(Declared->arg_size() - 1));
  tell(B, "sanmatrix_enter",
       {text(B, "calls " + Name), B.getInt64(xxh3_64bits(Of.Name)), B.getInt32(Pure)});
  if (Of.Name.empty()) {
    Value *Called = Stub.getParent()->getOrInsertGlobal("sanmatrix.called", B.getPtrTy());
    note(B, B.CreateLoad(B.getPtrTy(), Called), "the callee", 0);
  }
  for (Argument &Each : Stub.args()) {
    unsigned At = Each.getArgNo(), How = Of.reach(At);
    uint64_t Size = Of.fills(At);
    if (Size) How = FILLS;
    if (Type *Whole = Each.hasByValAttr() ? Each.getParamByValType() : nullptr)
      How = SEES_A_COPY, Size = Stub.getDataLayout().getTypeAllocSize(Whole);
    note(B, &Each, "argument " + Twine(At + 1), How, Size);
  }
  bool SeesAll = isRefSet(Of.effects().getModRef(IRMemLocation::Other));
  tell(B, "sanmatrix_called",
       B.getInt32((SeesAll ? SEES_VARIABLES : 0) | (Throws ? MAY_UNWIND : 0) |
                  (Stops ? NEVER_RETURNS : 0)));
  for (Argument &Each : Stub.args())
    if (Pure) fill(B, Each, Of.fills(Each.getArgNo()));
  Value *Result = nullptr;
  AttributeSet Promised = Of.Calls[0]->getAttributes().getRetAttrs();
  if (const Function *F = Of.Calls[0]->getCalledFunction())
    Promised = Promised.addAttributes(B.getContext(), F->getAttributes().getRetAttrs());
  for (Argument &Each : Stub.args())
    if (Of.any([&](const CallBase &Call) {
          return Each.getArgNo() < Call.arg_size() &&
                 Call.paramHasAttr(Each.getArgNo(), Attribute::Returned);
        }))
      Result = &Each;
  // Stores to a fresh block may be dropped if the block is never handed on.
  bool Fresh = Of.any([](const CallBase &Each) { return Each.hasRetAttr(Attribute::NoAlias); });
  if (!Result && !Stub.getReturnType()->isVoidTy())
    Result = input(B, Stub.getReturnType(), "the result of " + Name, Promised,
                   Fresh ? EXCLUSIVE | UNROOTED : 0);
  B.CreateRet(Result);
}

// It has the call's own type, so that it sees the further arguments of a variadic callee too.
Function *stubFor(CallBase &Call, Module &Source) {
  SmallVector<Type *> Types(map_range(Call.args(), [](Value *V) { return V->getType(); }));
  auto *Type = FunctionType::get(Call.getType(), Types, false);
  const auto *Direct = dyn_cast<Function>(Call.getCalledOperand());
  AttributeList Given = Call.getAttributes().removeFnAttributes(Call.getContext());
  std::string Key = printed(*Type) + std::to_string(Call.getCallingConv());
  for (unsigned At = 0; At < Call.arg_size(); At++) Key += Given.getAsString(At + 1);
  std::string Name = "sanmatrix.stub." + (Direct ? Direct->getName().str() : "") + "." +
                     utohexstr(xxh3_64bits(Key));
  if (Function *Had = Call.getModule()->getFunction(Name)) return Had;
  Function *Stub = Function::Create(Type, GlobalValue::InternalLinkage, Name, Call.getModule());
  Stub->setCallingConv(Call.getCallingConv());
  Stub->setAttributes(Given);
  // The target passes vectors as its own functions do.
  if (Attribute Features = Call.getCaller()->getFnAttribute("target-features"); Features.isValid())
    Stub->addFnAttr(Features);
  defineStub(*Stub, calleeOf(Call, Source), Direct);
  return Stub;
}

bool isRealRuntime(const Function &F) {
  return F.isIntrinsic() || F.getName().starts_with("sanmatrix") ||
         F.getName().starts_with("__sanitizer_cov_") || isRealLibrary(F) ||
         is_contained({"__gxx_personality_v0", "__gcc_personality_v0", "_Unwind_Resume"},
                      F.getName());
}

} // namespace

bool isKnownToLlvm(const Function &F) {
  LibFunc Which{};
  return TargetLibraryInfoImpl(Triple(F.getParent()->getTargetTriple())).getLibFunc(F, Which);
}

// They only compute: mathematics, and reading and copying strings and blocks.
bool isRealLibrary(const Function &F) {
  auto IsReal = [](Type *T) { return T->isFloatingPointTy(); };
  FunctionType *Type = F.getFunctionType();
  bool Mathematics = any_of(Type->params(), IsReal) &&
                     none_of(Type->subtypes(), [](auto *T) { return T->isPointerTy(); });
  return F.isDeclaration() && isKnownToLlvm(F) &&
         (Mathematics || is_contained({"strlen", "strnlen", "strcmp", "strncmp", "strchr",
                                       "strrchr", "strstr", "strspn", "strcspn", "strpbrk",
                                       "strcpy", "stpcpy", "memcmp", "bcmp", "memchr", "memrchr"},
                                      F.getName()));
}

void addStubs(Module &M, Module &Source) {
  TargetLibraryInfoImpl Known{Triple(Source.getTargetTriple())};
  for (Function &Each : Source)
    if (Each.isDeclaration()) inferNonMandatoryLibFuncAttrs(Each, TargetLibraryInfo(Known));
  SmallVector<CallBase *, 0> Calls;
  for (Function &F : make_early_inc_range(M)) {
    if (StringRef Ours = F.isDeclaration() ? allocator(F.getName()) : ""; !Ours.empty())
      F.replaceAllUsesWith(M.getOrInsertFunction(Ours, F.getFunctionType()).getCallee());
    // A stub's exception is foreign to every language, and all treat its clean-ups alike.
    if (F.hasPersonalityFn() && !isRealRuntime(*cast<Function>(F.getPersonalityFn())))
      F.setPersonalityFn(cast<Constant>(
          M.getOrInsertFunction("__gxx_personality_v0", Type::getInt32Ty(M.getContext()))
              .getCallee()));
    for (Instruction &I : instructions(F))
      if (auto *Call = dyn_cast<CallBase>(&I); Call && !Call->isInlineAsm()) Calls.push_back(Call);
  }
  auto *Called = new GlobalVariable(
      M, PointerType::getUnqual(M.getContext()), false, GlobalValue::InternalLinkage,
      ConstantPointerNull::get(PointerType::getUnqual(M.getContext())), "sanmatrix.called");
  for (CallBase *Call : Calls) {
    Value *Given = Call->getCalledOperand();
    auto *Direct = dyn_cast<Function>(Given);
    if (Direct && (!Direct->isDeclaration() || isRealRuntime(*Direct))) continue;
    // musttail keeps the caller's type, and no call of a pointer can change its own.
    if (Call->getFunctionType()->isVarArg() && (!Direct || Call->isMustTailCall())) continue;
    Function *Stub = stubFor(*Call, Source);
    IRBuilder<> B(Call);
    Value *Chosen = Stub;
    if (!Direct) {
      B.CreateStore(Given, Called);
      Value *IsInput = callDriver(B, "sanmatrix_is_input", B.getInt32Ty(), Given);
      Chosen = B.CreateSelect(B.CreateIsNotNull(IsInput), Stub, Given);
    }
    Call->setCalledFunction(Stub->getFunctionType(), Chosen);
  }
  // What is left of a declaration is its address.
  for (Function &F : make_early_inc_range(M))
    if (F.isDeclaration() && !isRealRuntime(F)) {
      IRBuilder<> B(BasicBlock::Create(M.getContext(), "", &F));
      F.setAttributes({});
      giveUp(B, "it calls " + demangle(F.getName()) + " through a pointer");
      B.CreateUnreachable();
    }
}

} // namespace sanmatrix
