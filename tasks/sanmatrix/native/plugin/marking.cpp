// clang adds no checks to a function in IR unless that has the sanitizer's attribute.
#include "passes.h"
#include "llvm/IR/InstIterator.h"

namespace sanmatrix {
namespace {

// For an access of no bytes, ASan checks the byte before it, and then crashes in its report.
void spareEmptyAccesses(Function &F) {
  for (Instruction &I : instructions(F))
    if (isa<LoadInst, StoreInst>(I) &&
        F.getDataLayout().getTypeStoreSize(getLoadStoreType(&I)).isZero())
      I.setNoSanitizeMetadata();
}

} // namespace

json::Object mark(Module &M, StringRef Name) {
  Attribute::AttrKind Kind = Attribute::getAttrKindFromName(Name);
  auto Defined = make_filter_range(M, [](Function &F) { return !F.isDeclaration(); });
  // If some functions have it, the producer chose, and we would override its no_sanitize.
  bool Chose = Kind && any_of(Defined, [&](Function &F) { return F.hasFnAttribute(Kind); });
  json::Array Unmarked, SwitchedOff, Optnone;
  for (Function &F : Defined) {
    std::string Own = textOf(F.getName());
    spareEmptyAccesses(F);
    if (Kind && !Chose) F.addFnAttr(Kind);
    if (Kind && !F.hasFnAttribute(Kind)) Unmarked.push_back(Own);
    if (F.hasFnAttribute(Attribute::DisableSanitizerInstrumentation)) SwitchedOff.push_back(Own);
    if (F.hasOptNone()) Optnone.push_back(Own);
  }
  return json::Object{{"unmarked", std::move(Unmarked)},
                      {"switched_off", std::move(SwitchedOff)},
                      {"optnone", std::move(Optnone)}};
}

} // namespace sanmatrix
