// Lists all that a module holds which may be a promise. judge/code.py accounts for each.
#include "irsan.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include <set>

namespace sanmatrix {
namespace {

using Names = std::set<std::string>;

// Where only a part of what an attribute can say is checked, the rest gets a name of its own.
std::string constructOf(Attribute Each, unsigned Index) {
  if (Each.hasAttribute(Attribute::StackAlignment) && Index != AttributeList::FunctionIndex)
    return "alignstack on a value";
#if LLVM_VERSION_MAJOR >= 21
  if (Each.hasAttribute(Attribute::Captures))
    for (CaptureComponents Parts :
         {Each.getCaptureInfo().getOtherComponents(), Each.getCaptureInfo().getRetComponents()})
      if (!capturesNothing(Parts) && Parts != CaptureComponents::AddressIsNull &&
          !capturesAll(Parts))
        return Each.getAsString();
#endif
  return Attribute::getNameFromAttrKind(Each.getKindAsEnum()).str();
}

// An attribute that is a string is an option of the code generator, or the front end's own.
void addAttributes(AttributeList List, Names &Found) {
  for (unsigned Index : List.indexes())
    for (Attribute Each : List.getAttributes(Index))
      if (!Each.isStringAttribute()) Found.insert(constructOf(Each, Index));
}

// A type's tag may also say that its memory never changes.
bool isImmutable(const MDNode *Tag) {
  auto *Flag =
      Tag->getNumOperands() == 4 ? mdconst::dyn_extract<ConstantInt>(Tag->getOperand(3)) : nullptr;
  return Flag && Flag->isOne();
}

std::string constructOf(const Instruction &I, unsigned Kind, StringRef Name) {
  bool Scoped = Kind == LLVMContext::MD_alias_scope || Kind == LLVMContext::MD_noalias;
  bool Typed = Kind == LLVMContext::MD_tbaa, IsCall = isa<CallBase>(I);
  if (Typed && isImmutable(I.getMetadata(Kind))) return "!tbaa of constant memory";
  if ((Typed && !hasCheckedType(I)) || (Scoped && IsCall && !isa<MemTransferInst, MemSetInst>(I)) ||
      (Kind == LLVMContext::MD_invariant_load && IsCall))
    return ("!" + Name + (IsCall ? " on a call" : " on an atomic access")).str();
  return "!" + Name.str();
}

// Constants have flags too. irsan follows those of an address that an instruction has.
void addConstants(const User &Holder, const DataLayout &Layout,
                  DenseSet<std::pair<const Value *, unsigned>> &Seen, bool Followed, Names &Found) {
  for (const Value *Each : Holder.operand_values()) {
    if (!isa<ConstantExpr, ConstantAggregate>(Each) || !Seen.insert({Each, Followed}).second)
      continue;
    const auto *Step = dyn_cast<GEPOperator>(Each);
    const auto *Sum = dyn_cast<OverflowingBinaryOperator>(Each);
    if (Step && Step->getInRange()) Found.insert("inrange");
    if (Step && Step->hasNoUnsignedSignedWrap() && !Step->isInBounds()) Found.insert("nusw");
    if (Sum && Sum->getNoWrapKind()) Found.insert("nsw or nuw in a constant");
    if (!Followed && isFalseAddress(cast<Constant>(Each), Layout))
      Found.insert("an address in data that is outside its object");
    addConstants(*cast<User>(Each), Layout, Seen, Followed && isa<ConstantExpr>(Each), Found);
  }
}

// Each of an instruction's flags is known only to its printer.
void addFlags(const Instruction &I, Names &Found) {
  if (!I.getRawSubclassOptionalData() && !isa<GetElementPtrInst>(I)) return;
  Instruction *Copy = I.clone();
  for (Use &Operand : Copy->operands())
    if (Operand->getType()->isSized()) Operand = PoisonValue::get(Operand->getType());
  Copy->dropUnknownNonDebugMetadata();
  Copy->setDebugLoc({});
  std::string Text;
  raw_string_ostream(Text) << *Copy;
  Copy->deleteValue();
  std::string Opcode = std::string(I.getOpcodeName()) + " ";
  SmallVector<StringRef> Words;
  StringRef(Text).split(Opcode).second.split(Words, ' ');
  for (StringRef Word : Words) {
    bool IsType = is_contained({"ptr", "half", "bfloat", "float", "double", "void"}, Word);
    if (IsType || !all_of(Word, [](char C) { return C >= 'a' && C <= 'z'; })) break;
    if (auto *Compare = dyn_cast<CmpInst>(&I))
      if (Word == CmpInst::getPredicateName(Compare->getPredicate())) break;
    Found.insert(Word.str());
  }
}

bool isUnguarded(const Value *Base) {
  const auto *Global = dyn_cast<GlobalVariable>(Base->stripInBoundsOffsets());
  return Global && !Global->isConstant() && isPassedOver(*Global) && !canHaveARedzone(*Global);
}

// The accesses that the sanitizers' own passes leave without a check. Each tool's row has its own.
void addUnseen(const Instruction &I, Names &Found) {
  if (const auto *Step = dyn_cast<GetElementPtrInst>(&I))
    if (!Step->hasAllConstantIndices() && isUnguarded(Step->getPointerOperand()))
      Found.insert("unseen:global");
  // Whoever gets the address of a `common` array may index it.
  if (isa<CallBase, StoreInst>(I))
    for (const Value *Each : drop_end(I.operand_values()))
      if (const auto *Global = dyn_cast<GlobalVariable>(Each->stripInBoundsOffsets()))
        if (Global->hasCommonLinkage() && Global->getValueType()->isAggregateType())
          Found.insert("unseen:global");
  if (isa<IntrinsicInst>(I) && I.mayReadOrWriteMemory() && !isa<MemIntrinsic>(I))
    for (const Value *Each : cast<CallBase>(I).args())
      if (Each->getType()->isPtrOrPtrVectorTy() && Each->getType()->getPointerAddressSpace())
        Found.insert("unseen:addrspace");
  if (!isa<LoadInst, StoreInst, AtomicRMWInst, AtomicCmpXchgInst>(I)) return;
  const Value *Address = I.getOperand(isa<StoreInst>(I));
  if (!isFlat(*I.getModule(), Address->getType())) Found.insert("unseen:addrspace");
  if (I.hasMetadata(LLVMContext::MD_nosanitize)) Found.insert("unseen:nosanitize");
}

} // namespace

json::Array constructsOf(Module &M) {
  Names Found;
  // A kind that a new context does not know is the front end's own, which LLVM passes over.
  SmallVector<StringRef> Kinds;
  LLVMContext Plain;
  Plain.getMDKindNames(Kinds);
  std::set<std::pair<unsigned, unsigned>> Printed;
  DenseSet<std::pair<const Value *, unsigned>> Constants;
  for (GlobalVariable &Global : M.globals())
    addConstants(Global, M.getDataLayout(), Constants, false, Found);
  for (GlobalObject &Each : M.global_objects()) {
    SmallVector<std::pair<unsigned, MDNode *>> Attached;
    Each.getAllMetadata(Attached);
    for (auto [Kind, Node] : Attached)
      if (Kind != LLVMContext::MD_dbg && Kind < Kinds.size()) Found.insert("!" + Kinds[Kind].str());
  }
  for (Function &F : M) {
    if (hasChecks(F)) Found.insert("functions that call UBSan already");
    if (!F.isIntrinsic() && (!F.isDeclaration() || !F.use_empty()))
      addAttributes(F.getAttributes(), Found);
    if (F.isIntrinsic() && !F.use_empty() && !F.onlyAccessesInaccessibleMemory() &&
        !isLaneAccess(F))
      Found.insert(F.getIntrinsicID() ? Intrinsic::getBaseName(F.getIntrinsicID()).str()
                                      : textOf(F.getName()));
    for (Instruction &I : instructions(F)) {
      SmallVector<std::pair<unsigned, MDNode *>> Attached;
      I.getAllMetadataOtherThanDebugLoc(Attached);
      for (auto [Kind, Node] : Attached)
        if (Kind < Kinds.size()) Found.insert(constructOf(I, Kind, Kinds[Kind]));
      addUnseen(I, Found);
      addConstants(I, M.getDataLayout(), Constants, true, Found);
      auto *Call = dyn_cast<CallBase>(&I);
      if (!Call && Printed.insert({I.getOpcode(), I.getRawSubclassOptionalData()}).second)
        addFlags(I, Found);
      if (!Call) continue;
      if (Call->isTailCall()) Found.insert(Call->isMustTailCall() ? "musttail" : "tail");
      if (!isa<IntrinsicInst>(I)) addAttributes(Call->getAttributes(), Found);
      for (unsigned At = 0; At < Call->getNumOperandBundles(); At++)
        Found.insert("[" + textOf(Call->getOperandBundleAt(At).getTagName()) + "]");
    }
  }
  return json::Array(Found);
}

} // namespace sanmatrix
