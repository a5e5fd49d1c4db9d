// Shows ASan what its own pass and its interceptors leave out. It runs just before that pass.
#include "sites.h"
#include "llvm/ADT/SmallSet.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Support/Regex.h"
#include "llvm/TargetParser/Triple.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/BuildLibCalls.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

namespace sanmatrix {
namespace {

// ASan's least redzone after a global, which is also the most alignment that it can give one.
constexpr uint64_t GLOBAL_REDZONE = 32;

bool holdsAnArray(Type *T) { return T->isArrayTy() || any_of(T->subtypes(), holdsAnArray); }

// C++ makes its own tables, whose names start so, and nothing indexes them.
bool wantsARedzone(const GlobalVariable &Global) {
  bool Spared = Global.hasSanitizerMetadata() && Global.getSanitizerMetadata().NoAddress;
  return isPassedOver(Global) && canHaveARedzone(Global) && !Spared &&
         !Global.getName().starts_with("_ZT");
}

Constant *textFor(Module &M, StringRef Text) {
  Constant *Bytes = ConstantDataArray::getString(M.getContext(), Text);
  return new GlobalVariable(M, Bytes->getType(), true, GlobalValue::PrivateLinkage, Bytes,
                            "___asan_gen_text");
}

GlobalVariable &padded(GlobalVariable &Old, uint64_t Bytes) {
  Module &M = *Old.getParent();
  Constant *Zone = Constant::getNullValue(ArrayType::get(Type::getInt8Ty(M.getContext()), Bytes));
  Constant *Content = ConstantStruct::getAnon({Old.getInitializer(), Zone}, /*Packed=*/true);
  auto *New =
      new GlobalVariable(M, Content->getType(), Old.isConstant(), Old.getLinkage(), Content);
  New->copyAttributesFrom(&Old);
  New->copyMetadata(&Old, 0);
  New->setComdat(Old.getComdat());
  New->setAlignment(std::max(M.getDataLayout().getPreferredAlign(&Old), Align(GLOBAL_REDZONE)));
  New->setUnnamedAddr(GlobalValue::UnnamedAddr::None);
  New->takeName(&Old);
  Old.replaceAllUsesWith(New);
  Old.eraseFromParent();
  return *New;
}

// Another definition may take its place, so the module registers only its own copy. If the linker
// drops that with its comdat, it drops the registration too.
void giveARedzone(GlobalVariable &Plain) {
  Module &M = *Plain.getParent();
  IRBuilder<> B(M.getContext());
  uint64_t Size = M.getDataLayout().getTypeAllocSize(Plain.getValueType());
  uint64_t Whole = alignTo(Size, GLOBAL_REDZONE) + GLOBAL_REDZONE;
  GlobalVariable &Global = padded(Plain, Whole - Size);
  Constant *Own = GlobalAlias::create(GlobalValue::PrivateLinkage, "", &Global);
  // This is `__asan_global`. Its last word says that it has no other definition to compare.
  Constant *Fields = ConstantStruct::getAnon(
      {Own, B.getInt64(Size), B.getInt64(Whole), textFor(M, Global.getName()),
       textFor(M, M.getSourceFileName()), B.getInt64(0), B.getInt64(0), B.getInt64(-1)});
  auto *Record = new GlobalVariable(M, Fields->getType(), false, GlobalValue::PrivateLinkage,
                                    Fields, "___asan_gen_record");
  Record->setComdat(Global.getComdat());
  for (bool AtStart : {true, false}) {
    Function *Made =
        Function::Create(FunctionType::get(B.getVoidTy(), false), GlobalValue::InternalLinkage,
                         AtStart ? "__sanmatrix_global_ctor" : "__sanmatrix_global_dtor", M);
    Made->setComdat(Global.getComdat());
    B.SetInsertPoint(BasicBlock::Create(M.getContext(), "", Made));
    StringRef Name = AtStart ? "__asan_register_globals" : "__asan_unregister_globals";
    B.CreateCall(M.getOrInsertFunction(Name, B.getVoidTy(), B.getPtrTy(), B.getInt64Ty()),
                 {Record, B.getInt64(1)});
    B.CreateRetVoid();
    // ASan starts itself at the priority 1.
    (AtStart ? appendToGlobalCtors : appendToGlobalDtors)(M, Made, 2,
                                                          Global.hasComdat() ? &Global : nullptr);
  }
}

// A redzone follows its global, so the first array in each kind of section has none before it.
void guardFirstArrays(Module &M) {
  IRBuilder<> B(M.getContext());
  SmallSet<std::tuple<bool, bool, bool>, 4> Guarded;
  SmallVector<GlobalValue *> Edges;
  for (GlobalVariable &Global : M.globals()) {
    if (!Global.hasInitializer() || Global.hasPrivateLinkage() || !canHaveARedzone(Global))
      continue;
    bool IsZero = Global.getInitializer()->isNullValue();
    bool Points = Global.getInitializer()->needsRelocation();
    if (!Guarded.insert({Global.isConstant(), IsZero, Points}).second) continue;
    auto *Edge =
        new GlobalVariable(M, B.getPtrTy(), Global.isConstant(), GlobalValue::InternalLinkage,
                           nullptr, "__sanmatrix_edge", &Global);
    Edge->setInitializer(Points ? Edge
                                : ConstantExpr::getIntToPtr(B.getInt64(!IsZero), B.getPtrTy()));
    Edges.push_back(Edge);
  }
  appendToCompilerUsed(M, Edges);
}

// A function of the C library with no interceptor that writes, and may read, so many elements.
struct Counted {
  StringLiteral Name;
  unsigned Count, Bytes;
  bool ReadsItsSecond;
};

constexpr Counted COUNTED[] = {
    {"wmemset", 2, 4, false}, {"wmemcpy", 2, 4, true},         {"wmemmove", 2, 4, true},
    {"wmempcpy", 2, 4, true}, {"explicit_bzero", 1, 1, false},
};

void checkRange(IRBuilder<> &B, StringRef Way, Value *Start, Value *Size) {
  callOnRange(B, ("__asan_" + Way + "N_noabort").str(), Start, Size);
}

// ASan leaves out an access that lies within its global's type, and that is about to grow.
void checkFixedAccess(Instruction &I) {
  Value *Address = getLoadStorePointerOperand(&I);
  if (!Address || I.hasMetadata(LLVMContext::MD_nosanitize)) return;
  const DataLayout &Layout = I.getDataLayout();
  APInt Offset(Layout.getIndexTypeSizeInBits(Address->getType()), 0);
  auto *Global =
      dyn_cast<GlobalVariable>(Address->stripAndAccumulateConstantOffsets(Layout, Offset, true));
  uint64_t Size = Layout.getTypeStoreSize(getLoadStoreType(&I)).getKnownMinValue();
  if (!Global || !wantsARedzone(*Global) ||
      (Offset + Size).sle(static_cast<int64_t>(Layout.getTypeAllocSize(Global->getValueType()))))
    return;
  IRBuilder<> B(&I);
  checkRange(B, isa<LoadInst>(I) ? "load" : "store", Address, B.getInt64(Size));
}

// It has read as far as the byte that ended the number, which it tells if it is asked.
void checkNumber(IRBuilder<> &B, CallInst &Call) {
  BasicBlock &Entry = Call.getFunction()->getEntryBlock();
  Value *Text = Call.getArgOperand(0), *Given = Call.getArgOperand(1);
  Value *Own = IRBuilder<>(&Entry, Entry.begin()).CreateAlloca(B.getPtrTy());
  Value *Place = B.CreateSelect(B.CreateIsNull(Given), Own, Given);
  Call.setArgOperand(1, Place);
  Call.setAttributes({});
  Call.setTailCall(false);
  moveBehind(B, Call);
  Value *End = B.CreateLoad(B.getPtrTy(), Place);
  Value *Read =
      B.CreateSub(B.CreatePtrToInt(End, B.getInt64Ty()), B.CreatePtrToInt(Text, B.getInt64Ty()));
  checkRange(B, "load", Text, B.CreateAdd(Read, B.getInt64(1)));
}

// ASan checks a whole string in strlen.
void checkString(IRBuilder<> &B, Value *Given) {
  Module &M = *B.GetInsertBlock()->getModule();
  Value *Text = B.CreateSelect(B.CreateIsNull(Given), textFor(M, ""), Given);
  Value *Length = B.CreateCall(M.getOrInsertFunction("strlen", B.getInt64Ty(), B.getPtrTy()), Text);
  checkRange(B, "load", Text, Length);
}

// ASan's printf passes over a string whose precision is an argument.
void checkFormat(IRBuilder<> &B, CallInst &Call) {
  static const Regex Directive("%[-+ #0']*([0-9]*|\\*)(\\.[0-9]*|\\.\\*)?[hlLqjzt]*(.)");
  unsigned At = Call.getFunctionType()->getNumParams();
  StringRef Format;
  if (!Call.getFunctionType()->isVarArg() || !At ||
      !getConstantStringInfo(Call.getArgOperand(At - 1), Format))
    return;
  for (SmallVector<StringRef> Parts; Directive.match(Format, &Parts) && Parts[3] != "$";) {
    Format = Format.drop_front(Parts[0].end() - Format.begin());
    At += Parts[0].count('*') + (Parts[3] != "%" && Parts[3] != "m");
    if (At > Call.arg_size() || !Parts[0].ends_with(".*s")) continue;
    Value *Most = Call.getArgOperand(At - 2), *Given = Call.getArgOperand(At - 1);
    if (Most->getType() != B.getInt32Ty() || Given->getType() != B.getPtrTy()) return;
    Module &M = *Call.getModule();
    Value *Text = B.CreateSelect(B.CreateIsNull(Given), textFor(M, ""), Given);
    FunctionCallee Measure =
        M.getOrInsertFunction("strnlen", B.getInt64Ty(), B.getPtrTy(), B.getInt64Ty());
    checkRange(B, "load", Text, B.CreateCall(Measure, {Text, B.CreateSExt(Most, B.getInt64Ty())}));
  }
}

// With another one, the function does not tell where it stopped.
bool isABase(const Value *Given) {
  constexpr uint64_t Highest = 36;
  const auto *Base = dyn_cast<ConstantInt>(Given);
  return Base && !Base->isOne() && Base->getValue().ule(Highest);
}

// The C++ library has its strings and streams prebuilt, and uses each object that it is given.
void checkObjects(CallBase &Call) {
  constexpr uint64_t Least = 8;
  static const Regex OfTheLibrary("^_Z(NK?)?S[tsiod]");
  Function *Callee = Call.getCalledFunction();
  if (!Callee || !Callee->isDeclaration() || !OfTheLibrary.match(Callee->getName())) return;
  IRBuilder<> B(&Call);
  for (unsigned At = 0; At < Call.arg_size(); At++)
    if (Value *Object = Call.getArgOperand(At);
        Call.getParamDereferenceableBytes(At) >= Least && !isa<Constant>(Object))
      checkRange(B, "load", Object, B.getInt64(1));
}

// The C library uses the lock or the stream that it is given, and no interceptor checks that.
void checkHandle(CallBase &Call) {
  static const Regex First(
      "^(pthread_(mutex|cond|rwlock|spin)_[a-z]+|sem_(init|wait|trywait|timedwait|post|destroy)|"
      "(mtx|cnd)_(lock|trylock|timedlock|unlock|wait|timedwait|signal|broadcast|destroy)|"
      "(__isoc(23|99)_)?v?f(print|scan)f|f?getc|fflush|fseeko?|ftello?|feof|ferror|fileno|fclose)"
      "$");
  Function *Callee = Call.getCalledFunction();
  if (!Callee || !Callee->isDeclaration()) return;
  unsigned At = StringSwitch<unsigned>(Callee->getName())
                    .Case("fputs", 1)
                    .Case("fputc", 1)
                    .Case("putc", 1)
                    .Case("fgets", 2)
                    .Case("fread", 3)
                    .Case("fwrite", 3)
                    .Default(0);
  if (At >= Call.arg_size() || !(At || First.match(Callee->getName()))) return;
  IRBuilder<> B(&Call);
  if (Value *Handle = Call.getArgOperand(At);
      Handle->getType() == B.getPtrTy() && !isa<Constant>(Handle))
    checkRange(B, "load", Handle, B.getInt64(1));
}

// LLVM knows which pointers a function of the C library reads. Without a size, it reads a byte at
// least. Those for strings are called too often, and have interceptors.
void checkWhatIsRead(CallBase &Call, const TargetLibraryInfo &Library) {
  Function *Callee = Call.getCalledFunction();
  LibFunc Which{};
  if (!Callee || !Callee->isDeclaration() || Callee->getFunctionType() != Call.getFunctionType() ||
      !Library.getLibFunc(*Callee, Which) || Callee->getName().starts_with("str") ||
      any_of(Callee->args(), [](Argument &Each) { return Each.getType()->isIntegerTy(64); }))
    return;
  Module &M = *Call.getModule();
  Module Scratch("", M.getContext());
  Scratch.setTargetTriple(M.getTargetTriple());
  Scratch.setDataLayout(M.getDataLayout());
  Function *Known = Function::Create(Callee->getFunctionType(), GlobalValue::ExternalLinkage,
                                     Callee->getName(), Scratch);
  inferNonMandatoryLibFuncAttrs(*Known, Library);
  IRBuilder<> B(&Call);
  for (Argument &Each : Known->args()) {
    Value *Given = Call.getArgOperand(Each.getArgNo());
    if (!Each.hasAttribute(Attribute::ReadOnly) || isa<Constant>(Given)) continue;
    checkRange(B, "load", Given, B.CreateZExt(B.CreateIsNotNull(Given), B.getInt64Ty()));
  }
}

void checkLibraryCall(CallInst &Call) {
  Function *Callee = Call.getCalledFunction();
  if (!Callee || !Callee->isDeclaration() || Call.isMustTailCall()) return;
  IRBuilder<> B(&Call);
  StringRef Name = Callee->getName();
  if (!Name.consume_front("__isoc23_")) Name.consume_front("__isoc99_");
  auto Has = [&](unsigned At, Type *T) {
    return At < Call.arg_size() && Call.getArgOperand(At)->getType() == T;
  };
  if (is_contained({"printf", "fprintf", "dprintf", "sprintf", "snprintf", "asprintf"}, Name))
    checkFormat(B, Call);
  if (!Has(0, B.getPtrTy())) return;
  if (is_contained({"strtod", "strtof", "strtold", "strtoul", "strtoull"}, Name) &&
      Has(1, B.getPtrTy()) && (Call.arg_size() == 2 || isABase(Call.getArgOperand(2))))
    checkNumber(B, Call);
  if (Name == "sscanf" || Name == "vsscanf") checkString(B, Call.getArgOperand(0));
  if (Name.starts_with("_ZSt18_Rb_tree_") && Name.contains("crement"))
    checkRange(B, "load", Call.getArgOperand(0), B.getInt64(1));
  // These have read the token that they return.
  if ((Name == "strtok_r" || Name == "strsep") && Call.getType() == B.getPtrTy()) {
    Call.setTailCall(false);
    moveBehind(B, Call);
    checkString(B, &Call);
  }
  for (const Counted &Each : COUNTED) {
    if (Each.Name != Name || !Has(Each.Count, B.getInt64Ty())) continue;
    Value *Size = B.CreateMul(Call.getArgOperand(Each.Count), B.getInt64(Each.Bytes));
    if (Each.ReadsItsSecond && Has(1, B.getPtrTy()))
      checkRange(B, "load", Call.getArgOperand(1), Size);
    checkRange(B, "store", Call.getArgOperand(0), Size);
  }
}

// Before LLVM 22, ASan gives an empty block one byte that it lets the program use.
void guardEmptyBlock(CallInst &Call) {
  Function *Callee = Call.getCalledFunction();
  IRBuilder<> B(&Call);
  if (!Callee || !Callee->isDeclaration() || Call.isMustTailCall() ||
      !is_contained({"malloc", "calloc", "_Znam"}, Callee->getName()) ||
      Call.getType() != B.getPtrTy() || Call.arg_empty())
    return;
  Value *Empty = B.getFalse();
  for (Value *Factor : Call.args()) Empty = B.CreateOr(B.CreateIsNull(Factor), Empty);
  if (Empty == B.getFalse()) return;
  FunctionCallee Guard =
      Call.getModule()->getOrInsertFunction("__sanmatrix_empty", B.getVoidTy(), B.getPtrTy());
  cast<Function>(Guard.getCallee())->setLinkage(GlobalValue::ExternalWeakLinkage);
  Call.setTailCall(false);
  moveBehind(B, Call);
  Value *Wanted = B.CreateAnd(Empty, B.CreateIsNotNull(Guard.getCallee()));
  B.SetInsertPoint(SplitBlockAndInsertIfThen(Wanted, &*B.GetInsertPoint(), /*Unreachable=*/false));
  B.SetCurrentDebugLocation(Call.getDebugLoc());
  B.CreateCall(Guard, &Call);
}

// atof(text) is strtod(text, NULL).
CallInst &withAnEnd(CallInst &Call) {
  Function *Callee = Call.getCalledFunction();
  IRBuilder<> B(&Call);
  if (!Callee || !Callee->isDeclaration() || Callee->getName() != "atof" || Call.isMustTailCall() ||
      Call.getFunctionType() != FunctionType::get(B.getDoubleTy(), {B.getPtrTy()}, false))
    return Call;
  CallInst *Other = B.CreateCall(
      Call.getModule()->getOrInsertFunction("strtod", B.getDoubleTy(), B.getPtrTy(), B.getPtrTy()),
      {Call.getArgOperand(0), ConstantPointerNull::get(B.getPtrTy())});
  Call.replaceAllUsesWith(Other);
  Call.eraseFromParent();
  return *Other;
}

} // namespace

bool isPassedOver(const GlobalVariable &Global) {
  return !Global.isDeclarationForLinker() &&
         (!Global.hasExactDefinition() || Global.hasComdat() || Global.isThreadLocal() ||
          Global.hasSection() || Global.getAddressSpace() ||
          Global.getAlign().valueOrOne().value() > GLOBAL_REDZONE);
}

bool canHaveARedzone(const GlobalVariable &Global) {
  return holdsAnArray(Global.getValueType()) && !Global.isThreadLocal() && !Global.hasSection() &&
         !Global.getAddressSpace() && !Global.hasCommonLinkage() && !Global.hasAppendingLinkage() &&
         Triple(Global.getParent()->getTargetTriple()).isOSLinux();
}

void closeBlindSpots(Module &M) {
  auto IsChecked = [](Function &F) {
    return F.hasFnAttribute(Attribute::SanitizeAddress) &&
           !F.hasFnAttribute(Attribute::DisableSanitizerInstrumentation);
  };
  // ASan's pass leaves that flag.
  if (none_of(M, IsChecked) || M.getModuleFlag("nosanitize_address") ||
      M.getNamedMetadata("sanmatrix.closed") || !Triple(M.getTargetTriple()).isOSLinux())
    return;
  M.getOrInsertNamedMetadata("sanmatrix.closed");
  guardFirstArrays(M);
  TargetLibraryInfoImpl OfThisTarget{Triple(M.getTargetTriple())};
  TargetLibraryInfo Library(OfThisTarget);
  SmallVector<GlobalVariable *> Bare;
  for (GlobalVariable &Each : make_filter_range(M.globals(), wantsARedzone)) Bare.push_back(&Each);
  SmallVector<CallBase *, 0> Calls;
  for (Function &F : make_filter_range(M, IsChecked))
    for (Instruction &I : instructions(F))
      if (auto *Call = dyn_cast<CallBase>(&I))
        Calls.push_back(Call);
      else if (!Bare.empty())
        checkFixedAccess(I);
  for (GlobalVariable *Each : Bare) giveARedzone(*Each);
  for (CallBase *Call : Calls) {
    checkObjects(*Call);
    checkHandle(*Call);
    checkWhatIsRead(*Call, Library);
    auto *Plain = dyn_cast<CallInst>(Call);
    if (Plain && LLVM_VERSION_MAJOR < 22) guardEmptyBlock(*Plain);
    if (Plain) checkLibraryCall(withAnEnd(*Plain));
  }
}

} // namespace sanmatrix
