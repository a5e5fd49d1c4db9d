// The passes that `opt -load-pass-plugin` and `clang -fpass-plugin` get, and their options.
#include "passes.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/Verifier.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/SourceMgr.h"
#include "registry.h"

using namespace sanmatrix;

namespace {

cl::opt<std::string> Answer("sanmatrix-answer", cl::desc("the file for a pass's answer"));
cl::opt<std::string> Text("sanmatrix-text", cl::desc("the module's file, if that is text"));
cl::opt<std::string> Origin("sanmatrix-origin", cl::desc("the file that its stamp is to name"));
cl::opt<std::string> Other("sanmatrix-other", cl::desc("the file of a second module"));
cl::opt<std::string> Shown("sanmatrix-shown", cl::desc("the file that frames name"));
cl::opt<std::string> Marker("sanmatrix-attribute", cl::desc("the sanitizer's attribute"));
cl::opt<bool> Checks("sanmatrix-checks", cl::desc("check for undefined behaviour"));
cl::opt<bool> Irsan("sanmatrix-irsan", cl::desc("check every promise"));
cl::opt<bool> Optimised("sanmatrix-optimised", cl::desc("whether it will be optimised"));
cl::opt<bool> Generated("sanmatrix-generated", cl::desc("whether a compiler wrote it"));
cl::opt<unsigned> FirstTaken("sanmatrix-first"), EndOfTaken("sanmatrix-end");
cl::opt<std::string> Loadable("sanmatrix-object", cl::desc("where its object is kept, for a JIT"));
cl::opt<bool> Strict("sanmatrix-strict", cl::desc("report each broken promise at once"));
cl::list<std::string> Skipped("sanmatrix-skip", cl::CommaSeparated);
cl::list<std::string> Halting("sanmatrix-halt", cl::CommaSeparated);

// `opt` runs this with its own verifier off, which would refuse all for bad debug information.
void prepare(Module &M) {
  bool OnlyDebugInformation = false;
  if (verifyModule(M, &errs(), &OnlyDebugInformation)) stop(Twine(Shown) + ": the IR is broken");
  if (OnlyDebugInformation) StripDebugInfo(M);
  std::string Source;
  if (auto Buffer = MemoryBuffer::getFile(Text)) {
    Source = (*Buffer)->getBuffer();
  } else {
    raw_string_ostream(Source) << M;
    std::error_code Error;
    raw_fd_ostream(Shown, Error) << Source;
  }
  givePlaces(M, Source, Shown);
  if (Irsan) overrideOptOuts(M, Marker);
  json::Array Constructs = constructsOf(M);
  json::Value Facts = mark(M, Marker);
  Facts.getAsObject()->insert({"constructs", std::move(Constructs)});
  write(Answer, Facts);
  if (!Origin.empty()) noteOrigin(M, Origin, Facts);
  if (Checks) addChecks(M, {Skipped, Halting, Irsan, Optimised, Strict, Generated});
  exposeAccesses(M, Marker);
  if (!Loadable.empty()) announceFunctions(M, Loadable);
  if (NamedMDNode *Seen = M.getNamedMetadata("sanmatrix.seen")) M.eraseNamedMetadata(Seen);
  if (verifyModule(M, &errs())) stop(Twine(Shown) + ": sanmatrix broke the IR. Please report this");
}

// In a context of its own, where its types keep their names.
std::unique_ptr<Module> otherModule(LLVMContext &Context) {
  SMDiagnostic Error;
  std::unique_ptr<Module> M = parseIRFile(Other, Error, Context);
  if (!M) stop(Error.getMessage());
  return M;
}

// clang runs this once for each time that it is given the plugin.
void clangPass(Module &M) {
  if (M.getNamedMetadata("sanmatrix.seen")) return;
  M.getOrInsertNamedMetadata("sanmatrix.seen");
  observeModule(M);
  followHeaps(M);
  // Only the compiler wrapper sets the variable.
  if (const char *Order = std::getenv("SANMATRIX_STAMP")) stamp(M, Order);
}

struct Pruning : PassInfoMixin<Pruning> {
  static PreservedAnalyses run(Function &F, FunctionAnalysisManager & /*unused*/) {
    if (!F.getParent()->getNamedMetadata(HAS_HOOKS)) return PreservedAnalyses::all();
    return pruneHooks(F) ? PreservedAnalyses::allInSet<CFGAnalyses>() : PreservedAnalyses::all();
  }
};

void guardingPass(Module &M) {
  if (M.getNamedMetadata(HAS_HOOKS))
    for (Function &F : M) guardHooks(F);
  closeBlindSpots(M);
  exposeOddAccesses(M);
}

void addToPipelines(PassBuilder &Builder) {
  Builder.registerPipelineStartEPCallback([](ModulePassManager &Passes, OptimizationLevel) {
    Passes.addPass(sanmatrix::Pass(clangPass));
  });
  // One runs right after the inliner, and the other once the locals are in registers.
  Builder.registerCGSCCOptimizerLateEPCallback([](CGSCCPassManager &Passes, OptimizationLevel) {
    Passes.addPass(createCGSCCToFunctionPassAdaptor(Pruning()));
  });
  Builder.registerPeepholeEPCallback(
      [](FunctionPassManager &Passes, OptimizationLevel) { Passes.addPass(Pruning()); });
  Builder.registerOptimizerLastEPCallback(
      [](ModulePassManager &Passes, auto...) { Passes.addPass(sanmatrix::Pass(guardingPass)); });
}

void takePass(Module &M) { write(Answer, takePromises(M, FirstTaken, EndOfTaken)); }

void changedPass(Module &M) {
  LLVMContext Context;
  write(Answer, changedFunctions(M, *otherModule(Context)));
}

void refillPass(Module &M) {
  LLVMContext Context;
  refill(M, *otherModule(Context));
  // A reducer keeps the shortest text, which must not depend on a scratch folder's name.
  M.setModuleIdentifier("");
  std::error_code Error;
  raw_fd_ostream(Answer, Error) << M;
}

} // namespace

extern "C" LLVM_ATTRIBUTE_WEAK PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "sanmatrix", "1", [](PassBuilder &Builder) {
            addPass(Builder, "sanmatrix-prepare", prepare);
            addPass(Builder, "sanmatrix-take", takePass);
            addPass(Builder, "sanmatrix-changed", changedPass);
            addPass(Builder, "sanmatrix-refill", refillPass);
            addToPipelines(Builder);
          }};
}
