// What proofs need to know of IR, and to change in it. plugin.cpp makes passes of these.
#pragma once
#include "../driver/protocol.h"
#include "../plugin/passes.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

namespace llvm {
class PassInstrumentationCallbacks;
class TargetLibraryInfo;
} // namespace llvm

namespace sanmatrix {

template <typename Printable> std::string printed(const Printable &Thing) {
  std::string Text;
  raw_string_ostream(Text) << Thing;
  return Text;
}

// describe.cpp: the module's text and what it holds; all about `Subject`, if that is given.
json::Object describe(Module &M, Function *Subject);
bool isSmallCopy(const Instruction &I);

// cut.cpp: a module with one function and what that refers to. Only a deep one has the callees.
std::unique_ptr<Module> cut(Function &F, bool Deep);
// The same, with the bodies of the callees that `Wanted` accepts.
std::unique_ptr<Module> cut(Function &F, function_ref<bool(const Function &)> Wanted);
// Copies the constants that `Into` lacks. Both modules are of one context.
void lendConstants(Module &From, Module &Into);
// Gives `Into` what it only declares, and `From` defines.
void lendBodies(Module &From, Module &Into);
void nameAll(Module &M);
void resolveAliases(Module &M);

// trace.cpp: notes each pass that changes one of the functions, with its cut after that pass.
void trace(PassInstrumentationCallbacks &Callbacks, ArrayRef<std::string> Names, StringRef File);

// adapt.cpp: drops the metadata that LLVM does not know, and names what comes from outside.
void tidy(Function &F);
// Each makes both sides fit for alive-tv, and returns what it left out.
void dropInitializes(Function &F);
void passOnPromises(Function &Source, Function &Target);
json::Array stripUntranslatable(Function &Source, Function &Target);
bool stripLifetimes(Function &F);
void copyAsIntegers(Function &F);

// observe.cpp: shows alive-tv the local memory that leaves a function. Returns why it could not.
std::string observe(Function &Source, Function &Target);
// Whether alive-tv has a model of the callee, which sees local memory.
bool isModelled(const CallBase &Call, const TargetLibraryInfo &Library);

// results.cpp: names the pointers that alive-tv makes up for callees, to find them in its output.
void markResults(Function &F);
// Leaves only the runs in which no callee keeps or returns an address that it gets.
void forbidCaptures(Function &F);

// probes.cpp: one side of a pair that differs only in the runs that a question is about.
void probe(Function &F, StringRef Question, unsigned Number, bool IsTarget);

// driver.cpp: makes a deep cut one side of a program for ../driver, or returns why it cannot be.
// `Pins` are the values that a counterexample gives, by their names in the source.
enum class Side : uint8_t { Source, Counted, Real };
std::string addDriver(Function &F, Module &Source, Side Which, const json::Object *Pins);
// Calls a function of ../driver.
Value *callDriver(IRBuilder<> &B, StringRef Name, Type *Result, ArrayRef<Value *> Arguments = {});
void tell(IRBuilder<> &B, StringRef Name, ArrayRef<Value *> Arguments = {});
Value *text(IRBuilder<> &B, const Twine &Text);
// Whether the driver has values of this type. `input` asks for one, and `note` hands one over.
bool isPlain(Type *T);
Value *input(IRBuilder<> &B, Type *T, const Twine &Label, AttributeSet Promised, unsigned How = 0);
void note(IRBuilder<> &B, Value *V, const Twine &Label, unsigned How, uint64_t Size = 0);

// stubs.cpp: gives a body to each callee that the module lacks, as the source declares it.
void addStubs(Module &M, Module &Source);
bool isKnownToLlvm(const Function &F);
// Whether the C library's own function is called, and no stub.
bool isRealLibrary(const Function &F);

// guards.cpp: has a source give up an input for which it is undefined or not deterministic.
void addGuards(Function &F, const json::Object *Pins);
// Gives what the variables leave undefined the pattern of this run.
void fillInitialisers(IRBuilder<> &B, Module &M);
void giveUp(IRBuilder<> &B, const Twine &Why, Value *If = nullptr);

} // namespace sanmatrix
