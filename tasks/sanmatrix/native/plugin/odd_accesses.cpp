// Shows each sanitizer the kinds of access that its own pass leaves out. It runs just before that.
#include "passes.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

namespace sanmatrix {
namespace {

// TSan checks only 1, 2, 4, 8 and 16 bytes.
void exposeSize(Instruction &I) {
  constexpr uint64_t Widest = 16;
  Value *Address = getLoadStorePointerOperand(&I);
  if (!Address || Address->getType()->getPointerAddressSpace() || I.isAtomic()) return;
  uint64_t Size = I.getDataLayout().getTypeStoreSize(getLoadStoreType(&I)).getKnownMinValue();
  if (!Size || (Size <= Widest && isPowerOf2_64(Size))) return;
  IRBuilder<> B(&I);
  callOnRange(B, isa<LoadInst>(I) ? "__tsan_read_range" : "__tsan_write_range", Address,
              B.getInt64(Size));
}

// MSan takes whatever an atomic operation reads for initialised, such as a count of references.
void exposeCount(Instruction &I) {
  auto *Change = dyn_cast<AtomicRMWInst>(&I);
  if (!Change || Change->getPointerAddressSpace() || Change->use_empty() ||
      !is_contained({AtomicRMWInst::Add, AtomicRMWInst::Sub}, Change->getOperation()))
    return;
  IRBuilder<> B(&I);
  callOnRange(B, "__msan_check_mem_is_initialized", Change->getPointerOperand(),
              B.getInt64(I.getDataLayout().getTypeStoreSize(I.getType())));
}

// ASan knows only LLVM's own masked accesses. In those of AVX, the sign of a lane switches it on.
void exposeLanes(Instruction &I) {
  auto *Call = dyn_cast<IntrinsicInst>(&I);
  if (!Call || !isLaneAccess(*Call->getCalledFunction())) return;
  bool Gathers = Call->getCalledFunction()->getName().contains("gather");
  bool Stores = Call->getType()->isVoidTy();
  IRBuilder<> B(&I);
  Value *Base = Call->getArgOperand(Gathers), *Mask = Call->getArgOperand(Gathers ? 3 : 1);
  auto *Shape = VectorType::getInteger(cast<VectorType>(Mask->getType()));
  auto LanesOf = [](Value *V) { return cast<FixedVectorType>(V->getType())->getNumElements(); };
  unsigned Lanes = std::min(LanesOf(Mask), LanesOf(Gathers ? Call->getArgOperand(2) : Mask));
  uint64_t Bytes = Shape->getScalarSizeInBits() / 8;
  Mask = B.CreateBitCast(Mask, Shape);
  for (unsigned Lane = 0; Lane < Lanes; Lane++) {
    Value *Offset = B.getInt64(Lane * Bytes);
    if (Gathers)
      Offset = B.CreateMul(
          B.CreateSExt(B.CreateExtractElement(Call->getArgOperand(2), Lane), B.getInt64Ty()),
          B.CreateZExt(Call->getArgOperand(4), B.getInt64Ty()));
    Value *IsOn = B.CreateIsNeg(B.CreateExtractElement(Mask, Lane));
    callOnRange(B, Stores ? "__asan_storeN" : "__asan_loadN",
                B.CreateGEP(B.getInt8Ty(), Base, Offset),
                B.CreateSelect(IsOn, B.getInt64(Bytes), B.getInt64(0)));
  }
}

// The unaligned load of SSE3 and AVX.
void exposeUnalignedLoad(Instruction &I) {
  auto *Call = dyn_cast<IntrinsicInst>(&I);
  if (!Call || !Call->getCalledFunction()->getName().contains(".ldu.dq")) return;
  IRBuilder<> B(&I);
  callOnRange(B, "__asan_loadN", Call->getArgOperand(0),
              B.getInt64(I.getDataLayout().getTypeStoreSize(I.getType())));
}

// Each tool's pass leaves its flag.
void exposeTo(Module &M, Attribute::AttrKind Tool, StringRef Flag, void (*Expose)(Instruction &)) {
  for (Function &F : M)
    if (F.hasFnAttribute(Tool) && !M.getModuleFlag(Flag) &&
        !F.hasFnAttribute(Attribute::DisableSanitizerInstrumentation))
      for (Instruction &I : instructions(F))
        if (!I.hasMetadata(LLVMContext::MD_nosanitize)) Expose(I);
}

} // namespace

void callOnRange(IRBuilderBase &B, StringRef Name, Value *Start, Value *Size) {
  Module &M = *B.GetInsertBlock()->getModule();
  B.CreateCall(M.getOrInsertFunction(Name, B.getVoidTy(), B.getInt64Ty(), B.getInt64Ty()),
               {B.CreatePtrToInt(Start, B.getInt64Ty()), Size});
}

bool isLaneAccess(const Function &F) {
  StringRef Name = F.getName();
  return (Name.consume_front("llvm.x86.avx.") || Name.consume_front("llvm.x86.avx2.")) &&
         (Name.starts_with("mask") || Name.starts_with("gather."));
}

void exposeOddAccesses(Module &M) {
  exposeTo(M, Attribute::SanitizeThread, "nosanitize_thread", exposeSize);
  exposeTo(M, Attribute::SanitizeMemory, "nosanitize_memory", exposeCount);
  exposeTo(M, Attribute::SanitizeAddress, "nosanitize_address", exposeLanes);
  exposeTo(M, Attribute::SanitizeAddress, "nosanitize_address", exposeUnalignedLoad);
}

} // namespace sanmatrix
