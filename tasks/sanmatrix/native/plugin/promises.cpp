// nonnull, align, range and dereferenceable, as attributes and as metadata.
#include "sites.h"
#include "llvm/IR/AttributeMask.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

namespace sanmatrix {
namespace {

constexpr Rule NULL_ARGUMENT{"invalid-null-argument", "nonnull-attribute"};
constexpr Rule NULL_RESULT{"invalid-null-return", "returns-nonnull-attribute"};

// There `align` is a part of the calling convention.
bool isCopied(AttributeSet Given) {
  return Given.hasAttribute(Attribute::ByVal) || Given.hasAttribute(Attribute::ByRef) ||
         Given.hasAttribute(Attribute::InAlloca) || Given.hasAttribute(Attribute::Preallocated);
}

bool nullIsValid(const Function *F, const Type *T) {
  return NullPointerIsDefined(F, T->isPtrOrPtrVectorTy() ? T->getPointerAddressSpace() : 0);
}

// What a call and its callee say together. A function that is defined here checks what it binds.
Promises ofCall(const CallBase &Call, unsigned Index, const Type *T) {
  auto At = [&](const AttributeList &List) { return List.getAttributes(Index); };
  bool NullIsValid = nullIsValid(Call.getFunction(), T);
  AttrBuilder Both(Call.getContext(), At(Call.getAttributes()));
  if (const Function *Callee = Call.getCalledFunction()) {
    AttributeSet Own = At(Callee->getAttributes());
    NullIsValid |= nullIsValid(Callee, T);
    bool ChecksItself = !Callee->isDeclaration() && Promises(Own, NullIsValid).Binding;
    if (!ChecksItself) Both.merge(AttrBuilder(Call.getContext(), Own));
    for (Attribute Each : ChecksItself ? Own : AttributeSet())
      if (!Each.isStringAttribute() && Both.getAttribute(Each.getKindAsEnum()) == Each)
        Both.removeAttribute(Each.getKindAsEnum());
    if (ChecksItself) Both.addAttribute(Attribute::NoUndef);
  }
  return {AttributeSet::get(Call.getContext(), Both), NullIsValid};
}

AttributeList without(LLVMContext &Context, AttributeList List, bool KeepAlignment) {
  AttributeMask Promised;
  for (auto Kind : {Attribute::NonNull, Attribute::Dereferenceable, Attribute::Range,
                    Attribute::DereferenceableOrNull, Attribute::NoFPClass})
    Promised.addAttribute(Kind);
  for (unsigned Index : List.indexes()) {
    if (Index == AttributeList::FunctionIndex) continue;
    if (!KeepAlignment && !isCopied(List.getAttributes(Index)))
      List = List.removeAttributeAtIndex(Context, Index, Attribute::Alignment);
    List = List.removeAttributesAtIndex(Context, Index, Promised);
  }
  return List;
}

Hazard outside(Builder &B, Value *V, ArrayRef<ConstantRange> Ranges, StringRef What) {
  Type *T = V->getType();
  Value *Outside = ConstantInt::getTrue(T->getWithNewBitWidth(1));
  std::string Message = What.str() + " is %d, outside its range";
  for (const ConstantRange &Range : Ranges) {
    Value *Offset = B.CreateSub(V, ConstantInt::get(T, Range.getLower()));
    Value *Size = ConstantInt::get(T, Range.getUpper() - Range.getLower());
    Outside = B.CreateAnd(B.CreateICmpUGE(Offset, Size), Outside);
    raw_string_ostream(Message) << " " << Range;
  }
  return {{"value-out-of-range", "undefined"}, Outside, Message, {V}};
}

} // namespace

Promises::Promises(AttributeSet Given, bool NullIsValid) {
  Binding = Given.hasAttribute(Attribute::NoUndef) || Given.getDereferenceableBytes();
  NonNull =
      Given.hasAttribute(Attribute::NonNull) || (Given.getDereferenceableBytes() && !NullIsValid);
  Excluded = Given.getNoFPClass();
  Alignment = isCopied(Given) ? 1 : Given.getAlignment().valueOrOne().value();
  if (Given.hasAttribute(Attribute::Range))
    Ranges.push_back(Given.getAttribute(Attribute::Range).getRange());
}

Promises::Promises(const Instruction &I) {
  const auto *Call = dyn_cast<CallBase>(&I);
  if (!(Call ? !Call->isMustTailCall() && !isa<CallBrInst>(Call) : isa<LoadInst>(I))) return;
  if (Call) *this = ofCall(*Call, AttributeList::ReturnIndex, I.getType());
  auto Number = [&](unsigned Kind) {
    MDNode *Node = I.getMetadata(Kind);
    return Node ? mdconst::extract<ConstantInt>(Node->getOperand(0))->getZExtValue() : 0;
  };
  bool Dereferenceable = Number(LLVMContext::MD_dereferenceable);
  Binding |= Dereferenceable || I.hasMetadata(LLVMContext::MD_noundef);
  NonNull |= (Dereferenceable && !nullIsValid(I.getFunction(), I.getType())) ||
             I.hasMetadata(LLVMContext::MD_nonnull);
  Alignment = std::max(Alignment, Number(LLVMContext::MD_align));
  if (MDNode *Node = I.getMetadata(LLVMContext::MD_range)) {
    Ranges.clear();
    for (unsigned At = 0; At < Node->getNumOperands(); At += 2)
      Ranges.emplace_back(mdconst::extract<ConstantInt>(Node->getOperand(At))->getValue(),
                          mdconst::extract<ConstantInt>(Node->getOperand(At + 1))->getValue());
  }
}

Hazard misaligned(Builder &B, Value *Address, uint64_t Alignment, const Twine &What) {
  if (!isFlat(*B.GetInsertBlock()->getModule(), Address->getType()))
    return {MISALIGNED, B.getFalse(), ""};
  // A collector's pointers may not be made numbers as they are.
  Address = B.CreateAddrSpaceCast(Address, Address->getType()->getWithNewType(B.getPtrTy()));
  Value *Number = B.CreatePtrToInt(Address, Address->getType()->getWithNewType(B.getInt64Ty()));
  return {MISALIGNED,
          B.CreateIsNotNull(B.CreateAnd(Number, Alignment - 1)),
          (What + " misaligned address %x, which requires " + Twine(Alignment) + " byte alignment")
              .str(),
          {Address}};
}

Hazards Promises::brokenBy(Builder &B, Value *V, StringRef What, Rule IfNull) const {
  Hazards Found;
  Type *T = V->getType();
  if (T->isScalableTy() || isa<UndefValue>(V) || V->isSwiftError()) return Found;
  if (T->isPtrOrPtrVectorTy()) {
    if (NonNull && !isa<AllocaInst>(V))
      Found.push_back(
          {IfNull, B.CreateIsNull(V), What.str() + " is null, but is declared never to be"});
    if (Alignment > 1) Found.push_back(misaligned(B, V, Alignment, What + " is the"));
  }
  if (!Ranges.empty() && T->isIntOrIntVectorTy()) Found.push_back(outside(B, V, Ranges, What));
  if (Excluded && T->isFPOrFPVectorTy())
    Found.push_back({{"value-out-of-range", "undefined"},
                     B.createIsFPClass(V, Excluded),
                     What.str() + " is %f, which its nofpclass rules out",
                     {V}});
  for (Hazard &Each : Found)
    if (!Binding) Each.If = B.CreateFreeze(Each.If);
  return Found;
}

Hazards brokenResult(Builder &B, Instruction &I, const Promises &Promised) {
  if (isa<LoadInst>(I))
    return Promised.brokenBy(B, &I, "the loaded value", {"invalid-null-load", "null"});
  return Promised.brokenBy(B, &I, "the result", NULL_RESULT);
}

void checkArguments(Sites &Table, Builder &B, CallBase &Call) {
  auto *Block = dyn_cast<MemIntrinsic>(&Call);
  for (unsigned At = 0; At < Call.arg_size(); At++) {
    Promises Promised =
        ofCall(Call, AttributeList::FirstArgIndex + At, Call.getArgOperand(At)->getType());
    // Without `noundef` the callee only gets poison, which it need not use.
    if (!Promised.Binding && !Block && !Table.isStrict()) continue;
    std::string What = "argument " + std::to_string(At + 1);
    for (Hazard &Each : Promised.brokenBy(B, Call.getArgOperand(At), What, NULL_ARGUMENT)) {
      // An empty copy does not use it.
      if (Block && !Promised.Binding)
        Each.If = B.CreateAnd(B.CreateIsNotNull(Block->getLength()), Each.If);
      Table.report(B, Each);
    }
  }
}

Promises promisedOf(const Argument &Parameter) {
  const Function *F = Parameter.getParent();
  return {F->getAttributes().getParamAttrs(Parameter.getArgNo()),
          nullIsValid(F, Parameter.getType())};
}

Hazards brokenParameter(Builder &B, Argument &Parameter) {
  std::string What = "argument " + std::to_string(Parameter.getArgNo() + 1);
  return promisedOf(Parameter).brokenBy(B, &Parameter, What, NULL_ARGUMENT);
}

void checkResults(Sites &Table, Builder &B, Function &F) {
  Promises Promised(F.getAttributes().getRetAttrs(), nullIsValid(&F, F.getReturnType()));
  if (!Promised.Binding && !Table.isStrict()) return;
  Table.about(F);
  SmallVector<ReturnInst *> Returns;
  for (BasicBlock &Block : F)
    if (auto *Return = dyn_cast<ReturnInst>(Block.getTerminator()))
      if (Return->getReturnValue() && !Block.getTerminatingMustTailCall())
        Returns.push_back(Return);
  for (ReturnInst *Return : Returns) {
    B.SetInsertPoint(Return);
    for (Hazard &Broken : Promised.brokenBy(B, Return->getReturnValue(), "the result", NULL_RESULT))
      Table.report(B, Broken);
  }
}

// The optimiser would take each promise for true, and remove its check.
void dropPromises(Function &F) {
  if (F.isIntrinsic()) return;
  F.setAttributes(without(F.getContext(), F.getAttributes(), false));
  for (Instruction &I : instructions(F)) {
    if (auto *Call = dyn_cast<CallBase>(&I))
      Call->setAttributes(without(F.getContext(), Call->getAttributes(), isa<IntrinsicInst>(Call)));
    for (unsigned Kind : {LLVMContext::MD_range, LLVMContext::MD_nonnull, LLVMContext::MD_align,
                          LLVMContext::MD_dereferenceable, LLVMContext::MD_dereferenceable_or_null})
      I.setMetadata(Kind, nullptr);
  }
}

} // namespace sanmatrix
