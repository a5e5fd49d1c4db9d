// Stamps the members that constant initialisers make active.
#ifndef UNIONSAN_INITIALISERS_H
#define UNIONSAN_INITIALISERS_H

#include "shadow.h"
#include "sites.h"

namespace unionsan {

// Stamps what the front end listed as active in a variable with a constant initialiser.
inline void stampInitialiser(Shadow &Build, Sites &Table, Value *Variable, StringRef Text) {
  SmallVector<StringRef> Records;
  Text.split(Records, '\f');
  for (StringRef Record : drop_begin(Records)) {
    auto [Head, Path] = Record.split('\n');
    SmallVector<StringRef, 4> Numbers;
    Head.split(Numbers, ' ');
    Place Where{Records.front().str(), unsigned(number(Numbers[2])), unsigned(number(Numbers[3])),
                ""};
    Value *Address = Build.CreateConstGEP1_64(Build.getInt8Ty(), Variable, number(Numbers[0]));
    Value *Size = Build.getInt64(number(Numbers[1]));
    Build.call("stamp",
               {Address, Size, Table.add(Path, {}, Where, true), Address, Size, Address, Size});
  }
}

// The last write of the initialiser that follows a local's annotation. All that one macro expands
// to shares a debug location, so it also ends where a write replaces what the initialiser wrote.
inline Instruction *endOfInitialiser(IntrinsicInst &Annotation) {
  const DataLayout &Layout = Annotation.getDataLayout();
  Instruction *Last = nullptr;
  int64_t Written = 0;
  for (Instruction *Next = Annotation.getNextNode(); Next; Next = Next->getNextNode()) {
    if (isa<GetElementPtrInst>(Next)) continue;
    auto *Block = dyn_cast<MemIntrinsic>(Next);
    auto *Store = dyn_cast<StoreInst>(Next);
    if (!Block && !Store) break;
    auto *Fixed = dyn_cast<Constant>(Block ? Block->getLength() : Store->getValueOperand());
    int64_t Offset = 0;
    Value *To = Block ? Block->getRawDest() : Store->getPointerOperand();
    if (GetPointerBaseWithConstantOffset(To, Offset, Layout) != Annotation.getArgOperand(0) ||
        !Fixed || (Block && !isa<ConstantInt>(Fixed)) || !Next->getDebugLoc() ||
        (Last && Last->getDebugLoc() != Next->getDebugLoc()))
      break;
    // A sparse initialiser is a memset, and then a store for each value that is not zero.
    if (Store && !Fixed->isNullValue() && isa_and_nonnull<MemSetInst>(Last)) Written = 0;
    if (Offset < Written) break;
    Written = Offset + (Block ? cast<ConstantInt>(Fixed)->getZExtValue()
                              : Layout.getTypeStoreSize(Fixed->getType()).getKnownMinValue());
    Last = Next;
  }
  return Last;
}

inline void stampGlobals(Module &M, Instruction *End, Sites &Table) {
  const GlobalVariable *List = M.getNamedGlobal("llvm.global.annotations");
  if (!List || !List->hasInitializer()) return;
  for (const Use &Entry : List->getInitializer()->operands()) {
    auto *Fields = cast<Constant>(Entry);
    auto *Variable = dyn_cast<GlobalVariable>(Fields->getOperand(0));
    StringRef Text = marked(Fields->getOperand(1), InitialMark);
    // Another module may define an inline variable too, and have changed it by now.
    if (!Variable || Text.empty() || !Variable->isStrongDefinitionForLinker()) continue;
    // The symbol may be bound to another library's variable. The alias is always this module's.
    Value *Own = GlobalAlias::create(GlobalValue::PrivateLinkage, "unionsan", Variable);
    // A library's constructor runs before ours, and may have stored into it.
    Shadow Build(End, End);
    Value *Size = Build.getInt64(M.getDataLayout().getTypeAllocSize(Variable->getValueType()));
    Value *Stamped = Build.call("is_stamped", {Own, Size}, Build.getInt32Ty());
    Shadow Untouched(SplitBlockAndInsertIfThen(Build.CreateIsNull(Stamped), End, false), End);
    stampInitialiser(Untouched, Table, Own, Text);
  }
}

} // namespace unionsan

#endif
