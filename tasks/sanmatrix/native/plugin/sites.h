// A site is one check at one place. This emits the calls to the runtime in ../runtime.
#pragma once
#include "passes.h"
#include "llvm/IR/IRBuilder.h"

namespace sanmatrix {

// The kind of a finding, and its name in suppressions and in -fno-sanitize.
struct Rule {
  const char *Kind, *Check;
  // Whether it is about a promise of the front end, and not about what the program does.
  bool OfAPromise = true;
};

constexpr Rule SIGNED{"signed-integer-overflow", "signed-integer-overflow"};
constexpr Rule MISALIGNED{"misaligned-pointer-use", "alignment"};
constexpr Rule BUILTIN{"invalid-builtin-use", "invalid-builtin-use"};
constexpr Rule CALLS{"call-mismatch", "ir-calls"};
constexpr Rule EFFECTS{"false-effect", "ir-effects"};

// A way in which one instruction can go wrong.
struct Hazard {
  Rule Broken;
  // True if it does; for a vector, in each lane. It is frozen unless an operand that was never set
  // is undefined behaviour anyway, because freezing hides a pointer's origin from the optimiser.
  Value *If;
  // %d, %u, %x and %f stand for the operands, in order.
  std::string Message;
  SmallVector<Value *, 2> Operands = {};
  // Its poison is reported only where using it is undefined, and not where it is passed on.
  bool Weak = false;
  // The promise's name in a cause, where the kind of finding does not tell it.
  const char *Promise = "";
};

using Hazards = SmallVector<Hazard, 2>;
using Builder = IRBuilder<>;

std::string nameOf(const Type *T);

// What a call of the runtime may do to the program's memory, beside its own sites.
enum class Touches : uint8_t { Nothing, OnlyItsOwn, FirstArgument, Anything };

// ASan passes over such an access.
template <typename Access> Access *quiet(Access *I) {
  I->setMetadata(LLVMContext::MD_nosanitize, MDNode::get(I->getContext(), {}));
  return I;
}

void moveBehind(Builder &B, Instruction &I);
// The same pointer in address space 0.
Value *flattened(Builder &B, Value *Pointer);

// The function that a call names, if the module only declares it.
const Function *declaredCallee(const Value &Subject);
// The words of a cause for an instruction, or for the function that is being defined.
std::string shapeOf(const Value &Subject, bool WithAlignment);

// A call of the runtime with this attribute may get a quick test before it, once it is optimised.
constexpr StringLiteral WORTH_A_GUARD = "sanmatrix-guard";

class Sites {
public:
  Sites(Module &M, const CheckOptions &Options) : M(M), Options(Options) {}

  bool wants(const Hazard &H) const;
  // Each of these three emits its code at the builder's place, and leaves it behind that code.
  void report(Builder &B, const Hazard &H);
  // Notes the operands, and returns the site's address, by which the poison is known from then on.
  Constant *arise(Builder &B, const Hazard &H);
  void use(Builder &B, Value *Origin, StringRef As, bool IsUndefined);

  bool isStrict() const { return Options.Strict; }
  bool isObserved() const { return Options.Observed; }
  bool forIrsan() const { return Options.Irsan; }
  // Names the instruction or the function that makes the promises which follow.
  void about(const Value &Promising) { Subject = &Promising; }
  // A site that the runtime can report, at the builder's place. Its cause has the promise's `Name`
  // and the shape of its subject and, with `ByBreaker`, what breaks it.
  Constant *promise(Builder &B, Rule Broken, const std::string &Message, StringRef Name,
                    bool ByBreaker = false);
  // Sites that the runtime can only name. The cause of the first has its words.
  Constant *site(Builder &B, const std::string &Words, bool WordsVary = false);
  Constant *placeless(const std::string &Words, const std::string &Cause);
  // What stands for a function in the runtime. Taking its address would hinder the optimiser.
  Value *identity(Value *Callee);
  GlobalVariable *data(Constant *Content);
  void keep(GlobalValue *Global) { Kept.push_back(Global); }
  void finish();
  // `Emit` fills a branch that is seldom taken.
  static void onlyIf(Builder &B, Value *If, function_ref<void()> Emit);
  // The same for a call that tests `If` by itself. Unoptimised, each branch would grow the frame.
  void skipUnless(Builder &B, function_ref<Value *()> If, function_ref<void()> Emit) const;
  CallInst *hook(Builder &B, StringRef Name, ArrayRef<Value *> Values,
                 Touches What = Touches::OnlyItsOwn, Type *Result = nullptr);
  void broken(Builder &B, Constant *Promise, Value *By);
  static bool isOurs(const CallBase &Call);

private:
  Module &M;
  const CheckOptions &Options;
  StringMap<Constant *> Texts;
  SmallVector<GlobalValue *> Kept;
  const Value *Subject = nullptr;
  DenseMap<Function *, Constant *> Identities;
  StringMap<Constant *> Placeless;

  bool isOptimised(Builder &B) const;
  Constant *text(const std::string &Bytes);
  Constant *site(const std::string &Words, Constant *File, unsigned Line, unsigned Column);
  Constant *placed(Builder &B, const std::string &Words);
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
  FPClassTest Excluded = fcNone;
  // Whether breaking one is undefined at once, and does not only give poison.
  bool Binding = false;

  Promises() = default;
  // Where null is an address like any other, `dereferenceable` does not rule it out.
  Promises(AttributeSet Attributes, bool NullIsValid);
  explicit Promises(const Instruction &Result);
  bool any() const { return NonNull || Alignment > 1 || !Ranges.empty() || Excluded; }
  Hazards brokenBy(Builder &B, Value *V, StringRef What, Rule IfNull) const;
};

Hazard misaligned(Builder &B, Value *Address, uint64_t Alignment, const Twine &What);
Hazards brokenResult(Builder &B, Instruction &I, const Promises &Promised);
void checkArguments(Sites &Table, Builder &B, CallBase &Call);
Promises promisedOf(const Argument &Parameter);
Hazards brokenParameter(Builder &B, Argument &Parameter);
void checkResults(Sites &Table, Builder &B, Function &F);
void dropPromises(Function &F);

// Checks what is undefined at once, before the instruction.
void checkUndefined(Sites &Table, Builder &B, Instruction &I);

// Instruments a function, and follows poison from where it arises to where it is used.
void instrument(Sites &Table, Function &F);

} // namespace sanmatrix
