#include "sites.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/Support/Path.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

namespace sanmatrix {
namespace {

// ASan would put a red zone around each of our globals.
GlobalVariable *global(Module &M, Constant *Content, bool IsConstant) {
  auto *Made = new GlobalVariable(M, Content->getType(), IsConstant, GlobalValue::PrivateLinkage,
                                  Content, "__ubsan_ir");
  GlobalValue::SanitizerMetadata Plain;
  Plain.NoAddress = true;
  Made->setSanitizerMetadata(Plain);
  if (!IsConstant) Made->setAlignment(Align(8));
  return Made;
}

Value *asBits(Builder &B, Value *Lanes) {
  auto *Vector = dyn_cast<FixedVectorType>(Lanes->getType());
  return Vector ? B.CreateBitCast(Lanes, B.getIntNTy(Vector->getNumElements())) : Lanes;
}

// An operand in 128 bits; of a vector, the first lane that is wrong.
Value *widened(Builder &B, Value *V, Value *Wrong, bool Signed) {
  if (V->getType()->isVectorTy()) {
    Value *Lane = B.CreateBinaryIntrinsic(Intrinsic::cttz, asBits(B, Wrong), B.getFalse());
    V = B.CreateExtractElement(V, Lane);
  }
  if (V->getType()->isPointerTy()) V = B.CreatePtrToInt(V, B.getInt64Ty());
  if (V->getType()->isFloatingPointTy())
    V = B.CreateBitCast(B.CreateFPCast(V, B.getDoubleTy()), B.getInt64Ty());
  return B.CreateIntCast(V, B.getInt128Ty(), Signed);
}

} // namespace

std::string nameOf(const Type *T) {
  std::string Name;
  raw_string_ostream(Name) << "'" << *T->getScalarType() << "'";
  return Name;
}

bool Sites::wants(const Hazard &H) const {
  auto *Never = dyn_cast<Constant>(H.If);
  StringRef Check = H.Broken.Check;
  return !(Never && Never->isNullValue()) && !is_contained(Options.Skipped, Check) &&
         !(Check.starts_with("shift-") && is_contained(Options.Skipped, "shift"));
}

Constant *Sites::text(const std::string &Bytes) {
  Constant *&Known = Texts[Bytes];
  if (!Known) Known = global(M, ConstantDataArray::getString(M.getContext(), Bytes), true);
  return Known;
}

Constant *Sites::placed(Builder &B, const std::string &Words) {
  DILocation *At = B.getCurrentDebugLocation();
  DISubprogram *Around = B.GetInsertBlock()->getParent()->getSubprogram();
  bool Placed = At && At->getLine();
  DIScope *Scope = Placed ? At->getScope() : Around;
  std::string File = Scope->getFilename().str();
  if (!sys::path::is_absolute(File) && !Scope->getDirectory().empty())
    File = Scope->getDirectory().str() + "/" + File;
  return site(Words, text(File), Placed ? At->getLine() : Around->getLine(),
              Placed ? At->getColumn() : 0);
}

// Its layout is `struct site` of the runtime.
Constant *Sites::site(const std::string &Words, Constant *File, unsigned Line, unsigned Column) {
  Builder B(M.getContext());
  return data(ConstantStruct::getAnon({text(Words), File, B.getInt32(Line), B.getInt32(Column),
                                       Constant::getNullValue(ArrayType::get(B.getInt64Ty(), 5))}));
}

Constant *Sites::site(Builder &B, const std::string &Words, bool WordsVary) {
  std::string Cause = WordsVary ? "" : " " + Words;
  raw_string_ostream Out(Cause);
  // Rust ends a name with a hash that edits change.
  StringRef Name = B.GetInsertBlock()->getParent()->getSubprogram()->getName();
  if (Options.Observed) printEscapedString(Name, Out << " in ");
  return placed(B, Words + '\0' + Cause);
}

Constant *Sites::placeless(const std::string &Words, const std::string &Cause) {
  std::string Both = Words + '\0' + " " + Cause;
  Constant *&Known = Placeless[Both];
  if (!Known) Known = site(Both, text(""), 0, 0);
  return Known;
}

// In IR that a person wrote, each place is a bug of its own. But a declaration is wrong only once.
Constant *Sites::promise(Builder &B, Rule Broken, const std::string &Message, StringRef Name,
                         bool ByBreaker) {
  StringRef Kind = Broken.Kind;
  bool OfADeclaration = declaredCallee(*Subject) && (Kind == CALLS.Kind || Kind == EFFECTS.Kind);
  std::string Cause;
  if (Broken.OfAPromise && (Options.Generated || OfADeclaration))
    Cause = (Name + (Name.empty() ? "" : " on ") + shapeOf(*Subject, Kind == MISALIGNED.Kind) +
             (ByBreaker && !OfADeclaration ? ":" : ""))
                .str();
  return placed(B, (is_contained(Options.Halting, Kind) ? "!" : " ") + Kind.str() + '\0' +
                       Broken.Check + '\0' + Message + '\0' + Cause);
}

Value *Sites::identity(Value *Callee) {
  auto *F = dyn_cast<Function>(Callee);
  if (!F) return Callee;
  Constant *&Known = Identities[F];
  if (!Known && F->hasLocalLinkage() && !F->hasAddressTaken())
    Known = data(ConstantInt::getFalse(M.getContext()));
  return Known = Known ? Known : F;
}

Value *flattened(Builder &B, Value *Pointer) {
  return B.CreateAddrSpaceCast(Pointer, B.getPtrTy());
}

GlobalVariable *Sites::data(Constant *Content) { return global(M, Content, false); }

void Sites::finish() {
  if (!Kept.empty()) appendToCompilerUsed(M, Kept);
}

void Sites::onlyIf(Builder &B, Value *If, function_ref<void()> Emit) {
  Instruction *Next = &*B.GetInsertPoint();
  DebugLoc At = B.getCurrentDebugLocation();
  Value *Any = B.CreateIsNotNull(asBits(B, If));
  MDNode *Seldom = MDBuilder(B.getContext()).createBranchWeights(1, 1 << 20);
  B.SetInsertPoint(SplitBlockAndInsertIfThen(Any, Next, false, Seldom));
  B.SetCurrentDebugLocation(At);
  Emit();
  B.SetInsertPoint(Next);
  B.SetCurrentDebugLocation(At);
}

bool Sites::isOptimised(Builder &B) const {
  return Options.Optimised && !B.GetInsertBlock()->getParent()->hasOptNone();
}

void Sites::skipUnless(Builder &B, function_ref<Value *()> If, function_ref<void()> Emit) const {
  if (!isOptimised(B)) return Emit();
  onlyIf(B, If(), Emit);
}

// Without `willreturn`, the undefined behaviour that follows cannot remove the call.
CallInst *Sites::hook(Builder &B, StringRef Name, ArrayRef<Value *> Given, Touches What,
                      Type *Result) {
  SmallVector<Value *> Values;
  for (Value *V : Given) Values.push_back(V->getType()->isPointerTy() ? flattened(B, V) : V);
  SmallVector<Type *> Types(map_range(Values, [](Value *V) { return V->getType(); }));
  auto *Shape = FunctionType::get(Result ? Result : B.getVoidTy(), Types, false);
  CallInst *Call = B.CreateCall(M.getOrInsertFunction(Name, Shape), Values);
  Call->addFnAttr(Attribute::NoUnwind);
  Call->addFnAttr(Attribute::NoMerge);
  Call->setTailCallKind(CallInst::TCK_NoTail);
  bool OfIrsan = Name.starts_with("__irsan_");
  if (OfIrsan) M.getOrInsertNamedMetadata(HAS_HOOKS);
  // Most go once their function is inlined.
  if (OfIrsan) Call->addFnAttr(Attribute::get(M.getContext(), "call-inline-cost", "0"));
  if (OfIrsan && isOptimised(B)) Call->addFnAttr(Attribute::get(M.getContext(), WORTH_A_GUARD));
  if (What == Touches::Anything) return Call;
  Call->setOnlyAccessesInaccessibleMemOrArgMem();
  // Of the program's pointers it only looks at the number, so their objects stay optimisable.
  for (unsigned At = 0; At < Values.size(); At++) {
    if (!Types[At]->isPointerTy() || !OfIrsan) continue;
    if (isa<GlobalVariable>(Values[At]) && Values[At]->getName().starts_with("__ubsan_ir"))
      continue;
#if LLVM_VERSION_MAJOR >= 21
    Call->addParamAttr(At,
                       Attribute::getWithCaptureInfo(M.getContext(), CaptureComponents::Address));
#endif
    if (At || What != Touches::FirstArgument) Call->addParamAttr(At, Attribute::ReadNone);
  }
  if (What == Touches::Nothing) {
    Call->setMemoryEffects(MemoryEffects::inaccessibleMemOnly(ModRefInfo::Ref));
    Call->addFnAttr(Attribute::WillReturn);
  }
  return Call;
}

bool Sites::isOurs(const CallBase &Call) {
  StringRef Name = Call.getCalledOperand()->getName();
  return Name.starts_with("__irsan_") || Name.starts_with("__ubsan_");
}

void Sites::broken(Builder &B, Constant *Promise, Value *By) {
  hook(B, "__ubsan_handle_ir_broken", {Promise, By})->addFnAttr(Attribute::Cold);
}

void Sites::callIf(Builder &B, Value *If, StringRef Name,
                   function_ref<SmallVector<Value *>(Builder &)> Arguments) {
  onlyIf(B, If, [&] { hook(B, Name, Arguments(B))->addFnAttr(Attribute::Cold); });
}

Constant *Sites::call(Builder &B, StringRef Name, const Hazard &H) {
  Constant *Site = promise(B, H.Broken, H.Message, H.Promise);
  callIf(B, H.If, Name, [&](Builder &Cold) {
    SmallVector<Value *> Values{Site};
    size_t Mark = 0;
    for (Value *Operand : H.Operands) {
      Mark = H.Message.find('%', Mark) + 1;
      Value *Wide = widened(Cold, Operand, H.If, H.Message[Mark] == 'd');
      for (Value *Half : {Wide, Cold.CreateLShr(Wide, 64)})
        Values.push_back(Cold.CreateTrunc(Half, Cold.getInt64Ty()));
    }
    Values.resize(5, Cold.getInt64(0));
    return Values;
  });
  return Site;
}

void Sites::report(Builder &B, const Hazard &H) {
  if (wants(H)) call(B, "__ubsan_handle_ir", H);
}

// Weak poison has an odd number.
Constant *Sites::arise(Builder &B, const Hazard &H) {
  Constant *Site = call(B, "__ubsan_ir_arose", H);
  Site = ConstantExpr::getGetElementPtr(B.getInt8Ty(), Site, B.getInt64(H.Weak));
  return ConstantExpr::getPtrToInt(Site, B.getInt64Ty());
}

void Sites::use(Builder &B, Value *Origin, StringRef As, bool IsUndefined) {
  Constant *Site = site(B, "the poison is used " + As.str());
  Origin = B.CreateFreeze(Origin);
  onlyIf(B, B.CreateICmpUGT(Origin, B.getInt64(1)), [&] {
    Value *Counts = B.CreateOr(B.CreateIsNull(B.CreateAnd(Origin, 1)), IsUndefined);
    callIf(B, Counts, "__ubsan_handle_ir_broken", [&](Builder &Cold) {
      return SmallVector<Value *>{
          Cold.CreateIntToPtr(Cold.CreateAnd(Origin, ~1ULL), Cold.getPtrTy()), Site};
    });
  });
}

} // namespace sanmatrix
