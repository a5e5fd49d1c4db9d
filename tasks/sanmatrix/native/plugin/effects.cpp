// The family Effects. While a call with such a promise lasts, its thread has a *watch*, and each
// function that is observed tells the runtime what it does.
#include "irsan.h"
#include "llvm/IR/IntrinsicInst.h"

namespace sanmatrix {
namespace {

// One promise: the deeds that it forbids, and the argument or the local that it is about.
struct Ban {
  unsigned Deeds;
  std::string Message;
  unsigned Index = 0;
  AllocaInst *Local = nullptr;
  Rule Broken = EFFECTS;
  // Its site, if it has one already.
  Constant *Promise = nullptr;
};

using Bans = SmallVector<Ban>;

unsigned deedsOf(ModRefInfo Allowed) {
  return (isRefSet(Allowed) ? 0 : READS) | (isModSet(Allowed) ? 0 : WRITES);
}

Bans bansOfMemory(MemoryEffects Allowed, bool NoFree) {
  Bans Found;
  if (NoFree) Found.push_back({FREES, "the function is declared nofree"});
  // What only the callee's library can reach looks like any other global.
  unsigned Anywhere = deedsOf(Allowed.getModRef());
  unsigned OfGlobals = deedsOf(Allowed.getWithoutLoc(IRMemLocation::ArgMem).getModRef());
  if (OfGlobals)
    Found.push_back(
        {Anywhere | OfGlobals << OF_A_GLOBAL, "the function's memory(...) rules out this memory"});
  return Found;
}

// `Of` is a call or a function. `Has` tells whether the argument has an attribute.
Bans bansOfArgument(unsigned Index, MemoryEffects Allowed, bool NotCaptured,
                    function_ref<bool(Attribute::AttrKind)> Has) {
  Bans Found;
  if (Has(Attribute::ByVal)) return Found;
  std::string Name = "argument " + std::to_string(Index + 1);
  auto Add = [&](unsigned Deeds, const char *Why) {
    if (Deeds) Found.push_back({Deeds << OF_AN_ARGUMENT, Name + " " + Why, Index});
  };
  Add(deedsOf(Allowed.getModRef(IRMemLocation::ArgMem)), "is ruled out by memory(...)");
  Add(Has(Attribute::ReadNone) ? READS | WRITES : 0, "is declared readnone");
  Add(Has(Attribute::ReadOnly) ? WRITES : 0, "is declared readonly");
  Add(Has(Attribute::WriteOnly) ? READS : 0, "is declared writeonly");
  Add(Has(Attribute::NoFree) ? FREES : 0, "is declared nofree");
  if (NotCaptured) Found.push_back({KEEPS, Name + " is declared not to be captured", Index});
  return Found;
}

Bans bansOf(Argument &Each) {
  if (!isPlainPointer(&Each)) return {};
  return bansOfArgument(Each.getArgNo(), Each.getParent()->getMemoryEffects(),
                        Each.hasNoCaptureAttr(),
                        [&](auto Kind) { return Each.hasAttribute(Kind); });
}

Bans bansOf(Function &F) {
  Bans Found = bansOfMemory(F.getMemoryEffects(), F.hasFnAttribute(Attribute::NoFree));
  for (Argument &Each : F.args()) append_range(Found, bansOf(Each));
  return Found;
}

// An argument of the caller that is passed on takes its promises along.
Bans bansOf(Survey &S, CallBase &Call) {
  Bans Found = bansOfMemory(Call.getMemoryEffects(), Call.hasFnAttr(Attribute::NoFree));
  for (unsigned At = 0; At < Call.arg_size(); At++) {
    if (!isPlainPointer(Call.getArgOperand(At)) || Call.isByValArgument(At)) continue;
    append_range(Found, bansOfArgument(At, Call.getMemoryEffects(), Call.doesNotCapture(At),
                                       [&](auto Kind) { return Call.paramHasAttr(At, Kind); }));
    Value *Root = S.ArgumentRoots.lookup({&Call, At});
    for (Ban &Own : isa_and_nonnull<Argument>(Root) ? bansOf(*cast<Argument>(Root)) : Bans())
      if (Own.Deeds != KEEPS) Found.push_back({Own.Deeds, "the caller's " + Own.Message, At});
    auto *Plain = dyn_cast<CallInst>(&Call);
    if (auto *Local = dyn_cast_or_null<AllocaInst>(Root); Local && Plain && Plain->isTailCall())
      Found.push_back({TOUCHES, "a tail call gets a local of its caller", At, Local, FRAMES});
  }
  // A definition checks its own.
  Function *Callee = Call.getCalledFunction();
  Bans Known = Callee && !Callee->isDeclaration() ? bansOf(*Callee) : Bans();
  Bans Left;
  for (Ban &Each : Found) {
    auto Covers = [&](Ban &Other) {
      return Other.Index == Each.Index && !(Each.Deeds & ~Other.Deeds);
    };
    if (none_of(Known, Covers) && (Each.Local || none_of(Left, Covers))) Left.push_back(Each);
  }
  for (auto [Given, Notes, Promise, Deeds] : S.Unshared)
    if (!S.GivenTo[Given].contains(&Call))
      Left.push_back({Deeds << AS_ANOTHER, "", 0, Notes, ALIASING, Promise});
  return Left;
}

Value *watches(Builder &B) {
  Module &M = *B.GetInsertBlock()->getModule();
  auto *Count = cast<GlobalVariable>(M.getOrInsertGlobal("__irsan_watches", B.getInt64Ty()));
  Count->setThreadLocal(true);
  Count->setVisibility(GlobalValue::HiddenVisibility);
  return Count;
}

Value *frameOf(Builder &B) {
  return B.CreateIntrinsic(Intrinsic::frameaddress, {B.getPtrTy()}, {B.getInt32(0)});
}

// Returns the thread's word for its watches, as it was before.
Value *beginWatch(Sites &Table, Builder &B, ArrayRef<Ban> Every, Value *Callee,
                  function_ref<Value *(unsigned)> ArgumentAt) {
  Value *Before = quiet(B.CreateLoad(B.getInt64Ty(), watches(B)));
  Value *Frame = frameOf(B);
  for (const Ban &Each : Every) {
    Value *Pointer = ConstantPointerNull::get(B.getPtrTy());
    if (Each.Deeds >= READS << OF_AN_ARGUMENT && !Each.Local) Pointer = ArgumentAt(Each.Index);
    uint64_t Number = Each.Index;
    if (Each.Local) {
      auto Size = Each.Local->getAllocationSize(Each.Local->getDataLayout());
      if (!Size || Size->isScalable() || !Each.Local->isStaticAlloca()) continue;
      Pointer = Each.Local;
      Number = *Size;
    }
    Table.hook(B, "__irsan_watch",
               {Each.Promise ? Each.Promise : Table.promise(B, Each.Broken, Each.Message), Frame,
                B.getInt64(Each.Deeds), Callee, Pointer, B.getInt64(Number)},
               Touches::Anything);
  }
  return Before;
}

bool ownsItsMemory(const Access &Each) {
  auto *Given = dyn_cast_or_null<Argument>(Each.Root);
  auto *Global = dyn_cast_or_null<GlobalVariable>(Each.Root);
  return isa_and_nonnull<AllocaInst>(Each.Root) || (Given && Given->hasByValAttr()) ||
         (Global && Global->isConstant());
}

// What a function does through its own arguments needs no watch.
void checkOwnArguments(Sites &Table, Survey &S, Builder &B) {
  for (Access &Each : S.Accesses) {
    auto *Given = dyn_cast_or_null<Argument>(Each.Root);
    for (Ban &Own : Given ? bansOf(*Given) : Bans()) {
      if (!(Own.Deeds & Each.Deeds << OF_AN_ARGUMENT)) continue;
      moveToStart(B, S.F);
      Constant *Promise = Table.promise(B, EFFECTS, Own.Message);
      B.SetInsertPoint(Each.At);
      Value *Any = B.CreateIsNotNull(Each.Length ? Each.Length : Each.address());
      Table.onlyIf(B, Any, [&] { Table.broken(B, Promise, Table.site(B, Each.words())); });
      break;
    }
  }
}

void watchItself(Sites &Table, Survey &S, Builder &B) {
  Bans Every = bansOf(S.F);
  erase_if(Every, [&](Ban &Each) {
    auto Keeps = [&](Access &Store) {
      return Store.Kept == S.F.getArg(Each.Index) && !ownsItsMemory(Store);
    };
    if (Each.Deeds == KEEPS) return none_of(S.Accesses, Keeps);
    // Nothing can break it that the function does not do or call.
    auto MayBreak = [&](Access &Own) {
      return !ownsItsMemory(Own) && Own.Deeds & (Each.Deeds | Each.Deeds >> OF_A_GLOBAL);
    };
    return Each.Deeds >= READS << OF_AN_ARGUMENT ||
           (S.Calls.empty() && none_of(S.Accesses, MayBreak));
  });
  if (Every.empty() || S.F.hasAvailableExternallyLinkage()) return;
  moveToStart(B, S.F);
  Value *Before = beginWatch(Table, B, Every, &S.F, [&](unsigned At) { return S.F.getArg(At); });
  for (Instruction *I : S.Instructions) {
    if (!isa<ReturnInst>(I)) continue;
    auto *Last = dyn_cast_or_null<CallInst>(I->getPrevNode());
    B.SetInsertPoint(Last && endsItsCaller(*Last) ? Last : I);
    Table.hook(B, "__irsan_unwatch", {Before, frameOf(B)}, Touches::Anything);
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
  watchItself(Table, S, B);
  checkOwnArguments(Table, S, B);
  for (CallBase *Call : S.Calls) {
    Bans Every = bansOf(S, *Call);
    bool MustStay =
        endsItsCaller(*Call) && none_of(Every, [](Ban &Each) { return Each.Deeds == TOUCHES; });
    if (Every.empty() || MustStay || Call->isMustTailCall() || Call->doesNotReturn() ||
        !isPlainPointer(Call->getCalledOperand()))
      continue;
    B.SetInsertPoint(Call);
    Value *Before = beginWatch(Table, B, Every, Call->getCalledOperand(),
                               [&](unsigned At) { return Call->getArgOperand(At); });
    if (auto *Plain = dyn_cast<CallInst>(Call)) Plain->setTailCall(false);
    moveBehind(B, *Call);
    Table.hook(B, "__irsan_unwatch", {Before, frameOf(B)}, Touches::Anything);
  }
}

void observe(Sites &Table, Survey &S) {
  Builder B(S.F.getContext());
  Constant *Null = ConstantPointerNull::get(B.getPtrTy());
  bool Reachable = !S.F.hasLocalLinkage() || S.F.hasAddressTaken();
  Constant *Self = Reachable && !S.F.hasAvailableExternallyLinkage() ? &S.F : Null;
  for (Access &Each : S.Accesses) {
    if (ownsItsMemory(Each)) continue;
    auto *Given = dyn_cast_or_null<Argument>(Each.Root);
    unsigned Deeds = Each.Deeds | (Each.Length ? TOUCHES : 0);
    // In Rust nearly every access is through such an argument, and would cost a call.
    Deeds |= Each.Length && !(Given && Given->hasNoAliasAttr()) ? Each.Deeds << AS_ANOTHER : 0;
    Deeds |= isa_and_nonnull<GlobalVariable>(Each.Root) ? Each.Deeds << OF_A_GLOBAL : 0;
    Deeds |= Given ? Each.Deeds << OF_AN_ARGUMENT : 0;
    B.SetInsertPoint(Each.At);
    auto Watched = [&] {
      Value *Forbidden = quiet(B.CreateLoad(B.getInt64Ty(), watches(B)));
      return B.CreateIsNotNull(B.CreateAnd(Forbidden, Deeds | (Each.Kept ? KEEPS : 0)));
    };
    Table.skipUnless(B, Watched, [&] {
      auto Tell = [&](const char *Words, unsigned Done, Argument *By, Value *Length) {
        Table.hook(B, "__irsan_deed",
                   {Table.site(B, Words), B.getInt64(Done | (By ? By->getArgNo() << 16 : 0)),
                    Each.address(), Length, Self, By ? cast<Value>(By) : Null});
      };
      Tell(Each.words(), Deeds, Given,
           Each.Length ? B.CreateZExtOrTrunc(Each.Length, B.getInt64Ty()) : B.getInt64(1));
      if (Each.Kept)
        Tell("a copy outlives the call. It is stored", KEEPS, Each.Kept,
             B.CreatePtrToInt(Each.At->getOperand(0), B.getInt64Ty()));
    });
  }
  // An exception or a longjmp passes over the ends of watches, so all of them end.
  for (Instruction *I : S.Instructions) {
    auto *Call = dyn_cast<CallBase>(I);
    if (Call && Call->doesNotReturn() && !isa<IntrinsicInst>(I))
      B.SetInsertPoint(I);
    else if (isa<LandingPadInst>(I) || (Call && Call->hasFnAttr(Attribute::ReturnsTwice)))
      moveBehind(B, *I);
    else
      continue;
    quiet(B.CreateStore(B.getInt64(0), watches(B)));
  }
}

} // namespace sanmatrix
