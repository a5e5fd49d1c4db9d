// The LLVM pass. It runs before any optimisation, so every opt level gives the same reports: an
// optimiser drops a write that changes no byte, and such a write must still make us forget.
#include "idioms.h"
#include "initialisers.h"
#include "shadow.h"
#include "sites.h"

#include "llvm/Analysis/MemoryBuiltins.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"
#if LLVM_VERSION_MAJOR >= 22
#include "llvm/Plugins/PassPlugin.h"
#else
#include "llvm/Passes/PassPlugin.h"
#endif

using namespace llvm;
using namespace unionsan;

namespace {

class Instrumenter {
public:
  Instrumenter(Function &F, Sites &Table) : F(F), Layout(F.getDataLayout()), Table(Table) {}

  void run() {
    for (BasicBlock &Block : F) markBitFields(Block, Table);
    SmallVector<Instruction *> Original(make_pointer_range(instructions(F)));
    for (Instruction *Each : Original) survey(*Each);
    // Later steps split blocks, so everything that is added at the start goes in first.
    enter(&*F.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
    for (Instruction *Each : Original)
      if (auto *Local = dyn_cast<AllocaInst>(Each); Local && !Local->isStaticAlloca())
        allocate(*Local);
    for (Instruction *Each : Original) instrument(*Each);
    for (Instruction *Each : Original)
      if (!levelOf(Each).empty()) {
        Each->replaceAllUsesWith(Each->getOperand(0));
        Each->eraseFromParent();
      }
  }

private:
  Function &F;
  const DataLayout &Layout;
  Sites &Table;
  SmallPtrSet<const Value *, 16> Plain;
  SmallVector<AllocaInst *> Unscoped;
  // Only in a function with a VLA or alloca: the stack pointer before them.
  bool GrowsStack = false;
  Value *StackAtEntry = nullptr;
  // Where each of them last began and ended: the optimiser may move one into the fixed frame.
  SmallVector<std::pair<Value *, Value *>> Extents;
  // For the last write of a constant initialiser, its variable's annotation.
  DenseMap<Instruction *, IntrinsicInst *> Initialised;

  uint64_t sizeOf(Type *Kind) const { return Layout.getTypeStoreSize(Kind).getKnownMinValue(); }

  static const Value *objectOf(const Value *Address) {
    for (Address = getUnderlyingObject(Address, 0); !levelOf(Address).empty();)
      Address = getUnderlyingObject(cast<CallInst>(Address)->getArgOperand(0), 0);
    return Address;
  }

  bool isTracked(const Value *Address) const {
    return Address->getType()->isPointerTy() && Address->getType()->getPointerAddressSpace() == 0 &&
           !Plain.contains(objectOf(Address));
  }

  static bool isInLocalWithUnion(const Value *Address) {
    const auto *Local = dyn_cast<AllocaInst>(objectOf(Address));
    return Local && holdsUnion(Local->getAllocatedType());
  }

  void survey(Instruction &Each) {
    if (auto *Local = dyn_cast<AllocaInst>(&Each)) {
      if (!holdsUnion(Local->getAllocatedType()) && staysPlain(Local))
        Plain.insert(Local);
      else if (Local->isStaticAlloca() && none_of(Local->users(), IsaPred<LifetimeIntrinsic>))
        Unscoped.push_back(Local);
      GrowsStack |= !Local->isStaticAlloca() && !Plain.contains(Local) && !F.isPresplitCoroutine();
    }
    auto *Call = dyn_cast<IntrinsicInst>(&Each);
    if (!Call || Call->getIntrinsicID() != Intrinsic::var_annotation ||
        marked(Call->getArgOperand(1), InitialMark).empty())
      return;
    if (Instruction *Last = endOfInitialiser(*Call)) Initialised[Last] = Call;
  }

  Value *sizeOfLocal(Shadow &Build, AllocaInst *Local) {
    Value *Count = Build.CreateZExtOrTrunc(Local->getArraySize(), Build.getInt64Ty());
    return Build.CreateMul(
        Count,
        Build.getInt64(Layout.getTypeAllocSize(Local->getAllocatedType()).getKnownMinValue()));
  }

  void enter(Instruction *Start) {
    Shadow Build(Start, Start);
    if (GrowsStack) StackAtEntry = Build.CreateStackSave();
    for (AllocaInst *Local : Unscoped)
      if (Local->comesBefore(Start)) Build.forget(Local, sizeOfLocal(Build, Local));
    for (Argument &Each : F.args()) {
      if (!Each.hasByValAttr()) continue;
      uint64_t Size = sizeOf(Each.getParamByValType());
      if (Each.getArgNo() < RETURN_SLOT && holdsUnion(Each.getParamByValType())) {
        Build.receiveInMemory(Each.getArgNo(), tagOf(&F), &Each, Size);
        Build.empty(Each.getArgNo());
      } else {
        Build.forget(&Each, Build.getInt64(Size));
      }
    }
  }

  void instrument(Instruction &Each) {
    Instruction *Next = Each.getNextNode();
    if (auto *Load = dyn_cast<LoadInst>(&Each))
      load(*Load);
    else if (auto *Store = dyn_cast<StoreInst>(&Each))
      store(*Store);
    else if (isa<AtomicRMWInst, AtomicCmpXchgInst>(Each) && isTracked(Each.getOperand(0))) {
      Shadow Build(&Each, &Each);
      Build.forget(Each.getOperand(0), Build.getInt64(sizeOf(Each.getOperand(1)->getType())));
    } else if (auto *Memory = dyn_cast<MemIntrinsic>(&Each))
      block(*Memory);
    else if (isa<LifetimeIntrinsic>(Each))
      forgetLocal(Each, Each.getOperand(cast<CallInst>(Each).arg_size() - 1));
    else if (auto *Pop = dyn_cast<IntrinsicInst>(&Each);
             Pop && GrowsStack && Pop->getIntrinsicID() == Intrinsic::stackrestore)
      forgetStack(Each, Pop->getArgOperand(0));
    else if (auto *Call = dyn_cast<CallBase>(&Each))
      call(*Call);
    else if (isa<LandingPadInst>(Each))
      Shadow(Next, &Each).call("unwound", {});
    else if (auto *Return = dyn_cast<ReturnInst>(&Each))
      leave(*Return);
    if (IntrinsicInst *Annotation = Initialised.lookup(&Each)) {
      Shadow Build(Next, &Each);
      stampInitialiser(Build, Table, Annotation->getArgOperand(0),
                       marked(Annotation->getArgOperand(1), InitialMark));
    }
  }

  void forgetLocal(Instruction &Before, Value *Address) {
    if (auto *Local = dyn_cast<AllocaInst>(Address); Local && isTracked(Local)) {
      Shadow Build(&Before, &Before);
      Build.forget(Local, sizeOfLocal(Build, Local));
    }
  }

  void allocate(AllocaInst &Local) {
    Instruction *Next = Local.getNextNode();
    forgetLocal(*Next, &Local);
    if (!GrowsStack || !isTracked(&Local)) return;
    Shadow Entry(&F.getEntryBlock().front(), &Local), Build(Next, &Local);
    Value *From = Entry.CreateAlloca(Local.getType()), *To = Entry.CreateAlloca(Local.getType());
    Entry.SetInsertPoint(cast<Instruction>(StackAtEntry));
    for (Value *Each : {From, To}) Entry.CreateStore(Constant::getNullValue(Local.getType()), Each);
    Build.CreateStore(&Local, From);
    Build.CreateStore(Build.CreatePtrAdd(&Local, sizeOfLocal(Build, &Local)), To);
    Extents.push_back({From, To});
  }

  void forgetStack(Instruction &Before, Value *UpTo) {
    Shadow Build(&Before, &Before);
    Build.call("popped", {Build.CreateStackSave(), UpTo});
  }

  void load(LoadInst &Load) {
    Value *Address = Load.getPointerOperand();
    Access Through(Address, Layout);
    // A pointer to a struct member is often cast to another member's type, which IR does not show.
    if (Value *Bound = boundTo(Address))
      if (Access Member(Bound, Layout); Member && Member.isScalar()) Through = Member;
    uint64_t Size = sizeOf(Load.getType());
    if (!Through || !isTracked(Address) || !Size || !Through.fits(Load.getType(), Size) ||
        onlyKeepsBits(Load))
      return;
    // __builtin_bit_cast of a member is a load like any other.
    if (const LineFacts *Line = lineOf(Load); Line && Line->CastsBits) return;
    Shadow Build(&Load, &Load);
    Value *Site = Table.add(Through, Load, false);
    if (Size <= InlineBytes)
      Build.check(Address, Size, Site);
    else
      Build.call("check", {Address, Build.getInt64(Size), Site});
  }

  void stamp(Instruction *Before, Instruction &Write, const Access &Through, Value *Address,
             uint64_t Size) {
    Value *Site = Table.add(Through, Write, true);
    Shadow Build(Before, &Write);
    auto Slow = [&](Shadow &At) {
      size_t Inner = Through.Levels.size() > 1;
      At.call("stamp", {Address, At.getInt64(Size), Site, Through.Starts[0],
                        At.getInt64(Through.unionSize()), Through.Starts[Inner],
                        At.getInt64(Through.unionSize(Inner))});
    };
    bool Whole = Through.isScalar() && Through.Levels.size() == 1;
    if (Whole && Size <= Through.unionSize() && Through.unionSize() <= InlineBytes)
      Build.stampMember(Address, Size, Through.unionSize(), Site);
    else if (Size <= InlineBytes)
      Build.stampPart(Address, Size, Site, Slow);
    else
      Slow(Build);
  }

  void store(StoreInst &Store) {
    Value *Address = Store.getPointerOperand(), *Content = Store.getValueOperand();
    uint64_t Size = sizeOf(Content->getType());
    if (!Size || !isTracked(Address)) return;
    // After an atomic store another thread may read at once, before a stamp could follow.
    if (Access Through(Address, Layout);
        Through && Through.fits(Content->getType(), Size) && !Store.isAtomic())
      return stamp(Store.getNextNode(), Store, Through, Address, Size);
    Shadow Build(&Store, &Store);
    if (Size > SLOT_BYTES || !isInLocalWithUnion(Address))
      return Build.forget(Address, Build.getInt64(Size));
    auto *Half = dyn_cast<ExtractValueInst>(Content);
    auto *Pair = Half ? dyn_cast<StructType>(Half->getAggregateOperand()->getType()) : nullptr;
    auto *Call = dyn_cast<CallBase>(Pair ? Half->getAggregateOperand() : Content);
    auto *Parameter = dyn_cast<Argument>(Content);
    if (Parameter && isPassedInRegisters(F.getAttributes(), Parameter->getArgNo()) &&
        Parameter->hasOneUse()) {
      Build.receive(Parameter->getArgNo(), tagOf(&F), Address, Size);
      Build.empty(Parameter->getArgNo());
    } else if (Call && !Call->isInlineAsm() && !isa<IntrinsicInst>(Call) &&
               sizeOf(Call->getType()) <= SLOT_BYTES && isFirstUse(*Call, Store)) {
      uint64_t Skip =
          Pair ? Layout.getStructLayout(Pair)->getElementOffset(Half->getIndices()[0]) : 0;
      Build.receive(RETURN_SLOT, tagOf(Call->getCalledOperand()), Address, Size, Skip);
    } else {
      Build.forget(Address, Build.getInt64(Size));
    }
  }

  // Whether no other call of the program can have used the return slot since `Call`.
  static bool isFirstUse(const CallBase &Call, const Instruction &Store) {
    for (const Instruction *Each = Store.getPrevNode(); Each && Each != &Call;
         Each = Each->getPrevNode())
      if (const auto *Other = dyn_cast<CallBase>(Each);
          Other && !isa<IntrinsicInst>(Other) &&
          !Other->getCalledOperand()->getName().starts_with("__unionsan_"))
        return false;
    return true;
  }

  // clang marks every scalar parameter noundef, and no part of a struct or a union.
  static bool isPassedInRegisters(const AttributeList &Attributes, unsigned Index) {
    return Index < RETURN_SLOT && !Attributes.hasParamAttr(Index, Attribute::NoUndef);
  }

  void block(MemIntrinsic &Memory) {
    Value *To = Memory.getRawDest();
    auto *Copy = dyn_cast<MemTransferInst>(&Memory);
    auto *Length = dyn_cast<ConstantInt>(Memory.getLength());
    const LineFacts *Line = lineOf(Memory);
    bool Typed =
        Copy && Length && !Length->isZero() && Line && !Line->CopiesBytes && !Line->CastsBits;
    uint64_t Size = Typed ? Length->getZExtValue() : 0;
    Shadow Build(&Memory, &Memory);
    Access From(Typed ? Copy->getRawSource() : To, Layout), Into(To, Layout);
    if (Typed && From && !From.isScalar())
      Build.call("check",
                 {Copy->getRawSource(), Build.getInt64(Size), Table.add(From, Memory, false)});
    if (!isTracked(To)) return;
    if (Typed && Into && !Into.isScalar())
      stamp(Memory.getNextNode(), Memory, Into, To, Size);
    else if (Typed && !From && isTracked(Copy->getRawSource()) &&
             Line->SizesOfObjectsWithUnions.count(Size))
      Build.carry(To, Copy->getRawSource(), Size);
    else
      Build.forget(To, Memory.getLength());
  }

  // Where to put what must follow a call; nothing if nothing may.
  static Instruction *after(CallBase &Call) {
    if (auto *Invoke = dyn_cast<InvokeInst>(&Call))
      return &*SplitEdge(Invoke->getParent(), Invoke->getNormalDest())->getFirstInsertionPt();
    return isa<CallInst>(Call) && !Call.isMustTailCall() ? Call.getNextNode() : nullptr;
  }

  void call(CallBase &Call) {
    Function *Callee = Call.getCalledFunction();
    if (Callee && Callee->isIntrinsic() && !Callee->getName().starts_with("llvm.masked.")) return;
    bool Opaque = Call.isInlineAsm() || (Callee && Callee->isIntrinsic());
    Value *Target = Opaque ? ConstantPointerNull::get(PointerType::get(F.getContext(), 0))
                           : tagOf(Call.getCalledOperand());
    bool MayBeForeign = !Callee || (Callee->isDeclarationForLinker() && !hasNoAddress(Callee));
    Instruction *Next = nullptr;
    auto After = [&] { return Next ? Next : Next = after(Call); };
    for (unsigned Index = 0; Index < Call.arg_size(); Index++) {
      Value *Passed = Call.getArgOperand(Index);
      auto *Load = dyn_cast<LoadInst>(Passed);
      bool Sendable =
          Index < RETURN_SLOT && Index < Call.getFunctionType()->getNumParams() && !Opaque;
      if (Call.isByValArgument(Index)) {
        if (Sendable && holdsUnion(Call.getParamByValType(Index)) && isTracked(Passed))
          Shadow(&Call, &Call).sendInMemory(Index, Target, Passed);
        continue;
      }
      if (Load && Sendable && isPassedInRegisters(Call.getAttributes(), Index))
        send(Call, Index, Target, *Load);
      if (MayBeForeign && isTracked(Passed) && !isa<ConstantPointerNull, Function>(Passed) &&
          !(Callee && isHarmless(*Callee, Index)))
        // It may call back into instrumented code, both before and after it writes.
        for (Instruction *Place : {static_cast<Instruction *>(&Call), After()})
          hand(Place, Call, Target, Index);
    }
    if (Call.hasFnAttr(Attribute::ReturnsTwice) && After()) Shadow(Next, &Call).call("unwound", {});
    if (Call.arg_size() && Call.getParamDereferenceableBytes(0))
      if (Access Through(Call.getArgOperand(0), Layout);
          Through && isConstructor(Callee) && After())
        stamp(Next, Call, Through, Call.getArgOperand(0), Call.getParamDereferenceableBytes(0));
  }

  void send(Instruction &Before, unsigned Slot, Value *Callee, LoadInst &Load) {
    uint64_t Size = sizeOf(Load.getType());
    if (Size && Size <= SLOT_BYTES && isTracked(Load.getPointerOperand()))
      Shadow(&Before, &Before).send(Slot, Callee, Load.getPointerOperand(), Size);
  }

  void hand(Instruction *Place, CallBase &Call, Value *Target, unsigned Index) {
    Value *Address = Call.getArgOperand(Index);
    const auto *Global = dyn_cast<GlobalVariable>(objectOf(Address));
    if (!Place || (Global && Global->isConstant())) return;
    // With a size of 0, the runtime guesses how far the object goes.
    uint64_t Size = Call.getParamDereferenceableBytes(Index), Left;
    if (getObjectSize(Address, Left, Layout, nullptr)) Size = Left;
    Shadow Build(Place, &Call);
    Build.call("hand", {Target, Address, Build.getInt64(Size)});
  }

  // Uninstrumented code will use this stack next, and may build a union there.
  void leave(ReturnInst &Return) {
    Instruction *Place = Return.getParent()->getTerminatingMustTailCall();
    auto *Load = dyn_cast_or_null<LoadInst>(Return.getReturnValue());
    if (Load && isInLocalWithUnion(Load->getPointerOperand()) &&
        !Access(Load->getPointerOperand(), Layout) && !F.hasRetAttribute(Attribute::NoUndef) &&
        isWhole(*Load))
      send(*Load, RETURN_SLOT, tagOf(&F), *Load);
    for (AllocaInst *Local : Unscoped) forgetLocal(Place ? *Place : Return, Local);
    if (GrowsStack) forgetStack(Place ? *Place : Return, StackAtEntry);
    Shadow Build(Place ? Place : &Return, &Return);
    for (auto [From, To] : Extents)
      Build.call("popped", {Build.CreateLoad(Build.getPtrTy(), From),
                            Build.CreateLoad(Build.getPtrTy(), To)});
    for (Argument &Each : F.args())
      if (Each.hasByValAttr() && !Place)
        Build.forget(&Each, Build.getInt64(sizeOf(Each.getParamByValType())));
  }

  bool isWhole(const LoadInst &Load) const {
    auto *Local = cast<AllocaInst>(objectOf(Load.getPointerOperand()));
    return sizeOf(Load.getType()) >= sizeOf(Local->getAllocatedType());
  }
};

struct UnionSanitizer : PassInfoMixin<UnionSanitizer> {
  static bool isRequired() { return true; }

  PreservedAnalyses run(Module &M, ModuleAnalysisManager &) {
    // Without the front end there are no marks, and code must not look checked.
    if (!facts().Known || M.getFunction("unionsan.module_ctor")) return PreservedAnalyses::all();
    Sites Table(M);
    IRBuilder<> Constants(M.getContext());
    for (Function *F : SmallVector<Function *>(make_pointer_range(M))) {
      if (F->isDeclaration() || F->hasFnAttribute(Attribute::Naked)) continue;
      Instrumenter(*F, Table).run();
      if (!F->hasPrefixData() && F->getAlign().valueOrOne().value() <= 8)
        F->setPrefixData(Constants.getInt64(INSTRUMENTED_MARK));
    }
    Function *Start = createSanitizerCtor(M, "unionsan.module_ctor");
    Instruction *End = Start->getEntryBlock().getTerminator();
    Shadow Build(End, End);
    CallInst *First = Build.call("init", {});
    stampGlobals(M, End, Table);
    Shadow(First->getNextNode(), End)
        .call("register", {Table.table(), Build.getInt64(Table.count())});
    appendToGlobalCtors(M, Start, 0);
    return PreservedAnalyses::none();
  }
};

} // namespace

extern "C" LLVM_ATTRIBUTE_WEAK PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {
      LLVM_PLUGIN_API_VERSION, "unionsan", "1", [](PassBuilder &Builder) {
        Builder.registerPipelineStartEPCallback(
            [](ModulePassManager &Passes, OptimizationLevel) { Passes.addPass(UnionSanitizer()); });
      }};
}
