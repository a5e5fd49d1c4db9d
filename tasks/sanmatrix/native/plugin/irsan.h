// irsan checks the promises that UBSan's checks in IR leave out. Its rule is that what is not
// certain is silent. Each family of promises has a file.
#pragma once
#include "contract.h"
#include "sites.h"
#include "llvm/ADT/SetVector.h"

namespace sanmatrix {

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
  Value *length(Builder &B) const { return B.CreateZExtOrTrunc(Length, B.getInt64Ty()); }
  const char *words() const;
};

// Whether it is to a local or a constant, which no promise of a caller is about.
bool ownsItsMemory(const Access &Each);

// A return whose value is, or holds, a pointer that is based on an argument.
struct Handing {
  Instruction *At;
  Value *Copy;
  Argument *Given;
};

// A function as it was before it got any check.
struct Survey {
  explicit Survey(Function &F, bool MayHavePadding = false);

  Function &F;
  SmallVector<Instruction *, 0> Instructions;
  SmallPtrSet<Instruction *, 32> Reachable;
  SmallVector<Access, 0> Accesses;
  // Those of intrinsics and of assembly are left out.
  SmallVector<CallBase *, 0> Calls;
  DenseMap<std::pair<CallBase *, unsigned>, Value *> ArgumentRoots;
  SmallPtrSet<Argument *, 4> Escaping;
  DenseMap<Argument *, SmallPtrSet<CallBase *, 2>> GivenTo;
  SmallVector<Handing, 0> Returned;
  SmallPtrSet<AllocaInst *, 4> InLoops;
  // The last instruction of each block that begins a loop with another inside.
  SmallPtrSet<Instruction *, 4> OuterLoops;
  // If it has a tail call, the locals of which a callee may find a pointer.
  SmallVector<Value *, 0> EscapingLocals;
  // The locals that are only loaded and stored as one type, and their loads that may come first.
  SmallPtrSet<Value *, 16> Variables, Unwritten;
  // Whether its module stores an aggregate with padding.
  bool MayHavePadding;
  // What `checkAliasing` leaves for the watches: each argument with its notes, its promise, and
  // the deeds of others that could conflict with its own.
  SmallVector<std::tuple<Argument *, AllocaInst *, Constant *, unsigned>> Unshared;
  // For each `noalias` result, those that come before it on every path.
  SmallVector<std::pair<CallBase *, SmallVector<CallBase *>>> Fresh;
};

bool isFromRustc(const Module &M);
bool canInstrument(const Function &F);
// Whether the runtime can be given it as an address.
bool isPlainPointer(const Value *V);
// Whether it is an `alloca` or a `byval` argument. It may be null.
bool isLocal(const Value *Root);
// The size of a local or a global, if it is fixed.
std::optional<uint64_t> sizeOfObject(const Value *Object, const DataLayout &Layout);
// What a call says of an argument, or else what its callee does.
Attribute attributeOf(const CallBase &Call, unsigned Index, Attribute::AttrKind Kind);
// A word of the runtime that each thread has.
Value *threadLocal(Builder &B, StringRef Name);
// Whether a program may rely on this call to take its caller's frame.
bool endsItsCaller(const CallBase &Call);
// Puts the builder behind a function's locals.
void moveToStart(Builder &B, Function &F);
AllocaInst *newLocal(Function &F, unsigned Words);

// Where the runtime's functions have the arguments that pruning.cpp and guards.cpp read.
constexpr unsigned WATCH_FORBIDS = 3, WATCH_CALLEE = 4;
constexpr unsigned DEED_DONE = 1, DEED_ADDRESS = 2, DEED_SIZE = 3, DEED_FUNCTION = 4;
constexpr unsigned ALIAS_ADDRESS = 3, ALIAS_SIZE = 4, ALIAS_WAY = 5;

// The name of the function of irsan's runtime that it calls, without the prefix, or nothing.
inline StringRef hookOf(const Value *V) {
  const auto *Call = dyn_cast<CallInst>(V);
  const Function *Callee = Call ? Call->getCalledFunction() : nullptr;
  StringRef Name = Callee ? Callee->getName() : "";
  return Name.consume_front("__irsan_") ? Name : "";
}

// An argument that is a number. If the optimiser has made it a variable, it has every bit.
inline uint64_t numberIn(const CallBase &Call, unsigned Index) {
  const auto *Known = dyn_cast<ConstantInt>(Call.getArgOperand(Index));
  return Known ? Known->getZExtValue() : UINT64_MAX;
}

inline std::string sharedMemory(const Twine &Pointer) {
  return (Pointer + " is declared noalias, and another pointer reaches its memory").str();
}

// The objects that may be said to have more alignment than they asked for, found before any check.
class Alignments {
public:
  explicit Alignments(Module &M);
  void makeExact();

private:
  SmallVector<Value *> Objects;
  SmallVector<Instruction *> Greedy;
};

// Makes a `main` without an exit code report that, and return 0.
void checkMain(Sites &Table, Module &M);
void checkSignatures(Sites &Table, Survey &S);
void registerSignature(Sites &Table, Function &F);
// `observe` shows the runtime what a function does, for the promises of those that call it.
void observe(Sites &Table, Survey &S);
void checkEffects(Sites &Table, Survey &S);
void checkUnwinding(Sites &Table, Survey &S);
void checkAliasing(Sites &Table, Survey &S);
void checkExtents(Sites &Table, Survey &S);
void checkFrame(Sites &Table, Survey &S);
// Whether its `!tbaa` is checked.
bool hasCheckedType(const Instruction &I);
void checkScopes(Sites &Table, Survey &S);
bool storesPadding(Module &M);
void checkValues(Sites &Table, Survey &S);
// Whether a constant address has a flag that its offset breaks.
bool isFalseAddress(const Constant *C, const DataLayout &Layout);
// Makes an instruction of each such address, so that its poison is followed.
void unfoldFalseAddresses(Function &F);
// The flags of getelementptr and of floating point, whose poison `instrument` follows.
bool hasIrsanFlags(const Instruction &I);
Hazards brokenFlags(Sites &Table, Builder &B, Instruction &I);

} // namespace sanmatrix
