// The clang plugin. It only adds `annotate` attributes, so macros and templates need no care:
// clang itself then marks every access to an annotated field in the IR.
#include "frontend.h"
#include "describer.h"

#include "clang/AST/ASTConsumer.h"
#include "clang/AST/Attr.h"
#include "clang/AST/ExprCXX.h"
#include "clang/AST/RecordLayout.h"
#include "clang/AST/RecursiveASTVisitor.h"
#include "clang/Frontend/CompilerInstance.h"
#include "clang/Frontend/FrontendPluginRegistry.h"
#include "clang/Lex/HeaderSearch.h"
#include "clang/Lex/Preprocessor.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/Path.h"

unionsan::UnitFacts &unionsan::facts() {
  static UnitFacts Facts;
  return Facts;
}

namespace {

using namespace unionsan;

constexpr unsigned MaxInitialisedMembers = 1024;

const AnnotateAttr *markOf(const Decl *Declaration, StringRef Mark) {
  for (const auto *Attribute : Declaration->specific_attrs<AnnotateAttr>())
    if (Attribute->getAnnotation().starts_with(Mark)) return Attribute;
  return nullptr;
}

void annotate(Decl *Declaration, const string &Text) {
  Declaration->addAttr(AnnotateAttr::CreateImplicit(Declaration->getASTContext(), Text, nullptr, 0,
                                                    Declaration->getSourceRange()));
}

bool isZero(const APValue &Value) {
  switch (Value.getKind()) {
  case APValue::Int:
    return Value.getInt().isZero();
  case APValue::Float:
    return Value.getFloat().isZero();
  case APValue::LValue:
    return Value.isNullPointer();
  case APValue::Union:
    return !Value.getUnionField() || isZero(Value.getUnionValue());
  case APValue::Struct:
    return llvm::all_of(llvm::seq(Value.getStructNumFields()),
                        [&](unsigned I) { return isZero(Value.getStructField(I)); });
  case APValue::Array:
    return llvm::all_of(llvm::seq(Value.getArrayInitializedElts()),
                        [&](unsigned I) { return isZero(Value.getArrayInitializedElt(I)); });
  default:
    return true;
  }
}

// Lists the members that a constant initialiser makes active. In IR it is only bytes.
class Initialiser {
public:
  explicit Initialiser(const VarDecl *Variable) : Context(Variable->getASTContext()) {
    SourceManager &Sources = Context.getSourceManager();
    PresumedLoc Place = Sources.getPresumedLoc(Variable->getLocation());
    if (const APValue *Value = Variable->evaluateValue(); Value && Place.isValid()) {
      Where = " " + to_string(Place.getLine()) + " " + to_string(Place.getColumn()) + "\n";
      walk(*Value, Variable->getType(), 0, "");
    }
    if (!Text.empty()) Text = Place.getFilename() + Text;
  }

  // The file's name, and then the records.
  string Text;

private:
  ASTContext &Context;
  string Where;
  unsigned Count = 0;

  void walk(const APValue &Value, QualType Type, uint64_t Offset, const string &Path) {
    if (Count >= MaxInitialisedMembers || !holdsUnion(Type)) return;
    if (Value.isArray()) {
      QualType Element = Context.getAsArrayType(Type)->getElementType();
      for (unsigned I : llvm::seq(Value.getArrayInitializedElts()))
        walk(Value.getArrayInitializedElt(I), Element,
             Offset + I * Describer(Context).sizeOf(Element), Path);
    } else if (Value.isStruct()) {
      for (const FieldDecl *Field : recordOf(Type)->fields())
        if (!Field->isBitField() && Field->getFieldIndex() < Value.getStructNumFields())
          walk(Value.getStructField(Field->getFieldIndex()), Field->getType(),
               Offset + Context.getFieldOffset(Field) / 8, Path);
    } else if (const FieldDecl *Field = Value.isUnion() ? Value.getUnionField() : nullptr) {
      const AnnotateAttr *Mark = markOf(Field, MemberMark);
      // `= {}` and `= {0}` are how any member is zeroed, although they name only the first.
      if (!Mark || (Field->getFieldIndex() == 0 && isZero(Value))) return;
      string Inner = Path + Mark->getAnnotation().drop_front(strlen(MemberMark)).str() + "\n";
      uint64_t Size = Field->isBitField() ? llvm::divideCeil(widthOf(Field), 8)
                                          : Describer(Context).sizeOf(Field->getType());
      Text += "\f" + to_string(Offset) + " " + to_string(Size) + Where + Inner;
      Count++;
      walk(Value.getUnionValue(), Field->getType(), Offset, Inner);
    }
  }
};

// The one traversal that the three below share. clang's own dynamic visitor came with LLVM 20.
struct Visitor : RecursiveASTVisitor<Visitor> {
  virtual ~Visitor() = default;
  virtual bool VisitVarDecl(VarDecl *) { return true; }
  virtual bool VisitExpr(Expr *) { return true; }
  bool shouldVisitTemplateInstantiations() const { return ShouldVisitTemplateInstantiations; }
  bool ShouldVisitTemplateInstantiations = false;
};

class VariableMarker : public Visitor {
  bool VisitVarDecl(VarDecl *Variable) override {
    const Expr *Init = Variable->getInit();
    if (!Init || isa<ParmVarDecl>(Variable) || Variable->isInvalidDecl() ||
        Variable->isTemplated() || Init->isValueDependent() || Variable->getTLSKind() ||
        !holdsUnion(Variable->getType()) || markOf(Variable, InitialMark))
      return true;
    if (string Text = Initialiser(Variable).Text; !Text.empty())
      annotate(Variable, InitialMark + Text);
    return true;
  }
};

class CopyFinder : public Visitor {
public:
  explicit CopyFinder(ASTContext &Context) : Context(Context) {
    ShouldVisitTemplateInstantiations = true;
  }

private:
  ASTContext &Context;

  void onLines(SourceRange Range, llvm::function_ref<void(LineFacts &)> Note) {
    SourceManager &Sources = Context.getSourceManager();
    CharSourceRange Expanded = Sources.getExpansionRange(Range);
    PresumedLoc First = Sources.getPresumedLoc(Expanded.getBegin());
    PresumedLoc Last = Sources.getPresumedLoc(Expanded.getEnd());
    if (First.isInvalid() || Last.isInvalid()) return;
    string File = llvm::sys::path::filename(First.getFilename()).str();
    for (unsigned Line = First.getLine(); Line <= std::max(First.getLine(), Last.getLine()); Line++)
      Note(facts().Lines[{File, Line}]);
  }

  static bool copiesBytes(const Expr *Expression) {
    const auto *Call = dyn_cast<CallExpr>(Expression);
    const FunctionDecl *Callee = Call ? Call->getDirectCallee() : nullptr;
    if (Callee && Callee->getIdentifier() && Callee->getBuiltinID())
      return Callee->getName().contains("mem") || Callee->getName().contains("bcopy");
    return isa<AtomicExpr>(Expression);
  }

  bool VisitExpr(Expr *Expression) override {
    QualType Type = Expression->getType();
    if (copiesBytes(Expression))
      onLines(Expression->getSourceRange(), [](LineFacts &Line) { Line.CopiesBytes = true; });
    if (isa<BuiltinBitCastExpr>(Expression))
      onLines(Expression->getSourceRange(), [](LineFacts &Line) { Line.CastsBits = true; });
    if (Type.isNull() || Type->isDependentType() || !Type->isRecordType() || !recordOf(Type) ||
        !holdsUnion(Type))
      return true;
    const ASTRecordLayout &Layout = Context.getASTRecordLayout(recordOf(Type));
    onLines(Expression->getSourceRange(), [&](LineFacts &Line) {
      Line.SizesOfObjectsWithUnions.insert(Layout.getSize().getQuantity());
      Line.SizesOfObjectsWithUnions.insert(Layout.getDataSize().getQuantity());
    });
    return true;
  }
};

class BitFieldFinder : public Visitor {
public:
  explicit BitFieldFinder(ASTContext &Context) : Sources(Context.getSourceManager()) {
    ShouldVisitTemplateInstantiations = true;
  }

private:
  SourceManager &Sources;

  void note(const Expr *Use, const Expr *Operand,
            std::map<unsigned, string> LineFacts::*Columns) const {
    if (Operand->isInstantiationDependent()) return;
    PresumedLoc Place = Sources.getPresumedLoc(Use->getExprLoc());
    const auto *Member = dyn_cast<MemberExpr>(Operand->IgnoreParens());
    const auto *Field = Member ? dyn_cast<FieldDecl>(Member->getMemberDecl()) : nullptr;
    if (Place.isInvalid()) return;
    const AnnotateAttr *Mark = Field && Field->isBitField() ? markOf(Field, MemberMark) : nullptr;
    // All that a macro expands to has one place, which tells no access from another.
    string Text = Mark && !Use->getExprLoc().isMacroID() ? Mark->getAnnotation().str() : "";
    string File = llvm::sys::path::filename(Place.getFilename()).str();
    auto Known = (facts().Lines[{File, Place.getLine()}].*Columns).emplace(Place.getColumn(), Text);
    // Another instance of a template, or another file of this name, means something else here.
    if (Known.first->second != Text) Known.first->second.clear();
  }

  bool VisitExpr(Expr *Use) override {
    const auto *Unary = dyn_cast<UnaryOperator>(Use);
    bool Names = isa<MemberExpr, DeclRefExpr, ArraySubscriptExpr, CallExpr>(Use) ||
                 (Unary && Unary->getOpcode() == UO_Deref);
    if (Names && Use->isGLValue() && Use->getType()->isIntegralOrEnumerationType())
      note(Use, Use, &LineFacts::BitFieldsRead);
    if (const auto *Binary = dyn_cast<BinaryOperator>(Use); Binary && Binary->isAssignmentOp())
      note(Use, Binary->getLHS(), &LineFacts::BitFieldsAssigned);
    if (Unary && Unary->isIncrementDecrementOp())
      note(Use, Unary->getSubExpr(), &LineFacts::BitFieldsAssigned);
    return true;
  }
};

class Consumer : public ASTConsumer {
public:
  explicit Consumer(CompilerInstance &Compiler) : Compiler(Compiler) {}

private:
  CompilerInstance &Compiler;
  bool SawBitField = false;

  bool isInSystemHeader(SourceLocation Place) const {
    SourceManager &Sources = Compiler.getSourceManager();
    if (!Sources.isInSystemHeader(Place)) return false;
    // CMake calls its precompiled header a system one, and the project's headers inherit that.
    FileID Own = Sources.getFileID(Sources.getExpansionLoc(Place));
    for (FileID Each = Own; Each.isValid(); Each = Sources.getFileID(Sources.getIncludeLoc(Each)))
      if (auto File = Sources.getFileEntryRefForID(Each);
          File && llvm::sys::path::filename(File->getName()).starts_with("cmake_pch."))
        if (auto Header = Sources.getFileEntryRefForID(Own))
          return SrcMgr::isSystem(
              Compiler.getPreprocessor().getHeaderSearchInfo().getFileDirFlavor(*Header));
    return true;
  }

  void HandleTagDeclDefinition(TagDecl *Tag) override {
    auto *Union = dyn_cast<RecordDecl>(Tag);
    if (!Union || !Union->isUnion() || Union->isDependentContext() || Union->isInvalidDecl())
      return;
    ASTContext &Context = Union->getASTContext();
    // The standard library puns on purpose, with the compiler's blessing.
    if (isInSystemHeader(Union->getLocation())) return;
    for (FieldDecl *Field : Union->fields()) {
      if (Field->isUnnamedBitField() || Field->isInvalidDecl()) continue;
      if (!markOf(Field, MemberMark)) annotate(Field, MemberMark + Describer(Context).level(Field));
      SawBitField |= Field->isBitField();
    }
  }

  bool HandleTopLevelDecl(DeclGroupRef Group) override {
    for (Decl *Declaration : Group) VariableMarker().TraverseDecl(Declaration);
    return true;
  }

  void HandleTranslationUnit(ASTContext &Context) override {
    facts() = UnitFacts{true, !Context.getLangOpts().CPlusPlus, {}};
    if (Context.getDiagnostics().hasErrorOccurred()) return;
    CopyFinder(Context).TraverseAST(Context);
    // The unions of a precompiled header were seen when that was built.
    if (SawBitField || Context.getExternalSource()) BitFieldFinder(Context).TraverseAST(Context);
  }
};

class Action : public PluginASTAction {
  std::unique_ptr<ASTConsumer> CreateASTConsumer(CompilerInstance &Compiler, StringRef) override {
    return std::make_unique<Consumer>(Compiler);
  }
  bool ParseArgs(const CompilerInstance &, const std::vector<string> &) override { return true; }
  ActionType getActionType() override { return AddBeforeMainAction; }
};

FrontendPluginRegistry::Add<Action> Registration("unionsan", "marks the members of unions");

} // namespace
