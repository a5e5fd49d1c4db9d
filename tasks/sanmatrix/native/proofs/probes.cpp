// Variants of a function that turn "what did the proof cover?" into a question for alive-tv, which
// calls the pair correct exactly if there is no such run as the question is about.
#include "proofs.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"

namespace sanmatrix {
namespace {

// The source stops there in good order, and the target is undefined.
void end(Instruction &At, bool IsTarget) {
  IRBuilder<> B(&At);
  if (IsTarget) {
    B.CreateAssumption(B.getFalse());
    return;
  }
  auto *Stop = cast<CallInst>(callDriver(B, "sanmatrix.stop", B.getVoidTy()));
  Stop->setDoesNotReturn();
  Stop->setDoesNotThrow();
}

// A function that promises to return may not stop.
void dropPromises(Function &F) {
  F.setAttributes(F.getAttributes().removeFnAttributes(F.getContext()));
}

void countRounds(Function &F, unsigned Bound, bool IsTarget) {
  DominatorTree Dominators(F);
  LoopInfo Loops(Dominators);
  SmallVector<Instruction *> Overs;
  for (Loop *Each : Loops.getLoopsInPreorder()) {
    BasicBlock *Header = Each->getHeader();
    IRBuilder<> B(Header, Header->begin());
    PHINode *Count = B.CreatePHI(B.getInt16Ty(), 2);
    B.SetInsertPoint(Header->getFirstInsertionPt());
    Value *Next = B.CreateAdd(Count, B.getInt16(1));
    for (BasicBlock *From : predecessors(Header))
      Count->addIncoming(Each->contains(From) ? Next : B.getInt16(0), From);
    Overs.push_back(cast<Instruction>(B.CreateICmpUGT(Count, B.getInt16(Bound))));
  }
  for (Instruction *Over : Overs)
    end(*SplitBlockAndInsertIfThen(Over, Over->getNextNode(), true), IsTarget);
}

} // namespace

void probe(Function &F, StringRef Question, unsigned Number, bool IsTarget) {
  if (Question == "returns") {
    for (BasicBlock &Block : F)
      if (isa<ReturnInst>(Block.back()) && IsTarget)
        Block.back().setOperand(0, UndefValue::get(F.getReturnType()));
    return;
  }
  if (Question != "passes") dropPromises(F);
  if (Question == "exceeds")
    countRounds(F, Number, IsTarget);
  else if (IsTarget || Question == "reaches")
    end(*std::next(F.begin(), Number)->getFirstInsertionPt(), IsTarget);
}

} // namespace sanmatrix
