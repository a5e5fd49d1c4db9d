// irsan checks the promises that UBSan's checks in IR leave out. Its rule is that what is not
// certain is silent. Each family of promises has a file.
#pragma once
#include "contract.h"
#include "sites.h"
#include "llvm/ADT/SetVector.h"

namespace sanmatrix {

constexpr Rule CALLS{"call-mismatch", "ir-calls"};
constexpr Rule EFFECTS{"false-effect", "ir-effects"};
constexpr Rule ALIASING{"false-aliasing", "ir-aliasing"};
constexpr Rule BOUNDS{"false-bound", "ir-bounds"};
constexpr Rule VALUES{"false-value", "ir-values"};
constexpr Rule FRAMES{"stack-misuse", "ir-stack"};

// A pointer's *root* is the argument, global, local, load or call that it is certainly based on.
// It is null if there may be several.
Value *rootOf(Value *Pointer);
// Whether a copy of a pointer may come back from memory or from a call. If not, the calls that
// get it are in `Given`.
bool escapes(Value *Pointer, SmallPtrSetImpl<CallBase *> &Given);

struct Access {
  Instruction *At;
  // Which of its operands is the address. The length is null for a call that frees.
  unsigned Operand;
  Value *Length;
  unsigned Deeds;
  Value *Root;
  // The argument that it stores to memory, if it does.
  Argument *Kept = nullptr;

  Value *address() const { return At->getOperand(Operand); }
  const char *words() const;
};

// A function as it was before it got any check.
struct Survey {
  explicit Survey(Function &F);

  Function &F;
  SmallVector<Instruction *, 0> Instructions;
  SmallVector<Access, 0> Accesses;
  // Those of intrinsics and of assembly are left out.
  SmallVector<CallBase *, 0> Calls;
  DenseMap<std::pair<CallBase *, unsigned>, Value *> ArgumentRoots;
  SmallPtrSet<Argument *, 4> Escaping;
  DenseMap<Argument *, SmallPtrSet<CallBase *, 2>> GivenTo;
  SmallPtrSet<AllocaInst *, 4> InLoops;
  // What `checkAliasing` leaves for the watches: each argument with its notes, its promise, and
  // the deeds of others that could conflict with its own.
  SmallVector<std::tuple<Argument *, AllocaInst *, Constant *, unsigned>> Unshared;
  // For each `noalias` result, those that come before it on every path.
  SmallVector<std::pair<CallBase *, SmallVector<CallBase *>>> Fresh;
};

bool isFromRustc(const Module &M);
bool canInstrument(const Function &F);
bool isPlainPointer(const Value *V);
// Whether a program may rely on this call to take its caller's frame.
bool endsItsCaller(const CallBase &Call);
// Puts the builder behind a function's locals.
void moveToStart(Builder &B, Function &F);
AllocaInst *newLocal(Function &F, unsigned Words);

void checkSignatures(Sites &Table, Survey &S);
void registerSignature(Sites &Table, Function &F);
// `observe` shows the runtime what a function does, for the promises of those that call it.
void observe(Sites &Table, Survey &S);
void checkEffects(Sites &Table, Survey &S);
void checkUnwinding(Sites &Table, Survey &S);
void checkAliasing(Sites &Table, Survey &S);
void checkExtents(Sites &Table, Survey &S);
void checkFrame(Sites &Table, Survey &S);
void checkLiterals(Sites &Table, Survey &S);
// The flags of getelementptr and of floating point, whose poison `instrument` follows.
bool hasIrsanFlags(const Instruction &I);
Hazards brokenFlags(Sites &Table, Builder &B, Instruction &I);

} // namespace sanmatrix
