// What irsan does while a module is optimised. Once a function is inlined, most of its calls of the
// runtime can be shown to find nothing. Each that goes lets more locals live in registers.
#include "irsan.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Transforms/Utils/Local.h"

namespace sanmatrix {
namespace {

// Some bytes, or with no size all of an object.
struct Span {
  Value *Address;
  std::optional<uint64_t> Size = std::nullopt;
};

std::optional<uint64_t> constantIn(const CallBase &Call, unsigned Index) {
  const auto *Known = dyn_cast<ConstantInt>(Call.getArgOperand(Index));
  return Known ? std::optional(Known->getZExtValue()) : std::nullopt;
}

class Pruner {
public:
  explicit Pruner(Function &F) : Layout(F.getDataLayout()) {
    for (Instruction &I : instructions(F))
      if (StringRef Name = hookOf(&I); !Name.empty()) Hooks[Name].push_back(cast<CallInst>(&I));
  }

  bool run() {
    for (CallInst *Begin : Hooks["alias_begin"]) pruneAccesses(Begin->getArgOperand(0));
    for (CallInst *Watch : Hooks["watch"]) pruneWatch(*Watch);
    for (CallInst *Begin : Hooks["alias_begin"]) pruneNotes(Begin->getArgOperand(0));
    // A watch of an outer call is older than any local of this one.
    for (CallInst *Deed : Hooks["deed"]) {
      bool IsOwn = isa<AllocaInst>(getUnderlyingObject(Deed->getArgOperand(DEED_ADDRESS), 0));
      if (IsOwn && !Watched.contains(Deed)) Idle.insert(Deed);
    }
    for (CallInst *Extent : Hooks["extent"])
      if (isInside(Extent->getArgOperand(1), constantIn(*Extent, 2))) Idle.insert(Extent);
    for (CallInst *Step : Hooks["outside"])
      if (isInside(Step->getArgOperand(0), constantIn(*Step, 1))) Idle.insert(Step);
    SmallVector<WeakTrackingVH> Operands;
    for (Instruction *I : Idle) {
      if (!I->use_empty()) I->replaceAllUsesWith(Constant::getNullValue(I->getType()));
      append_range(Operands, I->operand_values());
      I->eraseFromParent();
    }
    erase_if(Operands, [](Value *V) { return !isa_and_nonnull<Instruction>(V); });
    RecursivelyDeleteTriviallyDeadInstructionsPermissive(Operands);
    return !Idle.empty();
  }

private:
  const DataLayout &Layout;
  StringMap<SmallVector<CallInst *>> Hooks;
  SetVector<Instruction *> Idle;
  // The deeds that a watch of this function may have to be told of.
  SmallPtrSet<Instruction *, 16> Watched;
  DenseMap<Value *, bool> Hidden;

  std::pair<Value *, int64_t> split(Value *Address) const {
    APInt Offset(Layout.getIndexTypeSizeInBits(Address->getType()), 0);
    Value *Base = Address->stripAndAccumulateConstantOffsets(Layout, Offset, true);
    return {Base, Offset.getSExtValue()};
  }

  bool isInside(Value *Address, std::optional<uint64_t> Bytes) const {
    auto [Base, Offset] = split(Address);
    std::optional<uint64_t> Size = sizeOfObject(Base, Layout);
    return Size && Bytes && uint64_t(Offset) <= *Size && *Bytes <= *Size - Offset;
  }

  // Whether it is a local that no pointer from memory or from a call leads to.
  bool isHidden(Value *Object) {
    if (!isa<AllocaInst>(Object)) return false;
    auto [Known, IsNew] = Hidden.try_emplace(Object);
    SmallSetVector<Value *, 8> Seen;
    if (IsNew) Seen.insert(Object), Known->second = true;
    for (size_t At = 0; At < Seen.size() && Known->second; At++)
      for (Use &U : Seen[At]->uses()) {
        auto *By = cast<Instruction>(U.getUser());
        auto *Call = dyn_cast<CallBase>(By);
        if (isa<GetElementPtrInst, AddrSpaceCastInst, FreezeInst, PHINode, SelectInst>(By))
          Seen.insert(By);
        else if (Call)
          Known->second &= Sites::isOurs(*Call) || (Call->isArgOperand(&U) && cannotKeep(*Call, U));
        else
          Known->second &= isa<LoadInst, ICmpInst>(By) || isOnlyChecked(*By) ||
                           (isa<StoreInst>(By) && U.getOperandNo() == 1);
      }
    return Known->second;
  }

  // The promises of the front end are gone by now, so this is what LLVM has found.
  static bool cannotKeep(CallBase &Call, Use &U) {
#if LLVM_VERSION_MAJOR >= 21
    return !capturesAnyProvenance(Call.getCaptureInfo(U.getOperandNo()));
#else
    return Call.doesNotCapture(U.getOperandNo());
#endif
  }

  // Whether it is a number made of a pointer, which only checks look at.
  static bool isOnlyChecked(Instruction &I) {
    if (!isa<PtrToIntInst>(I)) return false;
    SmallSetVector<Value *, 8> Seen;
    Seen.insert(&I);
    for (size_t At = 0; At < Seen.size(); At++)
      for (User *By : Seen[At]->users()) {
        auto *Call = dyn_cast<CallBase>(By);
        if (isa<BinaryOperator, FreezeInst, TruncInst, ZExtInst>(By) || isa<IntrinsicInst>(By))
          Seen.insert(By);
        else if (!isa<ICmpInst>(By) && !(Call && Sites::isOurs(*Call)))
          return false;
      }
    return true;
  }

  bool areApart(Value *One, Value *Other) {
    if (One == Other) return false;
    if (isa<AllocaInst>(Other)) std::swap(One, Other);
    if (isa<AllocaInst>(One) && isa<AllocaInst, Argument, Constant>(Other)) return true;
    if (isa<GlobalVariable>(One) && isa<GlobalVariable>(Other)) return true;
    return (isa<LoadInst>(Other) || (isa<CallBase>(Other) && !isa<IntrinsicInst>(Other))) &&
           isHidden(One);
  }

  // Whether two spans share no byte, in whichever rounds of a loop each is taken.
  bool areApart(Span One, Span Other) {
    auto [Base, Offset] = split(One.Address);
    auto [OtherBase, OtherOffset] = split(Other.Address);
    if (Base == OtherBase && isa<AllocaInst, Argument, Constant>(Base) && One.Size && Other.Size)
      return Offset <= OtherOffset ? uint64_t(OtherOffset - Offset) >= *One.Size
                                   : uint64_t(Offset - OtherOffset) >= *Other.Size;
    SmallVector<const Value *> Objects, OtherObjects;
    getUnderlyingObjects(Base, Objects, nullptr, 0);
    getUnderlyingObjects(OtherBase, OtherObjects, nullptr, 0);
    return all_of(Objects, [&](const Value *Each) {
      return all_of(OtherObjects, [&](const Value *Another) {
        return areApart(const_cast<Value *>(Each), const_cast<Value *>(Another));
      });
    });
  }

  // One access that the notes of a `noalias` pointer are told of.
  struct Noted {
    CallInst *Call;
    Span Bytes;
    bool Own, Writes;
  };

  // Nothing, if the optimiser has made the notes' uses other than they were.
  std::optional<SmallVector<Noted>> accessesOf(Value *Notes) const {
    SmallVector<Noted> Found;
    if (!isa<AllocaInst>(Notes)) return std::nullopt;
    for (User *By : Notes->users()) {
      if (hookOf(By).empty() && !cast<Instruction>(By)->isLifetimeStartOrEnd()) return std::nullopt;
      auto *Call = cast<CallInst>(By);
      if (hookOf(By) != "alias" || Idle.contains(Call)) continue;
      std::optional<uint64_t> Way = constantIn(*Call, ALIAS_WAY);
      if (!Way) return std::nullopt;
      Span Bytes{Call->getArgOperand(ALIAS_ADDRESS), constantIn(*Call, ALIAS_SIZE)};
      Found.push_back({Call, Bytes, bool(*Way & THROUGH_IT), bool(*Way & WRITING)});
    }
    return Found;
  }

  bool mayConflict(const Noted &One, const Noted &Other) {
    return One.Own != Other.Own && (One.Writes || Other.Writes) &&
           !areApart(One.Bytes, Other.Bytes);
  }

  // An access through another pointer that meets none through the `noalias` one needs no note.
  void pruneAccesses(Value *Notes) {
    SmallVector<Noted> Every = accessesOf(Notes).value_or(SmallVector<Noted>());
    for (Noted &Each : Every)
      if (!Each.Own && none_of(Every, [&](Noted &Other) { return mayConflict(Each, Other); }))
        Idle.insert(Each.Call);
  }

  void pruneNotes(Value *Notes) {
    std::optional<SmallVector<Noted>> Every = accessesOf(Notes);
    if (!Every) return;
    bool HasOwn = any_of(*Every, [](Noted &Each) { return Each.Own; });
    bool HasOthers = !all_of(*Every, [](Noted &Each) { return Each.Own; });
    for (User *By : Notes->users())
      HasOthers |= hookOf(By) == "watch" && !Idle.contains(cast<Instruction>(By));
    for (User *By : Notes->users())
      if (!hookOf(By).empty() && !(HasOwn && HasOthers)) Idle.insert(cast<Instruction>(By));
  }

  // Whether a watch could find something in one instruction. `Own` are the accesses in its notes.
  bool concerns(CallInst &Watch, CallBase &Call, const std::optional<SmallVector<Noted>> &Own) {
    uint64_t Forbidden = numberIn(Watch, WATCH_FORBIDS) & ALL_DEEDS;
    auto Meets = [&](Span Bytes, bool Writes) {
      return any_of(*Own, [&](const Noted &Each) {
        return mayConflict(Each, {nullptr, Bytes, false, Writes}) && Each.Own;
      });
    };
    if (hookOf(&Call) == "deed") {
      uint64_t Done = numberIn(Call, DEED_DONE);
      if (!(Done & Forbidden)) return false;
      if (Own)
        return Meets({Call.getArgOperand(DEED_ADDRESS), constantIn(Call, DEED_SIZE)},
                     Done & WRITES);
      Value *Callee = Watch.getArgOperand(WATCH_CALLEE), *In = Call.getArgOperand(DEED_FUNCTION);
      return Forbidden & ~BY_ARGUMENT || !isa<Constant>(Callee) || !isa<Constant>(In) ||
             In->stripPointerCastsAndAliases() == Callee->stripPointerCastsAndAliases();
    }
    if (isa<IntrinsicInst>(Call) || Sites::isOurs(Call) || Call.doesNotAccessMemory())
      return Forbidden & EXITS && is_contained({"leave", "exit"}, hookOf(&Call));
    if (!Own) return true;
    // A callee reaches a hidden local only through its arguments.
    return any_of(*Own, [&](const Noted &Each) {
      return Each.Own && (!isHidden(getUnderlyingObject(Each.Bytes.Address, 0)) ||
                          any_of(Call.args(), [&](Value *Given) {
                            return Given->getType()->isPointerTy() &&
                                   !areApart({Each.Bytes.Address}, {Given});
                          }));
    });
  }

  void pruneWatch(CallInst &Watch) {
    std::optional<SmallVector<Noted>> Own;
    if (!(numberIn(Watch, WATCH_FORBIDS) & ALL_DEEDS & ~IS_FOREIGN))
      Own = accessesOf(Watch.getArgOperand(0));
    bool Needed = any_of(Watch.users(), [](User *By) { return hookOf(By).empty(); });
    SmallPtrSet<BasicBlock *, 16> Entered;
    SmallVector<Instruction *> Left{Watch.getNextNode()};
    while (!Left.empty()) {
      for (Instruction *I = Left.pop_back_val(); I; I = I->getNextNode()) {
        auto *Call = dyn_cast<CallBase>(I);
        StringRef Name = hookOf(I);
        if (Call && concerns(Watch, *Call, Own)) Needed = true, Watched.insert(I);
        if (Name == "leave" || Name == "land" || (Name == "unwatch" && I->getOperand(1) == &Watch))
          break;
        if (!I->isTerminator()) continue;
        for (BasicBlock *Next : successors(I))
          if (Entered.insert(Next).second) Left.push_back(&Next->front());
      }
    }
    if (Needed) return;
    for (User *By : Watch.users()) Idle.insert(cast<Instruction>(By));
    Idle.insert(&Watch);
  }
};

} // namespace

bool pruneHooks(Function &F) { return Pruner(F).run(); }

} // namespace sanmatrix
