// The order in which a module is instrumented.
#include "heaps.h"
#include "irsan.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/AttributeMask.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace sanmatrix {
namespace {

// The cell's flags give this to each function that clang makes of C or C++.
constexpr StringLiteral Observed = "sanmatrix-observed";

// A function that may report is not pure, and what follows one that should not return must stay.
void dropEffects(Function &F) {
  auto IsOurs = [](const Function *Callee) { return Callee && !Callee->isDeclaration(); };
  const auto Effects = {Attribute::Memory, Attribute::WillReturn, Attribute::Speculatable};
  if (!F.isIntrinsic()) F.removeFnAttr(Attribute::NoReturn);
  for (auto Kind : Effects)
    if (IsOurs(&F)) F.removeFnAttr(Kind);
  for (Instruction &I : instructions(F))
    if (auto *Call = dyn_cast<CallBase>(&I); Call && !isa<IntrinsicInst>(Call)) {
      Call->removeFnAttr(Attribute::NoReturn);
      for (auto Kind : Effects)
        if (IsOurs(Call->getCalledFunction())) Call->removeFnAttr(Kind);
    }
}

// The optimiser would act on a false promise, and the program would then break before its check.
void dropIrsanPromises(Function &F) {
  AttributeMask Promised;
  for (const char *Name :
       {"memory", "nofree", "nounwind", "speculatable", "readnone", "readonly", "writeonly",
        "noalias", "nocapture", "captures", "willreturn", "mustprogress"})
    if (auto Kind = Attribute::getAttrKindFromName(Name)) Promised.addAttribute(Kind);
  auto Without = [&](AttributeList List) {
    for (unsigned Index : List.indexes())
      List = List.removeAttributesAtIndex(F.getContext(), Index, Promised);
    return List;
  };
  if (F.isIntrinsic()) return;
  F.setAttributes(Without(F.getAttributes()));
  for (Instruction &I : instructions(F)) {
    auto *Call = dyn_cast<CallBase>(&I);
    if (Call && !isa<IntrinsicInst>(I) && !Call->isInlineAsm() && !Sites::isOurs(*Call))
      Call->setAttributes(Without(Call->getAttributes()));
    for (unsigned Kind : {LLVMContext::MD_tbaa, LLVMContext::MD_invariant_load,
                          LLVMContext::MD_alias_scope, LLVMContext::MD_noalias})
      I.setMetadata(Kind, nullptr);
    if (MDNode *Loop = I.getMetadata(LLVMContext::MD_loop))
      I.setMetadata(
          LLVMContext::MD_loop,
          makePostTransformationMetadata(F.getContext(), Loop, {"llvm.loop.mustprogress"}, {}));
  }
}

void checkWithIrsan(Sites &Table, Function &F, bool MayHavePadding) {
  unfoldFalseAddresses(F);
  Survey Before(F, MayHavePadding);
  // The optimiser would remove a store to a constant, which is to fault.
  for (Access &Each : Before.Accesses)
    if (auto *Store = dyn_cast<StoreInst>(Each.At); Store && ownsItsMemory(Each))
      Store->setVolatile(Store->isVolatile() || !isLocal(Each.Root));
  instrument(Table, F);
  // A coroutine leaves its frame, and its thread.
  if (F.isPresplitCoroutine()) return;
  // The runtime walks the stack to see whether a watch still holds.
  F.setUWTableKind(UWTableKind::Async);
  for (auto *Check : {checkValues, checkSignatures, checkFrame, checkAliasing, checkScopes,
                      checkEffects, observe, checkExtents, checkUnwinding})
    Check(Table, Before);
}

} // namespace

bool canInstrument(const Function &F) {
  return !F.isDeclaration() && !F.hasFnAttribute(Attribute::Naked) && F.getSubprogram() &&
         !F.hasFnAttribute(Attribute::DisableSanitizerInstrumentation);
}

bool isFromRustc(const Module &M) {
  NamedMDNode *Makers = M.getNamedMetadata("llvm.ident");
  return Makers && any_of(Makers->operands(), [](const MDNode *Maker) {
           return cast<MDString>(Maker->getOperand(0))->getString().starts_with("rustc");
         });
}

void addChecks(Module &M, const CheckOptions &Options) {
  Sites Table(M, Options);
  std::optional<Alignments> Claimed;
  if (Options.Irsan) Claimed.emplace(M);
  bool MayHavePadding = Options.Irsan && storesPadding(M);
  for (Function *F : SmallVector<Function *>(make_pointer_range(M))) {
    if (!canInstrument(*F) || hasChecks(*F)) continue;
    if (Options.Irsan)
      checkWithIrsan(Table, *F, MayHavePadding);
    else
      instrument(Table, *F);
  }
  if (Claimed) Claimed->makeExact();
  if (Options.Irsan) checkMain(Table, M);
  SmallVector<Function *> Own(make_pointer_range(M));
  for (Function *F : Own) {
    if (Options.Irsan && canInstrument(*F)) registerSignature(Table, *F);
    F->removeFnAttr(Observed);
  }
  for (Function *F : Own) {
    dropPromises(*F);
    dropEffects(*F);
    if (Options.Irsan) dropIrsanPromises(*F);
  }
  Table.finish();
}

void observeModule(Module &M) {
  CheckOptions Options;
  Options.Observed = true;
  bool ByRustc = description().Irsan && isFromRustc(M) &&
                 sys::path::stem(sys::fs::getMainExecutable("", nullptr)) == "rustc";
  Sites Table(M, Options);
  for (Function *F : SmallVector<Function *>(make_pointer_range(M))) {
    if (!F->hasFnAttribute(Observed) && !ByRustc) continue;
    F->removeFnAttr(Observed);
    if (!canInstrument(*F) || F->isPresplitCoroutine()) continue;
    Survey Before(*F);
    checkSignatures(Table, Before);
    observe(Table, Before);
    registerSignature(Table, *F);
  }
  // The runtime names the C library's functions there, which clang knows from their headers.
  if (auto *List = M.getNamedGlobal("__irsan_described"); List && List->hasInitializer()) {
    for (Value *Each : List->getInitializer()->operand_values())
      if (auto *F = dyn_cast<Function>(Each); F && F->isDeclaration()) {
        F->setLinkage(GlobalValue::ExternalWeakLinkage);
        registerSignature(Table, *F);
      }
  }
  Table.finish();
}

} // namespace sanmatrix
