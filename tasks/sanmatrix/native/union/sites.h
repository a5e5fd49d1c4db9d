// Finds the union members that an address was reached through, and keeps a module's sites.
#ifndef UNIONSAN_SITES_H
#define UNIONSAN_SITES_H

#include "frontend.h"
#include "protocol.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Operator.h"
#include "llvm/Support/Path.h"

namespace unionsan {

using namespace llvm;

// What follows `Mark` in an annotation's text, or nothing.
inline StringRef marked(const Value *Text, StringRef Mark) {
  StringRef Content;
  return getConstantStringInfo(Text, Content) && Content.consume_front(Mark) ? Content : "";
}

inline StringRef levelOf(const Value *Address) {
  const auto *Call = dyn_cast<IntrinsicInst>(Address);
  bool Annotates = Call && Call->getIntrinsicID() == Intrinsic::ptr_annotation;
  return Annotates ? marked(Call->getArgOperand(1), MemberMark) : "";
}

inline StringRef fieldOf(StringRef Level, Field Wanted) {
  SmallVector<StringRef, FIELD_COUNT> Fields;
  Level.split(Fields, '\t');
  return Fields[Wanted];
}

inline uint64_t number(StringRef Text) {
  uint64_t Result = 0;
  return Text.getAsInteger(10, Result) ? 0 : Result;
}

// The way to an address through union members, outermost first.
struct Access {
  SmallVector<StringRef> Levels;
  // Within each union. An unknown index counts as 0, which lies in the same field.
  SmallVector<uint32_t> Offsets;
  SmallVector<Value *> Starts;

  Access(Value *Address, const DataLayout &Layout) {
    APInt Offset(64, 0);
    while (true) {
      if (auto *Step = dyn_cast<GEPOperator>(Address)) {
#if LLVM_VERSION_MAJOR >= 20
        SmallMapVector<Value *, APInt, 4> Unknown;
#else
        MapVector<Value *, APInt> Unknown;
#endif
        if (!Step->collectOffset(Layout, 64, Unknown, Offset)) return;
        Address = Step->getPointerOperand();
      } else if (StringRef Level = levelOf(Address); !Level.empty()) {
        // Arithmetic that leaves the union, as container_of does, accesses no member of it.
        if (Offset.uge(std::max<uint64_t>(number(fieldOf(Level, FIELD_SIZE)), 1))) return;
        Levels.insert(Levels.begin(), Level);
        Offsets.insert(Offsets.begin(), Offset.getZExtValue());
        Address = cast<CallInst>(Address)->getArgOperand(0);
        Starts.insert(Starts.begin(), Address);
      } else {
        return;
      }
    }
  }

  explicit operator bool() const { return !Levels.empty(); }
  uint64_t unionSize(size_t Level = 0) const { return number(fieldOf(Levels[Level], FIELD_SIZE)); }
  StringRef memberType() const { return fieldOf(Levels.back(), FIELD_TYPE); }
  bool isScalar() const { return memberType().size() > 1; }

  // A cast pointer to a member may look at any member, or at bytes. That is not this member's use.
  bool fits(Type *Accessed, uint64_t Size) const {
    if (!isScalar()) return Size > 1 || memberType() == "c";
    char Class = Accessed->isPointerTy() ? 'p' : Accessed->isFloatingPointTy() ? 'f' : 'i';
    uint64_t Wanted = number(memberType().drop_front());
    bool SizeFits = Size == Wanted || !Wanted || Accessed->isX86_FP80Ty();
    return Offsets.back() == 0 && memberType().front() == Class && SizeFits;
  }
};

struct Place {
  std::string File = "<unknown>";
  unsigned Line = 0, Column = 0;
  std::string Function;

  static Place of(const Instruction &Where) {
    Place Result;
    Result.Function = Where.getFunction()->getName().str();
    if (const DISubprogram *Subprogram = Where.getFunction()->getSubprogram())
      Result.Function = Subprogram->getName().str();
    if (const DILocation *Location = Where.getDebugLoc()) {
      SmallString<128> Path(Location->getFilename());
      if (!sys::path::is_absolute(Path))
        Path = (Location->getDirectory() + "/" + Location->getFilename()).str();
      Result.File = Path.str().str();
      Result.Line = Location->getLine();
      Result.Column = Location->getColumn();
    }
    return Result;
  }
};

class Sites {
public:
  explicit Sites(Module &M) : M(M), Build(M.getContext()) {}

  Constant *add(StringRef Path, ArrayRef<uint32_t> Offsets, const Place &Where, bool IsStore) {
    Constant *Fields[] = {Build.getInt16(0),
                          Build.getInt16(0),
                          Build.getInt8(IsStore),
                          Build.getInt8(facts().IsC),
                          Build.getInt8(0),
                          Build.getInt32(Where.Line),
                          Build.getInt32(Where.Column),
                          text(Where.File),
                          text(Where.Function),
                          text(Path),
                          keep(ConstantDataArray::get(M.getContext(), Offsets), true)};
    All.push_back(keep(ConstantStruct::getAnon(Fields), false));
    return All.back();
  }

  Constant *add(const Access &Through, const Instruction &Where, bool IsStore) {
    return add(join(Through.Levels, "\n") + "\n", Through.Offsets, Place::of(Where), IsStore);
  }

  Constant *table() {
    return keep(ConstantArray::get(ArrayType::get(Build.getPtrTy(), All.size()), All), true);
  }
  uint64_t count() const { return All.size(); }

  Constant *text(StringRef Content) {
    Constant *&Kept = Texts[Content];
    return Kept ? Kept : Kept = keep(ConstantDataArray::getString(M.getContext(), Content), true);
  }

private:
  Module &M;
  IRBuilder<> Build;
  SmallVector<Constant *> All;
  StringMap<Constant *> Texts;

  Constant *keep(Constant *Content, bool IsConstant) {
    return new GlobalVariable(M, Content->getType(), IsConstant, GlobalValue::PrivateLinkage,
                              Content, "unionsan");
  }
};

} // namespace unionsan

#endif
