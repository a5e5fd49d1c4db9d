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
    // Each of these hands out the registers of a class in order. Those that have more registers
    // than C are compared as if the rest were on the stack.
    IsSwift = Convention == CallingConv::Swift || Convention == CallingConv::SwiftTail;
    Known = (IsX86 || Machine == Triple::aarch64) &&
            (IsSwift ||
             is_contained({CallingConv::C, CallingConv::Fast, CallingConv::Cold, CallingConv::Tail,
                           CallingConv::PreserveMost, CallingConv::PreserveAll},
                          Convention));
  }

  void argument(Type *T, function_ref<Attribute(Attribute::AttrKind)> Get) {
    Known &= !Get(Attribute::InAlloca).isValid() && !Get(Attribute::Preallocated).isValid();
    unsigned Context = CONTEXTS;
    for (auto Kind :
         {Attribute::Nest, Attribute::SwiftSelf, Attribute::SwiftError, Attribute::SwiftAsync}) {
      if (Get(Kind).isValid()) {
        Bits[Context] = WORD;
        return;
      }
      Context++;
    }
    if (Attribute Copied = Get(Attribute::ByVal); Copied.isValid())
      return toStack(Layout.getTypeAllocSize(Copied.getValueAsType()));
    if (Get(Attribute::StructRet).isValid()) {
      // x86-64 passes it as the first pointer, and gives it back.
      bool InItsOwn = !IsX86 || IsSwift;
      Bits[InItsOwn ? SPECIAL : RESULT_INTEGERS] = WORD;
      if (InItsOwn) return;
    }
    unsigned Extended = extensionOf(T, Get);
    scalars(T, [&](bool Float, unsigned Width) {
      unsigned &Next = Float ? Floats : Integers;
      if (Next == (IsX86 && !Float ? 6 : 8)) return toStack(divideCeil(Width, 8));
      if (!Float) Bits[EXTENSIONS + Next] = Extended;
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

  void resultExtension(Type *T, function_ref<Attribute(Attribute::AttrKind)> Get) {
    Bits[RESULT_EXTENSION] = extensionOf(T, Get);
  }

  void variadic() { Bits[SPECIAL] |= IsX86; }
  void resultIsUnused() {
    std::fill(&Bits[RESULT_INTEGERS], &Bits[CONVENTION_USED], 0);
    Bits[RESULT_EXTENSION] = 0;
  }

  // Null if something in it is passed in a way that is not modelled.
  Constant *constant(LLVMContext &Context) const {
    return Known ? ConstantDataArray::get(Context, Bits) : nullptr;
  }

private:
  const DataLayout &Layout;
  std::array<uint32_t, PLACES> Bits{};
  unsigned Integers = 0, Floats = 0;
  bool IsX86, IsSwift, Known;

  static unsigned extensionOf(Type *T, function_ref<Attribute(Attribute::AttrKind)> Get) {
    bool Signed = Get(Attribute::SExt).isValid();
    if (!T->isIntegerTy() || T->getIntegerBitWidth() >= EXTENDED) return 0;
    return Signed || Get(Attribute::ZExt).isValid() ? 2 * T->getIntegerBitWidth() + Signed : 0;
  }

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
  Made.resultExtension(F.getReturnType(), [&](auto Kind) { return F.getRetAttribute(Kind); });
  return Made.constant(F.getContext());
}

Constant *signatureOf(CallBase &Call, bool ResultIsUsed) {
  Signature Made(*Call.getModule(), Call.getCallingConv());
  for (unsigned At = 0; At < Call.arg_size(); At++)
    Made.argument(Call.getArgOperand(At)->getType(), [&](auto Kind) {
      // What the call says of the extension holds over what its callee says.
      bool Differs =
          Kind == Attribute::SExt && Call.getAttributes().hasParamAttr(At, Attribute::ZExt);
      return Differs ? Attribute() : attributeOf(Call, At, Kind);
    });
  if (Call.getFunctionType()->isVarArg()) Made.variadic();
  Made.resultIsUnused();
  Made.result(Call.getType(), false, false, 1);
  Made.resultExtension(Call.getType(), [&](auto Kind) {
    Attribute Own = Call.getAttributes().getRetAttr(Kind);
    const Function *Callee = declaredCallee(Call);
    return Own.isValid() || !Callee ? Own : Callee->getRetAttribute(Kind);
  });
  if (!ResultIsUsed) Made.resultIsUnused();
  return Made.constant(Call.getContext());
}

// Whether a call says how to pass something, and its callee does not say the same.
bool passesOtherwise(const CallBase &Call, const Function &Callee) {
  for (unsigned Index : Call.getAttributes().indexes())
    for (auto Kind :
         {Attribute::ZExt, Attribute::SExt, Attribute::ByVal, Attribute::StructRet, Attribute::Nest,
          Attribute::SwiftSelf, Attribute::SwiftError, Attribute::SwiftAsync})
      if (Attribute Own = Call.getAttributes().getAttributeAtIndex(Index, Kind);
          Own.isValid() && Own != Callee.getAttributeAtIndex(Index, Kind))
        return true;
  return false;
}

// Whether observed code is sure to call observed code. Such calls are not compared.
bool isOfTheirOwn(const Function &Callee) {
  StringRef Name = Callee.getName();
  return !Callee.isDeclaration() || Name.starts_with("_Z") || Name.starts_with("_R");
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
    if (!isPlainPointer(Reached) ||
        (Callee && !Callee->isDeclaration() && !passesOtherwise(*Call, *Callee)))
      continue;
    if (Table.isObserved() && Callee && isOfTheirOwn(*Callee)) continue;
    Constant *Given = signatureOf(*Call, !Call->use_empty());
    if (!Given) continue;
    B.SetInsertPoint(Call);
    Table.about(*Call);
    std::string Message = "the call as " + spelled(Call->getFunctionType()) + " is not as its " +
                          (Callee ? "callee " + textOf(Callee->getName()) : "callee") + " expects";
    llvm::erase(Message, '%');
    // The runtime notes the last function that it has compared.
    Constant *Null = ConstantPointerNull::get(B.getPtrTy());
    bool HasAFloat = any_of(drop_begin(Call->args(), Call->getFunctionType()->getNumParams()),
                            [](Value *V) { return V->getType()->isFloatTy(); });
    Constant *Traits = B.getInt32(Table.isObserved() ? IS_OBSERVED : HasAFloat ? HAS_A_FLOAT : 0);
    Constant *Record = Table.data(
        ConstantStruct::getAnon({Null, Table.promise(B, CALLS, Message, "", true), Traits, Given}));
    auto IsAnother = [&] {
      LoadInst *Last = quiet(B.CreateLoad(B.getPtrTy(), Record));
      Last->setAtomic(AtomicOrdering::Unordered);
      return B.CreateICmpNE(Last, flattened(B, Reached));
    };
    Table.skipUnless(B, IsAnother, [&] { Table.hook(B, "__irsan_call", {Record, Reached}); });
  }
}

void checkMain(Sites &Table, Module &M) {
  Function *Main = M.getFunction("main");
  if (!Main || !canInstrument(*Main) || Main->hasLocalLinkage() ||
      !Main->getReturnType()->isVoidTy())
    return;
  Builder B(M.getContext());
  SmallVector<ReturnInst *> Returns;
  for (BasicBlock &Block : *Main) {
    if (Block.getTerminatingMustTailCall()) return;
    if (auto *Return = dyn_cast<ReturnInst>(Block.getTerminator())) Returns.push_back(Return);
  }
  Table.about(*Main);
  moveToStart(B, *Main);
  Constant *Promise = Table.promise(
      B, CALLS, "main returns nothing, and the C library takes its result for the exit code",
      "main");
  for (ReturnInst *Return : Returns) {
    B.SetInsertPoint(Return);
    Table.broken(B, Promise, ConstantPointerNull::get(B.getPtrTy()));
    B.CreateRet(B.getInt32(0));
    Return->eraseFromParent();
  }
  auto *Shape =
      FunctionType::get(B.getInt32Ty(), Main->getFunctionType()->params(), Main->isVarArg());
  Function *Mended = Function::Create(Shape, Main->getLinkage(), "", M);
  Mended->copyAttributesFrom(Main);
  Mended->copyMetadata(Main, 0);
  Mended->takeName(Main);
  Mended->splice(Mended->end(), Main);
  for (auto [Old, New] : zip(Main->args(), Mended->args())) Old.replaceAllUsesWith(&New);
  Main->replaceAllUsesWith(Mended);
  Main->eraseFromParent();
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
    Where = Table.placeless("the C library defines it as " + spelled(F.getFunctionType()),
                            "in " + F.getName().str());
  } else {
    moveToStart(B, F);
    Where = Table.site(B, "it is defined as " + spelled(F.getFunctionType()), true);
  }
  unsigned Traits = (Table.isObserved() ? IS_OBSERVED : 0) | (F.isVarArg() ? IS_VARIADIC : 0);
  GlobalVariable *Entry =
      Table.data(ConstantStruct::getAnon({&F, Where, Table.data(Expected), B.getInt64(Traits)}));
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
