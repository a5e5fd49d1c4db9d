// Takes promises out of a module, for --blame. Those that UBSan always checks are left alone.
#include "passes.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

namespace sanmatrix {
namespace {

class Dropper {
public:
  Dropper(size_t First, size_t End) : First(First), End(End) {}
  json::Array Listed;

  // Lists a promise, and returns whether it is to go.
  bool drops(const Twine &Name) {
    Listed.push_back(textOf(Name.str()));
    return Listed.size() > First && Listed.size() <= End;
  }

  AttributeList without(LLVMContext &Context, AttributeList List, const std::string &Of) {
    for (unsigned Index : List.indexes())
      for (const char *Name : {"noalias",
                               "memory",
                               "readnone",
                               "readonly",
                               "writeonly",
                               "nocapture",
                               "captures",
                               "nofree",
                               "nounwind",
                               "nosync",
                               "norecurse",
                               "willreturn",
                               "mustprogress",
                               "returned",
                               "speculatable",
                               "dereferenceable",
                               "dereferenceable_or_null",
                               "initializes",
                               "noundef",
                               "writable",
                               "dead_on_unwind",
                               "dead_on_return",
                               "allocsize",
                               "nocallback"}) {
        Attribute::AttrKind Kind = Attribute::getAttrKindFromName(Name);
        if (!Kind || !List.hasAttributeAtIndex(Index, Kind)) continue;
        std::string Part = Index == AttributeList::FunctionIndex ? ""
                           : Index == AttributeList::ReturnIndex
                               ? "the result of "
                               : "argument " + std::to_string(Index) + " of ";
        if (drops(List.getAttributeAtIndex(Index, Kind).getAsString() + Twine(" on ") + Part + Of))
          List = List.removeAttributeAtIndex(Context, Index, Kind);
      }
    return List;
  }

  void visit(Instruction &I) {
    std::string Of = std::string("a ") + I.getOpcodeName();
    auto *Call = dyn_cast<CallBase>(&I);
    if (I.hasName() || (Call && Call->getCalledFunction()))
      Of += Call && Call->getCalledFunction() ? " of " + Call->getCalledFunction()->getName().str()
                                              : " named %" + I.getName().str();
    Of += " in " + I.getFunction()->getName().str();
    if (Call && !isa<IntrinsicInst>(I))
      Call->setAttributes(without(I.getContext(), Call->getAttributes(), Of));
    auto *Plain = dyn_cast<CallInst>(&I);
    if (Plain && Plain->getTailCallKind() == CallInst::TCK_Tail && drops("tail on " + Of))
      Plain->setTailCall(false);
    const char *Flags = isa<GetElementPtrInst>(I) ? "inbounds or nuw" : "nnan or ninf";
    if (isa<GetElementPtrInst, FPMathOperator>(I) && I.hasPoisonGeneratingFlags() &&
        drops(Flags + (" on " + Of)))
      I.dropPoisonGeneratingFlags();
    for (const char *Kind : {"tbaa", "tbaa.struct", "noalias", "invariant.load", "invariant.group",
                             "dereferenceable", "llvm.access.group", "callees"})
      if (I.getMetadata(Kind) && drops(Twine("!") + Kind + " on " + Of))
        I.setMetadata(Kind, nullptr);
  }

private:
  size_t First, End;
};

} // namespace

json::Array takePromises(Module &M, size_t First, size_t End) {
  Dropper Each(First, End);
  for (Function &F : M) {
    if (F.isIntrinsic()) continue;
    F.setAttributes(Each.without(M.getContext(), F.getAttributes(), F.getName().str()));
    for (Instruction &I : instructions(F)) Each.visit(I);
  }
  return std::move(Each.Listed);
}

} // namespace sanmatrix
