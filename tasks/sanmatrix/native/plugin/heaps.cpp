// The pass for heaps. It runs before the optimiser, and so sees static and inlined functions.
#include "heaps.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

namespace sanmatrix {
namespace {

// IR may be compiled twice, or be linked with IR that has been.
constexpr StringLiteral Followed = "sanmatrix-heaps";
// Before any constructor of the program, and after ASan's.
constexpr int EARLY = 2;

bool isInside(role_kind Kind) {
  return is_contained({ALLOCATE, REALLOCATE, RESIZE, FREE, RESET, COLLECT, SIZE_OF, ALIVE}, Kind);
}

// ASan forgets the poison of a page that is unmapped, and the runtime must forget its objects.
void announceUnmapping(Module &M) {
  Function *Unmap = M.getFunction("munmap");
  if (!Unmap || Unmap->arg_size() != 2) return;
  for (User *Each : Unmap->users())
    if (auto *Call = dyn_cast<CallBase>(Each); Call && Call->getCalledFunction() == Unmap) {
      IRBuilder<> B(Call);
      callRuntime(B, "unmap", B.getVoidTy(), {Call->getArgOperand(0), Call->getArgOperand(1)});
    }
}

// A variable that is not set yet holds what an earlier frame left there. A collector that scans the
// stack would take that for a root, and so hide one that is missing.
void clearVariables(Function &F) {
  IRBuilder<> B(&F.getEntryBlock(), F.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  for (Instruction &I : make_range(F.getEntryBlock().begin(), B.GetInsertPoint())) {
    auto *Local = dyn_cast<AllocaInst>(&I);
    // ASan would move the store of an argument ahead of ours.
    auto IsSetAtOnce = [&](User *Each) {
      auto *Store = dyn_cast<StoreInst>(Each);
      Value *Stored = Store ? Store->getValueOperand() : nullptr;
      if (auto *Cast = dyn_cast_or_null<CastInst>(Stored)) Stored = Cast->getOperand(0);
      return isa_and_nonnull<Argument>(Stored) || isa<LifetimeIntrinsic>(Each);
    };
    if (Local && !Local->isArrayAllocation() && !Local->isSwiftError() &&
        Local->getAllocatedType()->isIntOrPtrTy() && none_of(Local->users(), IsSetAtOnce))
      B.CreateStore(Constant::getNullValue(Local->getAllocatedType()), Local);
  }
}

void followDescribed(Module &M, ArrayRef<Function *> Fresh) {
  struct Match {
    Function *F;
    const Heap *Of;
    const Role *R;
  };
  SmallVector<Match> Matches;
  SmallVector<Constant *> Counted;
  Roles Table(M);
  Insiders Inside;
  for (const Heap &Of : describedHeaps())
    for (const Role &R : Of.Roles) {
      if (R.Kind == COUNT_AT) Counted.push_back(Table.add(Of, R));
      for (Function *F : Fresh) {
        if (R.Kind >= INSIDE || !isNamed(*F, R.Function)) continue;
        Matches.push_back({F, &Of, &R});
        if (isInside(R.Kind) && !F->isDeclaration() && placesOf(*F, Of, R))
          Inside[F] |= Of.has(COLLECT) || Of.has(ALIVE);
      }
    }
  addInsiders(M, Table, Inside);
  bool Counts = any_of(describedHeaps(), [](const Heap &Of) {
    return Of.has(RETAIN) || Of.has(RELEASE) || Of.has(COUNT_AT);
  });
  for (Function *F : Fresh) {
    if (F->isDeclaration()) continue;
    keepFrame(*F);
    if (any_of(describedHeaps(), [](const Heap &Of) { return Of.has(COLLECT); }))
      clearVariables(*F);
    for (Constant *Descriptor : Counted) followWrites(*F, Descriptor);
    if (Inside.count(F)) letInside(*F, Inside[F]);
    if (Counts) keepCallers(*F);
  }
  for (auto [F, Of, R] : Matches) wrapRole(*F, *Of, *R, Table, Inside.count(F));
  announceUnmapping(M);
  Table.finish();
}

} // namespace

GlobalVariable *unchecked(Module &M, Constant *Content) {
  auto *Made = new GlobalVariable(M, Content->getType(), false, GlobalValue::PrivateLinkage,
                                  Content, "sanmatrix.heap");
  GlobalValue::SanitizerMetadata Without;
  Without.NoAddress = true;
  Made->setSanitizerMetadata(Without);
  Made->setAlignment(Align(8));
  return Made;
}

Constant *uncheckedText(Module &M, StringRef Text) {
  return unchecked(M, ConstantDataArray::getString(M.getContext(), Text));
}

CallInst *callRuntime(IRBuilder<> &B, StringRef Name, Type *Result, ArrayRef<Value *> Values) {
  SmallVector<Type *> Types(map_range(Values, [](Value *V) { return V->getType(); }));
  Module &M = *B.GetInsertBlock()->getModule();
  FunctionType *T = FunctionType::get(Result, Types, false);
  CallInst *Call =
      B.CreateCall(M.getOrInsertFunction(("__sanmatrix_heap_" + Name).str(), T), Values);
  // The runtime reads its caller's frame, and two calls that became one would have one line.
  Call->setTailCallKind(CallInst::TCK_NoTail);
  Call->addFnAttr(Attribute::NoMerge);
  return Call;
}

// clang adds frame pointers only to what its own front end makes. Two conventions pass an argument
// in that register.
void keepFrame(Function &F) {
  if (F.getCallingConv() != CallingConv::GHC && F.getCallingConv() != CallingConv::HiPE)
    F.addFnAttr("frame-pointer", "all");
}

GlobalVariable *Roles::add(const Heap &Of, const Role &R, role Given, Function *Invoker,
                           bool Fits) {
  IRBuilder<> B(M.getContext());
  Constant *None = ConstantPointerNull::get(B.getPtrTy());
  SmallVector<Constant *> Fields{uncheckedText(M, Of.Name), Invoker ? Invoker : None};
  for (int64_t Each :
       {int64_t{R.Kind}, R.Number, Given.filled, Given.most, R.Extra, Given.returns,
        int64_t{R.Negated}, Given.blind, Of.Kinds, Of.Redzone, Of.Quarantine, Of.CountAt})
    Fields.push_back(B.getInt64(Each));
  Fields.push_back(None);
  Added.push_back({unchecked(M, ConstantStruct::getAnon(Fields)), Fits});
  return Added.back().first;
}

void Roles::finish() {
  if (Added.empty()) return;
  IRBuilder<> B(M.getContext());
  for (bool AtStart : {true, false}) {
    Function *Made =
        Function::Create(FunctionType::get(B.getVoidTy(), false), GlobalValue::InternalLinkage,
                         AtStart ? "__sanmatrix_heap_ctor" : "__sanmatrix_heap_dtor", M);
    B.SetInsertPoint(BasicBlock::Create(M.getContext(), "", Made));
    for (auto [Descriptor, Fits] : Added)
      callRuntime(B, AtStart ? "found" : "lost", B.getVoidTy(), {Descriptor, B.getInt32(Fits)});
    B.CreateRetVoid();
    (AtStart ? appendToGlobalCtors : appendToGlobalDtors)(M, Made, EARLY, nullptr);
  }
}

void followHeaps(Module &M) {
  SmallVector<Function *, 0> Fresh;
  for (Function &F : M)
    if (!F.isIntrinsic() && !F.hasFnAttribute(Followed) && !F.getName().starts_with("__sanmatrix_"))
      Fresh.push_back(&F);
  if (!describedHeaps().empty()) followDescribed(M, Fresh);
  for (Function *F : Fresh) {
    if (F->isDeclaration()) continue;
    if (!describedHeaps().empty()) F->addFnAttr(Followed);
    watchForPool(*F);
  }
}

} // namespace sanmatrix
