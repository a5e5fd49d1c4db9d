// Finds the functions that could be an allocator which nobody has described. The witness decides by
// what they return.
#include "heaps.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/BinaryFormat/Dwarf.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Support/Regex.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"

namespace sanmatrix {
namespace {

using Values = SmallSetVector<Value *, 8>;

AllocaInst *variableOf(Value *V) {
  auto *Load = dyn_cast<LoadInst>(V);
  return Load ? dyn_cast<AllocaInst>(Load->getPointerOperand()) : nullptr;
}

// All that a pointer may be a copy of, or a fixed distance from. A variable stands for its loads.
Values originsOf(Value *Pointer) {
  Values Found;
  Found.insert(Pointer);
  for (size_t At = 0; At < Found.size(); At++) {
    Value *V = Found[At];
    if (auto *Step = dyn_cast<GetElementPtrInst>(V); Step && Step->hasAllConstantIndices())
      Found.insert(Step->getPointerOperand());
    if (isa<PHINode, SelectInst>(V))
      for (Value *Each : cast<User>(V)->operands())
        if (Each->getType()->isPointerTy()) Found.insert(Each);
    if (AllocaInst *Variable = variableOf(V)) Found.insert(Variable);
    for (User *Each : V->users())
      if (auto *Store = dyn_cast<StoreInst>(Each);
          Store && isa<AllocaInst>(V) && Store->getPointerOperand() == V)
        Found.insert(Store->getValueOperand());
  }
  return Found;
}

// Whether the function works the address out, and does not only pass one on.
bool isWorkedOut(Value *V) {
  auto *Step = dyn_cast<GetElementPtrInst>(V);
  return (Step && !Step->hasAllConstantIndices()) || isa<IntToPtrInst>(V) ||
         (isa<LoadInst>(V) && !variableOf(V));
}

bool isShared(const StoreInst &Store) {
  return !isa<AllocaInst>(getUnderlyingObject(Store.getPointerOperand()));
}

// Whether a word of the result is kept as the next one to hand out.
bool popsAFreeList(ArrayRef<StoreInst *> Stores, const Values &Origins) {
  return any_of(Stores, [&](StoreInst *Store) {
    auto *Link = dyn_cast<LoadInst>(Store->getValueOperand());
    if (!Link || !Link->getType()->isPointerTy() || variableOf(Link)) return false;
    auto IsOwn = [&](Value *Address) {
      Value *Base = Address->stripInBoundsConstantOffsets();
      return Origins.contains(variableOf(Base) ? variableOf(Base) : Base);
    };
    return IsOwn(Link->getPointerOperand()) && !IsOwn(Store->getPointerOperand());
  });
}

// A function that hands out bytes of a known type is a buffer's or an array's.
bool returnsNoType(const Function &F) {
  const DISubprogram *Scope = F.getSubprogram();
  if (!Scope || !Scope->getType() || !Scope->getType()->getTypeArray().size()) return true;
  const DIType *T = Scope->getType()->getTypeArray()[0];
  for (int Pointers = 0; isa_and_nonnull<DIDerivedType>(T);
       T = cast<DIDerivedType>(T)->getBaseType())
    if (T->getTag() == dwarf::DW_TAG_pointer_type && Pointers++) return false;
  return !T;
}

Constant *descriptionOf(Function &F, const Argument *Size) {
  std::string Text = textOf(sourceName(F)) + "(";
  for (Argument &Each : F.args()) {
    bool IsPool = Each.getArgNo() == 0 && Each.getType()->isPointerTy();
    Text += std::string(Each.getArgNo() ? ", " : "") + (&Each == Size ? "size"
                                                        : IsPool      ? "pool"
                                                                      : "_");
  }
  return uncheckedText(*F.getParent(), Text + ")");
}

// A call whose result is returned at once may be a tail call, which must stay one.
bool endsInACall(const Values &Origins) {
  return any_of(Origins, [](Value *V) {
    auto *Call = dyn_cast<CallInst>(V);
    return Call && (Call->isTailCall() || !Call->getCalledFunction() ||
                    Call->getCalledFunction() == Call->getFunction());
  });
}

// Rust's generic collections are compiled into the project, and hand out places in their tables.
bool isOfRustsLibrary(const Function &F) {
  static const Regex Mangled("^_R|17h[0-9a-f]{16}E"), Crates("^(core|alloc|std|hashbrown)::");
  return Mangled.match(F.getName()) && Crates.match(sourceName(F));
}

} // namespace

void watchForPool(Function &F) {
  IRBuilder<> B(F.getContext());
  if (F.getReturnType() != B.getPtrTy() || !F.hasFnAttribute(Attribute::SanitizeAddress) ||
      F.hasFnAttribute(Attribute::Memory) || F.hasAvailableExternallyLinkage() ||
      F.isPresplitCoroutine() || isOfRustsLibrary(F))
    return;
  SmallVector<StoreInst *> Stores;
  SmallVector<ReturnInst *> Returns;
  Values Origins;
  for (Instruction &I : instructions(F)) {
    if (auto *Store = dyn_cast<StoreInst>(&I); Store && isShared(*Store)) Stores.push_back(Store);
    if (auto *Return = dyn_cast<ReturnInst>(&I))
      Returns.push_back(Return), Origins.set_union(originsOf(Return->getReturnValue()));
  }
  if (Stores.empty() || none_of(Origins, isWorkedOut) || endsInACall(Origins)) return;
  Constant *None = ConstantPointerNull::get(B.getPtrTy());
  SmallVector<Argument *> Sizes;
  SmallVector<Constant *> Fields{B.getInt64(POOL_SAMPLES)};
  for (Argument &Each : F.args())
    if (Sizes.size() < MOST_SIZES && returnsNoType(F) &&
        (Each.getType()->isIntegerTy(32) || Each.getType()->isIntegerTy(64)))
      Sizes.push_back(&Each), Fields.push_back(descriptionOf(F, &Each));
  bool IsFixed = popsAFreeList(Stores, Origins);
  if (Sizes.empty() && !IsFixed) return;
  Fields.resize(1 + MOST_SIZES, None);
  Fields.append({IsFixed ? descriptionOf(F, nullptr) : None, None});
  Module &M = *F.getParent();
  GlobalVariable *Candidate = unchecked(M, ConstantStruct::getAnon(Fields));
  Type *Word = B.getInt64Ty();
  // The witness has it.
  FunctionCallee Tell = M.getOrInsertFunction("__sanmatrix_handed_out", B.getVoidTy(), B.getPtrTy(),
                                              B.getPtrTy(), Word, Word, Word);
  cast<Function>(Tell.getCallee())->setLinkage(GlobalValue::ExternalWeakLinkage);
  cast<Function>(Tell.getCallee())->setDoesNotThrow();
  for (ReturnInst *Return : Returns) {
    B.SetInsertPoint(Return);
    LoadInst *Left = B.CreateAlignedLoad(Word, Candidate, Align(8));
    Left->setAtomic(AtomicOrdering::Monotonic);
    Left->setMetadata(LLVMContext::MD_nosanitize, MDNode::get(F.getContext(), {}));
    Value *Wanted =
        B.CreateAnd(B.CreateICmpSGT(Left, B.getInt64(0)), B.CreateIsNotNull(Tell.getCallee()));
    B.SetInsertPoint(SplitBlockAndInsertIfThen(Wanted, Return->getIterator(), false));
    SmallVector<Value *> Given{Candidate, Return->getReturnValue()};
    for (Argument *Each : Sizes) Given.push_back(B.CreateZExt(Each, Word));
    Given.resize(2 + MOST_SIZES, B.getInt64(0));
    B.CreateCall(Tell, Given);
  }
}

} // namespace sanmatrix
