// The heaps that matrix.toml describes, and what the plugin does for them. ../heaps is the runtime.
#pragma once
#include "passes.h"
#include "roles.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/IR/IRBuilder.h"

namespace sanmatrix {

// matrix/heaps.py has the same two types.
struct Role {
  role_kind Kind = ALLOCATE;
  int64_t Number = 0, Extra = 0;
  // For `inside`, the function is a glob.
  std::string Function;
  std::vector<std::string> Arguments;
  bool More = false, Negated = false, Indirect = false;
};

struct Heap {
  std::string Name;
  std::vector<Role> Roles;
  // The names that tell its pools apart.
  std::vector<std::string> Bound;
  int64_t Kinds = 0, Redzone = 0, Quarantine = 0, CountAt = 0;

  bool has(role_kind Kind) const { return (Kinds >> Kind) & 1; }
};

struct Description {
  std::vector<Heap> Heaps;
  // Without heaps, rustc loads the plugin only for irsan.
  bool Irsan = true;
};

// The description lies beside the path by which the plugin was loaded. So it needs no option, which
// rustc could not pass on, and a build's flags change with it.
const Description &description();
inline const std::vector<Heap> &describedHeaps() { return description().Heaps; }

// Its name in its source, without parameters and the arguments of templates.
std::string sourceName(const Function &F);
bool isNamed(const Function &F, StringRef Name);

// For each argument in IR, its slot, or else the number that the description gives it.
struct Place {
  int Slot = -1;
  int64_t Literal = 0;
};
// Nothing if the description does not fit the function.
std::optional<SmallVector<Place>> placesOf(const Function &F, const Heap &Of, const Role &R);

// What a module tells the runtime as it is loaded.
class Roles {
public:
  explicit Roles(Module &M) : M(M) {}

  // `Given` has the fields that depend on the function.
  GlobalVariable *add(const Heap &Of, const Role &R, role Given = {}, Function *Invoker = nullptr,
                      bool Fits = true);
  void finish();

private:
  Module &M;
  SmallVector<std::pair<GlobalVariable *, bool>> Added;
};

GlobalVariable *unchecked(Module &M, Constant *Content);
Constant *uncheckedText(Module &M, StringRef Text);
CallInst *callRuntime(IRBuilder<> &B, StringRef Name, Type *Result, ArrayRef<Value *> Values);
void keepFrame(Function &F);

// The functions that may touch any byte of a heap, each with whether that heap has a collector.
using Insiders = MapVector<Function *, bool>;
void addInsiders(Module &M, Roles &Table, Insiders &Found);
void letInside(Function &F, bool Collects);

// A declaration is wrapped at its callers.
void wrapRole(Function &F, const Heap &Of, const Role &R, Roles &Table, bool Blind);
void followWrites(Function &F, Constant *Descriptor);
void keepCallers(Function &F);

// Has the witness look at what a function returns, if that could be a piece of a larger block.
void watchForPool(Function &F);

} // namespace sanmatrix
