// The operations that make poison of sound operands, as LLVM's language reference has them.
#include "sites.h"
#include "llvm/IR/IntrinsicInst.h"

namespace sanmatrix {
namespace {

constexpr Rule UNSIGNED{"unsigned-integer-overflow", "unsigned-integer-overflow"};
constexpr Rule SHIFT_BASE{"invalid-shift-base", "shift-base"};
constexpr Rule INEXACT{"inexact-result", "undefined"};

std::string tooLargeFor(const Type *T) { return " cannot be represented in type " + nameOf(T); }

Hazards ofArithmetic(Builder &B, Instruction &I, const char *Sign, Intrinsic::ID Signed,
                     Intrinsic::ID Unsigned) {
  Value *L = I.getOperand(0), *R = I.getOperand(1);
  auto Overflows = [&](Intrinsic::ID ID) {
    return B.CreateExtractValue(B.CreateBinaryIntrinsic(ID, L, R), 1);
  };
  std::string Rest = tooLargeFor(I.getType());
  Hazards Found;
  if (I.hasNoSignedWrap())
    Found.push_back({SIGNED,
                     Overflows(Signed),
                     "signed integer overflow: %d " + (Sign + (" %d" + Rest)) + " (nsw)",
                     {L, R}});
  if (I.hasNoUnsignedWrap())
    Found.push_back({UNSIGNED,
                     Overflows(Unsigned),
                     "unsigned integer overflow: %u " + (Sign + (" %u" + Rest)) + " (nuw)",
                     {L, R}});
  return Found;
}

Hazards ofShift(Builder &B, Instruction &I) {
  Value *L = I.getOperand(0), *By = I.getOperand(1);
  Type *T = I.getType();
  Value *TooFar = B.CreateICmpUGE(By, ConstantInt::get(T, T->getScalarSizeInBits()));
  Hazards Found{{{"invalid-shift-exponent", "shift-exponent"},
                 TooFar,
                 "shift exponent %u is too large for type " + nameOf(T),
                 {By}}};
  Value *R = B.CreateSelect(TooFar, Constant::getNullValue(T), By);
  if (I.getOpcode() != Instruction::Shl) {
    if (I.isExact())
      Found.push_back({INEXACT,
                       B.CreateICmpNE(B.CreateShl(B.CreateLShr(L, R), R), L),
                       "right shift of %d by %u places drops bits that are set (exact)",
                       {L, R}});
    return Found;
  }
  if (I.hasNoSignedWrap())
    Found.push_back({SHIFT_BASE,
                     B.CreateICmpNE(B.CreateAShr(B.CreateShl(L, R), R), L),
                     "left shift of %d by %u places" + tooLargeFor(T) + " (nsw)",
                     {L, R}});
  if (I.hasNoUnsignedWrap())
    Found.push_back({SHIFT_BASE,
                     B.CreateICmpNE(B.CreateLShr(B.CreateShl(L, R), R), L),
                     "left shift of %u by %u places" + tooLargeFor(T) + " (nuw)",
                     {L, R}});
  return Found;
}

Hazards ofTruncation(Builder &B, Instruction &I) {
  Value *V = I.getOperand(0), *Short = B.CreateTrunc(V, I.getType());
  Hazards Found;
  if (I.hasNoSignedWrap())
    Found.push_back({{"implicit-signed-integer-truncation", "implicit-signed-integer-truncation"},
                     B.CreateICmpNE(B.CreateSExt(Short, V->getType()), V),
                     "%d" + tooLargeFor(I.getType()) + " (trunc nsw)",
                     {V}});
  if (I.hasNoUnsignedWrap())
    Found.push_back(
        {{"implicit-unsigned-integer-truncation", "implicit-unsigned-integer-truncation"},
         B.CreateICmpNE(B.CreateZExt(Short, V->getType()), V),
         "%u" + tooLargeFor(I.getType()) + " (trunc nuw)",
         {V}});
  return Found;
}

// The bounds are the nearest floats whose whole part does not fit. A NaN is outside both.
Hazard ofFloatCast(Builder &B, Instruction &I) {
  Value *V = I.getOperand(0);
  bool Signed = I.getOpcode() == Instruction::FPToSI;
  unsigned Bits = I.getType()->getScalarSizeInBits();
  APInt Above = APInt::getOneBitSet(Bits + 2, Signed ? Bits - 1 : Bits);
  APInt Below = (Signed ? -Above : APInt(Bits + 2, 0)) - 1;
  auto Bound = [&](const APInt &Whole, RoundingMode Outwards) {
    APFloat Float(V->getType()->getScalarType()->getFltSemantics());
    Float.convertFromAPInt(Whole, true, Outwards);
    return ConstantFP::get(V->getType(), Float);
  };
  Value *Outside = B.CreateOr(B.CreateFCmpULE(V, Bound(Below, RoundingMode::TowardNegative)),
                              B.CreateFCmpUGE(V, Bound(Above, RoundingMode::TowardPositive)));
  return {{"float-cast-overflow", "float-cast-overflow"},
          Outside,
          "%f is outside the range of representable values of " +
              std::string(Signed ? "signed" : "unsigned") + " type " + nameOf(I.getType()),
          {V}};
}

Hazard ofIndex(Builder &B, Instruction &I) {
  Value *Index = I.getOperand(I.getNumOperands() - 1);
  unsigned Lanes = cast<FixedVectorType>(I.getOperand(0)->getType())->getNumElements();
  Type *Wide = B.getIntNTy(std::max(Index->getType()->getScalarSizeInBits(), 32U));
  return {{"out-of-bounds-index", "bounds"},
          B.CreateICmpUGE(B.CreateZExt(Index, Wide), ConstantInt::get(Wide, Lanes)),
          "index %u out of bounds for a vector of " + std::to_string(Lanes),
          {Index}};
}

bool hasPoisonFlag(const Instruction &I) {
  const auto *Call = dyn_cast<IntrinsicInst>(&I);
  return Call &&
         is_contained({Intrinsic::ctlz, Intrinsic::cttz, Intrinsic::abs}, Call->getIntrinsicID()) &&
         cast<Constant>(Call->getArgOperand(1))->isOneValue();
}

Hazard ofIntrinsic(Builder &B, IntrinsicInst &Call) {
  Value *V = Call.getArgOperand(0);
  unsigned Bits = V->getType()->getScalarSizeInBits();
  APInt Wrong =
      Call.getIntrinsicID() == Intrinsic::abs ? APInt::getSignedMinValue(Bits) : APInt(Bits, 0);
  Call.setArgOperand(1, B.getFalse());
  return {BUILTIN,
          B.CreateICmpEQ(V, ConstantInt::get(V->getType(), Wrong)),
          "passing %d to " + Intrinsic::getBaseName(Call.getIntrinsicID()).str() +
              ", whose flag rules that out",
          {V}};
}

Hazards hazardsOf(Builder &B, Instruction &I) {
  Value *L = I.getOperand(0), *R = I.getOperand(I.getNumOperands() - 1);
  switch (I.getOpcode()) {
  case Instruction::Add:
    return ofArithmetic(B, I, "+", Intrinsic::sadd_with_overflow, Intrinsic::uadd_with_overflow);
  case Instruction::Sub:
    return ofArithmetic(B, I, "-", Intrinsic::ssub_with_overflow, Intrinsic::usub_with_overflow);
  case Instruction::Mul:
    return ofArithmetic(B, I, "*", Intrinsic::smul_with_overflow, Intrinsic::umul_with_overflow);
  case Instruction::Shl:
  case Instruction::LShr:
  case Instruction::AShr:
    return ofShift(B, I);
  case Instruction::SDiv:
    return {
        {INEXACT, B.CreateIsNotNull(B.CreateSRem(L, R)), "%d / %d leaves a rest (exact)", {L, R}}};
  case Instruction::UDiv:
    return {
        {INEXACT, B.CreateIsNotNull(B.CreateURem(L, R)), "%u / %u leaves a rest (exact)", {L, R}}};
  case Instruction::Or:
    return {{{"overlapping-bits", "undefined"},
             B.CreateIsNotNull(B.CreateAnd(L, R)),
             "%x and %x have bits in common (or disjoint)",
             {L, R}}};
  case Instruction::ICmp:
    return {{{"different-signs", "undefined"},
             B.CreateIsNeg(B.CreateXor(L, R)),
             "%d and %d have different signs (icmp samesign)",
             {L, R}}};
  case Instruction::ZExt:
  case Instruction::UIToFP:
    return {{{"implicit-integer-sign-change", "implicit-integer-sign-change"},
             B.CreateIsNeg(L),
             "%d of type " + nameOf(L->getType()) + " is negative (nneg)",
             {L}}};
  case Instruction::Trunc:
    return ofTruncation(B, I);
  case Instruction::FPToSI:
  case Instruction::FPToUI:
    return {ofFloatCast(B, I)};
  case Instruction::ExtractElement:
  case Instruction::InsertElement:
    return {ofIndex(B, I)};
  default:
    return {ofIntrinsic(B, cast<IntrinsicInst>(I))};
  }
}

} // namespace

bool mayMakePoison(const Instruction &I) {
  if (!I.getNumOperands() || I.getOperand(0)->getType()->isScalableTy()) return false;
  if (isa<FPToSIInst, FPToUIInst, ExtractElementInst, InsertElementInst>(I) || hasPoisonFlag(I))
    return true;
  if (I.isShift()) {
    auto *By = dyn_cast<ConstantInt>(I.getOperand(1));
    if (!By || By->uge(By->getBitWidth())) return true;
  }
  // The flags of getelementptr and of floating point are left to irsan.
  return I.hasPoisonGeneratingFlags() && I.getOperand(0)->getType()->isIntOrIntVectorTy() &&
         isa<BinaryOperator, CastInst, ICmpInst>(I);
}

Hazards poisonOf(Builder &B, Instruction &I) {
  Hazards Found = hazardsOf(B, I);
  I.dropPoisonGeneratingFlags();
  return Found;
}

} // namespace sanmatrix
