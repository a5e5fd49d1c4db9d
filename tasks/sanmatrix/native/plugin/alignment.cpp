// ASan aligns every local to 16 bytes and every global to 32, which makes a false claim of
// alignment come true. So an object that may meet such a claim is moved to an address that has
// exactly the alignment which it asked for. The others stay, because the bytes that are put before
// an object cannot be a red zone.
#include "irsan.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

namespace sanmatrix {
namespace {

// How many values are followed for one object, and through how many levels of memory.
constexpr size_t MOST_FOLLOWED = 2000;
constexpr unsigned DEEPEST = 2;

// Follows an object's address to wherever the module may take it.
class Claims {
public:
  Claims(Value &Object, Align Own) : Own(Own) {
    Seen.insert({&Object, 0});
    for (size_t At = 0; At < Seen.size() && At < MOST_FOLLOWED; At++) {
      auto [V, Depth] = Seen[At];
      for (Use &U : V->uses()) follow(U, Depth);
    }
  }

  // Whether something claims more than the object has, and whether its address goes out of sight.
  bool Exceed = false, Leaves = false;
  // The accesses that make such a claim.
  SmallVector<Instruction *> Greedy;

private:
  Align Own;
  // Each value, with the number of loads between it and the object's address.
  SetVector<std::pair<Value *, unsigned>> Seen;

  void claim(MaybeAlign Stated, Instruction *Access = nullptr) {
    if (Stated.valueOrOne() <= Own) return;
    Exceed = true;
    if (Access && !Access->isAtomic()) Greedy.push_back(Access);
  }

  void followCall(CallBase &Call, Use &U, unsigned Depth) {
    if (!Call.isArgOperand(&U) || Call.isLifetimeStartOrEnd()) return;
    unsigned Index = U.getOperandNo();
    auto *Callee = dyn_cast<Function>(Call.getCalledOperand());
    if (!Depth) claim(Call.getParamAlign(Index));
    if (!Depth && Callee) claim(Callee->getParamAlign(Index));
    if (Call.isByValArgument(Index)) return;
    if (Callee && !Callee->isDeclaration() && Index < Callee->arg_size()) {
      Seen.insert({Callee->getArg(Index), Depth});
    } else if (!isa<IntrinsicInst>(Call)) {
      Leaves = true;
      for (Function &Each : *Call.getModule()) {
        if (Callee) break;
        if (Each.getFunctionType() == Call.getFunctionType() && Index < Each.arg_size() &&
            Each.hasAddressTaken())
          Seen.insert({Each.getArg(Index), Depth});
      }
    }
    if (Call.getType()->isPointerTy()) Seen.insert({&Call, Depth});
  }

  void follow(Use &U, unsigned Depth) {
    User *By = U.getUser();
    auto *Store = dyn_cast<StoreInst>(By);
    if (auto *Load = dyn_cast<LoadInst>(By)) {
      if (!Depth) claim(Load->getAlign(), Load);
      if (Depth && Load->getType()->isPointerTy()) Seen.insert({Load, Depth - 1});
    } else if (Store && U.getOperandNo() == 1) {
      if (!Depth) claim(Store->getAlign(), Store);
    } else if (Store) {
      Value *Holder = getUnderlyingObject(Store->getPointerOperand());
      if (Depth < DEEPEST && !isa<ConstantData>(Holder)) Seen.insert({Holder, Depth + 1});
    } else if (auto *Change = dyn_cast<AtomicRMWInst>(By); Change && !Depth) {
      claim(Change->getAlign());
    } else if (auto *Swap = dyn_cast<AtomicCmpXchgInst>(By); Swap && !Depth) {
      claim(Swap->getAlign());
    } else if (auto *Call = dyn_cast<CallBase>(By)) {
      followCall(*Call, U, Depth);
    } else if (isa<GlobalVariable>(By)) {
      if (Depth < DEEPEST) Seen.insert({By, Depth + 1});
    } else if (isa<GEPOperator, AddrSpaceCastOperator, PHINode, SelectInst, ConstantAggregate>(
                   By)) {
      Seen.insert({By, Depth});
    }
  }
};

// The object behind as many bytes as its alignment, in a block that has twice that.
StructType *behindPadding(Type *T, Align Own) {
  Type *Padding = ArrayType::get(Type::getInt8Ty(T->getContext()), Own.value());
  return StructType::get(T->getContext(), {Padding, T}, /*isPacked=*/true);
}

Align twice(Align Own) { return Align(2 * Own.value()); }

void shift(AllocaInst &Local) {
  Align Own = Local.getAlign();
  Type *T = Local.getAllocatedType();
  if (Local.isArrayAllocation())
    T = ArrayType::get(T, cast<ConstantInt>(Local.getArraySize())->getZExtValue());
  Local.setAllocatedType(behindPadding(T, Own));
  Local.setOperand(0, ConstantInt::get(Local.getArraySize()->getType(), 1));
  Local.setAlignment(twice(Own));
  Builder B(Local.getNextNode());
  Value *Start = B.CreatePtrAdd(&Local, B.getInt64(Own.value()));
  for (Use &U : make_early_inc_range(Local.uses())) {
    auto *By = cast<Instruction>(U.getUser());
    if (By != Start && !By->isLifetimeStartOrEnd()) U.set(Start);
    // Before LLVM 22, such a mark has the size.
    if (By->isLifetimeStartOrEnd() && U.getOperandNo())
      By->setOperand(0,
                     B.getInt64(Local.getDataLayout().getTypeAllocSize(Local.getAllocatedType())));
  }
}

void shift(GlobalVariable &Global, Align Own) {
  Module &M = *Global.getParent();
  StructType *T = behindPadding(Global.getValueType(), Own);
  Constant *Content = ConstantStruct::get(
      T, {Constant::getNullValue(T->getElementType(0)), Global.getInitializer()});
  auto *Block = new GlobalVariable(M, T, Global.isConstant(), GlobalValue::InternalLinkage, Content,
                                   Global.getName() + ".padded", &Global);
  Block->setAlignment(twice(Own));
  Block->copyMetadata(&Global, Own.value());
  Builder B(M.getContext());
  Constant *Start = ConstantExpr::getGetElementPtr(B.getInt8Ty(), Block, B.getInt64(Own.value()));
  auto *Alias = GlobalAlias::create(Global.getValueType(), 0, Global.getLinkage(), "", Start, &M);
  Alias->takeName(&Global);
  Alias->setVisibility(Global.getVisibility());
  Alias->setDSOLocal(Global.isDSOLocal());
  Global.replaceAllUsesWith(Alias);
  Global.eraseFromParent();
}

// Its place must be up to this module.
bool canShift(const GlobalVariable &Global) {
  return (Global.hasLocalLinkage() || Global.hasExternalLinkage()) && Global.hasInitializer() &&
         !Global.hasSection() && !Global.hasComdat() && !Global.isThreadLocal() &&
         !Global.getAddressSpace() && !Global.isExternallyInitialized();
}

Align alignmentOf(const GlobalVariable &Global) {
  return Global.getAlign().value_or(Global.getParent()->getDataLayout().getPreferredAlign(&Global));
}

} // namespace

Alignments::Alignments(Module &M) {
  const DataLayout &Layout = M.getDataLayout();
  auto Consider = [&](Value &Object, Type *T, Align Own) {
    // Code out of sight takes it for what its type says. LSan finds only aligned pointers.
    bool ByType = Layout.getABITypeAlign(T) > Own && (isa<AllocaInst>(Object) || Own >= 8);
    Claims Made(Object, Own);
    if (!Made.Exceed && !(Made.Leaves && ByType)) return;
    Objects.push_back(&Object);
    append_range(Greedy, Made.Greedy);
  };
  for (GlobalVariable &Global : M.globals())
    if (canShift(Global)) Consider(Global, Global.getValueType(), alignmentOf(Global));
  for (Function &F : make_filter_range(M, canInstrument))
    for (Instruction &I : F.getEntryBlock())
      if (auto *Local = dyn_cast<AllocaInst>(&I); Local && !Local->isSwiftError())
        if (sizeOfObject(Local, Layout).value_or(0))
          Consider(*Local, Local->getAllocatedType(), Local->getAlign());
}

void Alignments::makeExact() {
  for (Value *Object : Objects)
    if (auto *Global = dyn_cast<GlobalVariable>(Object))
      shift(*Global, alignmentOf(*Global));
    else
      shift(*cast<AllocaInst>(Object));
  // Each has its check by now, and the program is to go on after it.
  for (Instruction *Access : Greedy)
    if (auto *Load = dyn_cast<LoadInst>(Access))
      Load->setAlignment(Align(1));
    else
      cast<StoreInst>(Access)->setAlignment(Align(1));
}

} // namespace sanmatrix
