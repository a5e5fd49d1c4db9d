// Describes a union's member as text, by which the pass and the runtime know it.
#ifndef UNIONSAN_DESCRIBER_H
#define UNIONSAN_DESCRIBER_H

#include "clang/AST/ASTContext.h"
#include "clang/AST/DeclCXX.h"
#include "clang/AST/RecordLayout.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

namespace unionsan {

using namespace clang;
using std::string;
using std::to_string;

inline unsigned widthOf(const FieldDecl *BitField) {
#if LLVM_VERSION_MAJOR >= 20
  return BitField->getBitWidthValue();
#else
  return BitField->getBitWidthValue(BitField->getASTContext());
#endif
}

inline const RecordDecl *recordOf(QualType Type) {
  const RecordDecl *Record = Type->getBaseElementTypeUnsafe()->getAsRecordDecl();
  Record = Record ? Record->getDefinition() : nullptr;
  return Record && !Record->isInvalidDecl() && !Record->isDependentType() ? Record : nullptr;
}

// Whether `Test` holds for the type, or for any of its elements, bases and fields.
inline bool anyPart(QualType Type, llvm::function_ref<bool(const clang::Type *)> Test) {
  if (Test(Type->getBaseElementTypeUnsafe())) return true;
  const RecordDecl *Record = recordOf(Type);
  if (!Record) return false;
  if (const auto *Class = dyn_cast<CXXRecordDecl>(Record))
    for (const CXXBaseSpecifier &Base : Class->bases())
      if (anyPart(Base.getType(), Test)) return true;
  return llvm::any_of(Record->fields(),
                      [&](auto *Field) { return anyPart(Field->getType(), Test); });
}

inline bool holdsUnion(QualType Type) {
  return anyPart(Type, [](const clang::Type *Part) { return Part->isUnionType(); });
}

// How many unions lie one inside another in the type.
inline unsigned depthOf(QualType Type) {
  const RecordDecl *Record = recordOf(Type);
  if (!Record) return 0;
  unsigned Depth = 0;
  if (const auto *Class = dyn_cast<CXXRecordDecl>(Record))
    for (const CXXBaseSpecifier &Base : Class->bases())
      Depth = std::max(Depth, depthOf(Base.getType()));
  for (const FieldDecl *Field : Record->fields())
    Depth = std::max(Depth, depthOf(Field->getType()));
  return Depth + Record->isUnion();
}

inline string hashed(const string &Text) { return llvm::utohexstr(llvm::xxh3_64bits(Text)); }

class Describer {
public:
  explicit Describer(ASTContext &Context) : Context(Context) {}

  uint64_t sizeOf(QualType Type) const {
    return Type->isIncompleteType() ? 0 : Context.getTypeSizeInChars(Type).getQuantity();
  }

  // The level of a union's field, as protocol.h describes it.
  string level(const FieldDecl *Field) const {
    const RecordDecl *Union = Field->getParent();
    string Name = nameOf(Union), Shape;
    unsigned Depth = 0;
    for (const FieldDecl *Each : Union->fields()) {
      Shape += Each->getNameAsString() + ":" + to_string(sizeOf(Each->getType())) + ",";
      Depth = std::max(Depth, depthOf(Each->getType()));
    }
    uint64_t Size = Context.getASTRecordLayout(Union).getSize().getQuantity();
    // C and C++ qualify a name differently, and must agree on the key. The depth tells a union
    // from one of the same name and shape inside it, as in a recursive template.
    string Key = hashed(Union->getNameAsString() + "{" + Shape + to_string(Depth));
    string Type = Field->isBitField() ? "i0" : typeCode(Field->getType());
    return Key + "\t" + Name + "\t" + memberName(Field) + "\t" + to_string(Size) + "\t" +
           (Depth ? "1" : "0") + "\t" + Type + "\t" + layout(Field->getType());
  }

private:
  ASTContext &Context;

  string nameOf(const RecordDecl *Record) const {
    string Name;
    llvm::raw_string_ostream Out(Name);
    if (Record->getIdentifier())
      Record->getNameForDiagnostic(Out, Context.getPrintingPolicy(), /*Qualified=*/true);
    else if (const auto *Alias = Record->getTypedefNameForAnonDecl())
      Out << Alias->getName();
    else if (const auto *Outer = dyn_cast<RecordDecl>(Record->getLexicalDeclContext()))
      Out << nameOf(Outer) << "::(anonymous)";
    else
      Out << "(anonymous)";
    return Name;
  }

  static string memberName(const FieldDecl *Field) {
    if (Field->getIdentifier()) return Field->getNameAsString();
    const RecordDecl *Inner = recordOf(Field->getType());
    bool HasFields = Inner && !Inner->field_empty();
    return "{" +
           (HasFields ? memberName(*Inner->field_begin()) : to_string(Field->getFieldIndex())) +
           ", ...}";
  }

  string typeCode(QualType Type) const {
    if (Type->isIntegralOrEnumerationType()) return "i" + to_string(sizeOf(Type));
    if (Type->isRealFloatingType() || Type->isPointerType())
      return (Type->isPointerType() ? "p" : "f") + to_string(sizeOf(Type));
    auto IsByte = [&](const clang::Type *Part) {
      return (Part->isIntegralOrEnumerationType() && sizeOf(QualType(Part, 0)) == 1) ||
             (Part->isRecordType() &&
              llvm::any_of(Part->getAsRecordDecl()->fields(),
                           [](auto *Field) { return Field->isBitField(); }));
    };
    return anyPart(Type, IsByte) ? "c" : "a";
  }

  // The fields of a standard-layout class all lie in one class of its hierarchy.
  static const RecordDecl *holderOfFields(const RecordDecl *Record) {
    const auto *Class = dyn_cast<CXXRecordDecl>(Record);
    if (!Class) return Record;
    return Class->isStandardLayout() ? Class->getStandardLayoutBaseWithFields() : nullptr;
  }

  // Equal for layout-compatible types.
  string compatibility(QualType Type) const {
    Type = Type.getCanonicalType().getUnqualifiedType();
    if (const auto *Array = Context.getAsConstantArrayType(Type))
      return compatibility(Array->getElementType()) + "[" + to_string(Array->getZExtSize()) + "]";
    if (Type->isRecordType() && recordOf(Type) && holderOfFields(recordOf(Type)))
      return "{" + fields(holderOfFields(recordOf(Type))) + "}";
    // All pointers count as one type, as C and C++ spell a pointee differently.
    if (Type->isIntegralOrEnumerationType())
      return (Type->isUnsignedIntegerOrEnumerationType() && !Type->isEnumeralType() ? "u" : "") +
             typeCode(Type);
    return Type->isPointerType() ? "p" : Type.getAsString();
  }

  string fields(const RecordDecl *Record) const {
    string Text;
    for (const FieldDecl *Field : Record->fields()) {
      uint64_t Bits =
          Field->isBitField() ? widthOf(Field) : 8 * sizeOf(Field->getType());
      uint64_t End = (Context.getFieldOffset(Field) + Bits + 7) / 8;
      Text +=
          to_string(End) + ":" + hashed(compatibility(Field->getType()) + to_string(Bits)) + ",";
    }
    return Text;
  }

  string layout(QualType Type) const {
    const RecordDecl *Record = Type->isStructureOrClassType() ? recordOf(Type) : nullptr;
    return Record && holderOfFields(Record) ? fields(holderOfFields(Record)) : "";
  }
};

} // namespace unionsan

#endif
