// The passes that `opt -load-pass-plugin` gets, and their options.
#include "passes.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/MemoryBuffer.h"
#if LLVM_VERSION_MAJOR >= 22
#include "llvm/Plugins/PassPlugin.h"
#else
#include "llvm/Passes/PassPlugin.h"
#endif

using namespace sanmatrix;

namespace {

cl::opt<std::string> Answer("sanmatrix-answer", cl::desc("the file for a pass's answer, in JSON"));
cl::opt<std::string> Text("sanmatrix-text", cl::desc("the module's file, if that is text"));
cl::opt<std::string> Shown("sanmatrix-shown", cl::desc("the file that frames name"));
cl::opt<std::string> Marker("sanmatrix-attribute", cl::desc("the sanitizer's attribute"));
cl::opt<bool> Checks("sanmatrix-checks", cl::desc("check for undefined behaviour"));
cl::list<std::string> Skipped("sanmatrix-skip", cl::CommaSeparated);
cl::list<std::string> Halting("sanmatrix-halt", cl::CommaSeparated);

[[noreturn]] void stop(const Twine &Why) {
  errs() << "error: " << Why << "\n";
  std::exit(1);
}

void answer(const json::Value &Value) {
  std::error_code Error;
  raw_fd_ostream Out(Answer, Error);
  if (Error) stop(Twine(Answer) + ": " + Error.message());
  Out << Value;
}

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
  answer(mark(M, Marker));
  if (Checks) addChecks(M, {Skipped, Halting});
  if (verifyModule(M, &errs())) stop(Twine(Shown) + ": sanmatrix broke the IR. Please report this");
}

struct Pass : PassInfoMixin<Pass> {
  explicit Pass(void (*Work)(Module &)) : Work(Work) {}
  void (*Work)(Module &);

  static bool isRequired() { return true; }
  PreservedAnalyses run(Module &M, ModuleAnalysisManager & /*unused*/) const {
    Work(M);
    return PreservedAnalyses::none();
  }
};

const std::pair<StringRef, void (*)(Module &)> PASSES[] = {
    {"sanmatrix-prepare", prepare},
};

bool addPass(StringRef Wanted, ModulePassManager &Passes,
             ArrayRef<PassBuilder::PipelineElement> /*unused*/) {
  for (auto [Name, Work] : PASSES)
    if (Name == Wanted) {
      Passes.addPass(Pass(Work));
      return true;
    }
  return false;
}

} // namespace

extern "C" LLVM_ATTRIBUTE_WEAK PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "sanmatrix", "1",
          [](PassBuilder &Builder) { Builder.registerPipelineParsingCallback(addPass); }};
}
