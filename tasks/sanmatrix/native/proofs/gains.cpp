// The attributes that functions gain. A *promise* is one that the function must keep, such as
// `nounwind`. A *demand* is one that its callers must meet, such as `nonnull` on a parameter.
//
// A promise is *evident* if the instructions show it without a solver, and so also with loops.
// These checks use none of LLVM's inference, since that is what they are to check.
#include "proofs.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Analysis/AliasAnalysis.h"
#include "llvm/Analysis/CFG.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/ConstantRange.h"
#include "llvm/IR/InlineAsm.h"

namespace sanmatrix {
namespace {

bool isAboutAccess(Attribute Given) {
  return Given.hasAttribute(Attribute::ReadOnly) || Given.hasAttribute(Attribute::WriteOnly) ||
         Given.hasAttribute(Attribute::ReadNone);
}

bool isPromise(unsigned Index, Attribute Given) {
  if (Index == AttributeList::FunctionIndex) return true;
  // These say how the result is passed.
  if (Index == AttributeList::ReturnIndex)
    return !Given.hasAttribute(Attribute::ZExt) && !Given.hasAttribute(Attribute::SExt) &&
           !Given.hasAttribute(Attribute::InReg);
  return isAboutCaptures(Given) || isAboutAccess(Given) ||
         Given.hasAttribute(Attribute::Returned) || Given.hasAttribute(Attribute::Initializes);
}

MemoryEffects effectsThrough(const Value *Address, ModRefInfo How) {
  if (!Address->getType()->isPointerTy()) return MemoryEffects(How);
  SmallVector<const Value *> Objects;
  getUnderlyingObjects(Address, Objects, nullptr, 0);
  MemoryEffects Found = MemoryEffects::none();
  for (const Value *Each : Objects) {
    const auto *Variable = dyn_cast<GlobalVariable>(Each);
    if (isa<AllocaInst>(Each) || (Variable && Variable->isConstant() && !isModSet(How))) continue;
    if (!isa<Argument>(Each)) Found |= MemoryEffects(IRMemLocation::Other, How);
    if (isa<Argument>(Each) || !isIdentifiedObject(Each)) Found |= MemoryEffects::argMemOnly(How);
  }
  return Found;
}

MemoryEffects effectsOf(Instruction &I) {
  if (!I.mayReadOrWriteMemory()) return MemoryEffects::none();
  auto *Call = dyn_cast<CallBase>(&I);
  if (I.isVolatile() || I.isAtomic() || !(Call || isa<LoadInst, StoreInst>(I)))
    return MemoryEffects::unknown();
  if (!Call)
    return effectsThrough(getLoadStorePointerOperand(&I),
                          isa<LoadInst>(I) ? ModRefInfo::Ref : ModRefInfo::Mod);
  MemoryEffects Said = Call->getMemoryEffects(), Found = Said.getWithoutLoc(IRMemLocation::ArgMem);
  // The callee may reach an argument whose address was kept.
  Found |= MemoryEffects::argMemOnly(Said.getModRef(IRMemLocation::Other));
  for (unsigned At = 0; At < Call->arg_size(); At++) {
    ModRefInfo How = Said.getModRef(IRMemLocation::ArgMem);
    if (Call->onlyReadsMemory(At)) How &= ModRefInfo::Ref;
    if (Call->onlyWritesMemory(At)) How &= ModRefInfo::Mod;
    if (Call->isByValArgument(At)) How = ModRefInfo::Ref;
    if (Call->getArgOperand(At)->getType()->isPtrOrPtrVectorTy())
      Found |= effectsThrough(Call->getArgOperand(At), How);
  }
  return Found;
}

// Whether one instruction keeps a promise of its function.
bool keeps(Instruction &I, Attribute Promise) {
  auto *Call = dyn_cast<CallBase>(&I);
  Function *Callee = Call ? Call->getCalledFunction() : nullptr;
  switch (Promise.getKindAsEnum()) {
  case Attribute::NoUnwind:
    if (Call && Call->isInlineAsm()) return !cast<InlineAsm>(Call->getCalledOperand())->canThrow();
    return !I.mayThrow(true);
  case Attribute::NoSync:
    // A plain memcpy is not marked so only because a volatile one exists.
    return !I.isVolatile() && !I.isAtomic() &&
           (!Call || Call->hasFnAttr(Attribute::NoSync) ||
            (!Call->isConvergent() && (Call->doesNotAccessMemory() || isa<IntrinsicInst>(Call))));
  case Attribute::NoFree:
    return !Call || Call->hasFnAttr(Attribute::NoFree) || Call->onlyReadsMemory();
  case Attribute::NoRecurse:
    return !Call || (Callee && Callee != I.getFunction() &&
                     (Callee->doesNotRecurse() || Callee->hasFnAttribute(Attribute::NoCallback)));
  case Attribute::WillReturn:
    return Callee != I.getFunction() && I.willReturn();
  case Attribute::NoReturn:
    return !isa<ReturnInst>(I);
  case Attribute::Memory:
    return (effectsOf(I) | Promise.getMemoryEffects()) == Promise.getMemoryEffects();
  default:
    return false;
  }
}

bool isEvidentOfFunction(Function &F, Attribute Promise, bool MustProgress) {
  // If that is not evident, alive-tv is asked about it.
  if (Promise.hasAttribute(Attribute::MustProgress)) return F.willReturn();
  if (Promise.hasAttribute(Attribute::WillReturn)) {
    if (MustProgress && F.onlyReadsMemory()) return true;
    SmallVector<std::pair<const BasicBlock *, const BasicBlock *>> WaysBack;
    FindFunctionBackedges(F, WaysBack);
    if (!WaysBack.empty()) return false;
  }
  return all_of(instructions(F), [&](Instruction &I) { return keeps(I, Promise); });
}

// Whether a value that is not chosen from others keeps a promise about the result.
bool keepsAsResult(Value *V, Attribute Promise) {
  Attribute::AttrKind Kind = Promise.getKindAsEnum();
  Attribute Said;
  if (auto *Call = dyn_cast<CallBase>(V)) Said = Call->getRetAttr(Kind);
  if (auto *Parameter = dyn_cast<Argument>(V)) Said = Parameter->getAttribute(Kind);
  if (Kind == Attribute::NoUndef)
    return Said.isValid() || isa<ConstantInt, ConstantFP, ConstantPointerNull, GlobalObject>(V);
  if (Kind != Attribute::Range || !V->getType()->isIntegerTy()) return Said == Promise;
  unsigned Bits = V->getType()->getIntegerBitWidth();
  ConstantRange Values = Said.isValid() ? Said.getRange() : ConstantRange::getFull(Bits);
  if (auto *Number = dyn_cast<ConstantInt>(V)) Values = Number->getValue();
  if (auto *Cast = dyn_cast<CastInst>(V); isa<ZExtInst, SExtInst>(V))
    Values = ConstantRange::getFull(Cast->getSrcTy()->getIntegerBitWidth())
                 .castOp(Cast->getOpcode(), Bits);
  return Promise.getRange().contains(Values);
}

bool isEvidentOfResult(Function &F, Attribute Promise) {
  // A result that breaks another promise is poison.
  auto IsSound = [&](Attribute Each) {
    return !isPromise(AttributeList::ReturnIndex, Each) || Each == Promise ||
           isEvidentOfResult(F, Each);
  };
  bool Defined = Promise.hasAttribute(Attribute::NoUndef);
  if (Defined && !all_of(F.getAttributes().getRetAttrs(), IsSound)) return false;
  if (!Defined && !Promise.hasAttribute(Attribute::Range) &&
      !Promise.hasAttribute(Attribute::NonNull))
    return false;
  SmallSetVector<Value *, 8> Results;
  for (Instruction &I : instructions(F))
    if (isa<ReturnInst>(I)) Results.insert(I.getOperand(0));
  for (size_t At = 0; At < Results.size(); At++) {
    Value *Each = Results[At];
    if (auto *Choice = dyn_cast<User>(Each);
        isa<PHINode>(Each) || (isa<SelectInst>(Each) && !Defined))
      for (Value *From : drop_begin(Choice->operand_values(), isa<SelectInst>(Each)))
        Results.insert(From);
    else if (!keepsAsResult(Each, Promise))
      return false;
  }
  return true;
}

void takeConvention(Function &Old, const Function &New) {
  for (User *Each : Old.users())
    if (auto *Call = dyn_cast<CallBase>(Each);
        Call && Call->getCalledOperand() == &Old && Call->getCallingConv() == Old.getCallingConv())
      Call->setCallingConv(New.getCallingConv());
  Old.setCallingConv(New.getCallingConv());
}

} // namespace

AttributeList withPromises(LLVMContext &Context, AttributeList Demands, AttributeList Promises) {
  AttributeList Made;
  for (auto [From, Wanted] : {std::pair(Demands, false), std::pair(Promises, true)})
    for (unsigned Index : From.indexes())
      for (Attribute Each : From.getAttributes(Index))
        if (isPromise(Index, Each) == Wanted) Made = Made.addAttributeAtIndex(Context, Index, Each);
  return Made;
}

void forgetEvident(Function &Source, Function &Target) {
  LLVMContext &Context = Target.getContext();
  AttributeList Old = Source.getAttributes(), New = Target.getAttributes(), Left = New;
  for (unsigned Index : New.indexes())
    for (Attribute Each : New.getAttributes(Index)) {
      if (Each.isStringAttribute() || !isPromise(Index, Each)) continue;
      Attribute::AttrKind Kind = Each.getKindAsEnum();
      if (Old.getAttributeAtIndex(Index, Kind) == Each) continue;
      bool Holds = Index == AttributeList::FunctionIndex
                       ? isEvidentOfFunction(Target, Each, Source.mustProgress())
                   : Index == AttributeList::ReturnIndex
                       ? isEvidentOfResult(Target, Each)
                       : isEvident(*Target.getArg(Index - AttributeList::FirstArgIndex), Each);
      if (!Holds) continue;
      Left = Left.removeAttributeAtIndex(Context, Index, Kind);
      // It may have taken the place of a weaker one.
      for (Attribute Had : Old.getAttributes(Index))
        if (Had.hasAttribute(Kind) || (isAboutAccess(Had) && isAboutAccess(Each)))
          Left = Left.addAttributeAtIndex(Context, Index, Had);
    }
  Target.setAttributes(Left);
}

void withdrawGains(Module &Source, Function &Target, ArrayRef<std::string> Own) {
  for (const std::string &Name : Own)
    if (Function *Old = Source.getFunction(Name), *New = Target.getParent()->getFunction(Name);
        Old && New && Old->getFunctionType() == New->getFunctionType())
      New->setAttributes(
          withPromises(New->getContext(), New->getAttributes(), Old->getAttributes()));
}

json::Array shareGains(Function &Source, Function &Target, ArrayRef<std::string> Own,
                       bool Demands) {
  json::Array Callees;
  LLVMContext &Context = Source.getContext();
  for (Function &Old : *Source.getParent()) {
    Function *New = Target.getParent()->getFunction(Old.getName());
    if (!New || New->getFunctionType() != Old.getFunctionType()) continue;
    if (&Old == &Source) {
      if (!Old.hasLocalLinkage()) continue;
      takeConvention(Old, *New);
      if (Demands)
        Old.setAttributes(withPromises(Context, New->getAttributes(), Old.getAttributes()));
    } else if (is_contained(Own, Old.getName())) {
      takeConvention(Old, *New);
      AttributeList Shared = withPromises(Context, Old.getAttributes(), New->getAttributes());
      if (Shared != Old.getAttributes()) Callees.push_back(textOf(Old.getName()));
      Old.setAttributes(Shared);
    }
  }
  return Callees;
}

} // namespace sanmatrix
