// What a function accesses and calls, and where its pointers come from.
#include "irsan.h"
#include "llvm/ADT/SCCIterator.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/CFG.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Transforms/Utils/PromoteMemToReg.h"

namespace sanmatrix {
namespace {

constexpr size_t LONGEST_SEARCH = 200;

// Unoptimised IR keeps each variable in a local that is only loaded and stored.
AllocaInst *asVariable(Value *Address) {
  auto *Local = dyn_cast<AllocaInst>(Address);
  return Local && isAllocaPromotable(Local) ? Local : nullptr;
}

bool frees(const CallBase &Call) {
  const Function *Callee = Call.getCalledFunction();
  return Callee && Call.arg_size() &&
         is_contained({"free", "realloc", "_ZdlPv", "_ZdlPvm", "_ZdaPv", "_ZdaPvm"},
                      Callee->getName());
}

// How much a function of the C library is sure to write through its first argument.
Value *bytesWritten(const CallBase &Call) {
  const Function *Callee = Call.getCalledFunction();
  StringRef Name =
      Callee && Callee->isDeclaration() && Call.arg_size() > 1 ? Callee->getName() : "";
  if (is_contained({"strcpy", "stpcpy", "sprintf"}, Name))
    return ConstantInt::get(Type::getInt64Ty(Call.getContext()), 1);
  bool IsCounted = is_contained({"memcpy", "memmove", "memset", "strncpy"}, Name) &&
                   Call.arg_size() == 3 && Call.getArgOperand(2)->getType()->isIntegerTy(64);
  return IsCounted ? Call.getArgOperand(2) : nullptr;
}

void addAccesses(Instruction &I, SmallVectorImpl<Access> &Found) {
  auto Add = [&](unsigned Operand, Value *Length, unsigned Deeds) {
    Value *Address = I.getOperand(Operand);
    if (isPlainPointer(Address)) Found.push_back({&I, Operand, Length, Deeds, rootOf(Address)});
  };
  auto Typed = [&](unsigned Operand, Type *T, unsigned Deeds) {
    if (T->isScalableTy()) return;
    uint64_t Bytes = I.getDataLayout().getTypeStoreSize(T);
    if (Bytes) Add(Operand, ConstantInt::get(Type::getInt64Ty(I.getContext()), Bytes), Deeds);
  };
  if (isa<LoadInst>(I)) {
    Typed(0, I.getType(), READS);
  } else if (isa<StoreInst>(I)) {
    Typed(1, I.getOperand(0)->getType(), WRITES);
    if (!Found.empty() && Found.back().At == &I && isPlainPointer(I.getOperand(0)))
      Found.back().Kept = dyn_cast_or_null<Argument>(rootOf(I.getOperand(0)));
  } else if (isa<AtomicRMWInst, AtomicCmpXchgInst>(I)) {
    // An exchange that fails writes nothing.
    Typed(0, I.getOperand(1)->getType(), isa<AtomicRMWInst>(I) ? READS | WRITES : READS);
  } else if (auto *Block = dyn_cast<MemIntrinsic>(&I)) {
    if (isa<MemTransferInst>(I)) Add(1, Block->getLength(), READS);
    if (isa<MemTransferInst, MemSetInst>(I)) Add(0, Block->getLength(), WRITES);
  } else if (isa<CallBase>(I) && frees(cast<CallBase>(I))) {
    Add(0, nullptr, FREES);
  } else if (Value *Length = isa<CallBase>(I) ? bytesWritten(cast<CallBase>(I)) : nullptr) {
    Add(0, Length, WRITES);
  }
}

void addReturned(Instruction &Return, SmallVectorImpl<Handing> &Found) {
  SmallVector<Value *> Parts(Return.operand_values());
  while (!Parts.empty()) {
    Value *Part = Parts.pop_back_val();
    auto *Outer = dyn_cast<InsertValueInst>(Part);
    // A member that is put in twice has only its last value.
    for (SmallSetVector<ArrayRef<unsigned>, 4> Set; Outer;
         Outer = dyn_cast<InsertValueInst>(Outer->getAggregateOperand()))
      if (Set.insert(Outer->getIndices())) Parts.push_back(Outer->getInsertedValueOperand());
    if (auto *Given = isPlainPointer(Part) ? dyn_cast_or_null<Argument>(rootOf(Part)) : nullptr)
      Found.push_back({&Return, Part, Given});
  }
}

bool hasOneType(AllocaInst &Local) {
  Type *T = nullptr;
  return Local.isStaticAlloca() && !Local.isSwiftError() && all_of(Local.uses(), [&](Use &U) {
           auto *I = cast<Instruction>(U.getUser());
           if (!isa<LoadInst>(I) && !(isa<StoreInst>(I) && U.getOperandNo() == 1))
             return I->isLifetimeStartOrEnd();
           T = T ? T : getLoadStoreType(I);
           return T == getLoadStoreType(I) && !I->isVolatile();
         });
}

// After a longjmp, a variable and its shadow may be of different times.
void findVariables(Survey &S, DominatorTree &Order) {
  if (S.F.callsFunctionThatReturnsTwice()) return;
  for (Instruction &I : S.F.getEntryBlock()) {
    if (!isa<AllocaInst>(I) || !hasOneType(cast<AllocaInst>(I))) continue;
    S.Variables.insert(&I);
    for (User *Load : I.users())
      if (isa<LoadInst>(Load) && none_of(I.users(), [&](User *Store) {
            return isa<StoreInst>(Store) &&
                   Order.dominates(cast<Instruction>(Store), cast<Instruction>(Load));
          }))
        S.Unwritten.insert(Load);
  }
}

void findEscapingLocals(Survey &S) {
  SmallVector<Value *> Locals(make_pointer_range(S.F.args()));
  append_range(Locals, make_pointer_range(S.F.getEntryBlock()));
  for (Value *Each : Locals)
    if (SmallPtrSet<CallBase *, 4> Given; isLocal(Each) && isPlainPointer(Each))
      if (escapes(Each, Given)) S.EscapingLocals.push_back(Each);
}

} // namespace

Value *rootOf(Value *Pointer) {
  SmallSetVector<Value *, 8> Seen;
  Seen.insert(Pointer);
  Value *Root = nullptr;
  for (size_t At = 0; At < Seen.size(); At++) {
    Value *V = Seen[At];
    auto *Load = dyn_cast<LoadInst>(V);
    if (At > LONGEST_SEARCH || !V->getType()->isPointerTy()) return nullptr;
    if (isa<GEPOperator, BitCastOperator, AddrSpaceCastOperator, FreezeInst>(V)) {
      Seen.insert(cast<User>(V)->getOperand(0));
    } else if (isa<PHINode, SelectInst>(V)) {
      for (Value *Each : drop_begin(cast<User>(V)->operand_values(), isa<SelectInst>(V)))
        Seen.insert(Each);
    } else if (Load && asVariable(Load->getPointerOperand())) {
      for (User *U : Load->getPointerOperand()->users())
        if (isa<StoreInst>(U)) Seen.insert(U->getOperand(0));
    } else if (!isa<ConstantData>(V)) {
      if (Root || !isa<Argument, GlobalVariable, AllocaInst, LoadInst, CallBase>(V)) return nullptr;
      Root = V;
    }
  }
  return Root;
}

bool escapes(Value *Pointer, SmallPtrSetImpl<CallBase *> &Given) {
  SmallSetVector<Value *, 8> Seen;
  Seen.insert(Pointer);
  for (size_t At = 0; At < Seen.size(); At++)
    for (Use &U : Seen[At]->uses()) {
      User *By = U.getUser();
      if (isa<GetElementPtrInst, BitCastInst, AddrSpaceCastInst, FreezeInst, PHINode, SelectInst>(
              By)) {
        Seen.insert(By);
      } else if (isa<StoreInst>(By) && U.getOperandNo() == 0) {
        if (!asVariable(By->getOperand(1))) return true;
        for (User *Other : By->getOperand(1)->users())
          if (isa<LoadInst>(Other)) Seen.insert(Other);
      } else if (auto *Call = dyn_cast<CallBase>(By)) {
        if (!Call->isArgOperand(&U) || !Call->doesNotCapture(U.getOperandNo())) return true;
        Given.insert(Call);
      } else if (!isa<LoadInst, StoreInst, ICmpInst>(By)) {
        return true;
      }
    }
  return false;
}

const char *Access::words() const {
  return Deeds & FREES ? "it is freed" : Deeds & WRITES ? "it is written" : "it is read";
}

bool ownsItsMemory(const Access &Each) {
  auto *Global = dyn_cast_or_null<GlobalVariable>(Each.Root);
  return isLocal(Each.Root) || (Global && Global->isConstant());
}

Survey::Survey(Function &F, bool MayHavePadding) : F(F), MayHavePadding(MayHavePadding) {
  for (auto Part = scc_begin(&F); !Part.isAtEnd(); ++Part)
    for (BasicBlock *Block : *Part)
      for (Instruction &I : *Block)
        if (isa<AllocaInst>(I) && Part.hasCycle()) InLoops.insert(cast<AllocaInst>(&I));
  DominatorTree Order(F);
  findVariables(*this, Order);
  LoopInfo Loops(Order);
  for (Loop *Each : Loops.getLoopsInPreorder())
    if (!Each->isInnermost()) OuterLoops.insert(Each->getHeader()->getTerminator());
  for (Instruction &I : instructions(F)) {
    if (I.hasMetadata(LLVMContext::MD_nosanitize) || !Order.isReachableFromEntry(I.getParent()))
      continue;
    // `instrument` removes these.
    if (!isa<AssumeInst>(I)) Instructions.push_back(&I);
    addAccesses(I, Accesses);
    if (isa<ReturnInst>(I) && !I.getParent()->getTerminatingMustTailCall())
      addReturned(I, Returned);
    auto *Call = dyn_cast<CallBase>(&I);
    if (!Call || isa<IntrinsicInst, CallBrInst>(I) || Call->isInlineAsm()) continue;
    Calls.push_back(Call);
    for (Use &Given : Call->args())
      if (isPlainPointer(Given)) ArgumentRoots[{Call, Given.getOperandNo()}] = rootOf(Given);
    if (Call->hasRetAttr(Attribute::NoAlias) && isPlainPointer(Call) && !Call->isMustTailCall())
      Fresh.emplace_back(Call, SmallVector<CallBase *>());
  }
  Reachable.insert(Instructions.begin(), Instructions.end());
  if (any_of(Calls, [](CallBase *Call) { return Call->isTailCall(); })) findEscapingLocals(*this);
  for (auto &[Call, Earlier] : Fresh)
    for (auto &Other : Fresh)
      if (Other.first != Call && Order.dominates(Other.first, Call)) Earlier.push_back(Other.first);
  for (Argument &Each : F.args())
    if (isPlainPointer(&Each) && escapes(&Each, GivenTo[&Each])) Escaping.insert(&Each);
}

bool isPlainPointer(const Value *V) {
  if (!V->getType()->isPointerTy() || V->isSwiftError()) return false;
  if (!V->getType()->getPointerAddressSpace()) return true;
  const Value *Base = isa<Constant>(V) ? getUnderlyingObject(V) : V;
  const Module *M = nullptr;
  if (const auto *I = dyn_cast<Instruction>(Base)) M = I->getModule();
  if (const auto *Given = dyn_cast<Argument>(Base)) M = Given->getParent()->getParent();
  if (const auto *Global = dyn_cast<GlobalValue>(Base)) M = Global->getParent();
  return M && isFlat(*M, V->getType());
}

bool isLocal(const Value *Root) {
  const auto *Given = dyn_cast_or_null<Argument>(Root);
  return isa_and_nonnull<AllocaInst>(Root) || (Given && Given->hasByValAttr());
}

std::optional<uint64_t> sizeOfObject(const Value *Object, const DataLayout &Layout) {
  std::optional<TypeSize> Size;
  if (const auto *Local = dyn_cast<AllocaInst>(Object); Local && Local->isStaticAlloca())
    Size = Local->getAllocationSize(Layout);
  if (const auto *Given = dyn_cast<Argument>(Object); Given && Given->hasByValAttr())
    Size = Layout.getTypeAllocSize(Given->getParamByValType());
  // The linker may put a global of a section beside others, as one array.
  if (const auto *Global = dyn_cast<GlobalVariable>(Object))
    if (Global->hasDefinitiveInitializer() && !Global->hasSection())
      Size = Layout.getTypeAllocSize(Global->getValueType());
  return Size && !Size->isScalable() ? std::optional(Size->getFixedValue()) : std::nullopt;
}

Attribute attributeOf(const CallBase &Call, unsigned Index, Attribute::AttrKind Kind) {
  Attribute Own = Call.getAttributes().getParamAttr(Index, Kind);
  const Function *Callee = Call.getCalledFunction();
  return Own.isValid() || !Callee ? Own : Callee->getAttributes().getParamAttr(Index, Kind);
}

Value *threadLocal(Builder &B, StringRef Name) {
  Module &M = *B.GetInsertBlock()->getModule();
  auto *Word = cast<GlobalVariable>(M.getOrInsertGlobal(Name, B.getInt64Ty()));
  Word->setThreadLocal(true);
  Word->setVisibility(GlobalValue::HiddenVisibility);
  return Word;
}

void moveToStart(Builder &B, Function &F) {
  B.SetInsertPoint(&F.getEntryBlock().front());
  for (Instruction &I : F.getEntryBlock())
    if (isa<AllocaInst>(I) && cast<AllocaInst>(I).isStaticAlloca())
      B.SetInsertPoint(I.getNextNode());
  DISubprogram *Scope = F.getSubprogram();
  B.SetCurrentDebugLocation(DILocation::get(F.getContext(), Scope->getLine(), 0, Scope));
}

void moveBehind(Builder &B, Instruction &I) {
  auto *Invoke = dyn_cast<InvokeInst>(&I);
  if (Invoke && (!Invoke->getNormalDest()->getSinglePredecessor() ||
                 isa<PHINode>(Invoke->getNormalDest()->front()))) {
    BasicBlock *Then = Invoke->getNormalDest();
    BasicBlock *Own = BasicBlock::Create(I.getContext(), "", I.getFunction(), Then);
    Builder(Own).CreateBr(Then);
    Then->replacePhiUsesWith(I.getParent(), Own);
    Invoke->setNormalDest(Own);
  }
  Instruction *Next = Invoke ? &Invoke->getNormalDest()->front() : I.getNextNode();
  B.SetInsertPoint(isa<PHINode>(I) ? &*I.getParent()->getFirstInsertionPt() : Next);
  B.SetCurrentDebugLocation(I.getDebugLoc());
}

AllocaInst *newLocal(Function &F, unsigned Words) {
  Builder B(&F.getEntryBlock(), F.getEntryBlock().begin());
  return B.CreateAlloca(ArrayType::get(B.getInt64Ty(), Words));
}

} // namespace sanmatrix
