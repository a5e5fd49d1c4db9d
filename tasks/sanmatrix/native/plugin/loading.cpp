// A JIT loads an object where no library is. So each function says where it is when it first runs.
#include "irsan.h"

namespace sanmatrix {

void announceFunctions(Module &M, StringRef Object) {
  CheckOptions Options;
  Sites Table(M, Options);
  Builder B(M.getContext());
  // The witness has it.
  auto *Type = FunctionType::get(B.getVoidTy(), {B.getPtrTy(), B.getPtrTy(), B.getPtrTy()}, false);
  Function *Tell =
      Function::Create(Type, GlobalValue::ExternalWeakLinkage, "__sanmatrix_loaded", M);
  auto Text = [&](StringRef Bytes) {
    return Table.data(ConstantDataArray::getString(M.getContext(), Bytes));
  };
  Constant *Path = Text(Object);
  for (Function &F : M) {
    if (!canInstrument(F) || F.hasAvailableExternallyLinkage() || F.getAddressSpace()) continue;
    Constant *Told = Table.data(B.getInt8(0));
    moveToStart(B, F);
    LoadInst *Before = quiet(B.CreateLoad(B.getInt8Ty(), Told));
    Before->setAtomic(AtomicOrdering::Monotonic);
    Sites::onlyIf(B, B.CreateAnd(B.CreateIsNull(Before), B.CreateIsNotNull(Tell)), [&] {
      quiet(B.CreateStore(B.getInt8(1), Told))->setAtomic(AtomicOrdering::Monotonic);
      B.CreateCall(Tell, {Path, Text(F.getName()), &F});
    });
    F.removeFnAttr(Attribute::Memory);
  }
}

} // namespace sanmatrix
