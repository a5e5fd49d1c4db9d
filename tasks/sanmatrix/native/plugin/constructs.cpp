// Lists all that a module holds which may be a promise. judge/code.py accounts for each.
#include "passes.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include <set>

namespace sanmatrix {
namespace {

using Names = std::set<std::string>;

// An attribute that is a string is an option of the code generator, or the front end's own.
void addAttributes(AttributeList List, Names &Found) {
  for (AttributeSet Given : List)
    for (Attribute Each : Given)
      if (!Each.isStringAttribute())
        Found.insert(Attribute::getNameFromAttrKind(Each.getKindAsEnum()).str());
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

// ASan lays no redzone after a global whose place or definition is not up to this module.
bool isUnguarded(const Value *Base) {
  constexpr uint64_t MostAlignment = 32;
  const auto *Global = dyn_cast<GlobalVariable>(Base->stripInBoundsOffsets());
  if (!Global || Global->isDeclaration() || Global->isConstant()) return false;
  return !Global->hasExactDefinition() || Global->hasComdat() || Global->isThreadLocal() ||
         Global->hasSection() || Global->getAlign().valueOrOne().value() > MostAlignment;
}

// The accesses that the sanitizers' own passes leave without a check. Each tool's row has its own.
void addUnseen(const Instruction &I, Names &Found) {
  constexpr uint64_t WidestRace = 16;
  if (const auto *Step = dyn_cast<GetElementPtrInst>(&I))
    if (!Step->hasAllConstantIndices() && isUnguarded(Step->getPointerOperand()))
      Found.insert("unseen:global");
  const Value *Address = getLoadStorePointerOperand(&I);
  if (!Address) return;
  if (Address->getType()->getPointerAddressSpace()) Found.insert("unseen:addrspace");
  if (I.hasMetadata(LLVMContext::MD_nosanitize)) Found.insert("unseen:nosanitize");
  uint64_t Size = I.getDataLayout().getTypeStoreSize(I.getAccessType()).getKnownMinValue();
  if (Size && (Size > WidestRace || !isPowerOf2_64(Size)) &&
      !isa<AllocaInst>(Address->stripInBoundsOffsets()))
    Found.insert("unseen:size");
}

} // namespace

json::Array constructsOf(Module &M) {
  Names Found;
  // A kind that a new context does not know is the front end's own, which LLVM passes over.
  SmallVector<StringRef> Kinds;
  LLVMContext Plain;
  Plain.getMDKindNames(Kinds);
  std::set<std::pair<unsigned, unsigned>> Printed;
  for (Function &F : M) {
    if (!F.isIntrinsic() && (!F.isDeclaration() || !F.use_empty()))
      addAttributes(F.getAttributes(), Found);
    if (F.isIntrinsic() && !F.use_empty() && !F.onlyAccessesInaccessibleMemory())
      Found.insert(F.getIntrinsicID() ? Intrinsic::getBaseName(F.getIntrinsicID()).str()
                                      : textOf(F.getName()));
    for (Instruction &I : instructions(F)) {
      SmallVector<std::pair<unsigned, MDNode *>> Attached;
      I.getAllMetadataOtherThanDebugLoc(Attached);
      for (auto [Kind, Node] : Attached)
        if (Kind < Kinds.size()) Found.insert("!" + Kinds[Kind].str());
      addUnseen(I, Found);
      auto *Call = dyn_cast<CallBase>(&I);
      if (!Call && Printed.insert({I.getOpcode(), I.getRawSubclassOptionalData()}).second)
        addFlags(I, Found);
      if (!Call) continue;
      if (!isa<IntrinsicInst>(I)) addAttributes(Call->getAttributes(), Found);
      for (unsigned At = 0; At < Call->getNumOperandBundles(); At++)
        Found.insert("[" + textOf(Call->getOperandBundleAt(At).getTagName()) + "]");
    }
  }
  return json::Array(Found);
}

} // namespace sanmatrix
