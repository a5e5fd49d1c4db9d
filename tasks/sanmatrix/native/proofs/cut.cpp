// Takes one function out of a module, in a time that does not grow with the rest of that module.
#include "proofs.h"
#include "llvm/Transforms/Utils/Cloning.h"

namespace sanmatrix {
namespace {

constexpr StringLiteral IS_A_CUT = "sanmatrix.cut";

// Declares each global in the new module when it is first met.
class Copier final : public ValueMaterializer {
public:
  explicit Copier(Module &Into) : Into(Into) {}
  SmallVector<std::pair<GlobalObject *, GlobalObject *>> Waiting;

  Value *materialize(Value *V) override {
    auto *Old = dyn_cast<GlobalValue>(V);
    if (!Old) return nullptr;
    if (GlobalValue *Had = Into.getNamedValue(Old->getName())) return Had;
    GlobalObject *Body = Old->getAliaseeObject();
    bool Whole = Body && Old->stripPointerCastsAndAliases() == Body;
    GlobalObject *New = nullptr;
    if (auto *Type = dyn_cast<FunctionType>(Old->getValueType())) {
      Function *Made = Function::Create(Type, GlobalValue::ExternalLinkage, Old->getAddressSpace(),
                                        Old->getName(), &Into);
      if (auto *Like = dyn_cast_or_null<Function>(Body); Like && Whole) {
        Made->setAttributes(Like->getAttributes());
        Made->setCallingConv(Like->getCallingConv());
      }
      New = Made;
    } else {
      auto *Like = dyn_cast<GlobalVariable>(Old);
      // Only a whole module shows that nothing writes a variable.
      bool Constant =
          Like && (Like->isConstant() ||
                   (!Like->getParent()->getNamedMetadata(IS_A_CUT) && isNeverWritten(*Like)));
      New = new GlobalVariable(Into, Old->getValueType(), Constant, GlobalValue::ExternalLinkage,
                               nullptr, Old->getName(), nullptr, Old->getThreadLocalMode(),
                               Old->getAddressSpace());
      if (Like) cast<GlobalVariable>(New)->copyAttributesFrom(Like);
    }
    if (Old->hasExternalWeakLinkage()) New->setLinkage(Old->getLinkage());
    // An alias of a function gets its body. One of a variable stays a declaration.
    if (Whole && !Body->isDeclaration() && (Body == Old || isa<Function>(Body)))
      Waiting.emplace_back(Body, New);
    return New;
  }

private:
  Module &Into;
};

void copyBody(Function &Old, Function &New, ValueToValueMapTy &Map, Copier &Globals) {
  for (auto [From, To] : zip(Old.args(), New.args())) {
    To.setName(From.getName());
    Map[&From] = &To;
  }
  SmallVector<ReturnInst *> Returns;
  CloneFunctionInto(&New, &Old, Map, CloneFunctionChangeType::ClonedModule, Returns, "", nullptr,
                    nullptr, &Globals);
}

// Defines all that was met so far, and what that refers to.
void define(Copier &Globals, ValueToValueMapTy &Map,
            function_ref<bool(Value *Old, Value *New)> GetsBody) {
  for (size_t At = 0; At < Globals.Waiting.size(); At++) {
    auto [Old, New] = Globals.Waiting[At];
    if (auto *Variable = dyn_cast<GlobalVariable>(Old))
      cast<GlobalVariable>(New)->setInitializer(
          MapValue(Variable->getInitializer(), Map, RF_None, nullptr, &Globals));
    else if (GetsBody(Old, New))
      copyBody(*cast<Function>(Old), *cast<Function>(New), Map, Globals);
    else
      continue;
    New->setLinkage(Old->getLinkage());
  }
}

} // namespace

std::unique_ptr<Module> cut(GlobalValue &F, function_ref<bool(const Function &)> Wanted) {
  auto Cut = std::make_unique<Module>("", F.getContext());
  Cut->setDataLayout(F.getParent()->getDataLayout());
  Cut->setTargetTriple(F.getParent()->getTargetTriple());
  Cut->getOrInsertNamedMetadata(IS_A_CUT);
  Copier Globals(*Cut);
  ValueToValueMapTy Map;
  Value *Subject = MapValue(&F, Map, RF_None, nullptr, &Globals);
  define(Globals, Map,
         [&](Value *Old, Value *New) { return New == Subject || Wanted(*cast<Function>(Old)); });
  nameAll(*Cut);
  return Cut;
}

std::unique_ptr<Module> cut(GlobalValue &F, bool Deep) {
  std::unique_ptr<Module> Cut = cut(F, [&](const Function &) { return Deep; });
  // A constructor may have changed a variable before any function runs.
  if (Deep && F.getParent()->getNamedGlobal("llvm.global_ctors"))
    Cut->getOrInsertNamedMetadata("sanmatrix.constructors");
  return Cut;
}

void lendBodies(Module &From, Module &Into) {
  Copier Globals(Into);
  ValueToValueMapTy Map;
  for (GlobalObject &Each : Into.global_objects())
    if (auto *Whole = dyn_cast_or_null<GlobalObject>(From.getNamedValue(Each.getName()));
        Whole && Each.isDeclaration() && Whole->hasAvailableExternallyLinkage())
      Globals.Waiting.emplace_back(Whole, &Each);
  define(Globals, Map, [](Value *, Value *) { return true; });
}

// Any pointer may lead to one, and alive-tv leaves it without content in a side that lacks it.
void lendConstants(Module &From, Module &Into) {
  Copier Globals(Into);
  ValueToValueMapTy Map;
  for (GlobalVariable &Each : From.globals())
    if (Each.isConstant() && Each.hasInitializer())
      MapValue(&Each, Map, RF_None, nullptr, &Globals);
  define(Globals, Map, [](Value *, Value *) { return false; });
}

// alive-tv pairs unnamed functions wrongly, so `@0` becomes `@"0"`. And passes join the names of
// blocks to any length, while LLVM reads local names only up to a limit.
void nameAll(Module &M) {
  constexpr size_t LongestLocal = 1024;
  for (Function &F : M)
    for (BasicBlock &Block : F) {
      if (Block.getName().size() >= LongestLocal) Block.setName("");
      for (Instruction &I : Block)
        if (I.getName().size() >= LongestLocal) I.setName("");
    }
  unsigned Number = 0;
  for (GlobalValue &Each : concat<GlobalValue>(M.globals(), M.aliases(), M.ifuncs(), M.functions()))
    if (!Each.hasName()) Each.setName(Twine(Number++));
}

// A merged function becomes an alias. It gets the body that it now stands for.
void resolveAliases(Module &M) {
  for (GlobalAlias &Alias : make_early_inc_range(M.aliases()))
    if (auto *Body = dyn_cast<Function>(Alias.stripPointerCastsAndAliases());
        Body && !Body->isDeclaration()) {
      ValueToValueMapTy Map;
      Function *Copy = CloneFunction(Body, Map);
      Copy->takeName(&Alias);
      Alias.replaceAllUsesWith(Copy);
      Alias.eraseFromParent();
    }
}

} // namespace sanmatrix
