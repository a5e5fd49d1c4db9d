// The family Aliasing. `noalias` and `!tbaa` are checked among the accesses of one function and its
// callees, where it is known which pointer each is based on. The runtime keeps its notes in that
// one's frame.
#include "irsan.h"
#include "llvm/Analysis/AliasAnalysis.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Analysis/TypeBasedAliasAnalysis.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/TargetParser/Triple.h"
#include "llvm/Transforms/Utils/PromoteMemToReg.h"

namespace sanmatrix {
namespace {

constexpr size_t MOST_TAGS = 64, MOST_RESULTS = 8;

// Has the runtime compare the accesses through a pointer with those that are `Foreign` to it.
// Returns its notes, which the caller must clear, or null if no two accesses can conflict.
AllocaInst *compare(Sites &Table, Survey &S, Builder &B, Value *Pointer, StringRef Name,
                    function_ref<bool(Value *)> Foreign) {
  unsigned Done[2] = {};
  auto Counts = [&](Access &Each) {
    return Each.Length && Each.Root && (Each.Root == Pointer || Foreign(Each.Root));
  };
  for (Access &Each : make_filter_range(S.Accesses, Counts))
    Done[Each.Root == Pointer] |= Each.Deeds;
  // A callee that does not get the pointer cannot reach its memory through it.
  auto *Given = dyn_cast<Argument>(Pointer);
  bool Unshared = Given && !S.Escaping.contains(Given) && any_of(S.Calls, [&](CallBase *Call) {
                    return !Call->doesNotReturn() && !S.GivenTo[Given].contains(Call);
                  });
  if (Unshared) Done[0] = READS | WRITES;
  if (!Done[0] || !Done[1] || !((Done[0] | Done[1]) & WRITES)) return nullptr;
  const char *Cause = Given && Given->hasStructRetAttr() ? "noalias sret" : "noalias";
  Constant *Promise = Table.promise(B, ALIASING, sharedMemory(Name), Cause);
  AllocaInst *Notes = newLocal(S.F, ALIAS_WORDS);
  if (Unshared)
    S.Unshared.emplace_back(Given, Notes, Promise, Done[1] & WRITES ? READS | WRITES : WRITES);
  Builder There(S.F.getContext());
  for (Access &Each : make_filter_range(S.Accesses, Counts)) {
    bool Own = Each.Root == Pointer;
    if (!((Each.Deeds | Done[!Own]) & WRITES)) continue;
    There.SetInsertPoint(Each.At);
    Value *Way = There.getInt64((Own ? THROUGH_IT : 0) | (Each.Deeds & WRITES ? WRITING : 0));
    Table.hook(
        There, "__irsan_alias",
        {Notes, Promise, Table.site(There, Each.words()), Each.address(), Each.length(There), Way},
        Touches::FirstArgument);
  }
  return Notes;
}

void clearNotes(Sites &Table, Builder &B, AllocaInst *Notes, Value *Pointer) {
  Table.hook(B, "__irsan_alias_begin", {Notes, Pointer}, Touches::FirstArgument);
}

void checkNoalias(Sites &Table, Survey &S, Builder &B) {
  Table.about(S.F);
  for (Argument &Each : S.F.args()) {
    if (!Each.hasNoAliasAttr() || !isPlainPointer(&Each) || Each.hasByValAttr()) continue;
    moveToStart(B, S.F);
    auto Foreign = [&](Value *Root) {
      if (auto *Global = dyn_cast<GlobalVariable>(Root)) return !Global->isConstant();
      return isa<Argument>(Root) || (!isa<AllocaInst>(Root) && !S.Escaping.contains(&Each));
    };
    std::string Name = "argument " + std::to_string(Each.getArgNo() + 1);
    if (AllocaInst *Notes = compare(Table, S, B, &Each, Name, Foreign)) {
      moveToStart(B, S.F);
      clearNotes(Table, B, Notes, &Each);
    }
  }
  // A result is new only to those that are older. After one of those, its block may be reused.
  for (auto &Result : ArrayRef(S.Fresh).take_front(MOST_RESULTS)) {
    B.SetInsertPoint(Result.first);
    Table.about(*Result.first);
    auto Foreign = [&](Value *Root) { return is_contained(Result.second, Root); };
    AllocaInst *Notes = compare(Table, S, B, Result.first, "the result", Foreign);
    if (!Notes) continue;
    for (CallBase *Older : Result.second) {
      moveBehind(B, *Older);
      clearNotes(Table, B, Notes, ConstantPointerNull::get(B.getPtrTy()));
    }
    moveBehind(B, *Result.first);
    clearNotes(Table, B, Notes, Result.first);
  }
}

MDNode *tagOf(const Access &Each) {
  return hasCheckedType(*Each.At) ? Each.At->getMetadata(LLVMContext::MD_tbaa) : nullptr;
}

// For each tag of a load, a bit for each of the tags of stores that it is said never to alias.
DenseMap<MDNode *, uint64_t> conflicts(Survey &S, SmallSetVector<MDNode *, 8> &Stored) {
  for (Access &Each : S.Accesses)
    if (tagOf(Each) && Each.Deeds == WRITES && Stored.size() < MOST_TAGS)
      Stored.insert(tagOf(Each));
  DenseMap<MDNode *, uint64_t> Found;
  if (Stored.empty()) return Found;
  TargetLibraryInfoImpl Library{Triple(S.F.getParent()->getTargetTriple())};
  TargetLibraryInfo Known(Library);
#if LLVM_VERSION_MAJOR >= 20
  TypeBasedAAResult ByType(/*UsingTypeSanitizer=*/false);
#else
  TypeBasedAAResult ByType;
#endif
  AAResults Analysis(Known);
  Analysis.addAAResult(ByType);
  for (Access &Each : S.Accesses) {
    auto At = [&](MDNode *Tag) {
      MemoryLocation Place(Each.address(), LocationSize::precise(1));
      Place.AATags.TBAA = Tag;
      return Place;
    };
    if (!tagOf(Each) || Each.Deeds != READS || Found.contains(tagOf(Each))) continue;
    uint64_t &Bits = Found[tagOf(Each)];
    for (size_t Number = 0; Number < Stored.size(); Number++)
      Bits |= uint64_t{Analysis.isNoAlias(At(tagOf(Each)), At(Stored[Number]))} << Number;
  }
  return Found;
}

// A load must not get its value from a store of another type. Any other write may change the type.
void checkTypes(Sites &Table, Survey &S, Builder &B) {
  SmallSetVector<MDNode *, 8> Stored;
  DenseMap<MDNode *, uint64_t> Against = conflicts(S, Stored);
  if (none_of(Against, [](auto &Each) { return Each.second; })) return;
  AllocaInst *Notes = newLocal(S.F, TYPED_WORDS);
  SmallPtrSet<Instruction *, 16> Noted;
  for (Access &Each : S.Accesses) {
    auto *Local = dyn_cast<AllocaInst>(Each.address());
    if (Local && isAllocaPromotable(Local)) {
      Noted.insert(Each.At);
      continue;
    }
    B.SetInsertPoint(Each.At);
    Table.about(*Each.At);
    uint64_t Number = find(Stored, tagOf(Each)) - Stored.begin();
    if (uint64_t Bits = Each.Deeds == READS ? Against.lookup(tagOf(Each)) : 0) {
      const char *Message = "the load's !tbaa says that it never aliases the store of its value";
      Table.hook(
          B, "__irsan_typed_load",
          {Notes, Table.promise(B, ALIASING, Message, "tbaa"), Each.address(), B.getInt64(Bits)},
          Touches::FirstArgument);
    } else if (Each.Deeds == WRITES && Number < Stored.size()) {
      Noted.insert(Each.At);
      Table.hook(B, "__irsan_typed_store",
                 {Notes, Table.site(B, "that store is"), Each.address(), Each.length(B),
                  B.getInt64(Number)},
                 Touches::FirstArgument);
    }
  }
  moveToStart(B, S.F);
  quiet(B.CreateStore(B.getInt64(0), Notes));
  for (Instruction *I : S.Instructions) {
    // A call may be declared to write nothing, and that promise is checked elsewhere.
    bool MayWrite = I->mayWriteToMemory() || isa<CallBase>(I);
    if (!MayWrite || Noted.contains(I) || I->isEHPad()) continue;
    B.SetInsertPoint(I);
    quiet(B.CreateStore(B.getInt64(0), Notes));
  }
}

void checkInvariants(Sites &Table, Survey &S, Builder &B) {
  for (Access &Each : S.Accesses) {
    auto *Global = dyn_cast_or_null<GlobalVariable>(Each.Root);
    // Another module may define as a variable what this one declares as a constant.
    bool IsConstant = Global && Global->isConstant();
    if (!isa<LoadInst>(Each.At) ||
        !(IsConstant ? Global->isDeclaration()
                     : Each.At->hasMetadata(LLVMContext::MD_invariant_load)))
      continue;
    moveBehind(B, *Each.At);
    Table.about(*Each.At);
    const char *Message = IsConstant ? "the global is declared constant, and its value has changed"
                                     : "the load is !invariant.load, and its value has changed";
    Table.hook(B, "__irsan_invariant",
               {Table.promise(B, ALIASING, Message, IsConstant ? "constant" : "invariant.load"),
                Each.address(), Each.Length},
               Touches::Anything);
  }
}

} // namespace

// Another thread may change the type before an access with an order.
bool hasCheckedType(const Instruction &I) {
  if (const auto *Load = dyn_cast<LoadInst>(&I))
    return !isStrongerThanUnordered(Load->getOrdering());
  const auto *Store = dyn_cast<StoreInst>(&I);
  return Store ? !isStrongerThanUnordered(Store->getOrdering())
               : isa<MemTransferInst, MemSetInst>(I);
}

void checkAliasing(Sites &Table, Survey &S) {
  Builder B(S.F.getContext());
  checkNoalias(Table, S, B);
  checkTypes(Table, S, B);
  checkInvariants(Table, S, B);
}

} // namespace sanmatrix
