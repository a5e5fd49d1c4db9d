// What proofs need to know of IR, and to change in it. plugin.cpp makes passes of these.
#pragma once
#include "../driver/protocol.h"
#include "../plugin/passes.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/TargetParser/Triple.h"
#include <set>

namespace llvm {
class PassInstrumentationCallbacks;
} // namespace llvm

namespace sanmatrix {

using Names = std::set<std::string>;

template <typename Printable> std::string printed(const Printable &Thing) {
  std::string Text;
  raw_string_ostream(Text) << Thing;
  return Text;
}

// describe.cpp: the module's text and what it holds; all about `Subject`, if that is given.
json::Object describe(Module &M, Function *Subject);
bool isSmallCopy(const Instruction &I);

// cut.cpp: a module with one function and what that refers to. Only a deep one has the callees.
std::unique_ptr<Module> cut(GlobalValue &F, bool Deep);
// The same, with the bodies of the callees that `Wanted` accepts.
std::unique_ptr<Module> cut(GlobalValue &F, function_ref<bool(const Function &)> Wanted);
// Copies the constants that `Into` lacks. Both modules are of one context.
void lendConstants(Module &From, Module &Into);
// Gives `Into` what it only declares, and `From` defines.
void lendBodies(Module &From, Module &Into);
void nameAll(Module &M);
void resolveAliases(Module &M);

// inlining.cpp: a cut with the bodies of as many callees as may be inlined.
std::unique_ptr<Module> withCallees(GlobalValue &F);
// Inlines into each of two such cuts what the other does not call. Returns the sides and the
// callees, or null if there are none. `Whole` says that other passes than an inliner lie between.
json::Value inlineUnshared(Function &Source, Function &Target, bool Whole);

// gains.cpp: the demands of one list of attributes, with the promises of another.
AttributeList withPromises(LLVMContext &Context, AttributeList Demands, AttributeList Promises);
// Takes from the target the new promises that its instructions evidently keep.
void forgetEvident(Function &Source, Function &Target);
// Gives the source what the `Own` functions of the module promise in the target, and returns those
// that gained something. With `Demands`, an internal source also gets the target's demands.
json::Array shareGains(Function &Source, Function &Target, ArrayRef<std::string> Own, bool Demands);
// The other way round: the target is told of them only what the source is.
void withdrawGains(Module &Source, Function &Target, ArrayRef<std::string> Own);

// parameters.cpp
bool isAboutCaptures(Attribute Given);
bool isEvident(Argument &Parameter, Attribute Promise);

// locals.cpp: turns the locals that hold one value into values.
void promoteLocals(Function &F);
// The text of a cut after that, without what cannot change its meaning.
std::string outline(Function &F);

// variables.cpp
bool isNeverWritten(const GlobalVariable &Variable);
// The internal variables that the optimiser left as they were, each with its `enum variable`.
StringMap<unsigned> keptVariables(const Module &Source, const Module &Target);

// library.cpp
struct KnownLibrary {
  explicit KnownLibrary(const Module &M);
  const TargetLibraryInfoImpl &Table;
  TargetLibraryInfo Info;
};
bool isKnownToLlvm(const Function &F);
// Whether a run calls the C library's own function, and no stub.
bool isRealLibrary(const Function &F);
// Gives each declaration the attributes that LLVM knows it to have, unless it is among `Own`.
void describeLibrary(Module &M, ArrayRef<std::string> Own = {});
// What LLVM takes the callee behind a stub to do with blocks of the heap.
class Allocator {
public:
  Allocator(Function &Stub, Function *Declared);
  Allocator(const Allocator &) = delete;
  Allocator &operator=(const Allocator &) = delete;
  ~Allocator();
  // Whether it does nothing else, so that the optimiser may remove a call of it.
  bool isOne() const;
  // Has the driver do the same. Returns null if LLVM knows no size.
  Value *act(IRBuilder<> &B) const;

private:
  KnownLibrary Library;
  // A call with the stub's arguments, which exists only for LLVM to answer questions about.
  CallInst *Call = nullptr;
};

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
// Clears the bytes that a callee `initializes`, before each call of it.
void overwriteForCallees(Function &F);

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
enum class Side : uint8_t { Source, Counted, Real };
std::string addDriver(Function &F, Module &Source, Side Which, const StringMap<unsigned> &Kept);
// Calls a function of ../driver.
Value *callDriver(IRBuilder<> &B, StringRef Name, Type *Result, ArrayRef<Value *> Arguments = {});
void tell(IRBuilder<> &B, StringRef Name, ArrayRef<Value *> Arguments = {});
Value *text(IRBuilder<> &B, const Twine &Text);
// Whether the driver has values of this type. `input` asks for one, and `note` hands one over.
bool isPlain(Type *T);
Value *input(IRBuilder<> &B, Type *T, const Twine &Label, AttributeSet Promised, unsigned How = 0);
void note(IRBuilder<> &B, Value *V, const Twine &Label, unsigned How, uint64_t Size = 0);

// stubs.cpp: gives a body to each callee that the module lacks, as the source declares it.
void addStubs(Module &M, Module &Source, StringRef Subject);

// guards.cpp: has a source give up an input for which it is undefined or not deterministic.
// The driver's further arguments reach a variadic function only if `CalledByUs` alone.
void addGuards(Function &F, bool CalledByUs);
// Gives what the variables leave undefined the pattern of this run.
void fillInitialisers(IRBuilder<> &B, Module &M);
void giveUp(IRBuilder<> &B, const Twine &Why, Value *If = nullptr);

} // namespace sanmatrix
