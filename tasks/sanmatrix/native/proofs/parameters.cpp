// Checks what a function promises of a pointer parameter, by following every use of the pointer.
#include "proofs.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/IR/Dominators.h"

namespace sanmatrix {
namespace {

// What may get out of a pointer, in the bits of LLVM's `CaptureComponents`.
constexpr unsigned NULLNESS = 1, ADDRESS = 3, EVERYTHING = 15;
constexpr int64_t MOST_INITIALISED = 1 << 16;

struct Leak {
  unsigned Elsewhere = 0, ByResult = 0;
};

Leak allowedBy(AttributeSet Given) {
#if LLVM_VERSION_MAJOR >= 21
  CaptureInfo Said = Given.getCaptureInfo();
  return {static_cast<unsigned>(Said.getOtherComponents()),
          static_cast<unsigned>(Said.getRetComponents())};
#else
  return Given.hasAttribute(Attribute::NoCapture) ? Leak{} : Leak{EVERYTHING, EVERYTHING};
#endif
}

using Offset = std::optional<int64_t>;

struct Access {
  bool Reads, Writes;
  // The bytes that it covers for certain, if those are known.
  Offset Start;
  int64_t Size = 0;
};

class Uses {
public:
  explicit Uses(Argument &Parameter) : Parameter(Parameter) {
    Derived.insert({&Parameter, 0});
    for (size_t At = 0; At < Derived.size(); At++) {
      auto [Pointer, From] = *(Derived.begin() + static_cast<ptrdiff_t>(At));
      for (Use &Each : Pointer->uses()) visit(Each, From);
    }
  }

  Leak Leaked;
  bool Reads = false, Writes = false;

  // Whether every run writes these bytes before it reads them or returns.
  bool initialises(const ConstantRange &Range) const {
    int64_t Low = Range.getLower().getSExtValue(), High = Range.getUpper().getSExtValue();
    if (Low < 0 || High > MOST_INITIALISED) return false;
    Function &F = *Parameter.getParent();
    DominatorTree Dominators(F);
    DenseMap<BasicBlock *, BitVector> UnsetAfter;
    BitVector All(High);
    All.set(Low, High);
    for (BasicBlock *Block : ReversePostOrderTraversal<Function *>(&F)) {
      BitVector Unset = Block->isEntryBlock() ? All : BitVector(High);
      // A way back to the head of a loop can only have set more.
      for (BasicBlock *From : predecessors(Block))
        if (!Dominators.dominates(Block, From))
          Unset |= UnsetAfter.contains(From) ? UnsetAfter[From] : All;
      for (Instruction &I : *Block)
        if (!step(I, Unset)) return false;
      UnsetAfter[Block] = Unset;
    }
    return true;
  }

private:
  Argument &Parameter;
  MapVector<Value *, Offset> Derived;
  DenseMap<Instruction *, SmallVector<Access, 1>> Accesses;

  bool step(Instruction &I, BitVector &Unset) const {
    auto Bytes = [&](int64_t Start, int64_t Size) {
      auto Within = [&](int64_t At) { return std::clamp<int64_t>(At, 0, Unset.size()); };
      return BitVector(Unset.size()).set(Within(Start), Within(Start + Size));
    };
    SmallVector<Access, 1> Own = Accesses.lookup(&I);
    for (const Access &Each : Own)
      if (Each.Reads && (Each.Start ? Unset.anyCommon(Bytes(*Each.Start, Each.Size)) : Unset.any()))
        return false;
    for (const Access &Each : Own)
      if (Each.Writes && Each.Start) Unset.reset(Bytes(*Each.Start, Each.Size));
    return !isa<ReturnInst>(I) || Unset.none();
  }

  void add(Instruction &I, Access One) {
    Accesses[&I].push_back(One);
    Reads |= One.Reads, Writes |= One.Writes;
  }

  // Through a copy of the pointer, anything may be done.
  void leak(Instruction &I, unsigned Parts) {
    Leaked.Elsewhere |= Parts;
    if (Parts & ~ADDRESS) add(I, {true, true, {}});
  }

  void visitCall(CallBase &Call, unsigned At, Offset From) {
    if (auto *Block = dyn_cast<MemIntrinsic>(&Call); isa<MemSetInst, MemTransferInst>(Call)) {
      auto *Length = dyn_cast<ConstantInt>(Block->getLength());
      bool Known = Length && Length->getValue().ult(MOST_INITIALISED);
      add(Call, {At == 1, At == 0, Known ? From : Offset(), Known ? Length->getSExtValue() : 0});
      return;
    }
    if (Call.isByValArgument(At)) return add(Call, {true, false, {}});
    Function *Callee = Call.getCalledFunction();
    AttributeSet Declared = Callee ? Callee->getAttributes().getParamAttrs(At) : AttributeSet();
    Leak Here = allowedBy(Call.getAttributes().getParamAttrs(At)), There = allowedBy(Declared);
    leak(Call, Here.Elsewhere & There.Elsewhere);
    if (Here.ByResult & There.ByResult) Derived.insert({&Call, {}});
    ModRefInfo Allowed = Call.getMemoryEffects().getModRef(IRMemLocation::ArgMem);
    add(Call, {isRefSet(Allowed) && !Call.onlyWritesMemory(At),
               isModSet(Allowed) && !Call.onlyReadsMemory(At),
               {}});
    // A callee that unwinds need not have written them.
    if (From && isa<CallInst>(Call) && Declared.hasAttribute(Attribute::Initializes))
      for (const ConstantRange &Each :
           Declared.getAttribute(Attribute::Initializes).getInitializes())
        add(Call, {false, true, *From + Each.getLower().getSExtValue(),
                   (Each.getUpper() - Each.getLower()).getSExtValue()});
  }

  void visit(Use &U, Offset From) {
    auto &I = *cast<Instruction>(U.getUser());
    const DataLayout &Layout = I.getDataLayout();
    auto *Call = dyn_cast<CallBase>(&I);
    bool Plain = !I.isVolatile() && !I.isAtomic() && U->getType()->isPointerTy();
    if (auto *Step = dyn_cast<GetElementPtrInst>(&I); Step && Plain) {
      APInt More(Layout.getIndexTypeSizeInBits(Step->getType()), 0);
      bool Known = From && Step->accumulateConstantOffset(Layout, More) && More.isSignedIntN(32);
      Derived.insert({&I, Known ? *From + More.getSExtValue() : Offset()});
    } else if (isa<PHINode, SelectInst>(I)) {
      Derived.insert({&I, {}});
    } else if (Plain && (isa<LoadInst>(I) || (isa<StoreInst>(I) && U.getOperandNo() == 1))) {
      TypeSize Size = Layout.getTypeStoreSize(getLoadStoreType(&I));
      add(I, {isa<LoadInst>(I), isa<StoreInst>(I), Size.isScalable() ? Offset() : From,
              static_cast<int64_t>(Size.getKnownMinValue())});
    } else if (auto *Compare = dyn_cast<ICmpInst>(&I); Compare && Plain) {
      bool WithNull = isa<ConstantPointerNull>(I.getOperand(1 - U.getOperandNo()));
      leak(I, WithNull && From == 0 && Compare->isEquality() ? NULLNESS : ADDRESS);
    } else if (isa<ReturnInst>(I)) {
      Leaked.ByResult = EVERYTHING;
    } else if (Call && Plain && Call->isArgOperand(&U)) {
      visitCall(*Call, U.getOperandNo(), From);
    } else {
      leak(I, EVERYTHING);
    }
  }
};

} // namespace

bool isAboutCaptures(Attribute Given) {
#if LLVM_VERSION_MAJOR >= 21
  return Given.hasAttribute(Attribute::Captures);
#else
  return Given.hasAttribute(Attribute::NoCapture);
#endif
}

bool isEvident(Argument &Parameter, Attribute Promise) {
  Function &F = *Parameter.getParent();
  if (Promise.hasAttribute(Attribute::Returned))
    return all_of(instructions(F), [&](Instruction &I) {
      return !isa<ReturnInst>(I) || I.getOperand(0) == &Parameter;
    });
  Uses Found(Parameter);
  if (isAboutCaptures(Promise)) {
    Leak Allowed = allowedBy(F.getAttributes().getParamAttrs(Parameter.getArgNo()));
    return !(Found.Leaked.Elsewhere & ~Allowed.Elsewhere) &&
           !(Found.Leaked.ByResult & ~Allowed.ByResult);
  }
  if (Promise.hasAttribute(Attribute::Initializes))
    return all_of(Promise.getInitializes(),
                  [&](const ConstantRange &Each) { return Found.initialises(Each); });
  return (Promise.hasAttribute(Attribute::ReadOnly) && !Found.Writes) ||
         (Promise.hasAttribute(Attribute::WriteOnly) && !Found.Reads) ||
         (Promise.hasAttribute(Attribute::ReadNone) && !Found.Reads && !Found.Writes);
}

} // namespace sanmatrix
