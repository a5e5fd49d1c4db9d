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
    for (const std::string &Name : Running)
      if (Watched[Name].Age != Age) note(Name, "", true);
  }

  void after(StringRef Pass, const PreservedAnalyses &Kept) {
    // IPSCCP says that it kept all where it only replaced an argument. That change must not count
    // as the next pass's, which may be held to a proof.
    if (isContainer(Pass) || (Kept.areAllPreserved() && !Across)) return;
    Age += Across && !Kept.areAllPreserved();
    for (const std::string &Name : Running) note(Name, Pass, Across);
  }

private:
  struct Last {
    std::string Text;
    unsigned Age = 0;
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

  void note(const std::string &Name, StringRef Pass, bool IsAcross) {
    Function *F = M->getFunction(Name);
    Last &Known = Watched[Name];
    Known.Age = Age;
    if (!F || F->isDeclaration()) return;
    std::string Text = printed(*cut(*F, false));
    if (Text == Known.Text) return;
    Known.Text = Text;
    Out << json::Value(
               json::Object{{"function", Name},
                            {"name", Pass},
                            {"word", Pass.empty() ? "" : Callbacks.getPassNameForClassName(Pass)},
                            {"across", IsAcross},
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
