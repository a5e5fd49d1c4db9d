// `!alias.scope` and `!noalias`, of the family Aliasing. They are checked among the accesses of one
// run of a function.
#include "irsan.h"
#include "llvm/Analysis/ScopedNoAliasAA.h"
#include "llvm/IR/IntrinsicInst.h"

namespace sanmatrix {
namespace {

constexpr size_t MOST_CLASSES = 64;

// The scopes of an access, those that it misses, and whether it writes.
using Class = std::tuple<MDNode *, MDNode *, unsigned>;

Class classOf(const Access &Each) {
  return {Each.At->getMetadata(LLVMContext::MD_alias_scope),
          Each.At->getMetadata(LLVMContext::MD_noalias), Each.Deeds & WRITES};
}

// Whether, in some domain, it has scopes and all of them are missed.
bool areMissed(const MDNode *Scopes, const MDNode *Missed) {
  if (!Scopes || !Missed) return false;
  DenseMap<const MDNode *, bool> InDomain;
  for (const MDOperand &Each : Scopes->operands()) {
    const MDNode *Domain = AliasScopeNode(cast<MDNode>(Each)).getDomain();
    InDomain.try_emplace(Domain, true).first->second &=
        is_contained(Missed->operands(), Each.get());
  }
  return any_of(InDomain, [](auto &Each) { return Each.second; });
}

bool neverMeet(const Class &One, const Class &Other) {
  auto [Scopes, Missed, Writes] = One;
  auto [OtherScopes, OtherMissed, OtherWrites] = Other;
  return (Writes || OtherWrites) &&
         (areMissed(Scopes, OtherMissed) || areMissed(OtherScopes, Missed));
}

// Whether a scope begins anew here, or memory may become another object.
bool beginsAnew(const Instruction &I) {
  const auto *Call = dyn_cast<CallBase>(&I);
  if (!Call || isa<IntrinsicInst>(I))
    return isa<NoAliasScopeDeclInst, AllocaInst>(I) || I.isLifetimeStartOrEnd();
  return I.getType()->isPointerTy() && !Call->onlyReadsMemory();
}

} // namespace

void checkScopes(Sites &Table, Survey &S) {
  SetVector<Class> Every;
  for (Access &Each : S.Accesses)
    if (Each.Length && (Each.At->hasMetadata(LLVMContext::MD_alias_scope) ||
                        Each.At->hasMetadata(LLVMContext::MD_noalias)))
      Every.insert(classOf(Each));
  SmallVector<Class> Classes;
  for (const Class &One : Every)
    if (Classes.size() < MOST_CLASSES &&
        any_of(Every, [&](const Class &Other) { return neverMeet(One, Other); }))
      Classes.push_back(One);
  if (Classes.empty()) return;
  AllocaInst *Notes = newLocal(S.F, 2 + SCOPED_WORDS * Classes.size());
  Builder B(S.F.getContext());
  auto Forget = [&] { quiet(B.CreateStore(B.getInt64(0), Notes)); };
  for (Access &Each : S.Accesses) {
    const Class *Own = find(Classes, classOf(Each));
    if (Own == Classes.end() || !Each.Length) continue;
    uint64_t Against = 0;
    // A copy's two sides have the same scopes, and are not held against each other.
    for (auto [At, Other] : enumerate(Classes))
      if (std::get<0>(Other) != std::get<0>(*Own) || std::get<1>(Other) != std::get<1>(*Own))
        Against |= uint64_t{neverMeet(*Own, Other)} << At;
    B.SetInsertPoint(Each.At);
    Table.about(*Each.At);
    const char *Message = "its !alias.scope or !noalias says that another access misses its memory";
    Value *Size = B.CreateOr(B.CreateShl(Each.length(B), 6), Own - Classes.begin());
    Table.hook(B, "__irsan_scoped",
               {Notes, Table.promise(B, ALIASING, Message, "alias.scope"),
                Table.site(B, Each.words()), Each.address(), Size, B.getInt64(Against)},
               Touches::FirstArgument);
  }
  moveToStart(B, S.F);
  Forget();
  for (Instruction *I : S.Instructions) {
    auto *Local = dyn_cast<AllocaInst>(I);
    // LLVM's vectoriser makes scopes for one run of an inner loop, and does not declare them.
    if ((!beginsAnew(*I) && !S.OuterLoops.contains(I)) || (Local && Local->isStaticAlloca()))
      continue;
    B.SetInsertPoint(I);
    Forget();
  }
}

} // namespace sanmatrix
