// What our two plugins for `opt` share: passes that are plain functions, and answers in JSON.
#pragma once
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/JSON.h"
#if LLVM_VERSION_MAJOR >= 22
#include "llvm/Plugins/PassPlugin.h"
#else
#include "llvm/Passes/PassPlugin.h"
#endif

namespace sanmatrix {
using namespace llvm;

[[noreturn]] inline void stop(const Twine &Why) {
  errs() << "error: " << Why << "\n";
  std::exit(1);
}

inline void write(StringRef Path, const json::Value &Value) {
  std::error_code Error;
  raw_fd_ostream Out(Path, Error);
  if (Error) stop(Path + ": " + Error.message());
  Out << Value;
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

inline void addPass(PassBuilder &Builder, StringRef Name, void (*Work)(Module &)) {
  Builder.registerPipelineParsingCallback(
      [=](StringRef Wanted, ModulePassManager &Passes, ArrayRef<PassBuilder::PipelineElement>) {
        if (Wanted == Name) Passes.addPass(Pass(Work));
        return Wanted == Name;
      });
}

} // namespace sanmatrix
