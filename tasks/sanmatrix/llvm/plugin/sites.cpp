#include "sites.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/Support/Path.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"

namespace sanmatrix {
namespace {

// ASan would put a red zone around each of our globals.
GlobalVariable *global(Module &M, Constant *Content, bool IsConstant) {
  auto *Made = new GlobalVariable(M, Content->getType(), IsConstant, GlobalValue::PrivateLinkage,
                                  Content, "__ubsan_ir");
  GlobalValue::SanitizerMetadata Plain;
  Plain.NoAddress = true;
  Made->setSanitizerMetadata(Plain);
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

// Its layout is `struct site` of the runtime.
Constant *Sites::site(Builder &B, const std::string &Words) {
  DILocation *At = B.getCurrentDebugLocation();
  DISubprogram *Around = B.GetInsertBlock()->getParent()->getSubprogram();
  bool Placed = At && At->getLine();
  DIScope *Scope = Placed ? At->getScope() : Around;
  std::string File = Scope->getFilename().str();
  if (!sys::path::is_absolute(File) && !Scope->getDirectory().empty())
    File = Scope->getDirectory().str() + "/" + File;
  Constant *Fields[] = {text(Words), text(File),
                        B.getInt32(Placed ? At->getLine() : Around->getLine()),
                        B.getInt32(Placed ? At->getColumn() : 0),
                        Constant::getNullValue(ArrayType::get(B.getInt64Ty(), 5))};
  return global(M, ConstantStruct::getAnon(Fields), false);
}

void Sites::callIf(Builder &B, Value *If, StringRef Name,
                   function_ref<SmallVector<Value *>(Builder &)> Arguments) {
  Instruction *Next = &*B.GetInsertPoint();
  DebugLoc At = B.getCurrentDebugLocation();
  Value *Any = B.CreateIsNotNull(asBits(B, If));
  MDNode *Seldom = MDBuilder(M.getContext()).createBranchWeights(1, 1 << 20);
  B.SetInsertPoint(SplitBlockAndInsertIfThen(Any, Next, false, Seldom));
  B.SetCurrentDebugLocation(At);
  SmallVector<Value *> Values = Arguments(B);
  SmallVector<Type *> Types(map_range(Values, [](Value *V) { return V->getType(); }));
  // Without `willreturn`, the undefined behaviour that follows cannot remove the call.
  CallInst *Call = B.CreateCall(
      M.getOrInsertFunction(Name, FunctionType::get(B.getVoidTy(), Types, false)), Values);
  for (auto Kind : {Attribute::NoUnwind, Attribute::Cold, Attribute::NoMerge})
    Call->addFnAttr(Kind);
  Call->setOnlyAccessesInaccessibleMemOrArgMem();
  Call->setTailCallKind(CallInst::TCK_NoTail);
  B.SetInsertPoint(Next);
  B.SetCurrentDebugLocation(At);
}

Constant *Sites::call(Builder &B, StringRef Name, const Hazard &H) {
  bool Halts = is_contained(Options.Halting, H.Broken.Kind);
  Constant *Site = site(B, std::string(Halts ? "!" : " ") + H.Broken.Kind + '\0' + H.Broken.Check +
                               '\0' + H.Message);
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

Constant *Sites::arise(Builder &B, const Hazard &H) {
  return ConstantExpr::getPtrToInt(call(B, "__ubsan_ir_arose", H), B.getInt64Ty());
}

void Sites::use(Builder &B, Value *Origin, StringRef As) {
  Constant *Site = site(B, As.str());
  callIf(B, B.CreateICmpUGT(B.CreateFreeze(Origin), B.getInt64(1)), "__ubsan_handle_ir_poison",
         [&](Builder &Cold) {
           return SmallVector<Value *>{Cold.CreateIntToPtr(Origin, Cold.getPtrTy()), Site};
         });
}

} // namespace sanmatrix
