// A stub stands for a callee that the module does not define. It does all that the source's
// declaration and each of its calls allow, and nothing else.
#include "proofs.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Demangle/Demangle.h"
#include "llvm/Support/xxhash.h"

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

// What holds for one callee, or for all that are called through a pointer with one type.
struct Callee {
  std::string Name;
  SmallVector<const CallBase *> Calls;

  bool any(function_ref<bool(const CallBase &)> Holds) const {
    return any_of(Calls, [&](const CallBase *Each) { return Holds(*Each); });
  }

  // Whether every call of it forwards the further arguments that the driver gave to the subject.
  bool getsFurther(StringRef Subject) const {
    return !any([&](const CallBase &Each) {
      const Function &Caller = *Each.getCaller();
      return !Each.isMustTailCall() || !Caller.isVarArg() || Caller.getName() != Subject ||
             !Caller.use_empty();
    });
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
    bool Keeps = Changes && changesAnything() && !Says([&](const CallBase &C) {
#if LLVM_VERSION_MAJOR >= 21
                   return !capturesAll(C.getCaptureInfo(At).getOtherComponents());
#else
                   return C.doesNotCapture(At);
#endif
                 });
    return (Sees ? SEES : 0) | (Sees && Beyond ? FOLLOWS : 0) | (Changes ? CHANGES : 0) |
           (Keeps ? MAY_KEEP : 0);
  }

  // LLVM knows more of the C library than its attributes say.
  bool changesAnything() const {
    return isModSet(effects().getModRef(IRMemLocation::Other)) && !any([](const CallBase &Each) {
             return Each.getCalledFunction() && isKnownToLlvm(*Each.getCalledFunction());
           });
  }
};

// The name of a direct call's callee, or else the type of the call.
std::string keyOf(const CallBase &Call) {
  const auto *Direct = dyn_cast<Function>(Call.getCalledOperand());
  return Direct ? "@" + Direct->getName().str() : printed(*Call.getFunctionType());
}

void addCall(Callee &To, const CallBase &Call) {
  if (isa<Function>(Call.getCalledOperand())) To.Name = Call.getCalledOperand()->getName();
  To.Calls.push_back(&Call);
}

StringMap<Callee> calleesOf(Module &Source) {
  StringMap<Callee> Found;
  for (Function &F : Source)
    for (Instruction &I : instructions(F))
      if (auto *Call = dyn_cast<CallBase>(&I); Call && !Call->isInlineAsm())
        addCall(Found[keyOf(*Call)], *Call);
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

void defineStub(Function &Stub, const Callee &Of, Function *Declared) {
  IRBuilder<> B(BasicBlock::Create(Stub.getContext(), "", &Stub));
  Allocator Heap(Stub, Declared);
  if (Value *Done = Heap.isOne() ? Heap.act(B) : nullptr) {
    B.CreateRet(Stub.getReturnType()->isVoidTy() ? nullptr : Done);
    return;
  }
  std::string Name = Of.Name.empty() ? "a pointer" : demangle(Of.Name);
  bool Stops = Of.any([](const CallBase &Each) { return Each.doesNotReturn(); });
  bool Throws = !Of.any([](const CallBase &Each) { return Each.doesNotThrow(); });
  MemoryEffects Beyond = Of.effects().getWithoutLoc(IRMemLocation::ArgMem);
  bool Known = Declared && isKnownToLlvm(*Declared);
  // The optimiser may put other code in the place of a call of the library.
  bool Rewritable = Known && !Stops && !isLeftAlone(Of.Name);
  // It may remove or merge such calls, so they cannot be events.
  bool Pure = !Stops && !Rewritable &&
              (Of.effects().onlyReadsMemory() || (Beyond.onlyReadsMemory() && !Throws) ||
               StringRef(Of.Name).contains("__rust_no_alloc_shim"));
  bool Unfit = !isPlain(Stub.getReturnType()) || !all_of(Stub.getFunctionType()->params(), isPlain);
  for (Argument &Each : Stub.args())
    Unfit |= Of.fills(Each.getArgNo()) < 0 || (Pure && Of.fills(Each.getArgNo()) > MOST_FILLED);
  // LLVM knows which bytes these write, and no attribute says so.
  Unfit |= Rewritable && Of.effects().onlyAccessesArgPointees() && !Of.effects().onlyReadsMemory();
  Unfit |= Heap.isOne() ||
           Of.any([](const CallBase &Each) { return Each.hasFnAttr(Attribute::ReturnsTwice); });
  if (Unfit) {
    giveUp(B, "it calls " + Name + ", which has no stub");
    B.CreateUnreachable();
    return;
  }
  Value *Kind = B.getInt32(Pure ? PURE : Rewritable ? REWRITABLE : EVENTFUL);
  if (Known && Declared->isVarArg() && StringRef(Of.Name).ends_with("printf"))
    Kind = callDriver(B, "sanmatrix_format", B.getInt32Ty(), Stub.getArg(Declared->arg_size() - 1));
  tell(B, "sanmatrix_enter", {text(B, "calls " + Name), B.getInt64(xxh3_64bits(Of.Name)), Kind});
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
  if (Stub.isVarArg()) {
    Value *List = B.CreateAlloca(ArrayType::get(B.getInt64Ty(), 4));
    B.CreateIntrinsic(Intrinsic::vastart, {B.getPtrTy()}, {List});
    tell(B, "sanmatrix_note_further", List);
  }
  bool SeesAll = isRefSet(Of.effects().getModRef(IRMemLocation::Other));
  tell(B, "sanmatrix_called",
       B.getInt32((SeesAll ? SEES_VARIABLES : 0) | (Throws ? MAY_UNWIND : 0) |
                  (Stops ? NEVER_RETURNS : 0) | (Of.changesAnything() ? CHANGES_ANYTHING : 0)));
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
  if (!Result &&
      Of.any([](const CallBase &Each) { return Each.hasFnAttr(Attribute::AllocSize); })) {
    Result = Heap.act(B);
    if (!Result) giveUp(B, "it calls " + Name + ", which has no stub");
  }
  // Stores to a fresh block may be dropped if the block is never handed on.
  bool Fresh = Of.any([](const CallBase &Each) { return Each.hasRetAttr(Attribute::NoAlias); });
  if (!Result && !Stub.getReturnType()->isVoidTy())
    Result = input(B, Stub.getReturnType(), "the result of " + Name, Promised,
                   Fresh ? EXCLUSIVE | UNROOTED : 0);
  B.CreateRet(Result);
}

// It has the call's own type, so that it sees the further arguments of a variadic callee too.
Function *stubFor(CallBase &Call, const Callee &Of, bool Variadic) {
  SmallVector<Type *> Types(map_range(Call.args(), [](Value *V) { return V->getType(); }));
  auto *Type = FunctionType::get(Call.getType(), Types, Variadic);
  auto *Direct = dyn_cast<Function>(Call.getCalledOperand());
  AttributeList Given = Call.getAttributes().removeFnAttributes(Call.getContext());
  std::string Key = printed(*Type) + std::to_string(Call.getCallingConv());
  for (unsigned At = 0; At <= Call.arg_size(); At++) Key += Given.getAsString(At) + ",";
  std::string Name = "sanmatrix.stub." + (Direct ? Direct->getName().str() : "") + "." +
                     utohexstr(xxh3_64bits(Key));
  if (Function *Had = Call.getModule()->getFunction(Name)) return Had;
  Function *Stub = Function::Create(Type, GlobalValue::InternalLinkage, Name, Call.getModule());
  Stub->setCallingConv(Call.getCallingConv());
  Stub->setAttributes(Given);
  // The target passes vectors as its own functions do.
  if (Attribute Features = Call.getCaller()->getFnAttribute("target-features"); Features.isValid())
    Stub->addFnAttr(Features);
  defineStub(*Stub, Of, Direct);
  return Stub;
}

bool isRealRuntime(const Function &F) {
  return F.isIntrinsic() || F.getName().starts_with("sanmatrix") ||
         F.getName().starts_with("__sanitizer_cov_") || isRealLibrary(F) ||
         is_contained({"__gxx_personality_v0", "__gcc_personality_v0", "_Unwind_Resume"},
                      F.getName());
}

} // namespace

void addStubs(Module &M, Module &Source, StringRef Subject) {
  SmallVector<CallBase *, 0> Calls;
  for (Function &F : make_early_inc_range(M)) {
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
  StringMap<Callee> Callees = calleesOf(Source);
  for (CallBase *Call : Calls) {
    Value *Given = Call->getCalledOperand();
    auto *Direct = dyn_cast<Function>(Given);
    if (Direct && (!Direct->isDeclaration() || isRealRuntime(*Direct))) continue;
    Callee Of = Callees.lookup(keyOf(*Call));
    if (Of.Calls.empty()) addCall(Of, *Call);
    bool Variadic = Call->getFunctionType()->isVarArg(), Further = Of.getsFurther(Subject);
    // Nothing says how many arguments it forwards.
    if (Variadic && Call->isMustTailCall() && !Further) continue;
    Function *Stub = stubFor(*Call, Of, Variadic && Further);
    IRBuilder<> B(Call);
    Value *Chosen = Stub;
    if (!Direct) {
      B.CreateStore(Given, Called);
      Value *IsInput = callDriver(B, "sanmatrix_is_input", B.getInt32Ty(), Given);
      Chosen = B.CreateSelect(B.CreateIsNotNull(IsInput), Stub, Given);
    }
    // A pointer may still lead to a variadic function, which needs a call of its own type.
    Call->setCalledFunction(Direct ? Stub->getFunctionType() : Call->getFunctionType(), Chosen);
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
