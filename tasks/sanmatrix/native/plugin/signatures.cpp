// The family Calls. Each function and each call has a signature, which says what the target's ABI
// passes where. The runtime finds that of the function that a call reaches by its address.
#include "irsan.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/TargetParser/Triple.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

namespace sanmatrix {
namespace {

constexpr unsigned WORD = 64, EXTENDED = 32, VECTOR = 128;

class Signature {
public:
  Signature(const Module &M, CallingConv::ID Convention) : Layout(M.getDataLayout()) {
    Triple::ArchType Machine = Triple(M.getTargetTriple()).getArch();
    IsX86 = Machine == Triple::x86_64;
    Convention = Convention == CallingConv::X86_64_SysV ? CallingConv::C : Convention;
    Bits[CONVENTION_USED] = Convention;
    Known = (IsX86 || Machine == Triple::aarch64) &&
            is_contained({CallingConv::C, CallingConv::Fast, CallingConv::Cold}, Convention);
  }

  void argument(Type *T, function_ref<Attribute(Attribute::AttrKind)> Get) {
    for (auto Kind : {Attribute::Nest, Attribute::SwiftSelf, Attribute::SwiftError,
                      Attribute::SwiftAsync, Attribute::InAlloca, Attribute::Preallocated})
      Known &= !Get(Kind).isValid();
    if (Attribute Copied = Get(Attribute::ByVal); Copied.isValid())
      return toStack(Layout.getTypeAllocSize(Copied.getValueAsType()));
    if (Get(Attribute::StructRet).isValid()) {
      // x86-64 passes it as the first pointer, and gives it back.
      Bits[IsX86 ? RESULT_INTEGERS : SPECIAL] = WORD;
      if (!IsX86) return;
    }
    bool Extended = Get(Attribute::ZExt).isValid() || Get(Attribute::SExt).isValid();
    scalars(T, [&](bool Float, unsigned Width) {
      unsigned &Next = Float ? Floats : Integers;
      if (Next == (IsX86 && !Float ? 6 : 8)) return toStack(divideCeil(Width, 8));
      Bits[(Float ? FLOATS : INTEGERS) + Next++] = Extended ? std::max(Width, EXTENDED) : Width;
    });
  }

  // Front ends round the parts of a struct up in their own ways, so any such part has `Part` bits.
  void result(Type *T, bool IsStruct, bool Extended, unsigned Part) {
    unsigned Next[2] = {};
    scalars(T, [&](bool Float, unsigned Width) {
      Known &= Next[Float] < 2;
      Width = IsStruct || T->isAggregateType() ? Part
              : Extended                       ? std::max(Width, EXTENDED)
                                               : Width;
      if (Known) Bits[(Float ? RESULT_FLOATS : RESULT_INTEGERS) + Next[Float]++] = Width;
    });
  }

  void variadic() { Bits[SPECIAL] |= IsX86; }
  void resultIsUnused() { std::fill(&Bits[RESULT_INTEGERS], &Bits[CONVENTION_USED], 0); }

  // Null if something in it is passed in a way that is not modelled.
  Constant *constant(LLVMContext &Context) const {
    return Known ? ConstantDataArray::get(Context, Bits) : nullptr;
  }

private:
  const DataLayout &Layout;
  std::array<uint32_t, PLACES> Bits{};
  unsigned Integers = 0, Floats = 0;
  bool IsX86, Known;

  void toStack(uint64_t Bytes) { Bits[STACK] += alignTo(Bytes, 8) * 8; }

  // LLVM passes each scalar of an aggregate by itself.
  void scalars(Type *T, function_ref<void(bool, unsigned)> Each) {
    if (T->isVoidTy()) return;
    Known &= T->isSized() && !T->isScalableTy() && Layout.getTypeStoreSize(T) <= 1024;
    if (!Known) return;
    if (T->isAggregateType()) {
      unsigned Parts = T->isArrayTy() ? T->getArrayNumElements() : T->getNumContainedTypes();
      for (unsigned At = 0; At < Parts; At++)
        scalars(ExtractValueInst::getIndexedType(T, At), Each);
      return;
    }
    unsigned Width = Layout.getTypeSizeInBits(T);
    if (T->isIntOrPtrTy() && Width <= WORD) return Each(false, Width);
    Known &= !T->isIntegerTy() && !T->isX86_FP80Ty() && Width <= VECTOR &&
             (!T->isVectorTy() || (Width >= WORD && T->getScalarSizeInBits() >= 8));
    Each(true, Width);
  }
};

// A compiler may give a small struct back as a number, which only its debug information tells.
bool mayReturnAStruct(const Function &F) {
  if (isFromRustc(*F.getParent())) return !F.hasRetAttribute(Attribute::NoUndef);
  DISubprogram *Scope = F.getSubprogram();
  if (!Scope || !Scope->getType() || !Scope->getType()->getTypeArray().size()) return false;
  DIType *T = Scope->getType()->getTypeArray()[0];
  while (auto *Alias = dyn_cast_or_null<DIDerivedType>(T))
    T = Alias->getTag() == dwarf::DW_TAG_pointer_type ? nullptr : Alias->getBaseType();
  return isa_and_nonnull<DICompositeType>(T);
}

Constant *signatureOf(Function &F) {
  Signature Made(*F.getParent(), F.getCallingConv());
  for (Argument &Each : F.args())
    Made.argument(Each.getType(), [&](auto Kind) { return Each.getAttribute(Kind); });
  if (F.isVarArg()) Made.variadic();
  // The ABIs leave it to the caller to extend a result, so one that is narrow gives no more.
  bool Extended = F.hasRetAttribute(Attribute::ZExt) || F.hasRetAttribute(Attribute::SExt);
  Made.result(F.getReturnType(), F.isDeclaration() ? false : mayReturnAStruct(F), Extended, VECTOR);
  return Made.constant(F.getContext());
}

Constant *signatureOf(CallBase &Call, bool ResultIsUsed) {
  Signature Made(*Call.getModule(), Call.getCallingConv());
  for (unsigned At = 0; At < Call.arg_size(); At++)
    Made.argument(Call.getArgOperand(At)->getType(), [&](auto Kind) {
      Attribute Own = Call.getAttributes().getParamAttr(At, Kind);
      Function *Callee = Call.getCalledFunction();
      return Own.isValid() || !Callee ? Own : Callee->getAttributes().getParamAttr(At, Kind);
    });
  if (Call.getFunctionType()->isVarArg()) Made.variadic();
  Made.resultIsUnused();
  Made.result(Call.getType(), false, false, 1);
  if (!ResultIsUsed) Made.resultIsUnused();
  return Made.constant(Call.getContext());
}

std::string spelled(FunctionType *T) {
  std::string Text;
  raw_string_ostream(Text) << "'" << *T << "'";
  llvm::erase(Text, '%');
  return Text;
}

} // namespace

void checkSignatures(Sites &Table, Survey &S) {
  Builder B(S.F.getContext());
  for (CallBase *Call : S.Calls) {
    Value *Reached = Call->getCalledOperand();
    Function *Callee = Call->getCalledFunction();
    // Such a call takes its attributes from the definition, unless it has others.
    bool Copies = Call->hasByValArgument() || Call->hasStructRetAttr();
    if (!isPlainPointer(Reached) || (Callee && !Callee->isDeclaration() && !Copies)) continue;
    Constant *Given = signatureOf(*Call, !Call->use_empty());
    if (!Given) continue;
    B.SetInsertPoint(Call);
    std::string Message = "the call as " + spelled(Call->getFunctionType()) + " is not as its " +
                          (Callee ? "callee " + textOf(Callee->getName()) : "callee") + " expects";
    llvm::erase(Message, '%');
    // The runtime notes the last function that it has compared.
    Constant *Null = ConstantPointerNull::get(B.getPtrTy());
    Constant *Record =
        Table.data(ConstantStruct::getAnon({Null, Table.promise(B, CALLS, Message), Given}));
    auto IsAnother = [&] {
      LoadInst *Last = quiet(B.CreateLoad(B.getPtrTy(), Record));
      Last->setAtomic(AtomicOrdering::Unordered);
      return B.CreateICmpNE(Last, Reached);
    };
    Table.skipUnless(B, IsAnother, [&] { Table.hook(B, "__irsan_call", {Record, Reached}); });
  }
}

// The linker collects the entries, and drops each with its function.
void registerSignature(Sites &Table, Function &F) {
  Module &M = *F.getParent();
  Constant *Expected = signatureOf(F);
  bool Reachable = !F.hasLocalLinkage() || F.hasAddressTaken();
  if (!Expected || !Reachable || F.hasAvailableExternallyLinkage() || F.getAddressSpace()) return;
  // Another definition may take its place.
  if (!F.isDeclaration() && F.isInterposable()) return;
  Builder B(F.getContext());
  Constant *Where = nullptr;
  if (F.isDeclaration()) {
    Where = Table.placeless("the C library defines it as " + spelled(F.getFunctionType()));
  } else {
    moveToStart(B, F);
    Where = Table.site(B, "it is defined as " + spelled(F.getFunctionType()));
  }
  GlobalVariable *Entry = Table.data(ConstantStruct::getAnon({&F, Where, Table.data(Expected)}));
  Entry->setSection("irsan_functions");
  Entry->setAlignment(Align(8));
  if (!F.isDeclaration()) {
    Entry->setComdat(F.getComdat());
    Entry->setMetadata(LLVMContext::MD_associated,
                       MDNode::get(M.getContext(), ValueAsMetadata::get(&F)));
  }
  Table.keep(Entry);
}

} // namespace sanmatrix
