// A heap's own functions may touch its dead objects and its redzones. They lose ASan's checks, and
// get ones that pass over our poison and report all else.
#include "heaps.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/Support/GlobPattern.h"
#include "llvm/Support/Path.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"

namespace sanmatrix {
namespace {

// A glob names a file by any end of its path, since a build may compile it from any folder.
bool namesFile(const GlobPattern &Glob, StringRef Folder, StringRef File) {
  SmallString<256> Path(sys::path::is_absolute(File) ? "" : Folder);
  sys::path::append(Path, File);
  sys::path::remove_dots(Path, true);
  for (StringRef End = Path; !End.empty(); End = End.split('/').second)
    if (Glob.match(End) && sys::path::has_extension(End)) return true;
  return false;
}

bool names(const GlobPattern &Glob, bool OfFiles, const Function &F) {
  if (!OfFiles) {
    std::string Whole = sourceName(F);
    for (StringRef End = Whole; !End.empty(); End = End.split("::").second)
      if (Glob.match(End)) return true;
    return Glob.match(F.getName());
  }
  const DISubprogram *Scope = F.getSubprogram();
  if (Scope && namesFile(Glob, Scope->getDirectory(), Scope->getFilename())) return true;
  return !Scope && namesFile(Glob, "", F.getParent()->getSourceFileName());
}

// A helper that nothing else can reach is the heap's too.
void addHelpers(Module &M, Insiders &Found) {
  for (bool Grew = true; std::exchange(Grew, false);)
    for (Function &F : M) {
      if (F.isDeclaration() || !F.hasLocalLinkage() || Found.count(&F) || F.hasAddressTaken())
        continue;
      bool Collects = false, Outside = false, Called = false;
      for (User *Each : F.users()) {
        auto *Call = dyn_cast<CallBase>(Each);
        if (!Call || Call->getFunction() == &F) continue;
        Called = true;
        Outside |= !Found.count(Call->getFunction());
        Collects |= Found.lookup(Call->getFunction());
      }
      if (Called && !Outside) Grew = Found.insert({&F, Collects}).second;
    }
}

void checkAccess(Instruction &I, Value *Pointer, Value *Size, bool Writes, bool Collects) {
  if (Pointer->getType()->getPointerAddressSpace() || isa<AllocaInst>(getUnderlyingObject(Pointer)))
    return;
  Module &M = *I.getModule();
  IRBuilder<> B(&I);
  Type *Word = B.getInt64Ty();
  MDNode *Seldom = MDBuilder(I.getContext()).createUnlikelyBranchWeights();
  Value *Address = B.CreatePtrToInt(Pointer, Word);
  Size = B.CreateZExtOrTrunc(Size, Word);
  if (auto *Known = dyn_cast<ConstantInt>(Size); Known && Known->getZExtValue() <= 8) {
    Value *Offset = B.CreateLoad(Word, M.getOrInsertGlobal("__sanmatrix_heap_shadow", Word));
    Value *Shadow = B.CreateIntToPtr(B.CreateAdd(B.CreateLShr(Address, 3), Offset), B.getPtrTy());
    Value *Marked = B.CreateIsNotNull(B.CreateLoad(B.getInt8Ty(), Shadow));
    B.SetInsertPoint(SplitBlockAndInsertIfThen(Marked, I.getIterator(), false, Seldom));
  }
  Value *Wrong = callRuntime(B, "is_wrong", B.getInt32Ty(), {Address, Size, B.getInt32(Collects)});
  B.SetInsertPoint(
      SplitBlockAndInsertIfThen(B.CreateIsNotNull(Wrong), B.GetInsertPoint(), false, Seldom));
  StringRef Report = Writes ? "__asan_report_store_n" : "__asan_report_load_n";
  B.CreateCall(M.getOrInsertFunction(Report, B.getVoidTy(), Word, Word), {Address, Size});
}

// Returns whether it is memcpy or one of its kin, whose interceptor would see our poison.
bool replaceBulk(CallBase &Call, bool Checked, bool Collects) {
  StringRef Name = Call.getCalledFunction() ? Call.getCalledFunction()->getName() : "";
  bool IsPlain = isa<CallInst>(Call) && Call.arg_size() == 3 && Call.getCalledFunction() &&
                 Call.getCalledFunction()->isDeclaration();
  bool Fills = isa<MemSetInst>(Call) || (IsPlain && Name == "memset");
  if (!Fills && !isa<MemTransferInst>(Call) &&
      !(IsPlain && (Name == "memcpy" || Name == "memmove")))
    return false;
  Value *To = Call.getArgOperand(0), *From = Call.getArgOperand(1), *Size = Call.getArgOperand(2);
  if (To->getType()->getPointerAddressSpace() || (!Fills && From->getType() != To->getType()))
    return true;
  if (Checked && !Fills) checkAccess(Call, From, Size, false, Collects);
  if (Checked) checkAccess(Call, To, Size, true, Collects);
  IRBuilder<> B(&Call);
  callRuntime(B, Fills ? "fill" : "move", B.getVoidTy(),
              {To, Fills ? B.CreateZExtOrTrunc(From, B.getInt32Ty()) : From,
               B.CreateZExtOrTrunc(Size, B.getInt64Ty())});
  if (!Call.use_empty()) Call.replaceAllUsesWith(To);
  Call.eraseFromParent();
  return true;
}

} // namespace

void addInsiders(Module &M, Roles &Table, Insiders &Found) {
  for (const Heap &Of : describedHeaps())
    for (const Role &R : Of.Roles) {
      if (R.Kind != INSIDE) continue;
      auto Glob = expectedToOptional(GlobPattern::create(R.Function));
      bool OfFiles = StringRef(R.Function).find_first_of("./") != StringRef::npos, Named = false;
      for (Function &F : M)
        if (Glob && !F.isDeclaration() && (F.getName() == R.Function || names(*Glob, OfFiles, F)))
          Found[&F] |= Of.has(COLLECT) || Of.has(ALIVE), Named = true;
      if (Named) Table.add(Of, R);
    }
  addHelpers(M, Found);
}

void letInside(Function &F, bool Collects) {
  bool Checked = F.hasFnAttribute(Attribute::SanitizeAddress);
  // LLVM inlines only between functions that agree in this attribute, unless it is made to.
  F.removeFnAttr(Attribute::SanitizeAddress);
  F.removeFnAttr(Attribute::AlwaysInline);
  for (User *Each : F.users())
    if (auto *Call = dyn_cast<CallBase>(Each)) Call->removeFnAttr(Attribute::AlwaysInline);
  // The optimiser would make a memset of a loop.
  F.addFnAttr("no-builtins");
  F.removeFnAttr(Attribute::Memory);
  for (Instruction *I : SmallVector<Instruction *, 0>(make_pointer_range(instructions(F)))) {
    auto *Call = dyn_cast<CallBase>(I);
    if (Call && replaceBulk(*Call, Checked, Collects)) continue;
    Value *Pointer = getLoadStorePointerOperand(I);
    if (!Checked || !Pointer || I->hasMetadata(LLVMContext::MD_nosanitize)) continue;
    uint64_t Size = F.getDataLayout().getTypeStoreSize(getLoadStoreType(I)).getKnownMinValue();
    checkAccess(*I, Pointer, ConstantInt::get(Type::getInt64Ty(F.getContext()), Size),
                isa<StoreInst>(I), Collects);
  }
}

} // namespace sanmatrix
