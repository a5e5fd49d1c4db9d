// What a function accesses and calls, and where its pointers come from.
#include "irsan.h"
#include "llvm/ADT/SCCIterator.h"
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
  }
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
    if (isa<GEPOperator, BitCastOperator, FreezeInst>(V)) {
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
      if (isa<GetElementPtrInst, BitCastInst, FreezeInst, PHINode, SelectInst>(By)) {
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

Survey::Survey(Function &F) : F(F) {
  for (auto Part = scc_begin(&F); !Part.isAtEnd(); ++Part)
    for (BasicBlock *Block : *Part)
      for (Instruction &I : *Block)
        if (isa<AllocaInst>(I) && Part.hasCycle()) InLoops.insert(cast<AllocaInst>(&I));
  DominatorTree Order(F);
  for (Instruction &I : instructions(F)) {
    if (I.hasMetadata(LLVMContext::MD_nosanitize) || !Order.isReachableFromEntry(I.getParent()))
      continue;
    // `instrument` removes these.
    if (!isa<AssumeInst>(I)) Instructions.push_back(&I);
    addAccesses(I, Accesses);
    auto *Call = dyn_cast<CallBase>(&I);
    if (!Call || isa<IntrinsicInst, CallBrInst>(I) || Call->isInlineAsm()) continue;
    Calls.push_back(Call);
    for (Use &Given : Call->args())
      if (isPlainPointer(Given)) ArgumentRoots[{Call, Given.getOperandNo()}] = rootOf(Given);
    if (Call->hasRetAttr(Attribute::NoAlias) && isPlainPointer(Call) && !Call->isMustTailCall())
      Fresh.emplace_back(Call, SmallVector<CallBase *>());
  }
  for (auto &[Call, Earlier] : Fresh)
    for (auto &Other : Fresh)
      if (Other.first != Call && Order.dominates(Other.first, Call)) Earlier.push_back(Other.first);
  for (Argument &Each : F.args())
    if (isPlainPointer(&Each) && escapes(&Each, GivenTo[&Each])) Escaping.insert(&Each);
}

bool isPlainPointer(const Value *V) {
  return V->getType()->isPointerTy() && !V->getType()->getPointerAddressSpace() &&
         !V->isSwiftError();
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
    BasicBlock *Next = Invoke->getNormalDest();
    BasicBlock *Own = BasicBlock::Create(I.getContext(), "", I.getFunction(), Next);
    Builder(Own).CreateBr(Next);
    Next->replacePhiUsesWith(I.getParent(), Own);
    Invoke->setNormalDest(Own);
  }
  B.SetInsertPoint(Invoke ? &Invoke->getNormalDest()->front() : I.getNextNode());
  B.SetCurrentDebugLocation(I.getDebugLoc());
}

AllocaInst *newLocal(Function &F, unsigned Words) {
  Builder B(&F.getEntryBlock(), F.getEntryBlock().begin());
  return B.CreateAlloca(ArrayType::get(B.getInt64Ty(), Words));
}

} // namespace sanmatrix
