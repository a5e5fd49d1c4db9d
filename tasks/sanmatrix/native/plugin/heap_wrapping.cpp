// Has a heap's function tell the runtime of each call. The function keeps its name, its frame and
// its lines, so that stacks and fingerprints stay as they are.
#include "heaps.h"
#include "llvm/IR/AttributeMask.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"

namespace sanmatrix {
namespace {

// A struct stands for its first part.
Value *wordOf(IRBuilder<> &B, Value *V, bool Signed = false) {
  while (V->getType()->isAggregateType()) V = B.CreateExtractValue(V, 0);
  if (V->getType()->isPointerTy()) return B.CreatePtrToInt(V, B.getInt64Ty());
  return V->getType()->isIntegerTy() ? B.CreateIntCast(V, B.getInt64Ty(), Signed) : B.getInt64(0);
}

// `Like` with the word in place of its first part.
Value *withWord(IRBuilder<> &B, Value *Like, Value *Word) {
  Type *T = Like->getType();
  if (T->isAggregateType())
    return B.CreateInsertValue(Like, withWord(B, B.CreateExtractValue(Like, 0), Word), 0);
  if (T->isPointerTy()) return B.CreateIntToPtr(Word, T);
  return T->isIntegerTy() ? B.CreateZExtOrTrunc(Word, T) : Like;
}

Value *slotIn(IRBuilder<> &B, Value *Call, int Slot) {
  return B.CreateConstGEP1_32(B.getInt64Ty(), Call, Slot);
}

Value *loadSlot(IRBuilder<> &B, Value *Call, int Slot) {
  return B.CreateLoad(B.getInt64Ty(), slotIn(B, Call, Slot));
}

Value *wordOfArgument(IRBuilder<> &B, Argument &Given, int Slot) {
  if (Given.hasByValAttr()) return B.CreateLoad(B.getInt64Ty(), &Given);
  return wordOf(B, &Given, Slot == STEPS);
}

CallInst *forward(IRBuilder<> &B, Function &F, ArrayRef<Value *> Values) {
  CallInst *Call = B.CreateCall(&F, Values);
  Call->setCallingConv(F.getCallingConv());
  Call->setAttributes(F.getAttributes().removeFnAttributes(F.getContext()));
  return Call;
}

Function *helperFor(Function &F, FunctionType *T, StringRef Purpose) {
  Function *Made = Function::Create(T, GlobalValue::InternalLinkage,
                                    "__sanmatrix_" + Purpose + "." + F.getName(), F.getParent());
  for (StringRef Name : {"target-cpu", "target-features"})
    if (F.hasFnAttribute(Name)) Made->addFnAttr(F.getFnAttribute(Name));
  Made->setUWTableKind(UWTableKind::Default);
  Made->addFnAttr(Attribute::NoInline);
  Made->addFnAttr("disable-tail-calls", "true");
  keepFrame(*Made);
  BasicBlock::Create(F.getContext(), "", Made);
  return Made;
}

Function *invokerOf(Function &F, ArrayRef<Place> Places) {
  bool Fits = all_of(F.args(), [&](Argument &Each) {
    return Places[Each.getArgNo()].Slot != SLOTS && Each.getType()->isIntOrPtrTy() &&
           !Each.hasPointeeInMemoryValueAttr();
  });
  if (!Fits || F.isVarArg()) return nullptr;
  IRBuilder<> B(F.getContext());
  Function *Made = helperFor(F, FunctionType::get(B.getVoidTy(), B.getPtrTy(), false), "invoke");
  B.SetInsertPoint(&Made->getEntryBlock());
  SmallVector<Value *> Values;
  for (auto [Each, At] : zip(F.args(), Places))
    Values.push_back(withWord(
        B, &Each, At.Slot < 0 ? B.getInt64(At.Literal) : loadSlot(B, Made->getArg(0), At.Slot)));
  B.CreateStore(wordOf(B, forward(B, F, Values)), slotIn(B, Made->getArg(0), RESULT));
  B.CreateRetVoid();
  return Made;
}

// What it promised of its effects and of its block no longer holds.
void dropClaims(Function &F) {
  AttributeMask Claims;
  for (auto Kind : {Attribute::Memory, Attribute::AllocKind, Attribute::NoFree, Attribute::NoSync,
                    Attribute::Speculatable, Attribute::AlwaysInline, Attribute::NoRecurse})
    Claims.addAttribute(Kind);
  F.removeFnAttrs(Claims);
  for (User *Each : F.users())
    if (auto *Call = dyn_cast<CallBase>(Each); Call && Call->getCalledOperand() == &F)
      Call->removeFnAttrs(Claims);
}

void startOf(IRBuilder<> &B, Function &F) {
  // The locals must stay in the entry block.
  BasicBlock &Entry = F.getEntryBlock();
  auto First = Entry.getFirstNonPHIOrDbgOrAlloca();
  for (Instruction &I : make_early_inc_range(make_range(First, Entry.end())))
    if (auto *Local = dyn_cast<AllocaInst>(&I); Local && Local->isStaticAlloca())
      Local->moveBefore(Entry, Entry.begin());
  B.SetInsertPoint(&Entry, Entry.getFirstNonPHIOrDbgOrAlloca());
  if (DISubprogram *Scope = F.getSubprogram())
    B.SetCurrentDebugLocation(DILocation::get(F.getContext(), Scope->getLine(), 0, Scope));
}

void countCalls(Function &F, ArrayRef<Place> Places, bool Indirect, Constant *Descriptor) {
  IRBuilder<> B(F.getContext());
  startOf(B, F);
  Value *Object = nullptr, *Steps = B.getInt64(1);
  for (auto [Each, At] : zip(F.args(), Places))
    if (At.Slot == OBJECT || At.Slot == STEPS)
      (At.Slot == OBJECT ? Object : Steps) = wordOfArgument(B, Each, At.Slot);
  if (Indirect) Object = B.CreateLoad(B.getInt64Ty(), B.CreateIntToPtr(Object, B.getPtrTy()));
  callRuntime(B, "count", B.getVoidTy(), {Descriptor, Object, Steps});
}

void leaveAt(ReturnInst &Return, Value *Call, Constant *Descriptor, bool ChangesResult) {
  Function &F = *Return.getFunction();
  if (CallInst *Last = Return.getParent()->getTerminatingMustTailCall())
    Last->setTailCallKind(CallInst::TCK_None);
  IRBuilder<> B(&Return);
  Argument *Indirect = F.arg_size() && F.getArg(0)->hasStructRetAttr() ? F.getArg(0) : nullptr;
  Value *Result = Return.getReturnValue();
  if (ChangesResult)
    B.CreateStore(Indirect ? B.CreateLoad(B.getInt64Ty(), Indirect) : wordOf(B, Result),
                  slotIn(B, Call, RESULT));
  callRuntime(B, "leave", B.getVoidTy(), {Descriptor, Call});
  if (ChangesResult && Indirect)
    B.CreateStore(loadSlot(B, Call, RESULT), Indirect);
  else if (ChangesResult)
    Return.setOperand(0, withWord(B, Result, loadSlot(B, Call, RESULT)));
  // It must not stay on the dead stack, as a root.
  if (ChangesResult) B.CreateStore(B.getInt64(0), slotIn(B, Call, RESULT), /*isVolatile=*/true);
}

void enterAndLeave(Function &F, ArrayRef<Place> Places, role_kind Kind, Constant *Descriptor) {
  SmallVector<ReturnInst *> Returns;
  for (Instruction &I : instructions(F))
    if (auto *Return = dyn_cast<ReturnInst>(&I)) Returns.push_back(Return);
  SmallVector<std::pair<Use *, int>> Sizes;
  for (auto [Each, At] : zip(F.args(), Places))
    if (At.Slot == SIZE || At.Slot == COUNT || At.Slot == OLD_SIZE)
      for (Use &Used : Each.uses()) Sizes.push_back({&Used, At.Slot});
  IRBuilder<> B(F.getContext());
  startOf(B, F);
  Value *Call = B.CreateAlloca(ArrayType::get(B.getInt64Ty(), CALL_WORDS));
  for (auto [Each, At] : zip(F.args(), Places))
    if (At.Slot >= 0 && At.Slot < SLOTS)
      B.CreateStore(wordOfArgument(B, Each, At.Slot), slotIn(B, Call, At.Slot));
  Value *IsPutOff = callRuntime(B, "enter", B.getInt32Ty(), {Descriptor, Call});
  for (auto [Used, Slot] : Sizes) Used->set(withWord(B, Used->get(), loadSlot(B, Call, Slot)));
  if (Kind == FREE && F.getReturnType()->isVoidTy()) {
    Instruction *End =
        SplitBlockAndInsertIfThen(B.CreateIsNotNull(IsPutOff), B.GetInsertPoint(), true);
    ReplaceInstWithInst(End, ReturnInst::Create(F.getContext()));
  }
  for (ReturnInst *Return : Returns)
    leaveAt(*Return, Call, Descriptor, Kind <= RESIZE || Kind == SIZE_OF);
  // The runtime tells by frames which calls are open.
  F.addFnAttr(Attribute::NoInline);
}

// A definition that is wrapped says so with a symbol. Only a prebuilt one needs the callers' help.
std::string signOf(const Function &F) { return ("__sanmatrix_wrapped." + F.getName()).str(); }

void redirect(Function &F, Function &Wrapper, ArrayRef<CallBase *> Calls) {
  Module &M = *F.getParent();
  GlobalVariable *Sign = M.getNamedGlobal(signOf(F));
  if (!Sign)
    Sign = new GlobalVariable(M, Type::getInt8Ty(M.getContext()), true,
                              GlobalValue::ExternalWeakLinkage, nullptr, signOf(F));
  for (CallBase *Call : Calls) {
    IRBuilder<> B(Call);
    Call->setCalledOperand(B.CreateSelect(B.CreateIsNull(Sign), &Wrapper, &F));
  }
}

Function &standInFor(Function &F) {
  Function *Made = helperFor(F, F.getFunctionType(), "call");
  Made->setCallingConv(F.getCallingConv());
  Made->setAttributes(
      F.getAttributes()
          .removeFnAttributes(F.getContext())
          .addFnAttributes(F.getContext(),
                           AttrBuilder(F.getContext(), Made->getAttributes().getFnAttrs())));
  IRBuilder<> B(&Made->getEntryBlock());
  Value *Result = forward(B, F, SmallVector<Value *>(make_pointer_range(Made->args())));
  Result->getType()->isVoidTy() ? B.CreateRetVoid() : B.CreateRet(Result);
  return *Made;
}

role fieldsOf(const Function &F, ArrayRef<Place> Places) {
  role Fields{};
  Fields.most = INT64_MAX;
  Fields.returns = !F.getReturnType()->isVoidTy();
  for (auto [Each, At] : zip(F.args(), Places)) {
    if (At.Slot >= 0 && At.Slot < SLOTS) Fields.filled |= INT64_C(1) << At.Slot;
    if (At.Slot == SIZE || At.Slot == COUNT)
      Fields.most = std::min(Fields.most, maxIntN(Each.getType()->getIntegerBitWidth()));
  }
  return Fields;
}

} // namespace

void wrapRole(Function &F, const Heap &Of, const Role &R, Roles &Table, bool Blind) {
  std::optional<SmallVector<Place>> Places = placesOf(F, Of, R);
  SmallVector<CallBase *> Calls;
  for (User *Each : F.users())
    if (auto *Call = dyn_cast<CallBase>(Each);
        Call && Call->getCalledFunction() == &F &&
        !Call->getFunction()->getName().starts_with("__sanmatrix_invoke"))
      Calls.push_back(Call);
  bool AtCallers = F.isDeclarationForLinker();
  if (AtCallers && Calls.empty()) return;
  if (!Places || (AtCallers && F.isVarArg()) || F.hasFnAttribute(Attribute::Naked)) {
    Table.add(Of, R, {}, nullptr, false);
    return;
  }
  role Fields = fieldsOf(F, *Places);
  Fields.blind = Blind || AtCallers;
  bool Counts = R.Kind == RETAIN || R.Kind == RELEASE;
  bool IsAsked = R.Kind == ALIVE || R.Kind == LOCKED;
  // The runtime can make up no argument of a function that it calls by itself.
  bool IsCalled = R.Kind <= FREE || R.Kind == SIZE_OF ||
                  ((IsAsked || R.Kind == COLLECT) && !(Fields.filled >> FIRST_OTHER));
  Function *Invoker = IsCalled ? invokerOf(F, *Places) : nullptr;
  Constant *Descriptor = Table.add(Of, R, Fields, Invoker, Invoker || !IsAsked);
  if (IsAsked) return;
  dropClaims(F);
  // A call that became a jump would leave its function out of the stack.
  for (CallBase *Each : Calls)
    if (auto *Call = dyn_cast<CallInst>(Each); Call && !Call->isTailCall())
      Call->setTailCallKind(CallInst::TCK_NoTail);
  Function &Wrapped = AtCallers ? standInFor(F) : F;
  if (AtCallers) redirect(F, Wrapped, Calls);
  if (!AtCallers && !F.hasLocalLinkage() && !F.getParent()->getNamedGlobal(signOf(F))) {
    Constant *Any = ConstantInt::get(Type::getInt8Ty(F.getContext()), 0);
    GlobalVariable *Sign = unchecked(*F.getParent(), Any);
    Sign->setLinkage(GlobalValue::WeakAnyLinkage);
    Sign->setName(signOf(F));
  }
  Counts ? countCalls(Wrapped, *Places, R.Indirect, Descriptor)
         : enterAndLeave(Wrapped, *Places, R.Kind, Descriptor);
}

} // namespace sanmatrix
