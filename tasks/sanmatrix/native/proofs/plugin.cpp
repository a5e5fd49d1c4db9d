// The passes behind ../tool.py, and their options.
#include "../plugin/registry.h"
#include "proofs.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/Verifier.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/SourceMgr.h"

using namespace sanmatrix;

namespace {

// A command line cannot hold every name of a function, nor thousands of them.
cl::opt<std::string> Folder("sanmatrix-folder", cl::desc("holds question.json, gets answer.json"));

const json::Object &question() {
  static json::Value Read = [] {
    auto Buffer = MemoryBuffer::getFile(Folder + "/question.json");
    if (!Buffer) stop("there is no question in " + Folder);
    return cantFail(json::parse((*Buffer)->getBuffer()));
  }();
  return *Read.getAsObject();
}

bool asked(StringRef Key) { return question().getBoolean(Key).value_or(false); }
StringRef word(StringRef Key) { return question().getString(Key).value_or(""); }
void answer(const json::Value &Value) { write(Folder + "/answer.json", Value); }

std::vector<std::string> names() {
  std::vector<std::string> Names;
  if (const json::Array *Given = question().getArray("names"))
    for (const json::Value &Each : *Given) Names.emplace_back(Each.getAsString().value_or(""));
  return Names;
}

Function &subject(Module &M) {
  Function *F = M.getFunction(word("function"));
  if (!F || F->isDeclaration()) stop("there is no function " + word("function"));
  return *F;
}

// In a context of its own, where its types keep their names.
std::unique_ptr<Module> parsed(StringRef Text, LLVMContext &Context) {
  SMDiagnostic Error;
  std::unique_ptr<Module> M = parseIR(MemoryBufferRef(Text, ""), Error, Context);
  if (!M) stop(Error.getMessage());
  return M;
}

json::Object described(Module &M) {
  if (verifyModule(M, &errs())) stop("sanmatrix broke the IR. Please report this");
  return describe(M, word("function").empty() ? nullptr : &subject(M));
}

void describePass(Module &M) {
  nameAll(M);
  if (asked("aliases")) resolveAliases(M);
  answer(described(M));
}

void cutPass(Module &M) {
  json::Object Cuts;
  for (const std::string &Name : names())
    if (Function *F = M.getFunction(Name); F && !F->isDeclaration())
      Cuts[Name] = printed(*cut(*F, asked("deep")));
  answer(std::move(Cuts));
}

// For each function that has such callees, its sides with those inlined that only one side calls.
void inlinePass(Module &M) {
  LLVMContext Context;
  std::unique_ptr<Module> Other = parsed(word("other"), Context);
  json::Object Found;
  for (const std::string &Name : names()) {
    Function *Old = M.getFunction(Name), *New = Other->getFunction(Name);
    if (Old && New && !Old->isDeclaration() && !New->isDeclaration())
      Found[Name] = inlineUnshared(*withCallees(*Old)->getFunction(Name),
                                   *withCallees(*New)->getFunction(Name), true);
  }
  answer(std::move(Found));
}

// The optimiser then keeps its type, and may not rely on how it is called.
void exportPass(Module &M) { subject(M).setLinkage(GlobalValue::ExternalLinkage); }

// The file in which each function was written, where debug information says so.
void filesPass(Module &M) {
  nameAll(M);
  json::Object Files;
  for (Function &F : M)
    if (DISubprogram *Place = F.getSubprogram()) {
      SmallString<256> Path(Place->getFilename());
      if (sys::path::is_relative(Path))
        Path = Place->getDirectory(), sys::path::append(Path, Place->getFilename());
      Files[textOf(F.getName())] = textOf(Path);
    }
  answer(std::move(Files));
}

void adaptPass(Module &M) {
  LLVMContext Context;
  std::unique_ptr<Module> Other = parsed(word("other"), Context);
  nameAll(*Other);
  Function &Source = subject(M), &Target = subject(*Other);
  tidy(Source), tidy(Target);
  std::vector<std::string> Own = names();
  describeLibrary(M, Own), describeLibrary(*Other, Own);
  // Attributes belong to a context, so each side meets a copy of the other in its own.
  if (asked("withdrawn")) withdrawGains(*parsed(printed(M), Context), Target, Own);
  std::unique_ptr<Module> After = parsed(printed(*Other), M.getContext());
  json::Object Result{{"gainers", shareGains(Source, subject(*After), Own, asked("demands"))}};
  std::unique_ptr<Module> Before = parsed(printed(M), Context);
  forgetEvident(subject(*Before), Target);
  Result["given"] = json::Array{described(M), described(*Other)};
  Result["same"] = outline(Source) == outline(Target);
  lendConstants(*Before, *Other);
  dropInitializes(Source), dropInitializes(Target);
  passOnPromises(Source, Target);
  Result["stripped"] = asked("strip") ? stripUntranslatable(Source, Target) : json::Array();
  Result["bare"] = asked("strip") ? printed(M) : "";
  for (Function *Side : {&Source, &Target}) {
    promoteLocals(*Side);
    if (asked("integers")) copyAsIntegers(*Side);
    if (asked("overwritten")) overwriteForCallees(*Side);
  }
  Result["unobserved"] = observe(Source, Target);
  markResults(Source);
  for (Function *Side : {&Source, &Target})
    if (asked("uncaptured")) forbidCaptures(*Side);
  if (asked("lifetimes")) stripLifetimes(Source);
  Result["lifetimes"] = asked("lifetimes") && stripLifetimes(Target);
  Result["adapted"] = json::Array{described(M), described(*Other)};
  answer(std::move(Result));
}

void probePass(Module &M) {
  json::Array Sides;
  for (bool IsTarget : {false, true}) {
    std::unique_ptr<Module> Side = cut(subject(M), false);
    probe(subject(*Side), word("probe"), question().getInteger("number").value_or(0), IsTarget);
    Sides.push_back(printed(*Side));
  }
  answer(std::move(Sides));
}

// Writes each side to a file of its number, or answers why it cannot.
void driverPass(Module &M) {
  std::string Why;
  LLVMContext Apart;
  StringMap<unsigned> Kept = keptVariables(M, *parsed(word("other"), Apart));
  for (Side Which : {Side::Source, Side::Counted, Side::Real}) {
    LLVMContext Context;
    std::unique_ptr<Module> Source = parsed(printed(M), Context);
    std::unique_ptr<Module> Own =
        parsed(Which == Side::Source ? printed(M) : word("other").str(), Context);
    // The optimiser drops the bodies that another module has too.
    lendBodies(*Source, *Own);
    if (Why.empty()) Why = addDriver(subject(*Own), *Source, Which, Kept);
    std::error_code Error;
    raw_fd_ostream(word("to").str() + "/" + std::to_string(static_cast<int>(Which)) + ".ll", Error)
        << *Own;
  }
  answer(Why);
}

void startTrace(PassBuilder &Builder) {
  if (!Folder.empty() && asked("trace"))
    trace(*Builder.getPassInstrumentationCallbacks(), names(), Folder + "/trace.jsonl");
}

} // namespace

extern "C" LLVM_ATTRIBUTE_WEAK PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "sanmatrix-proofs", "1", [](PassBuilder &Builder) {
            addPass(Builder, "sanmatrix-describe", describePass);
            addPass(Builder, "sanmatrix-cut", cutPass);
            addPass(Builder, "sanmatrix-inline", inlinePass);
            addPass(Builder, "sanmatrix-export", exportPass);
            addPass(Builder, "sanmatrix-files", filesPass);
            addPass(Builder, "sanmatrix-adapt", adaptPass);
            addPass(Builder, "sanmatrix-probe", probePass);
            addPass(Builder, "sanmatrix-driver", driverPass);
            startTrace(Builder);
          }};
}
