// Watches the real pipeline, and writes a line for each step that changes a function's cut.
#include "proofs.h"
#include "llvm/Analysis/LazyCallGraph.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/PassInstrumentation.h"
#include "llvm/IR/PassManager.h"

namespace sanmatrix {
namespace {

template <typename Unit> const Unit *as(const Any &IR) {
  const Unit *const *Found = any_cast<const Unit *>(&IR);
  return Found ? *Found : nullptr;
}

class Tracer {
public:
  Tracer(PassInstrumentationCallbacks &Callbacks, ArrayRef<std::string> Names, StringRef File)
      : Callbacks(Callbacks), Out(File, Error) {
    for (const std::string &Name : Names) Watched.try_emplace(Name);
  }

  void before(StringRef Pass, const Any &IR) {
    if (isContainer(Pass)) return;
    Running.clear();
    Across = true;
    if (const auto *Group = as<LazyCallGraph::SCC>(IR)) {
      for (const LazyCallGraph::Node &Each : *Group) add(Each.getFunction());
    } else if (const auto *Whole = as<Module>(IR)) {
      for (const Function &Each : *Whole) add(Each);
    } else {
      Across = false;
      add(as<Loop>(IR) ? *as<Loop>(IR)->getHeader()->getParent() : *as<Function>(IR));
    }
    // Meanwhile a pass on another function may have changed what is known of a callee.
    // The step of a pass that moves bodies starts from a copy of what the chain has reached.
    bool Moves = Pass.ends_with("InlinerPass") || Pass == "MergeFunctionsPass";
    for (const std::string &Name : Running) {
      if (Moves || Watched[Name].Age != Age) note(Name, "", true);
      if (Moves && bodyOf(Name)) Watched[Name].WithCallees = withCallees(*M->getNamedValue(Name));
    }
  }

  void after(StringRef Pass, const PreservedAnalyses &Kept) {
    if (isContainer(Pass)) return;
    Age += Across && !Kept.areAllPreserved();
    // A pass may say that it kept all although it did not, as IPSCCP does for an argument.
    for (const std::string &Name : Running) {
      if (Across || !Kept.areAllPreserved() || Watched[Name].Hash != hashOf(Name))
        note(Name, Pass, Across);
      Watched[Name].WithCallees.reset();
    }
  }

private:
  struct Last {
    std::string Text;
    unsigned Age = 0;
    uint64_t Hash = 0;
    AttributeList Attributes;
    FunctionType *Type = nullptr;
    // While a pass moves bodies, the function as it was, with the bodies of its callees.
    std::unique_ptr<Module> WithCallees;
  };

  PassInstrumentationCallbacks &Callbacks;
  std::error_code Error;
  raw_fd_ostream Out;
  StringMap<Last> Watched;
  Module *M = nullptr;
  // The watched functions that the running pass was given, and whether it may look at others.
  SmallVector<std::string> Running;
  bool Across = false;
  // It grows with each change by such a pass.
  unsigned Age = 1;

  static bool isContainer(StringRef Pass) {
    return isSpecialPass(Pass, {"PassManager", "PassAdaptor", "RepeatedPass", "WrapperPass",
                                "ConditionalWrapper", "AnalysisPass", "VerifierPass"});
  }

  void add(const Function &F) {
    M = const_cast<Module *>(F.getParent());
    if (Watched.contains(F.getName())) Running.emplace_back(F.getName());
  }

  // A merged function's name may have become an alias.
  Function *bodyOf(const std::string &Name) const {
    GlobalValue *Named = M->getNamedValue(Name);
    auto *F = Named ? dyn_cast<Function>(Named->stripPointerCastsAndAliases()) : nullptr;
    return F && !F->isDeclaration() ? F : nullptr;
  }

  // Printing a function after each pass would take longer than the passes.
  uint64_t hashOf(const std::string &Name) const {
    Function *F = bodyOf(Name);
    if (!F) return 0;
    hash_code Hash = hash_value(F->getAttributes().getRawPointer());
    for (Instruction &I : instructions(F)) {
      Hash = hash_combine(Hash, &I, I.getParent(), I.getRawSubclassOptionalData(),
                          hash_combine_range(I.value_op_begin(), I.value_op_end()));
      if (auto *Compare = dyn_cast<CmpInst>(&I)) Hash = hash_combine(Hash, Compare->getPredicate());
    }
    return Hash;
  }

  void note(const std::string &Name, StringRef Pass, bool IsAcross) {
    Function *F = bodyOf(Name);
    Last &Known = Watched[Name];
    Known.Age = Age;
    Known.Hash = hashOf(Name);
    if (!F) return;
    std::unique_ptr<Module> Cut = cut(*M->getNamedValue(Name), false);
    auto Write = [&](bool Gains) {
      std::string Text = printed(*Cut);
      if (Text == std::exchange(Known.Text, Text)) return;
      json::Value Inlined = nullptr;
      if (std::unique_ptr<Module> Before = std::move(Known.WithCallees))
        Inlined = inlineUnshared(*Before->getFunction(Name),
                                 *withCallees(*M->getNamedValue(Name))->getFunction(Name), false);
      StringRef Word = Pass.empty() ? "" : Callbacks.getPassNameForClassName(Pass);
      Out << json::Value(json::Object{{"function", Name},
                                      {"name", Pass},
                                      {"word", Word},
                                      {"across", IsAcross},
                                      {"gains", Gains},
                                      {"inlined", std::move(Inlined)},
                                      {"text", Text}})
          << "\n";
    };
    // What it now promises is a step of its own, since its callers' proofs need only that.
    AttributeList Now = F->getAttributes();
    AttributeList Earlier = withPromises(F->getContext(), Now, Known.Attributes);
    bool Gains = Known.Type && Earlier != Now;
    if (Gains && IsAcross && !Known.WithCallees && Known.Type == F->getFunctionType()) {
      Cut->getFunction(Name)->setAttributes(Earlier);
      Write(false);
      Cut->getFunction(Name)->setAttributes(Now);
    }
    Write(Gains);
    Known.Attributes = Now, Known.Type = F->getFunctionType();
    Out.flush();
  }
};

} // namespace

void trace(PassInstrumentationCallbacks &Callbacks, ArrayRef<std::string> Names, StringRef File) {
  auto One = std::make_shared<Tracer>(Callbacks, Names, File);
  Callbacks.registerBeforeNonSkippedPassCallback(
      [One](StringRef Pass, const Any &IR) { One->before(Pass, IR); });
  Callbacks.registerAfterPassCallback(
      [One](StringRef Pass, const Any &, const PreservedAnalyses &Kept) {
        One->after(Pass, Kept);
      });
  Callbacks.registerAfterPassInvalidatedCallback(
      [One](StringRef Pass, const PreservedAnalyses &Kept) { One->after(Pass, Kept); });
}

} // namespace sanmatrix
