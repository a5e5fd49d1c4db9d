// Recognises what the source said from the IR that clang emits for it.
#ifndef UNIONSAN_IDIOMS_H
#define UNIONSAN_IDIOMS_H

#include "sites.h"

#include "llvm/Demangle/Demangle.h"
#include "llvm/Support/Regex.h"

namespace unionsan {

inline const LineFacts *lineOf(const Instruction &Where) {
  const DILocation *Location = Where.getDebugLoc();
  if (!Location) return nullptr;
  static const LineFacts Nothing;
  auto Found =
      facts().Lines.find({sys::path::filename(Location->getFilename()).str(), Location->getLine()});
  return Found == facts().Lines.end() ? &Nothing : &Found->second;
}

// Gives accesses to a union's bit-fields the annotation that clang gives to its other members.
inline void markBitFields(BasicBlock &Block, Sites &Table) {
  // The load and the store of one assignment share theirs, as they shared the address.
  std::map<std::pair<Value *, const std::string *>, Value *> Made;
  for (Instruction &Each : Block) {
    const LineFacts *Line = isa<LoadInst, StoreInst>(Each) ? lineOf(Each) : nullptr;
    if (!Line || !getLoadStoreType(&Each)->isIntegerTy()) continue;
    bool IsLoad = isa<LoadInst>(Each);
    unsigned Column = Each.getDebugLoc().getCol();
    const auto &Columns =
        IsLoad && Line->BitFieldsRead.count(Column) ? Line->BitFieldsRead : Line->BitFieldsAssigned;
    auto Found = Columns.find(Column);
    if (Found == Columns.end() || Found->second.empty()) continue;
    Use &Address = Each.getOperandUse(IsLoad ? 0 : StoreInst::getPointerOperandIndex());
    Value *&Marked = Made[{Address, &Found->second}];
    if (!Marked) {
      IRBuilder<> Build(&Each);
      Value *Text = Table.text(Found->second), *None = Constant::getNullValue(Text->getType());
      Marked =
          Build.CreateIntrinsic(Intrinsic::ptr_annotation, {Address->getType(), Text->getType()},
                                {Address, Text, None, Build.getInt32(0), None});
    }
    Address.set(Marked);
  }
}

inline bool holdsUnion(Type *Kind) {
  auto *Struct = dyn_cast<StructType>(Kind);
  if (Struct && Struct->hasName() && Struct->getName().starts_with("union.")) return true;
  return any_of(Kind->subtypes(), holdsUnion);
}

// Whether the memory is only ever read and written in place, and never as a union.
inline bool staysPlain(const Value *Address) {
  return all_of(Address->uses(), [](const Use &Each) {
    const User *By = Each.getUser();
    if (isa<StoreInst>(By)) return Each.getOperandNo() == StoreInst::getPointerOperandIndex();
    return isa<LoadInst, MemIntrinsic, LifetimeIntrinsic>(By) ||
           (isa<GetElementPtrInst>(By) && staysPlain(By));
  });
}

// A store to a bit-field or a vector's lane loads what lies around it. That is no read.
inline bool onlyKeepsBits(const LoadInst &Load) {
  const Value *Step = &Load;
  SmallVector<unsigned> Opcodes{Instruction::And, Instruction::Or, Instruction::Store};
  if (Load.getType()->isVectorTy()) Opcodes = {Instruction::InsertElement, Instruction::Store};
  for (unsigned Opcode : Opcodes) {
    if (!Step->hasOneUse() || Operator::getOpcode(Step->user_back()) != Opcode) return false;
    Step = Step->user_back();
  }
  return cast<StoreInst>(Step)->getPointerOperand() == Load.getPointerOperand();
}

// They write no union that they are handed, or the runtime intercepts them.
inline bool isHarmless(const Function &Callee, unsigned Argument) {
  static const Regex Names(
      "^(_Zd[la]Pv.*|free|realloc|munmap|pthread_(mutex|cond|rwlock|spin|barrier)_.*"
      "|pthread_setspecific|(mtx|cnd)_.*|sem_(post|.*wait)"
      "|f?printf|f?puts|f?write|str(n?len|n?cmp)|memcmp|__cxa_(atexit|throw|guard_.*))$");
  if (Callee.getName() == "pthread_create" || Callee.getName() == "thrd_create")
    return Argument > 0;
  return Callee.onlyReadsMemory() || Names.match(Callee.getName());
}

inline bool isConstructor(const Function *Callee) {
  ItaniumPartialDemangler Name;
  std::string Mangled = Callee ? Callee->getName().str() : "";
  if (Name.partialDemangle(Mangled.c_str()) || !Name.isFunction() || !Name.isCtorOrDtor())
    return false;
  std::unique_ptr<char, decltype(&free)> Base(Name.getFunctionBaseName(nullptr, nullptr), free);
  return Base && *Base != '~';
}

// An always_inline function of an extern template has no symbol whose address could be taken.
inline bool hasNoAddress(const Value *Callee) {
  const auto *F = dyn_cast<Function>(Callee);
  return F && F->hasAvailableExternallyLinkage() && F->hasFnAttribute(Attribute::AlwaysInline);
}

// What a caller and its callee know each other by.
inline Value *tagOf(Value *Callee) {
  // An ifunc's address is a stub's, which no callee knows, and taking it crashes LLVM's LTO.
  if (isa<GlobalIFunc>(Callee->stripPointerCastsAndAliases()))
    return Constant::getNullValue(Callee->getType());
  if (!hasNoAddress(Callee)) return Callee;
  auto *Hash =
      ConstantInt::get(Type::getInt64Ty(Callee->getContext()), cast<Function>(Callee)->getGUID());
  return ConstantExpr::getIntToPtr(Hash, Callee->getType());
}

// What a local pointer or reference holds, if it is set in one place and its address never taken.
inline Value *boundTo(Value *Address) {
  auto *Load = dyn_cast<LoadInst>(Address);
  auto *Local = Load ? dyn_cast<AllocaInst>(Load->getPointerOperand()) : nullptr;
  if (!Local) return nullptr;
  Value *Bound = nullptr;
  for (User *By : Local->users()) {
    if (isa<LoadInst, LifetimeIntrinsic>(By)) continue;
    auto *Store = dyn_cast<StoreInst>(By);
    if (!Store || Bound || Store->getValueOperand() == Local) return nullptr;
    Bound = Store->getValueOperand();
  }
  return Bound;
}

} // namespace unionsan

#endif
