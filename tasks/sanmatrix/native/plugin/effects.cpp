// The family Effects. While a call with such a promise lasts, its thread has a *watch*, and each
// function that is observed tells the runtime what it does.
#include "irsan.h"
#include "llvm/IR/IntrinsicInst.h"

namespace sanmatrix {
namespace {

// A tail call is watched for this many of the locals that its callee could find in memory.
constexpr size_t MOST_LOCALS = 16;

// One promise: the deeds that it forbids, and the argument or the local that it is about.
struct Ban {
  unsigned Deeds;
  // Its name in a cause.
  const char *Name;
  std::string Message;
  unsigned Index = 0;
  Value *Local = nullptr;
  Rule Broken = EFFECTS;
  // Its site, if it has one already.
  Constant *Promise = nullptr;
};

using Bans = SmallVector<Ban>;

unsigned deedsOf(ModRefInfo Allowed) {
  return (isRefSet(Allowed) ? 0 : READS) | (isModSet(Allowed) ? 0 : WRITES);
}

// A function that may write may also read what it wrote.
unsigned readingBack(unsigned Forbidden) { return Forbidden == READS ? OVERWRITES : 0; }

bool holdsPointers(Type *T) { return T->isPointerTy() || any_of(T->subtypes(), holdsPointers); }

// Whether a watch can be shown every pointer that a function gets.
template <typename Values> bool showsAllPointers(FunctionType *Shape, Values Arguments) {
  return !Shape->isVarArg() && all_of(enumerate(Arguments), [](auto Each) {
    const Value *V = Each.value();
    return (isPlainPointer(V) && Each.index() < SHOWN_ARGUMENTS) || !holdsPointers(V->getType());
  });
}

Bans bansOfFunction(MemoryEffects Allowed, bool ShowsAllPointers,
                    function_ref<bool(Attribute::AttrKind)> Has) {
  Bans Found;
  if (Has(Attribute::NoFree)) Found.push_back({FREES, "nofree", "the function is declared nofree"});
  if (Has(Attribute::WillReturn))
    Found.push_back(
        {EXITS, "willreturn", "the function is declared willreturn, and the process ends in it"});
  // What only the callee's library can reach looks like any other global.
  unsigned Anywhere = deedsOf(Allowed.getModRef());
  unsigned Outside = deedsOf(Allowed.getWithoutLoc(IRMemLocation::ArgMem).getModRef());
  unsigned Elsewhere = ShowsAllPointers ? (Outside & ~Anywhere) << ELSEWHERE : 0;
  if (Outside)
    Found.push_back({Anywhere | Outside << OF_A_GLOBAL | Elsewhere | readingBack(Outside), "memory",
                     "the function's memory(...) rules out this memory"});
  return Found;
}

// The deeds by which an argument may not outlive its call. One whose address may be captured may be
// copied freely, and it is not checked what the copy is used for.
unsigned forbiddenCopies(function_ref<Attribute(Attribute::AttrKind)> Get) {
#if LLVM_VERSION_MAJOR >= 21
  if (!Get(Attribute::Captures).isValid()) return 0;
  CaptureInfo Allowed = Get(Attribute::Captures).getCaptureInfo();
  auto Forbids = [](CaptureComponents Parts) {
    return capturesNothing(Parts) || Parts == CaptureComponents::AddressIsNull;
  };
  return (Forbids(Allowed.getOtherComponents()) ? KEEPS : 0) |
         (Forbids(Allowed.getRetComponents()) ? RETURNS : 0);
#else
  return Get(Attribute::NoCapture).isValid() ? KEEPS | RETURNS : 0;
#endif
}

Bans bansOfArgument(unsigned Index, MemoryEffects Allowed,
                    function_ref<Attribute(Attribute::AttrKind)> Get) {
  Bans Found;
  if (Get(Attribute::ByVal).isValid()) return Found;
  std::string Subject = "argument " + std::to_string(Index + 1) + " ";
  auto Add = [&](unsigned Deeds, const char *Name, const std::string &Why) {
    if (Deeds & BY_ARGUMENT) Found.push_back({Deeds, Name, Subject + Why, Index});
  };
  unsigned Ruled = deedsOf(Allowed.getModRef(IRMemLocation::ArgMem));
  Add(Ruled << OF_AN_ARGUMENT | readingBack(Ruled) | (Ruled & READS ? SPARES_CONSTANTS : 0),
      "memory", "is ruled out by memory(...)");
  auto AddIf = [&](Attribute::AttrKind Kind, unsigned Deeds, const char *Name, unsigned More = 0) {
    if (Get(Kind).isValid())
      Add(Deeds << OF_AN_ARGUMENT | More, Name, std::string("is declared ") + Name);
  };
  AddIf(Attribute::ReadNone, READS | WRITES, "readnone");
  AddIf(Attribute::ReadOnly, WRITES, "readonly");
  AddIf(Attribute::WriteOnly, READS, "writeonly", OVERWRITES | SPARES_CONSTANTS);
  AddIf(Attribute::NoFree, FREES, "nofree");
  Add(forbiddenCopies(Get), "captures", "is declared not to be captured");
  return Found;
}

Bans bansOf(Argument &Each) {
  if (!isPlainPointer(&Each)) return {};
  return bansOfArgument(Each.getArgNo(), Each.getParent()->getMemoryEffects(),
                        [&](auto Kind) { return Each.getAttribute(Kind); });
}

Bans bansOf(Function &F) {
  bool Shown = showsAllPointers(F.getFunctionType(), make_pointer_range(F.args()));
  Bans Found = bansOfFunction(F.getMemoryEffects(), Shown,
                              [&](auto Kind) { return F.hasFnAttribute(Kind); });
  for (Argument &Each : F.args()) append_range(Found, bansOf(Each));
  return Found;
}

// A callee reaches its caller's local only through an argument or a pointer that it loads.
bool mayShare(Survey &S, CallBase &Call, unsigned Index) {
  Value *Own = S.ArgumentRoots.lookup({&Call, Index});
  return !isa_and_nonnull<AllocaInst>(Own) || any_of(Call.args(), [&](Use &Other) {
    Value *Root = S.ArgumentRoots.lookup({&Call, Other.getOperandNo()});
    return Other.getOperandNo() != Index && isPlainPointer(Other) && !isa<Constant>(Other) &&
           (Root == Own || !isa_and_nonnull<AllocaInst, Argument>(Root));
  });
}

// The locals that a tail call's callee could reach: those that it gets, and those in memory.
Bans bansOfATailCall(Survey &S, CallBase &Call) {
  auto *Plain = dyn_cast<CallInst>(&Call);
  if (!Plain || !Plain->isTailCall()) return {};
  SmallSetVector<Value *, 4> Locals;
  for (unsigned At = 0; At < Call.arg_size(); At++)
    if (Value *Root = S.ArgumentRoots.lookup({&Call, At}); isLocal(Root))
      if (!Call.isByValArgument(At)) Locals.insert(Root);
  // A watch would keep the frame, which these conventions guarantee to end.
  bool MustEnd = endsItsCaller(Call) && !Call.isMustTailCall() &&
                 is_contained({CallingConv::Tail, CallingConv::SwiftTail, CallingConv::GHC},
                              Call.getCallingConv());
  for (Value *Local : ArrayRef(S.EscapingLocals).take_front(MustEnd ? 0 : MOST_LOCALS))
    Locals.insert(Local);
  Bans Found;
  for (Value *Local : Locals)
    Found.push_back(
        {TOUCHES, "tail", "a tail call reaches a local of its caller", 0, Local, FRAMES});
  return Found;
}

// Memory that only the callee's library can reach is none that its caller names.
Bans bansOfInaccessible(Survey &S, CallBase &Call) {
  MemoryEffects Allowed = Call.getMemoryEffects();
  bool Lends = isModOrRefSet(Allowed.getModRef(IRMemLocation::ArgMem)) &&
               any_of(Call.args(), [](Value *V) { return holdsPointers(V->getType()); });
  if (Lends || isModOrRefSet(Allowed.getModRef(IRMemLocation::Other)) ||
      isNoModRef(Allowed.getModRef(IRMemLocation::InaccessibleMem)) || endsItsCaller(Call))
    return {};
  SmallSetVector<Value *, 4> Named;
  for (Access &Each : S.Accesses)
    if (auto *Global = dyn_cast_or_null<GlobalVariable>(Each.Root))
      if (!Global->isConstant() && !Global->isThreadLocal() && isPlainPointer(Global))
        Named.insert(Global);
  Bans Found;
  for (Value *Global : Named.getArrayRef().take_front(MOST_LOCALS))
    Found.push_back(
        {TOUCHES, "memory", "the function's memory(...) rules out this memory", 0, Global});
  return Found;
}

// An argument of the caller that is passed on takes its promises along.
Bans bansOf(Survey &S, CallBase &Call) {
  bool Shown = showsAllPointers(Call.getFunctionType(), Call.args());
  Bans Found = bansOfFunction(Call.getMemoryEffects(), Shown,
                              [&](auto Kind) { return Call.hasFnAttr(Kind); });
  Function *Callee = Call.getCalledFunction();
  bool Defined = Callee && !Callee->isDeclaration();
  for (unsigned At = 0; At < Call.arg_size(); At++) {
    if (!isPlainPointer(Call.getArgOperand(At)) || Call.isByValArgument(At)) continue;
    append_range(Found, bansOfArgument(At, Call.getMemoryEffects(),
                                       [&](auto Kind) { return attributeOf(Call, At, Kind); }));
    Value *Root = S.ArgumentRoots.lookup({&Call, At});
    for (Ban &Own : isa_and_nonnull<Argument>(Root) ? bansOf(*cast<Argument>(Root)) : Bans())
      if (!(Own.Deeds & (KEEPS | RETURNS)))
        Found.push_back({Own.Deeds, Own.Name, "the caller's " + Own.Message, At});
    if (Call.paramHasAttr(At, Attribute::NoAlias) && At < SHOWN_ARGUMENTS &&
        !(Defined && Callee->hasParamAttribute(At, Attribute::NoAlias)) && mayShare(S, Call, At))
      Found.push_back(
          {SHARES, "noalias", sharedMemory("argument " + Twine(At + 1)), At, nullptr, ALIASING});
  }
  // A definition checks its own.
  Bans Known = Defined ? bansOf(*Callee) : Bans();
  Bans Left;
  for (Ban &Each : Found) {
    auto Covers = [&](Ban &Other) {
      return Other.Index == Each.Index && !(Each.Deeds & ~Other.Deeds & ALL_DEEDS);
    };
    if (none_of(Known, Covers) && none_of(Left, Covers)) Left.push_back(Each);
  }
  append_range(Left, bansOfATailCall(S, Call));
  append_range(Left, bansOfInaccessible(S, Call));
  for (auto [Given, Notes, Promise, Deeds] : S.Unshared)
    if (!S.GivenTo[Given].contains(&Call))
      Left.push_back({Deeds << AS_ANOTHER, "", "", 0, Notes, ALIASING, Promise});
  return Left;
}

Value *frameOf(Builder &B) {
  return B.CreateIntrinsic(Intrinsic::frameaddress, {B.getPtrTy()}, {B.getInt32(0)});
}

// Only the frame of a call that is not inlined tells its own locals from those of its callers.
bool needsAFrame(const Ban &Each) { return Each.Deeds & (READS | WRITES | IS_ELSEWHERE); }

template <typename CallOrFunction> void keepItsFrame(CallOrFunction &Kept) {
  if (!Kept.getAttributes().hasFnAttr(Attribute::AlwaysInline)) Kept.addFnAttr(Attribute::NoInline);
}

struct Watch {
  // The notes that it borrows, and the thread's word for its watches as it was before.
  Value *Notes, *Before;
};

// `Callee` stands for the function, and `Modes` are what the runtime is told beside the deeds.
SmallVector<Watch> beginWatches(Sites &Table, Builder &B, ArrayRef<Ban> Every, unsigned Modes,
                                function_ref<Value *()> Callee, ArrayRef<Value *> Arguments) {
  Constant *Null = ConstantPointerNull::get(B.getPtrTy());
  const DataLayout &Layout = B.GetInsertBlock()->getModule()->getDataLayout();
  SmallVector<Watch> Begun;
  // The watches for the `noalias` pointers around one call are told apart from others by this.
  Constant *Group = nullptr;
  for (const Ban &Each : Every) {
    bool OfAnArgument = Each.Deeds & (BY_ARGUMENT | SHARES), HasNotes = Each.Deeds & IS_FOREIGN;
    Value *Pointer = Each.Local ? Each.Local : OfAnArgument ? Arguments[Each.Index] : Null;
    uint64_t Number = Each.Local ? sizeOfObject(Each.Local, Layout).value_or(0) : Each.Index;
    if (auto *Global = dyn_cast_or_null<GlobalVariable>(Each.Local);
        Global && Global->getValueType()->isSized())
      Number = Layout.getTypeStoreSize(Global->getValueType());
    if (Each.Local && !Number) continue;
    if (HasNotes && !Group) Group = Table.data(B.getInt8(0));
    Constant *Promise =
        Each.Promise ? Each.Promise : Table.promise(B, Each.Broken, Each.Message, Each.Name, true);
    Value *Identity = HasNotes                                    ? Group
                      : OfAnArgument || Each.Deeds & IS_ELSEWHERE ? Callee()
                                                                  : Null;
    Value *Before =
        Table.hook(B, "__irsan_watch",
                   {Pointer, Promise, frameOf(B), B.getInt64(Each.Deeds | Modes), Identity,
                    B.getInt64(Number)},
                   HasNotes ? Touches::FirstArgument : Touches::OnlyItsOwn, B.getInt64Ty());
    Begun.push_back({HasNotes ? Pointer : Null, Before});
    if (!(Each.Deeds & (IS_ELSEWHERE | SHARES))) continue;
    SmallVector<Value *> Shown{Before};
    for (Value *Given : Arguments.take_front(SHOWN_ARGUMENTS))
      Shown.push_back(isPlainPointer(Given) ? Given : Null);
    Shown.resize(SHOWN_ARGUMENTS + 1, Null);
    Table.hook(B, "__irsan_arguments", Shown);
  }
  return Begun;
}

void endWatches(Sites &Table, Builder &B, ArrayRef<Watch> Begun) {
  for (const Watch &Each : reverse(Begun)) {
    // The runtime looks whether a stored copy is still there.
    bool Looks = numberIn(*cast<CallBase>(Each.Before), WATCH_FORBIDS) & KEEPS;
    Table.hook(B, "__irsan_unwatch", {Each.Notes, Each.Before, frameOf(B)},
               Looks ? Touches::Anything : Touches::FirstArgument);
  }
}

// Most of what a function does through its own arguments needs no watch.
void checkOwnArguments(Sites &Table, Survey &S, Builder &B) {
  auto Check = [&](Argument *Given, unsigned Deeds, Instruction *At, Value *Unless,
                   const char *Words) {
    for (Ban &Own : Given ? bansOf(*Given) : Bans()) {
      unsigned Spared = Own.Deeds & SPARES_CONSTANTS ? READS << OF_AN_ARGUMENT : 0;
      if (!(Own.Deeds & Deeds & ~Spared)) continue;
      moveToStart(B, S.F);
      Constant *Promise = Table.promise(B, EFFECTS, Own.Message, Own.Name, true);
      B.SetInsertPoint(At);
      Sites::onlyIf(B, B.CreateIsNotNull(Unless),
                    [&] { Table.broken(B, Promise, Table.site(B, Words)); });
      break;
    }
  };
  for (Access &Each : S.Accesses)
    Check(dyn_cast_or_null<Argument>(Each.Root), Each.Deeds << OF_AN_ARGUMENT, Each.At,
          Each.Length ? Each.Length : Each.address(), Each.words());
  for (Handing &Each : S.Returned) Check(Each.Given, RETURNS, Each.At, Each.Copy, "it is returned");
}

// Nothing can break a promise that the function does not do or call.
bool needsAWatch(Survey &S, const Ban &Each) {
  Argument *Given = Each.Deeds & BY_ARGUMENT ? S.F.getArg(Each.Index) : nullptr;
  if (Each.Deeds & KEEPS)
    return any_of(S.Accesses,
                  [&](Access &Own) { return Own.Kept == Given && !ownsItsMemory(Own); });
  if (Given) {
    // A callee may read back what this function wrote.
    bool Lends = Each.Deeds & OVERWRITES &&
                 any_of(S.ArgumentRoots, [&](auto &Passed) { return Passed.second == Given; });
    return Each.Deeds & SPARES_CONSTANTS && (Lends || any_of(S.Accesses, [&](Access &Own) {
                                               return Own.Root == Given && Own.Deeds & READS;
                                             }));
  }
  return !S.Calls.empty() || any_of(S.Accesses, [&](Access &Own) {
    unsigned Beyond = isa_and_nonnull<Argument>(Own.Root) ? 0 : Each.Deeds >> OF_A_GLOBAL;
    return !ownsItsMemory(Own) && Own.Deeds & (Each.Deeds | Beyond);
  });
}

void watchItself(Sites &Table, Survey &S, Builder &B) {
  Bans Every = bansOf(S.F);
  erase_if(Every, [&](Ban &Each) { return !needsAWatch(S, Each); });
  if (Every.empty() || S.F.hasAvailableExternallyLinkage()) return;
  // `checkOwnArguments` has the rest.
  for (Ban &Each : Every) Each.Deeds &= ~(RETURNS | (WRITES | FREES) << OF_AN_ARGUMENT);
  if (any_of(Every, needsAFrame)) keepItsFrame(S.F);
  bool OnTheStack = S.F.isVarArg() || S.F.getAttributes().hasAttrSomewhere(Attribute::ByVal);
  moveToStart(B, S.F);
  SmallVector<Watch> Begun = beginWatches(
      Table, B, Every, OnTheStack ? HAS_STACK_ARGUMENTS : 0, [&] { return Table.identity(&S.F); },
      SmallVector<Value *>(make_pointer_range(S.F.args())));
  for (Instruction *I : S.Instructions) {
    if (!isa<ReturnInst>(I)) continue;
    auto *Last = dyn_cast_or_null<CallInst>(I->getPrevNode());
    B.SetInsertPoint(Last && endsItsCaller(*Last) ? Last : I);
    endWatches(Table, B, Begun);
  }
}

} // namespace

bool endsItsCaller(const CallBase &Call) {
  const auto *Plain = dyn_cast<CallInst>(&Call);
  return Plain && (Plain->isMustTailCall() ||
                   (Plain->isTailCall() && isa<ReturnInst>(Plain->getNextNode())));
}

void checkEffects(Sites &Table, Survey &S) {
  Builder B(S.F.getContext());
  Table.about(S.F);
  watchItself(Table, S, B);
  checkOwnArguments(Table, S, B);
  for (CallBase *Call : S.Calls) {
    Bans Every = bansOf(S, *Call);
    bool MayTouch = any_of(Every, [](Ban &Each) { return Each.Deeds == TOUCHES; });
    bool MustStay = endsItsCaller(*Call) && !MayTouch;
    // Such a call has no watch. ASan sees the frame end before it, unless either side is inlined.
    if (MayTouch && Call->isMustTailCall()) keepItsFrame(*Call), keepItsFrame(S.F);
    if (Every.empty() || MustStay || Call->isMustTailCall() || Call->doesNotReturn() ||
        !isPlainPointer(Call->getCalledOperand()))
      continue;
    if (any_of(Every, needsAFrame)) keepItsFrame(*Call);
    bool OnTheStack = Call->getFunctionType()->isVarArg() || Call->hasByValArgument();
    B.SetInsertPoint(Call);
    Table.about(*Call);
    SmallVector<Watch> Begun = beginWatches(
        Table, B, Every, AROUND_A_CALL | (OnTheStack ? HAS_STACK_ARGUMENTS : 0),
        [&] { return Table.identity(Call->getCalledOperand()); },
        SmallVector<Value *>(Call->args()));
    if (auto *Plain = dyn_cast<CallInst>(Call)) Plain->setTailCall(false);
    moveBehind(B, *Call);
    endWatches(Table, B, Begun);
  }
}

} // namespace sanmatrix
