// A site is one check at one place. This emits the calls to the runtime in ../runtime.
#pragma once
#include "passes.h"
#include "llvm/IR/IRBuilder.h"

namespace sanmatrix {

// The kind of a finding, and its name in suppressions and in -fno-sanitize.
struct Rule {
  const char *Kind, *Check;
};

constexpr Rule SIGNED{"signed-integer-overflow", "signed-integer-overflow"};
constexpr Rule MISALIGNED{"misaligned-pointer-use", "alignment"};
constexpr Rule BUILTIN{"invalid-builtin-use", "invalid-builtin-use"};

// A way in which one instruction can go wrong.
struct Hazard {
  Rule Broken;
  // True if it does; for a vector, in each lane. It is frozen unless an operand that was never set
  // is undefined behaviour anyway, because freezing hides a pointer's origin from the optimiser.
  Value *If;
  // %d, %u, %x and %f stand for the operands, in order.
  std::string Message;
  SmallVector<Value *, 2> Operands = {};
};

using Hazards = SmallVector<Hazard, 2>;
using Builder = IRBuilder<>;

std::string nameOf(const Type *T);

class Sites {
public:
  Sites(Module &M, const CheckOptions &Options) : M(M), Options(Options) {}

  bool wants(const Hazard &H) const;
  // Each of these three emits its code at the builder's place, and leaves it behind that code.
  void report(Builder &B, const Hazard &H);
  // Notes the operands, and returns the site's address, by which the poison is known from then on.
  Constant *arise(Builder &B, const Hazard &H);
  void use(Builder &B, Value *Origin, StringRef As);

private:
  Module &M;
  const CheckOptions &Options;
  StringMap<Constant *> Texts;

  Constant *text(const std::string &Bytes);
  Constant *site(Builder &B, const std::string &Words);
  Constant *call(Builder &B, StringRef Name, const Hazard &H);
  void callIf(Builder &B, Value *If, StringRef Name,
              function_ref<SmallVector<Value *>(Builder &)> Arguments);
};

// What makes an instruction's result poison. It drops the flags that it checks, and so keeps the
// optimiser from removing those checks. The builder stands before the instruction.
bool mayMakePoison(const Instruction &I);
Hazards poisonOf(Builder &B, Instruction &I);

// What an argument, a result or a load promises of its value.
struct Promises {
  bool NonNull = false;
  uint64_t Alignment = 1;
  SmallVector<ConstantRange, 1> Ranges;
  // Whether breaking one is undefined at once, and does not only give poison.
  bool Binding = false;

  Promises() = default;
  Promises(AttributeSet Attributes);
  explicit Promises(const Instruction &Result);
  bool any() const { return NonNull || Alignment > 1 || !Ranges.empty(); }
  Hazards brokenBy(Builder &B, Value *V, StringRef What, Rule IfNull) const;
};

Hazard misaligned(Builder &B, Value *Address, uint64_t Alignment, const Twine &What);
Hazards brokenResult(Builder &B, Instruction &I, const Promises &Promised);
void checkArguments(Sites &Table, Builder &B, CallBase &Call);
void checkParameters(Sites &Table, Builder &B, Function &F);
void dropPromises(Function &F);

// Checks what is undefined at once, before the instruction.
void checkUndefined(Sites &Table, Builder &B, Instruction &I);

// Instruments a function, and follows poison from where it arises to where it is used.
void instrument(Sites &Table, Function &F);

} // namespace sanmatrix
