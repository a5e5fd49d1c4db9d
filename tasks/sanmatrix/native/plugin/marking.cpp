// Gets IR ready for the sanitizers' own passes. clang adds no checks to a function in IR unless
// that has the sanitizer's attribute, and those passes leave out some accesses.
#include "sites.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/TargetParser/Triple.h"

namespace sanmatrix {
namespace {

// For an access of no bytes, ASan checks the byte before it, and then crashes in its report.
void spareEmptyAccesses(Function &F) {
  for (Instruction &I : instructions(F))
    if (isa<LoadInst, StoreInst>(I) &&
        F.getDataLayout().getTypeStoreSize(getLoadStoreType(&I)).isZero())
      I.setNoSanitizeMetadata();
}

// If some functions have the attribute, the producer chose, and we would override its no_sanitize.
bool producerChose(Module &M, Attribute::AttrKind Kind) {
  return Kind &&
         any_of(M, [&](Function &F) { return !F.isDeclaration() && F.hasFnAttribute(Kind); });
}

// The bytes of the target's `va_list`.
uint64_t sizeOfAList(const Function &F) {
  Triple Target(F.getParent()->getTargetTriple());
  bool IsAPointer = Target.isOSWindows() || F.getCallingConv() == CallingConv::Win64;
  if (!IsAPointer && Target.getArch() == Triple::x86_64) return 24;
  if (!IsAPointer && Target.isAArch64() && !Target.isOSDarwin()) return 32;
  return F.getDataLayout().getPointerSize();
}

// The back end fills a list, which is after ASan's pass.
void exposeList(Builder &B, IntrinsicInst &Call) {
  Value *List = Call.getArgOperand(0);
  uint64_t Size = sizeOfAList(*Call.getFunction());
  if (isa<VAStartInst>(Call)) B.CreateMemSet(List, B.getInt8(0), Size, Align(1), true);
  if (isa<VACopyInst>(Call))
    B.CreateMemMove(List, Align(1), Call.getArgOperand(1), Align(1), Size, true);
}

} // namespace

bool isFlat(const Module &M, const Type *T) {
  unsigned Space = T->getPointerAddressSpace();
  if (!Space) return true;
  // From 256 on, x86 counts from the base of a segment, and both have pointers of 32 bits.
  Triple::ArchType Machine = Triple(M.getTargetTriple()).getArch();
  return (Machine == Triple::x86_64 || Machine == Triple::aarch64) && Space < 256 &&
         M.getDataLayout().getPointerSize(Space) == M.getDataLayout().getPointerSize();
}

bool hasChecks(const Function &F) {
  return any_of(instructions(F), [](const Instruction &I) {
    const auto *Call = dyn_cast<CallBase>(&I);
    return Call && Call->getCalledOperand()->getName().starts_with("__ubsan_handle_");
  });
}

void overrideOptOuts(Module &M, StringRef Name) {
  if (producerChose(M, Attribute::getAttrKindFromName(Name))) return;
  for (Function &F : M)
    if (!hasChecks(F))
      for (Instruction &I : instructions(F)) I.setMetadata(LLVMContext::MD_nosanitize, nullptr);
}

void exposeAccesses(Module &M, StringRef Name) {
  Attribute::AttrKind Kind = Attribute::getAttrKindFromName(Name);
  for (Function &F : M) {
    if (!Kind || !F.hasFnAttribute(Kind)) continue;
    for (Instruction &I : instructions(F)) {
      Builder B(&I);
      if (isa<VAStartInst, VACopyInst>(I) && Kind == Attribute::SanitizeAddress)
        exposeList(B, cast<IntrinsicInst>(I));
      // ASan leaves out a local that could be a register, and so the end of its life. An optimiser
      // drops this idle use again.
      if (auto *End = dyn_cast<IntrinsicInst>(&I); End && Kind == Attribute::SanitizeAddress &&
                                                   End->getIntrinsicID() == Intrinsic::lifetime_end)
        B.CreatePtrToInt(End->getArgOperand(End->arg_size() - 1), B.getInt64Ty());
      if (!isa<LoadInst, StoreInst, AtomicRMWInst, AtomicCmpXchgInst>(I)) continue;
      Use &Address = I.getOperandUse(isa<StoreInst>(I));
      if (isFlat(M, Address->getType())) Address = flattened(B, Address);
    }
  }
}

json::Object mark(Module &M, StringRef Name) {
  Attribute::AttrKind Kind = Attribute::getAttrKindFromName(Name);
  auto Defined = make_filter_range(M, [](Function &F) { return !F.isDeclaration(); });
  bool Chose = producerChose(M, Kind);
  json::Array Unmarked, SwitchedOff, Optnone;
  for (Function &F : Defined) {
    std::string Own = textOf(F.getName());
    spareEmptyAccesses(F);
    if (Kind && !Chose) F.addFnAttr(Kind);
    if (Kind && !F.hasFnAttribute(Kind) && !F.getName().contains("san.module_"))
      Unmarked.push_back(Own);
    if (F.hasFnAttribute(Attribute::DisableSanitizerInstrumentation)) SwitchedOff.push_back(Own);
    if (F.hasOptNone()) Optnone.push_back(Own);
  }
  return json::Object{{"unmarked", std::move(Unmarked)},
                      {"switched_off", std::move(SwitchedOff)},
                      {"optnone", std::move(Optnone)}};
}

} // namespace sanmatrix
