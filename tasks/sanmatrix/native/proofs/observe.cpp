// alive-tv does not compare the bytes of a local that a callee gets, and assumes that the callee
// never writes them. So each such call gets those bytes as further arguments, and a twin with the
// same attributes gives the bytes that it leaves. This is done only if both sides hand out alike.
#include "proofs.h"
#include "llvm/Analysis/AliasAnalysis.h"
#include "llvm/Analysis/CFG.h"
#include "llvm/Analysis/MemoryBuiltins.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include <map>

namespace sanmatrix {
namespace {

constexpr uint64_t LARGEST = 128;

// A block that a call gets, in pieces: alive-tv reads the bytes of a pointer as poison.
struct Handed {
  Value *Base;
  SmallVector<std::pair<uint64_t, Type *>> Pieces;
  bool Reads, Writes;
};

struct Plan {
  MapVector<Instruction *, std::map<unsigned, Handed>> Places;
  // The same without values, to compare the two sides by.
  std::set<std::string> Outline;
  std::string Unseen;
  // Whether a later call may reach a block through an address that a callee kept.
  bool Kept = false;
};

void findPointers(Type *T, uint64_t At, const DataLayout &Layout, std::set<uint64_t> &Found) {
  if (T->isPointerTy()) Found.insert(At);
  if (auto *Fields = dyn_cast<StructType>(T))
    for (auto [Index, Field] : enumerate(Fields->elements()))
      findPointers(Field, At + Layout.getStructLayout(Fields)->getElementOffset(Index), Layout,
                   Found);
  for (uint64_t Index = 0; T->isArrayTy() && Index < T->getArrayNumElements(); Index++)
    findPointers(T->getArrayElementType(),
                 At + (Index * Layout.getTypeAllocSize(T->getArrayElementType())), Layout, Found);
}

class Planner {
public:
  explicit Planner(Function &F)
      : F(F), Layout(F.getDataLayout()), Known(*F.getParent()), Library(Known.Info) {
    for (Instruction &I : instructions(F))
      if (isOpaque(I)) Opaque.push_back(cast<CallBase>(&I));
    for (Argument &Each : F.args())
      if (Each.hasByValAttr()) follow(Each, Each.getParamByValType());
    for (Instruction &I : instructions(F)) {
      uint64_t Size = 0;
      if (auto *Local = dyn_cast<AllocaInst>(&I))
        follow(I, Local->isArrayAllocation() ? nullptr : Local->getAllocatedType());
      else if (isAllocationFn(&I, &Library) || isNoAliasCall(&I))
        follow(I, getObjectSize(&I, Size, Layout, &Library)
                      ? ArrayType::get(Type::getInt8Ty(F.getContext()), Size)
                      : nullptr);
    }
    for (CallBase *Call : Opaque)
      for (unsigned At = 0; At < Call->arg_size(); At++)
        if (Call->isByValArgument(At))
          add(*Call, At, *Call->getArgOperand(At), Call->getParamByValType(At), true, false);
  }

  Plan Made;

private:
  Function &F;
  const DataLayout &Layout;
  KnownLibrary Known;
  const TargetLibraryInfo &Library;
  SmallVector<CallBase *> Opaque;

  bool isOpaque(Instruction &I) const {
    auto *Call = dyn_cast<CallBase>(&I);
    return Call && !Call->doesNotAccessMemory() && !Call->onlyAccessesInaccessibleMemory() &&
           !isModelled(*Call, Library);
  }

  void add(Instruction &At, unsigned Index, Value &Base, Type *T, bool Reads, bool Writes) {
    if (!T || T->isScalableTy() || Layout.getTypeAllocSize(T) > LARGEST || isa<InvokeInst>(At)) {
      Made.Unseen = "it is too large, or its size is not fixed";
      return;
    }
    Handed Block{&Base, {}, Reads, Writes};
    std::set<uint64_t> Pointers;
    findPointers(T, 0, Layout, Pointers);
    uint64_t Size = Layout.getTypeAllocSize(T), Offset = 0;
    Pointers.insert(Size);
    auto *Call = dyn_cast<CallBase>(&At);
    std::string Outline = (Twine(Call ? Call->getCalledOperand()->getName() : "") + " " +
                           Twine(Index) + (Reads ? "r" : "") + (Writes ? "w" : ""))
                              .str();
    for (uint64_t Next : Pointers) {
      if (Next > Offset)
        Block.Pieces.emplace_back(
            Offset, FixedVectorType::get(Type::getInt8Ty(F.getContext()), Next - Offset));
      if (Next < Size) Block.Pieces.emplace_back(Next, PointerType::getUnqual(F.getContext()));
      Offset = Next + Layout.getPointerSize();
      Outline += " " + std::to_string(Next);
    }
    Made.Outline.insert(Outline);
    Made.Places[&At].emplace(Index, Block);
  }

  void handTo(CallBase &Call, unsigned At, Value &Object, Type *T) {
    if (Call.isByValArgument(At)) return;
    MemoryEffects Effects = Call.getMemoryEffects();
    ModRefInfo Allowed = Call.doesNotAccessMemory(At) ? ModRefInfo::NoModRef
                                                      : Effects.getModRef(IRMemLocation::ArgMem);
    if (Call.paramHasAttr(At, Attribute::StructRet) || declares(Call, At, "initializes") ||
        declares(Call, At, "dead_on")) {
      Made.Unseen = "a callee overwrites it";
      return;
    }
    add(Call, At, Object, T, isRefSet(Allowed) && !Call.onlyWritesMemory(At),
        isModSet(Allowed) && !Call.onlyReadsMemory(At) && !Call.doesNotReturn());
    if (Call.doesNotCapture(At)) return;
    bool Later = any_of(Opaque, [&](CallBase *Other) {
      bool GetsIt =
          any_of(Other->args(), [&](Value *V) { return getUnderlyingObject(V) == &Object; });
      return !GetsIt && !Other->onlyAccessesArgMemory() && isPotentiallyReachable(&Call, Other);
    });
    if (Later || (Call.getType()->isPointerTy() && !Call.use_empty())) Made.Kept = true;
  }

  static bool declares(CallBase &Call, unsigned At, StringRef Word) {
    Function *Callee = Call.getCalledFunction();
    return StringRef(Call.getAttributes().getAsString(At + 1)).contains(Word) ||
           (Callee && StringRef(Callee->getAttributes().getAsString(At + 1)).contains(Word));
  }

  void follow(Value &Object, Type *T) {
    bool OnHeap = isa<CallBase>(Object), Leaves = false, HoldsPointers = false;
    SmallSetVector<Value *, 8> Addresses;
    Addresses.insert(&Object);
    for (size_t At = 0; At < Addresses.size(); At++)
      for (Use &U : Addresses[At]->uses()) {
        auto *I = cast<Instruction>(U.getUser());
        bool Direct = getUnderlyingObject(U.get()) == &Object;
        if (isa<GetElementPtrInst, PHINode, SelectInst, FreezeInst>(I)) {
          Addresses.insert(I);
        } else if (isa<StoreInst>(I) && U.getOperandNo() == 1) {
          HoldsPointers |= getLoadStoreType(I)->isPointerTy();
        } else if (isa<LoadInst, ICmpInst>(I) || (isa<CallBase>(I) && !isOpaque(*I))) {
          HoldsPointers |= isa<MemTransferInst>(I)
                               ? U.getOperandNo() == 0 && OnHeap
                               : isa<LoadInst>(I) && I->getType()->isPointerTy();
        } else if (isa<ReturnInst>(I) && OnHeap && U.get() == &Object) {
          Leaves = true;
          add(*I, 0, Object, T, true, false);
        } else if (isa<CallBase>(I) && Direct && !OnHeap && cast<CallBase>(I)->isArgOperand(&U)) {
          Leaves = true;
          handTo(*cast<CallBase>(I), U.getOperandNo(), Object, T);
        } else if (OnHeap || !Opaque.empty()) {
          Made.Unseen = OnHeap ? "it is on the heap" : "its address is stored or chosen";
        }
      }
    std::set<uint64_t> Pointers;
    if (Leaves && HoldsPointers && T) findPointers(T, 0, Layout, Pointers);
    if (Leaves && HoldsPointers && Pointers.empty())
      Made.Unseen = "it holds pointers that its type does not show";
  }
};

CallInst *twin(IRBuilder<> &B, CallBase &Call, const Twine &Suffix, Type *Result,
               SmallVector<Value *> Arguments) {
  SmallVector<Type *> Types(map_range(Arguments, [](Value *V) { return V->getType(); }));
  Function *Callee = Call.getCalledFunction();
  auto *Type = FunctionType::get(Result, Types, false);
  std::string Name = (Twine(Callee ? Callee->getName() : "") + "." + printed(*Type) + Suffix).str();
  auto *Made = cast<Function>(Call.getModule()->getOrInsertFunction(Name, Type).getCallee());
  auto Fitting = [&](AttributeList List) {
    return Result == Call.getType() && Suffix.str().empty()
               ? List
               : List.removeAttributesAtIndex(B.getContext(), AttributeList::ReturnIndex);
  };
  if (Callee) Made->setAttributes(Fitting(Callee->getAttributes()));
  CallInst *New = B.CreateCall(Made, Arguments);
  New->setAttributes(Fitting(Call.getAttributes()));
  if (Suffix.str().empty()) return New;
  for (unsigned At = 0; At < Arguments.size(); At++) {
    New->removeParamAttr(At, Attribute::Returned);
    Made->removeParamAttr(At, Attribute::Returned);
  }
  New->addRetAttr(Attribute::NoUndef);
  return New;
}

void observeAt(Instruction &I, const std::map<unsigned, Handed> &Blocks) {
  auto *Call = dyn_cast<CallBase>(&I);
  IRBuilder<> B(&I);
  // An allocation may have failed.
  if (!Call)
    B.SetInsertPoint(SplitBlockAndInsertIfThen(B.CreateIsNotNull(I.getOperand(0)), &I, false));
  auto Address = [&](const Handed &Block, uint64_t Offset) {
    return B.CreateConstGEP1_64(B.getInt8Ty(), Block.Base, Offset);
  };
  SmallVector<Value *> Arguments;
  if (Call) append_range(Arguments, Call->args());
  if (Call && !Call->getCalledFunction()) Arguments.push_back(Call->getCalledOperand());
  for (const auto &[Index, Block] : Blocks)
    for (auto [Offset, T] : Block.Pieces)
      if (Block.Reads)
        Arguments.push_back(B.CreateAlignedLoad(T, Address(Block, Offset), Align(1)));
  if (!Call) {
    auto *Shown = cast<CallInst>(callDriver(B, "sanmatrix.leaves", B.getVoidTy(), Arguments));
    Shown->setOnlyAccessesInaccessibleMemory();
    for (auto Kind : {Attribute::WillReturn, Attribute::NoFree}) Shown->addFnAttr(Kind);
    return;
  }
  CallInst *Twin = twin(B, *Call, "", Call->getType(), Arguments);
  Twin->takeName(Call);
  Call->replaceAllUsesWith(Twin);
  for (const auto &[Index, Block] : Blocks)
    for (auto [Offset, T] : Block.Writes ? Block.Pieces : decltype(Block.Pieces)()) {
      std::string Piece = "." + std::to_string(Index) + "." + std::to_string(Offset);
      Value *New = twin(B, *Call, Piece, T, Arguments);
      // A callee that does not read the bytes may still leave them as they were.
      if (!Block.Reads)
        New =
            B.CreateSelect(twin(B, *Call, Piece + ".set", CmpInst::makeCmpResultType(T), Arguments),
                           New, B.CreateAlignedLoad(T, Address(Block, Offset), Align(1)));
      B.CreateAlignedStore(New, Address(Block, Offset), Align(1));
    }
  Call->eraseFromParent();
}

} // namespace

bool isModelled(const CallBase &Call, const TargetLibraryInfo &Library) {
  LibFunc Which{};
  return isa<IntrinsicInst>(Call) ||
         (Library.getLibFunc(Call, Which) &&
          is_contained({LibFunc_strlen, LibFunc_memcmp, LibFunc_bcmp, LibFunc_memset, LibFunc_free,
                        LibFunc_malloc, LibFunc_calloc},
                       Which));
}

std::string observe(Function &Source, Function &Target) {
  Plan Before = Planner(Source).Made, After = Planner(Target).Made;
  if (Before.Outline != After.Outline) return "the two sides hand it out differently";
  for (const Plan *Side : {&Before, &After})
    if (!Side->Unseen.empty()) return Side->Unseen;
  for (Plan *Side : {&Before, &After})
    for (auto &[At, Blocks] : Side->Places) observeAt(*At, Blocks);
  return Before.Kept || After.Kept ? "a callee may keep its address" : "";
}

} // namespace sanmatrix
