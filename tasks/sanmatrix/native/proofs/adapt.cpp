// Changes to both sides without which alive-tv refuses a pair, or misreads it.
#include "proofs.h"

namespace sanmatrix {
namespace {

void strip(Function &F, Names &Removed) {
  auto Without = [&](AttributeList List) {
    AttributeList Given = List;
    for (unsigned Index : Given.indexes())
      for (Attribute Each : Given.getAttributes(Index))
        if (Index != AttributeList::ReturnIndex && Index != AttributeList::FunctionIndex &&
            !Each.isStringAttribute()) {
          StringRef Name = Attribute::getNameFromAttrKind(Each.getKindAsEnum());
          if (!is_contained({"noalias", "sret", "writable", "dead_on_return", "nofree"}, Name))
            continue;
          Removed.insert(Name.str());
          List = List.removeAttributeAtIndex(F.getContext(), Index, Each.getKindAsEnum());
        }
    return List;
  };
  for (Function &Each : *F.getParent())
    if (!Each.isIntrinsic()) Each.setAttributes(Without(Each.getAttributes()));
  const std::pair<unsigned, const char *> Kinds[] = {{LLVMContext::MD_tbaa, "!tbaa"},
                                                     {LLVMContext::MD_tbaa_struct, "!tbaa"},
                                                     {LLVMContext::MD_alias_scope, "alias scopes"},
                                                     {LLVMContext::MD_noalias, "alias scopes"}};
  for (Instruction &I : make_early_inc_range(instructions(F))) {
    if (auto *Call = dyn_cast<CallBase>(&I)) Call->setAttributes(Without(Call->getAttributes()));
    for (auto [Kind, Name] : Kinds)
      if (I.hasMetadata(Kind)) {
        Removed.insert(Name);
        I.setMetadata(Kind, nullptr);
      }
    if (isa<NoAliasScopeDeclInst>(I)) I.eraseFromParent();
  }
}

} // namespace

void tidy(Function &F) {
  SmallVector<StringRef> Kinds, Known;
  F.getContext().getMDKindNames(Kinds);
  LLVMContext Fresh;
  Fresh.getMDKindNames(Known);
  auto IsOwn = [&](unsigned Kind, MDNode *) {
    return Kind >= Known.size() && !Kinds[Kind].starts_with("llvm.");
  };
  F.eraseMetadataIf(IsOwn);
  // alive-tv ignores it, so it only keeps sides that are the same from looking so.
  for (GlobalValue &Each : F.getParent()->global_values())
    Each.setUnnamedAddr(GlobalValue::UnnamedAddr::None);
  for (Argument &Each : F.args())
    if (!Each.hasName()) Each.setName("argument." + Twine(Each.getArgNo() + 1));
  for (Instruction &I : instructions(F)) {
    I.eraseMetadataIf(IsOwn);
    if (isa<LoadInst, CallBase>(I) && !I.hasName() && !I.getType()->isVoidTy()) I.setName("value");
  }
}

// alive-tv does not check it, and a large one can crash the solver.
void dropInitializes(Function &F) {
  for (Argument &Each : F.args()) Each.removeAttr(Attribute::Initializes);
}

// alive-tv reads a result's `range` only at the call. And it takes a function that promises to
// return, or to leave memory alone, for undefined if it calls one that does not say the same.
void passOnPromises(Function &Source, Function &Target) {
  MemoryEffects Promised = Source.getMemoryEffects();
  // A callee's arguments may be the function's own locals.
  MemoryEffects Allowed = Promised | MemoryEffects::argMemOnly();
  bool Returns = Source.willReturn();
  for (Function *Side : {&Source, &Target})
    for (Instruction &I : instructions(Side)) {
      auto *Call = dyn_cast<CallBase>(&I);
      if (!Call || isa<IntrinsicInst>(Call)) continue;
      if (Function *Callee = Call->getCalledFunction();
          Callee && Callee->hasRetAttribute(Attribute::Range) &&
          !Call->getAttributes().hasRetAttr(Attribute::Range))
        Call->addRetAttr(Callee->getRetAttribute(Attribute::Range));
      if (Returns && !Call->doesNotReturn()) Call->addFnAttr(Attribute::WillReturn);
      bool TakesPointers =
          any_of(Call->args(), [](Value *V) { return V->getType()->isPointerTy(); });
      if (Promised.onlyReadsMemory())
        Call->setMemoryEffects(Call->getMemoryEffects() & (TakesPointers ? Allowed : Promised));
    }
}

json::Array stripUntranslatable(Function &Source, Function &Target) {
  Names Removed;
  strip(Source, Removed);
  strip(Target, Removed);
  return json::Array(Removed);
}

// A source without them only allows less, so a proof from that holds for the real one too.
bool stripLifetimes(Function &F) {
  bool Had = false;
  for (Instruction &I : make_early_inc_range(instructions(F)))
    if (I.isLifetimeStartOrEnd()) I.eraseFromParent(), Had = true;
  return Had;
}

void overwriteForCallees(Function &F) {
  for (Instruction &I : instructions(F)) {
    auto *Call = dyn_cast<CallBase>(&I);
    Function *Callee = Call ? Call->getCalledFunction() : nullptr;
    for (unsigned At = 0; Call && At < Call->arg_size(); At++) {
      Attribute Said = Call->getAttributes().getParamAttr(At, Attribute::Initializes);
      if (Callee && !Said.isValid()) Said = Callee->getParamAttribute(At, Attribute::Initializes);
      if (!Said.isValid()) continue;
      IRBuilder<> B(Call);
      for (const ConstantRange &Each : Said.getInitializes())
        B.CreateMemSet(B.CreatePtrAdd(Call->getArgOperand(At), B.getInt(Each.getLower())),
                       B.getInt8(0), B.getInt(Each.getUpper() - Each.getLower()), Align(1));
      Call->removeParamAttr(At, Attribute::Initializes);
    }
  }
  for (Function &Each : *F.getParent()) dropInitializes(Each);
}

void copyAsIntegers(Function &F) {
  for (Instruction &I : make_early_inc_range(instructions(F)))
    if (isSmallCopy(I)) {
      auto &Copy = cast<MemTransferInst>(I);
      IRBuilder<> B(&I);
      Type *Whole = B.getIntNTy(8 * cast<ConstantInt>(Copy.getLength())->getZExtValue());
      B.CreateAlignedStore(
          B.CreateAlignedLoad(Whole, Copy.getSource(), Copy.getSourceAlign().valueOrOne()),
          Copy.getDest(), Copy.getDestAlign().valueOrOne());
      I.eraseFromParent();
    }
}

} // namespace sanmatrix
