// The facts that ../module.py holds.
#include "proofs.h"
#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/Analysis/CFG.h"
#include "llvm/Analysis/CaptureTracking.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/MemoryBuiltins.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/AssemblyAnnotationWriter.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/Support/FormattedStream.h"

namespace sanmatrix {
namespace {

// Where each function starts in the printed module.
struct Starts : AssemblyAnnotationWriter {
  DenseMap<const Function *, int64_t> Offsets;
  void emitFunctionAnnot(const Function *F, formatted_raw_ostream &Out) override {
    Offsets[F] = static_cast<int64_t>(Out.tell());
  }
};

void addReferences(const User &From, Names &Found) {
  for (const Value *Operand : From.operand_values())
    if (const auto *Global = dyn_cast_or_null<GlobalValue>(Operand))
      Found.insert(textOf(Global->getName()));
    else if (const auto *Part = dyn_cast_or_null<Constant>(Operand))
      addReferences(*Part, Found);
}

json::Object symbol(const GlobalValue &Global) {
  Names Used;
  addReferences(Global, Used);
  if (const auto *F = dyn_cast<Function>(&Global))
    for (const Instruction &I : instructions(F)) addReferences(I, Used);
  return json::Object{{"linkage", static_cast<int>(Global.getLinkage())},
                      {"defined", !Global.isDeclaration()},
                      {"local", Global.hasLocalLinkage()},
                      {"discardable", Global.isDiscardableIfUnused()},
                      {"elsewhere", Global.hasAvailableExternallyLinkage()},
                      {"references", json::Array(Used)}};
}

std::string operand(const Value &V, bool WithType) {
  std::string Text;
  raw_string_ostream Out(Text);
  V.printAsOperand(Out, WithType);
  return Text;
}

json::Array attributes(AttributeSet Given) {
  return json::Array(map_range(Given, [](Attribute Each) { return textOf(Each.getAsString()); }));
}

// What decides where arguments and results go, besides their types.
std::string passing(CallingConv::ID Convention, AttributeList Given, const FunctionType *Type) {
  std::string Text = std::to_string(Convention) + (Type->isVarArg() ? "..." : "");
  for (unsigned Index : Given.indexes())
    for (auto Kind : {Attribute::SExt, Attribute::ZExt, Attribute::InReg, Attribute::ByVal,
                      Attribute::StructRet, Attribute::Nest, Attribute::SwiftSelf,
                      Attribute::SwiftError, Attribute::SwiftAsync})
      if (Given.hasAttributeAtIndex(Index, Kind))
        Text += " " + std::to_string(Index) + Attribute::getNameFromAttrKind(Kind).str();
  return Text;
}

json::Object call(const CallBase &Call) {
  const auto *Callee = dyn_cast<Function>(Call.getCalledOperand());
  json::Array Own = attributes(Call.getAttributes().getFnAttrs());
  if (const auto *Assembly = dyn_cast<InlineAsm>(Call.getCalledOperand()))
    if (!Assembly->canThrow()) Own.push_back("nounwind");
  return json::Object{
      {"callee", Callee ? json::Value(textOf(Callee->getName())) : nullptr},
      {"miscalled", Callee && Callee->getCallingConv() != Call.getCallingConv()},
      {"passing", passing(Call.getCallingConv(), Call.getAttributes(), Call.getFunctionType())},
      {"attributes", std::move(Own)},
      {"declared", attributes(Callee ? Callee->getAttributes().getFnAttrs() : AttributeSet())}};
}

// Its instructions, without what says nothing of a change: names, hints and metadata.
std::string shape(Function &F) {
  DenseMap<const Value *, unsigned> Numbers;
  auto Number = [&](const Value *V) {
    return Numbers.try_emplace(V, Numbers.size()).first->second;
  };
  for (Argument &Each : F.args()) Number(&Each);
  std::string Text;
  raw_string_ostream Out(Text);
  for (Instruction &I : instructions(F)) {
    Out << Number(I.getParent()) << " " << Number(&I) << I.getOpcodeName()
        << I.getRawSubclassOptionalData();
    if (auto *Compare = dyn_cast<CmpInst>(&I)) Out << Compare->getPredicate();
    for (Value *Each : I.operand_values())
      Out << "," << (isa<Constant>(Each) ? operand(*Each, true) : std::to_string(Number(Each)));
  }
  return Text;
}

void addFlow(Function &F, json::Object &Facts) {
  DominatorTree Dominators(F);
  LoopInfo Loops(Dominators);
  ReversePostOrderTraversal<const Function *> Order(&F);
  DenseMap<const BasicBlock *, int> Numbers;
  for (BasicBlock &Block : F) Numbers.try_emplace(&Block, Numbers.size());
  json::Array Blocks;
  for (BasicBlock &Block : F) {
    DomTreeNode *Node = Dominators.getNode(&Block);
    // A bare `unreachable` is the author's own statement that no run comes here.
    Blocks.push_back(json::Object{
        {"label", operand(Block, false)},
        {"live", Node && !isa<UnreachableInst>(Block.front())},
        {"dominator",
         Node && Node->getIDom() ? json::Value(Numbers[Node->getIDom()->getBlock()]) : nullptr}});
  }
  Facts["blocks"] = std::move(Blocks);
  bool Tangled = containsIrreducibleCFG<const BasicBlock *>(Order, Loops);
  Facts["reducible"] = !Tangled;
  Facts["loops"] = Tangled || !Loops.empty();
  Facts["nested"] = any_of(Loops, [](Loop *Each) { return !Each->isInnermost(); });
}

const char *kindOfCallee(CallInst &Call, const TargetLibraryInfo &Library) {
  LibFunc Which{};
  if (Call.isInlineAsm()) return "assembly";
  if (getFreedOperand(&Call, &Library)) return "deallocator";
  if (getReallocatedOperand(&Call)) return "reallocator";
  if (isAllocationFn(&Call, &Library))
    return getAllocAlignment(&Call, &Library) ? "aligned allocator" : "allocator";
  // alive-tv takes such a callee for an allocator, and does not compare the call.
  if (Call.hasFnAttr(Attribute::AllocSize)) return "allocsize";
  if (Library.getLibFunc(Call, Which)) return "library";
  return Call.getCalledFunction() ? "direct" : "indirect";
}

// A call is known by the kind of its callee, and by each of its markers.
void addKinds(CallInst &Call, const TargetLibraryInfo &Library, Names &Found) {
  const std::pair<const char *, bool> Kinds[] = {
      {kindOfCallee(Call, Library), true},
      {"variadic", Call.getFunctionType()->isVarArg()},
      {"tail", Call.getTailCallKind() == CallInst::TCK_Tail},
      {"notail", Call.isNoTailCall()},
      {"musttail", Call.isMustTailCall()},
      {"returns_twice", Call.canReturnTwice()},
      {"convergent", Call.isConvergent()},
      {"strictfp", Call.isStrictFP()},
      {"bundled", Call.hasOperandBundles()}};
  for (auto [Word, Holds] : Kinds)
    if (Holds) Found.insert(std::string(Word) + " call");
}

// What it is made of: each kind of instruction, intrinsic and call.
Names constructs(Function &F) {
  KnownLibrary Library(*F.getParent());
  DominatorTree Dominators(F);
  SmallVector<Value *> Locals;
  for (Argument &Each : F.args())
    if (Each.hasByValAttr()) Locals.push_back(&Each);
  for (Instruction &I : instructions(F))
    if (isa<AllocaInst>(I)) Locals.push_back(&I);
  Names Found;
  for (Instruction &I : instructions(F)) {
    auto *Intrinsic = dyn_cast<IntrinsicInst>(&I);
    auto *Call = dyn_cast<CallInst>(&I);
    if (Intrinsic)
      Found.insert(Intrinsic::getBaseName(Intrinsic->getIntrinsicID()).str());
    else if (Call)
      addKinds(*Call, Library.Info, Found);
    else
      Found.insert(I.getOpcodeName());
    if (!Call) continue;
    auto Reaches = [&](Value *Local) {
      return any_of(Call->args(),
                    [&](Use &Each) {
                      SmallVector<const Value *> Objects;
                      getUnderlyingObjects(Each, Objects);
                      return !Call->isByValArgument(Each.getOperandNo()) &&
                             is_contained(Objects, Local);
                    }) ||
             (!Call->onlyAccessesArgMemory() && PointerMayBeCapturedBefore(Local, false,
#if LLVM_VERSION_MAJOR < 21
                                                                           true,
#endif
                                                                           Call, &Dominators));
    };
    if (Call->isTailCall() && any_of(Locals, Reaches))
      Found.insert("a tail call that may reach a local");
    // alive-tv has no unwinding. It compares memory at a call only as far as that may read it.
    if (!F.doesNotThrow() && !Call->doesNotThrow() &&
        Call->getMemoryEffects() != MemoryEffects::unknown())
      Found.insert("a call that may unwind and has a memory attribute");
  }
  return Found;
}

json::Object details(Function &F) {
  AttributeList Given = F.getAttributes();
  json::Array Parameters, Calls;
  for (Argument &Each : F.args())
    Parameters.push_back(attributes(Given.getParamAttrs(Each.getArgNo())));
  Names Marks;
  KnownLibrary Library(*F.getParent());
  SmallVector<StringRef> Kinds;
  F.getContext().getMDKindNames(Kinds);
  for (Instruction &I : instructions(F)) {
    SmallVector<std::pair<unsigned, MDNode *>> Attached;
    I.getAllMetadata(Attached);
    for (auto &Each : Attached) Marks.insert("!" + textOf(Kinds[Each.first]));
    if (I.isVolatile()) Marks.insert("volatile");
    if (auto *Call = dyn_cast<CallBase>(&I)) {
      Calls.push_back(call(*Call));
      if (Call->hasOperandBundles() && !isa<AssumeInst>(Call)) Marks.insert("an operand bundle");
      // alive-tv does not tell one family from another.
      if (auto Family = getAllocationFamily(Call, &Library.Info))
        Marks.insert("the allocator " + textOf(*Family));
    }
  }
  json::Object Facts{{"attributes", attributes(Given.getFnAttrs())},
                     {"result", attributes(Given.getRetAttrs())},
                     {"parameters", std::move(Parameters)},
                     {"returns", !F.getReturnType()->isVoidTy()},
                     {"passing", passing(F.getCallingConv(), Given, F.getFunctionType())},
                     {"calls", std::move(Calls)},
                     {"marks", json::Array(Marks)},
                     {"constructs", json::Array(constructs(F))},
                     {"small_copies", count_if(instructions(F), isSmallCopy)},
                     {"shape", shape(F)}};
  addFlow(F, Facts);
  return Facts;
}

} // namespace

bool isSmallCopy(const Instruction &I) {
  const auto *Copy = dyn_cast<MemTransferInst>(&I);
  const auto *Length = Copy ? dyn_cast<ConstantInt>(Copy->getLength()) : nullptr;
  return Length && !Copy->isVolatile() && !Length->isZero() && Length->getZExtValue() < 100;
}

json::Object describe(Module &M, Function *Subject) {
  // A path would make one module differ between checkouts.
  M.setModuleIdentifier("");
  M.setSourceFileName("");
  std::string Text;
  raw_string_ostream Out(Text);
  Starts Found;
  M.print(Out, &Found);
  json::Object Symbols;
  for (GlobalValue &Each : M.global_values()) {
    json::Object Facts = symbol(Each);
    if (auto *F = dyn_cast<Function>(&Each)) {
      Facts["start"] = Found.Offsets[F];
    } else {
      auto *Variable = dyn_cast<GlobalVariable>(&Each);
      Facts["changes"] = Variable && !Variable->isConstant();
      Facts["content"] = (Each.isThreadLocal() ? "thread_local " : "") +
                         (Each.isDeclaration() ? "" : operand(*Each.getOperand(0), true));
    }
    Symbols[textOf(Each.getName())] = std::move(Facts);
  }
  return json::Object{{"text", textOf(Text)},
                      {"layout", M.getDataLayoutStr()},
                      {"triple", Triple(M.getTargetTriple()).str()},
                      {"symbols", std::move(Symbols)},
                      {"subject", Subject ? json::Value(details(*Subject)) : nullptr}};
}

} // namespace sanmatrix
