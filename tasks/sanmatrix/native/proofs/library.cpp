// What LLVM knows of the C library, and of allocators.
#include "proofs.h"
#include "llvm/Analysis/MemoryBuiltins.h"
#include "llvm/Transforms/Utils/BuildLibCalls.h"
#include <map>

namespace sanmatrix {
namespace {

// The size that a call asks for, or null. LLVM names the factors when it asks for their values.
Value *askedSize(IRBuilder<> &B, CallBase &Call, const TargetLibraryInfo &Library) {
  Value *Size = nullptr;
  getAllocSize(&Call, &Library, [&](const Value *Factor) -> const Value * {
    if (!Factor->getType()->isIntegerTy()) return Factor;
    // No block is that large, and the product cannot wrap.
    Value *Wide = B.CreateZExtOrTrunc(const_cast<Value *>(Factor), B.getInt64Ty());
    Wide = B.CreateBinaryIntrinsic(Intrinsic::umin, Wide, B.getInt64(UINT32_MAX));
    Size = Size ? B.CreateMul(Size, Wide) : Wide;
    return ConstantInt::get(Factor->getType(), 1);
  });
  return Size;
}

Value *allocate(IRBuilder<> &B, CallBase &Call, const TargetLibraryInfo &Library) {
  Value *Size = askedSize(B, Call, Library), *Old = getReallocatedOperand(&Call);
  if (!Size) {
    // Of the library's allocators, only those that copy a string are not told a size.
    if (!isKnownToLlvm(*Call.getCalledFunction()) || Old) return nullptr;
    Value *Most = Call.arg_size() > 1 ? Call.getArgOperand(1) : B.getInt64(UINT64_MAX);
    return callDriver(B, "sanmatrix_duplicate", B.getPtrTy(), {Call.getArgOperand(0), Most});
  }
  Value *Alignment = getAllocAlignment(&Call, &Library);
  Alignment = Alignment ? B.CreateZExtOrTrunc(Alignment, B.getInt64Ty()) : B.getInt64(1);
  if (Old) return callDriver(B, "sanmatrix_reallocate", B.getPtrTy(), {Old, Size, Alignment});
  Constant *First = getInitialValueOfAllocation(&Call, &Library, B.getInt8Ty());
  return callDriver(B, "sanmatrix_allocate", B.getPtrTy(),
                    {Size, Alignment, B.getInt32(First && First->isNullValue())});
}

} // namespace

// Making the table takes longer than most work on a function.
KnownLibrary::KnownLibrary(const Module &M)
    : Table([&]() -> const TargetLibraryInfoImpl & {
        static std::map<std::string, TargetLibraryInfoImpl> Made;
        Triple Target(M.getTargetTriple());
        return Made.try_emplace(Target.str(), Target).first->second;
      }()),
      Info(Table) {}

bool isKnownToLlvm(const Function &F) {
  LibFunc Which{};
  return KnownLibrary(*F.getParent()).Info.getLibFunc(F, Which);
}

// They only compute: mathematics, and reading and copying strings and blocks.
bool isRealLibrary(const Function &F) {
  auto IsReal = [](Type *T) { return T->isFloatingPointTy(); };
  FunctionType *Type = F.getFunctionType();
  bool Mathematics = any_of(Type->params(), IsReal) &&
                     none_of(Type->subtypes(), [](auto *T) { return T->isPointerTy(); });
  return F.isDeclaration() && isKnownToLlvm(F) &&
         (Mathematics || is_contained({"strlen", "strnlen", "strcmp", "strncmp", "strchr",
                                       "strrchr", "strstr", "strspn", "strcspn", "strpbrk",
                                       "strcpy", "stpcpy", "memcmp", "bcmp", "memchr", "memrchr"},
                                      F.getName()));
}

void describeLibrary(Module &M, ArrayRef<std::string> Own) {
  KnownLibrary Library(M);
  for (Function &Each : M)
    if (Each.isDeclaration() && !is_contained(Own, Each.getName()) &&
        !Each.hasFnAttribute(Attribute::NoBuiltin))
      inferNonMandatoryLibFuncAttrs(Each, TargetLibraryInfo(Library.Table, &Each));
}

Allocator::Allocator(Function &Stub, Function *Declared) : Library(*Stub.getParent()) {
  if (!Declared || Declared->getFunctionType() != Stub.getFunctionType()) return;
  Call = CallInst::Create(Declared, SmallVector<Value *>(make_pointer_range(Stub.args())), "",
                          &Stub.getEntryBlock());
  Call->addFnAttr(Attribute::Builtin);
}

Allocator::~Allocator() {
  if (Call) Call->eraseFromParent();
}

bool Allocator::isOne() const {
  return Call && (isAllocationFn(Call, &Library.Info) || getFreedOperand(Call, &Library.Info));
}

Value *Allocator::act(IRBuilder<> &B) const {
  if (!Call) return nullptr;
  if (Value *Freed = getFreedOperand(Call, &Library.Info))
    return callDriver(B, "sanmatrix_free", B.getVoidTy(), Freed);
  return Call->getType() == B.getPtrTy() ? allocate(B, *Call, Library.Info) : nullptr;
}

} // namespace sanmatrix
