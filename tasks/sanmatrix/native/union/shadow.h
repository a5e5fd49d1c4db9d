// Emits the inline operations on shadow memory. protocol.h describes its two planes.
#ifndef UNIONSAN_SHADOW_H
#define UNIONSAN_SHADOW_H

#include "protocol.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"

namespace unionsan {

using namespace llvm;

// Larger operations are left to the runtime.
inline constexpr uint64_t InlineBytes = 32;

// A builder at one place in a function.
class Shadow : public IRBuilder<> {
public:
  // Before `Place`, with the debug location of `About`.
  Shadow(Instruction *Place, const Instruction *About)
      : IRBuilder<>(Place), M(*Place->getModule()) {
    SetCurrentDebugLocation(About->getDebugLoc());
  }

  CallInst *call(StringRef Name, ArrayRef<Value *> Arguments, Type *Result = nullptr) {
    SmallVector<Type *> Types;
    for (Value *Argument : Arguments) Types.push_back(Argument->getType());
    auto *Signature = FunctionType::get(Result ? Result : getVoidTy(), Types, false);
    CallInst *Call =
        CreateCall(M.getOrInsertFunction(("__unionsan_" + Name).str(), Signature), Arguments);
    Call->setDoesNotThrow();
    return Call;
  }

  void forget(Value *Address, Value *Size) {
    auto *Fixed = dyn_cast<ConstantInt>(Size);
    if (!Fixed || Fixed->getZExtValue() > InlineBytes)
      call("forget", {Address, CreateZExtOrTrunc(Size, getInt64Ty())});
    else if (!Fixed->isZero())
      put(Constant::getNullValue(storesType(Fixed->getZExtValue())), stores(Address));
  }

  // After a store of `Size` bytes that starts a union of `UnionSize` and fills one whole member.
  void stampMember(Value *Address, uint64_t Size, uint64_t UnionSize, Value *Site) {
    Value *Numbers = CreateVectorSplat(Size, invariant(getInt16Ty(), Site));
    SmallVector<int> Lanes;
    for (uint64_t Lane = 0; Lane < UnionSize; Lane++) Lanes.push_back(std::min(Lane, Size));
    put(CreateShuffleVector(Numbers, Constant::getNullValue(Numbers->getType()), Lanes),
        stores(Address));
    put(get(valuesType(Size), Address), values(Address));
  }

  // After a store into part of a member. Only a change of member needs the runtime.
  void stampPart(Value *Address, uint64_t Size, Value *Site, function_ref<void(Shadow &)> Slow) {
    Value *Same = hasPathOf(get(getInt16Ty(), stores(Address)), Site);
    Instruction *Then, *Else;
    SplitBlockAndInsertIfThenElse(Same, GetInsertPoint(), &Then, &Else);
    Shadow Fast(Then, Then), Other(Else, Else);
    Fast.stampMember(Address, Size, Size, Site);
    Slow(Other);
  }

  // Before a load. The runtime is asked only if some byte is from another member, or may be.
  void check(Value *Address, uint64_t Size, Value *Site) {
    Value *Numbers = get(storesType(Size), stores(Address));
    Value *First = CreateExtractElement(Numbers, uint64_t(0));
    Value *Uniform = CreateAndReduce(CreateICmpEQ(Numbers, CreateVectorSplat(Size, First)));
    Value *Fine = CreateAnd(Uniform, CreateOr(CreateIsNull(First), hasPathOf(First, Site)));
    MDNode *Rarely = MDBuilder(getContext()).createUnlikelyBranchWeights();
    Instruction *Then = SplitBlockAndInsertIfThen(CreateNot(Fine), GetInsertPoint(), false, Rarely);
    Shadow(Then, Then).call("check", {Address, getInt64(Size), Site});
  }

  // For a typed copy of an object that holds unions.
  void carry(Value *To, Value *From, uint64_t Size) {
    if (Size > InlineBytes) {
      call("carry", {To, From, getInt64(Size)});
      return;
    }
    Value *Values = get(valuesType(Size), values(From));
    put(portable(get(storesType(Size), stores(From))), stores(To));
    put(Values, values(To));
  }

  void send(unsigned Index, Value *Callee, Value *From, uint64_t Size) {
    put(portable(get(storesType(Size), stores(From))), slot(Index, offsetof(Slot, stores)));
    put(get(valuesType(Size), values(From)), slot(Index, offsetof(Slot, values)));
    put(Callee, slot(Index, offsetof(Slot, callee)));
  }

  void sendInMemory(unsigned Index, Value *Callee, Value *Original) {
    put(Original, slot(Index, offsetof(Slot, original)));
    put(Callee, slot(Index, offsetof(Slot, callee)));
  }

  // `Skip` is where in the slot the bytes start: a pair of registers is stored in two halves.
  void receive(unsigned Index, Value *Callee, Value *To, uint64_t Size, uint64_t Skip = 0) {
    Value *Numbers = get(storesType(Size), slot(Index, offsetof(Slot, stores) + 2 * Skip));
    put(CreateSelect(isFor(Index, Callee), Numbers, Constant::getNullValue(Numbers->getType())),
        stores(To));
    put(get(valuesType(Size), slot(Index, offsetof(Slot, values) + Skip)), values(To));
  }

  void receiveInMemory(unsigned Index, Value *Callee, Value *To, uint64_t Size) {
    forget(To, getInt64(Size));
    Value *Original = get(getPtrTy(), slot(Index, offsetof(Slot, original)));
    carry(To, CreateSelect(isFor(Index, Callee), Original, To), Size);
  }

  // An uninstrumented caller sends nothing, and must not be served what an earlier one sent.
  void empty(unsigned Index) {
    put(ConstantPointerNull::get(getPtrTy()), slot(Index, offsetof(Slot, callee)));
  }

private:
  Module &M;

  Type *storesType(uint64_t Size) { return FixedVectorType::get(getInt16Ty(), Size); }
  Type *valuesType(uint64_t Size) { return FixedVectorType::get(getInt8Ty(), Size); }
  Value *get(Type *Kind, Value *From) { return CreateAlignedLoad(Kind, From, Align(1)); }
  void put(Value *Content, Value *To) { CreateAlignedStore(Content, To, Align(1)); }

  // These are set once, by a constructor that runs before the program's own.
  Value *invariant(Type *Kind, Value *From) {
    LoadInst *Load = CreateLoad(Kind, From);
    Load->setMetadata(LLVMContext::MD_invariant_load, MDNode::get(getContext(), {}));
    return Load;
  }

  Value *global(StringRef Name, Type *Kind) {
    return invariant(Kind, M.getOrInsertGlobal(Name, Kind));
  }

  Value *index(Value *Address) {
    return CreateAnd(CreatePtrToInt(Address, getInt64Ty()),
                     global("__unionsan_mask", getInt64Ty()));
  }

  Value *stores(Value *Address) {
    return CreateGEP(getInt16Ty(), global("__unionsan_stores", getPtrTy()), index(Address));
  }
  Value *values(Value *Address) {
    return CreateGEP(getInt8Ty(), global("__unionsan_values", getPtrTy()), index(Address));
  }

  Value *hasPathOf(Value *Number, Value *Site) {
    Value *Paths = M.getOrInsertGlobal("__unionsan_paths", ArrayType::get(getInt16Ty(), 1 << 16));
    Value *Stored =
        get(getInt16Ty(), CreateGEP(getInt16Ty(), Paths, CreateZExt(Number, getInt64Ty())));
    Value *Own = CreateConstGEP1_64(getInt8Ty(), Site, offsetof(::Site, path_number));
    return CreateICmpEQ(Stored, invariant(getInt16Ty(), Own));
  }

  Value *portable(Value *Numbers) {
    static_assert(FIRST_NESTING_STORE == 0x8000, "the sign bit tells them apart");
    return CreateBinaryIntrinsic(Intrinsic::smax, Numbers,
                                 Constant::getNullValue(Numbers->getType()));
  }

  Value *slot(unsigned Index, uint64_t Offset) {
    auto *Slots = cast<GlobalVariable>(
        M.getOrInsertGlobal("__unionsan_slots", ArrayType::get(getInt8Ty(), SLOTS * sizeof(Slot))));
    Slots->setThreadLocalMode(GlobalValue::InitialExecTLSModel);
    return CreateConstGEP1_64(getInt8Ty(), CreateThreadLocalAddress(Slots),
                              Index * sizeof(Slot) + Offset);
  }

  Value *isFor(unsigned Index, Value *Callee) {
    return CreateICmpEQ(get(getPtrTy(), slot(Index, offsetof(Slot, callee))), Callee);
  }
};

} // namespace unionsan

#endif
