// The last thing that irsan does to optimised code: it puts a quick test before the commonest calls
// of the runtime. Any earlier, the tests would keep functions from being inlined.
#include "irsan.h"
#include "llvm/IR/InstIterator.h"

namespace sanmatrix {
namespace {

constexpr uint64_t LONGEST_QUICK_EXTENT = 64, RED_ZONE = 16;

// Makes the call only if the condition holds.
void guard(Builder &B, CallInst &Call, Value *If) {
  BasicBlock::iterator Place;
  Sites::onlyIf(B, If, [&] { Place = B.GetInsertPoint(); });
  Call.moveBefore(*Place->getParent(), Place);
}

// The runtime changes such a word in calls that are declared not to reach it.
Value *wordOfTheRuntime(Builder &B, Value *Address) {
  return quiet(B.CreateLoad(B.getInt64Ty(), Address, /*isVolatile=*/true));
}

void guardDeed(CallInst &Deed) {
  Builder B(&Deed);
  Value *Done = B.CreateAnd(Deed.getArgOperand(DEED_DONE), ALL_DEEDS);
  Value *Forbidden = wordOfTheRuntime(B, threadLocal(B, "__irsan_watches"));
  guard(B, Deed, B.CreateIsNotNull(B.CreateAnd(Forbidden, Done)));
}

// Once the runtime has found a site right, ASan's shadow is enough to tell that it still is.
void guardExtent(CallInst &Extent) {
  Value *Site = Extent.getArgOperand(0), *Pointer = Extent.getArgOperand(1);
  uint64_t Size = numberIn(Extent, 2);
  if (Size > LONGEST_QUICK_EXTENT) return;
  Builder B(&Extent);
  Value *Proved = B.CreatePtrAdd(Site, B.getInt64(OPERANDS_IN_A_SITE));
  Value *Shadow = wordOfTheRuntime(B, Proved);
  Value *Quick = B.CreateAnd(B.CreateIsNotNull(Shadow), B.CreateIsNotNull(Pointer));
  BasicBlock *Before = B.GetInsertBlock();
  Instruction *Doubt = nullptr;
  Sites::onlyIf(B, Quick, [&] {
    Value *Marks = B.getInt8(0);
    for (uint64_t At = 0; At < Size + RED_ZONE - 1; At += RED_ZONE) {
      Value *Byte = B.CreatePtrAdd(Pointer, B.getInt64(std::min(At, Size - 1)));
      Value *Index = B.CreateLShr(B.CreatePtrToInt(Byte, B.getInt64Ty()), 3);
      Value *Mark = B.CreateIntToPtr(B.CreateAdd(Index, Shadow), B.getPtrTy());
      Marks = B.CreateOr(quiet(B.CreateLoad(B.getInt8Ty(), Mark)), Marks);
      if (!At || At >= Size - 1) quiet(B.CreateLoad(B.getInt8Ty(), Byte, /*isVolatile=*/true));
    }
    Doubt = cast<Instruction>(B.CreateIsNotNull(Marks));
  });
  cast<BranchInst>(Before->getTerminator())->swapProfMetadata();
  PHINode *Either = B.CreatePHI(B.getInt1Ty(), 2);
  Either->addIncoming(B.getTrue(), Before);
  Either->addIncoming(Doubt, Doubt->getParent());
  guard(B, Extent, Either);
}

// Keeps the notes of a `noalias` pointer in line, as far as its accesses have fixed offsets.
void guardNotes(Function &F, Value &Notes) {
  const DataLayout &Layout = F.getDataLayout();
  auto Split = [&](Value *Address) {
    APInt Offset(Layout.getIndexTypeSizeInBits(Address->getType()), 0);
    Value *Base = Address->stripAndAccumulateConstantOffsets(Layout, Offset, true);
    return std::pair(Base, Offset.getZExtValue());
  };
  SmallVector<CallInst *> Begins, Others;
  SmallVector<std::pair<CallInst *, uint64_t>> Near;
  for (User *By : Notes.users()) {
    if (hookOf(By).empty() && !cast<Instruction>(By)->isLifetimeStartOrEnd()) return;
    if (hookOf(By) == "alias_begin") Begins.push_back(cast<CallInst>(By));
  }
  if (Begins.size() != 1 || isa<Constant>(Begins.front()->getArgOperand(1))) return;
  // A single beginning comes before each access, and its pointer has not changed since.
  Value *Pointer = Begins.front()->getArgOperand(1);
  auto [Base, Start] = Split(Pointer);
  uint64_t Reach = 0;
  bool IsFixed = true;
  for (User *By : Notes.users()) {
    if (hookOf(By) != "alias") continue;
    auto *Call = cast<CallInst>(By);
    uint64_t Way = numberIn(*Call, ALIAS_WAY), Size = numberIn(*Call, ALIAS_SIZE);
    if (Way > (THROUGH_IT | WRITING)) return;
    if (!(Way & THROUGH_IT)) {
      Others.push_back(Call);
      continue;
    }
    auto [Own, Offset] = Split(Call->getArgOperand(ALIAS_ADDRESS));
    Offset -= Start;
    bool Known = Own == Base && Size && Size < UINT32_MAX && Offset < UINT32_MAX;
    IsFixed &= Known;
    if (Known) Reach = std::max(Reach, Offset + Size);
    if (Known && Offset + Size <= NEAR_BYTES)
      Near.emplace_back(Call, maskTrailingOnes<uint64_t>(Size) << Offset);
  }
  auto Word = [&](Builder &B, uint64_t Index) {
    return B.CreatePtrAdd(&Notes, B.getInt64(Index * sizeof Index));
  };
  auto Load = [&](Builder &B, uint64_t Index) {
    return quiet(B.CreateLoad(B.getInt64Ty(), Word(B, Index)));
  };
  for (auto [Call, Bytes] : Near) {
    Builder B(Call);
    uint64_t Way = numberIn(*Call, ALIAS_WAY);
    quiet(B.CreateStore(B.CreateOr(Load(B, Way), Bytes), Word(B, Way)));
    Value *Met = Way & WRITING ? B.CreateOr(Load(B, 0), Load(B, WRITING)) : Load(B, WRITING);
    guard(B, *Call, B.CreateIsNotNull(B.CreateAnd(Met, Bytes)));
  }
  Builder B(Begins.front());
  Value *Freed = F.getParent()->getOrInsertGlobal("__irsan_freed", B.getInt64Ty());
  cast<GlobalValue>(Freed)->setVisibility(GlobalValue::HiddenVisibility);
  Value *None = B.getInt64(0), *Number = B.CreatePtrToInt(Pointer, B.getInt64Ty());
  std::array<Value *, POINTER_IN_NOTES + 3> Cleared{
      None, None, None, None, Number, wordOfTheRuntime(B, Freed), None};
  for (auto [Index, Each] : enumerate(Cleared)) quiet(B.CreateStore(Each, Word(B, Index)));
  Begins.front()->eraseFromParent();
  for (CallInst *Call : IsFixed ? Others : SmallVector<CallInst *>()) {
    Builder B(Call);
    Value *Size = Call->getArgOperand(ALIAS_SIZE);
    Value *End =
        B.CreateAdd(B.CreatePtrToInt(Call->getArgOperand(ALIAS_ADDRESS), B.getInt64Ty()), Size);
    Value *Past = B.CreateSub(B.CreateSub(End, B.getInt64(1)), Load(B, POINTER_IN_NOTES));
    guard(B, *Call, B.CreateICmpULT(Past, B.CreateAdd(Size, B.getInt64(Reach - 1))));
  }
}

} // namespace

void guardHooks(Function &F) {
  SmallVector<CallInst *> Every;
  SmallSetVector<Value *, 8> Notes;
  for (Instruction &I : instructions(F))
    if (!hookOf(&I).empty() && cast<CallInst>(I).hasFnAttr(WORTH_A_GUARD))
      Every.push_back(cast<CallInst>(&I));
  for (CallInst *Call : Every) {
    Call->removeFnAttr(WORTH_A_GUARD);
    if (hookOf(Call) == "deed") guardDeed(*Call);
    if (hookOf(Call) == "extent") guardExtent(*Call);
    if (hookOf(Call) == "alias" && isa<AllocaInst>(Call->getArgOperand(0)))
      Notes.insert(Call->getArgOperand(0));
  }
  for (Value *Each : Notes) guardNotes(F, *Each);
}

} // namespace sanmatrix
