// Watches the real pipeline, and writes a line for each step that changes a function's cut.
#include "proofs.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Analysis/LazyCallGraph.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/PassInstrumentation.h"
#include "llvm/IR/PassManager.h"
#include "llvm/Transforms/Utils/Cloning.h"

namespace sanmatrix {
namespace {

template <typename Unit> const Unit *as(const Any &IR) {
  const Unit *const *Found = any_cast<const Unit *>(&IR);
  return Found ? *Found : nullptr;
}

constexpr size_t MOST_INLINED = 4000;

std::unique_ptr<Module> withCallees(Function &F) {
  size_t Size = 0;
  std::unique_ptr<Module> Cut = cut(
      F, [&](const Function &Each) { return (Size += Each.getInstructionCount()) < MOST_INLINED; });
  return Size ? std::move(Cut) : nullptr;
}

// The cut of `Before`, with each callee inlined that `After` no longer calls. It means what it
// meant, so a proof from it is a proof of the inliner's step.
std::string inlinedLike(Function &Before, Function &After) {
  StringSet<> Left;
  for (Instruction &I : instructions(After))
    if (auto *Call = dyn_cast<CallBase>(&I)) Left.insert(Call->getCalledOperand()->getName());
  for (int Round = 0; Round < 8 && Before.getInstructionCount() < MOST_INLINED; Round++) {
    SmallVector<CallBase *> Calls;
    for (Instruction &I : instructions(Before))
      if (auto *Call = dyn_cast<CallBase>(&I))
        if (Function *Callee = Call->getCalledFunction(); Callee && !Callee->isDeclaration() &&
                                                          !Callee->isInterposable() &&
                                                          !Left.contains(Callee->getName()))
          Calls.push_back(Call);
    for (CallBase *Call : Calls) {
      InlineFunctionInfo Facts;
      InlineFunction(*Call, Facts);
    }
  }
  return printed(*cut(Before, false));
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
    // The inliner's step starts from a copy, which must be of what the chain has reached.
    bool Inlines = Pass.ends_with("InlinerPass");
    for (const std::string &Name : Running) {
      if (Inlines || Watched[Name].Age != Age) note(Name, "", true);
      if (Inlines) Watched[Name].WithCallees = withCallees(*M->getFunction(Name));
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
    // While an inliner runs, the function as it was, with the bodies of its callees.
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

  // Printing a function after each pass would take longer than the passes.
  uint64_t hashOf(const std::string &Name) const {
    Function *F = M->getFunction(Name);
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
    Function *F = M->getFunction(Name);
    Last &Known = Watched[Name];
    Known.Age = Age;
    Known.Hash = hashOf(Name);
    if (!F || F->isDeclaration()) return;
    std::string Text = printed(*cut(*F, false));
    if (Text == Known.Text) return;
    Known.Text = Text;
    std::string Inlined =
        Known.WithCallees ? inlinedLike(*Known.WithCallees->getFunction(Name), *F) : "";
    Out << json::Value(
               json::Object{{"function", Name},
                            {"name", Pass},
                            {"word", Pass.empty() ? "" : Callbacks.getPassNameForClassName(Pass)},
                            {"across", IsAcross},
                            {"inlined", Inlined},
                            {"text", Text}})
        << "\n";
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
