// What the plugin does to a module. plugin.cpp makes passes of `opt` from these.
#pragma once
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/JSON.h"

namespace sanmatrix {
using namespace llvm;

// A name may hold any bytes, and JSON may not.
inline std::string textOf(StringRef Bytes) {
  return json::isUTF8(Bytes) ? Bytes.str() : json::fixUTF8(Bytes);
}

// Gives each instruction a line: that of the module's debug information, or else its own in
// `Text`, which frames then call `Shown`.
void givePlaces(Module &M, StringRef Text, StringRef Shown);

// Gives functions the sanitizer's attribute, and returns those that it does not reach.
json::Object mark(Module &M, StringRef Attribute);

// Lets a sanitizer see the accesses that it would pass over, once no other check needs them.
void exposeAccesses(Module &M, StringRef Attribute);
// Takes `!nosanitize` away, unless the module's producer has arranged its own checks.
void overrideOptOuts(Module &M, StringRef Attribute);
// Whether a pointer of this type is an ordinary address, whatever its address space.
bool isFlat(const Module &M, const Type *T);
// Whether clang's front end, or an earlier run of the plugin, has checked it.
bool hasChecks(const Function &F);

struct CheckOptions {
  // Checks by their names in -fno-sanitize, and the kinds of finding that stop a program.
  ArrayRef<std::string> Skipped, Halting;
  bool Irsan = false, Optimised = true;
  // Whether a broken promise is reported even without `noundef`, where it only gives poison.
  bool Strict = false;
  // Whether a compiler wrote the module, so that a finding is known by its cause.
  bool Generated = false;
  // Whether it is C, C++ or Rust, whose functions keep their names from program to program.
  bool Observed = false;
};

// The attributes, flags, kinds of metadata, bundles and intrinsics with memory that it holds.
json::Array constructsOf(Module &M);

// Lets irsan see what the functions of a module from C or C++ do, if they are marked for that.
void observeModule(Module &M);

// A module that calls irsan's runtime has metadata of this name.
constexpr StringLiteral HAS_HOOKS = "sanmatrix.irsan";
// Removes those calls that can find nothing, and returns whether there were any.
bool pruneHooks(Function &F);
// Puts a quick test before the commonest of those that are left.
void guardHooks(Function &F);

// Adds the checks for undefined behaviour. Every instruction must have a line.
void addChecks(Module &M, const CheckOptions &Options);

// Whether ASan's pass gives a global no redzone, and whether `closeBlindSpots` can give it one.
bool isPassedOver(const GlobalVariable &Global);
bool canHaveARedzone(const GlobalVariable &Global);
// Guards such globals, and checks the calls of library functions that ASan does not intercept.
void closeBlindSpots(Module &M);
// Adds the checks that TSan, MSan and ASan lack for some instructions, such as those of AVX.
void exposeOddAccesses(Module &M);
bool isLaneAccess(const Function &F);
// Calls a function of a sanitizer that takes an address and a size.
void callOnRange(IRBuilderBase &B, StringRef Name, Value *Start, Value *Size);

// Notes in a prepared module which file it came from, and what `mark` said of it, for its stamp.
void noteOrigin(Module &M, StringRef Source, const json::Value &Facts);

// Stamps a module that clang is about to optimise. `Order` is the file that the wrapper wrote.
void stamp(Module &M, StringRef Order);

// Wraps the functions of the described heaps, and looks for allocators that are not described.
void followHeaps(Module &M);

// Has each function tell the witness where it was loaded. `Object` is to be the module's object.
void announceFunctions(Module &M, StringRef Object);

// Lists its promises, and takes away those from the number `First` up to `End`.
json::Array takePromises(Module &M, size_t First, size_t End);

// The functions of `Before` that are different in `After`, or gone. It spoils both modules.
json::Array changedFunctions(Module &Before, Module &After);

// Gives each function that only `Original` defines a body that returns at once.
void refill(Module &M, const Module &Original);

} // namespace sanmatrix
