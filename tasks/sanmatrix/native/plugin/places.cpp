// Makes findings in IR name a function and a line, whatever debug information came with it.
#include "passes.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/AsmParser/LLLexer.h"
#include "llvm/IR/DIBuilder.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/SourceMgr.h"

namespace sanmatrix {
namespace {

// A path that leads to the same file, and by which sanitizers/findings.py knows a line of ours.
std::string marked(StringRef Path) {
  StringRef Folder = sys::path::parent_path(Path);
  return ((Folder.empty() ? "." : Folder) + "/./././" + sys::path::filename(Path)).str();
}

// Each opcode's word in a function's text, with its line. The first entry is the `define`.
using Words = std::vector<std::pair<std::string, unsigned>>;

bool isKeyword(lltok::Kind Kind) { return Kind > lltok::colon && Kind < lltok::LabelID; }

// LLVM's parser keeps no positions, so its lexer reads the text once more.
StringMap<Words> wordsOf(Module &M, StringRef Text) {
  SourceMgr Sources;
  Sources.AddNewSourceBuffer(MemoryBuffer::getMemBuffer(Text), SMLoc());
  SMDiagnostic Ignored;
  LLLexer Lexer(Text, Sources, Ignored, M.getContext());
  StringMap<Words> Found;
  Words *Open = nullptr;
  unsigned Header = 0, Unnamed = 0, Brackets = 0;
  bool MayBeConstant = false, AfterAtomic = false;
  for (lltok::Kind Kind = Lexer.Lex(); Kind != lltok::Eof && Kind != lltok::Error;
       Kind = Lexer.Lex()) {
    const char *At = Lexer.getLoc().getPointer();
    // An opcode that only flags part from a bracket starts a constant expression.
    if (MayBeConstant && Kind == lltok::lparen) Open->pop_back();
    MayBeConstant &= isKeyword(Kind);
    Brackets += Kind == lltok::lparen ? 1 : Kind == lltok::rparen ? -1 : 0;
    if (Kind == lltok::kw_define) {
      Header = Sources.FindLineNumber(Lexer.getLoc());
    } else if (Header && (Kind == lltok::GlobalVar || Kind == lltok::GlobalID)) {
      Open =
          &Found[Kind == lltok::GlobalVar ? Lexer.getStrVal() : '\0' + std::to_string(Unnamed++)];
      Open->emplace_back("define", std::exchange(Header, 0));
    } else if (Open && !Brackets && isKeyword(Kind) && !AfterAtomic) {
      StringRef Word =
          StringRef(At, Text.end() - At).take_while([](char C) { return isAlpha(C) || C == '_'; });
      for (unsigned Code = Instruction::TermOpsBegin; Code < Instruction::OtherOpsEnd; Code++)
        if (Word == Instruction::getOpcodeName(Code)) {
          Open->emplace_back(Word.str(), Sources.FindLineNumber(Lexer.getLoc()));
          MayBeConstant = !Instruction::isTerminator(Code) && Code != Instruction::Call;
        }
    }
    AfterAtomic = Kind == lltok::kw_atomicrmw || (AfterAtomic && Kind == lltok::kw_volatile);
  }
  return Found;
}

// LLVM drops debug information without the flag, although that is all it lacks.
void keepUnversioned(Module &M) {
  DebugInfoFinder Finder;
  Finder.processModule(M);
  SmallPtrSet<DIFile *, 8> Files;
  for (DIScope *Scope : Finder.scopes()) Files.insert(Scope->getFile());
  for (DISubprogram *Each : Finder.subprograms()) Files.insert(Each->getFile());
  for (DIFile *File : Files)
    if (File)
      File->replaceOperandWith(0, MDString::get(M.getContext(), marked(File->getFilename())));
}

void giveLines(Function &F, const Words &Own, DIBuilder &Debug, DIFile *File) {
  unsigned Line = Own.empty() ? 1 : Own.front().second;
  DISubroutineType *Type = Debug.createSubroutineType(Debug.getOrCreateTypeArray({}));
  DISubprogram *Scope = Debug.createFunction(File, F.getName(), F.getName(), File, Line, Type, Line,
                                             DINode::FlagZero, DISubprogram::SPFlagDefinition);
  stripDebugInfo(F);
  F.setSubprogram(Scope);
  auto Next = Own.begin();
  for (Instruction &I : instructions(F)) {
    // Reading old IR may add an instruction that its text does not have.
    auto Word =
        std::find_if(Next, Own.end(), [&](auto &W) { return W.first == I.getOpcodeName(); });
    if (Word != Own.end()) Line = Word->second, Next = Word + 1;
    I.setDebugLoc(DILocation::get(F.getContext(), Line, 0, Scope));
  }
}

} // namespace

void givePlaces(Module &M, StringRef Text, StringRef Shown) {
  if (!M.getModuleFlag("Debug Info Version")) {
    keepUnversioned(M);
    M.addModuleFlag(Module::Warning, "Debug Info Version", DEBUG_METADATA_VERSION);
  }
  StringMap<Words> Found = wordsOf(M, Text);
  DIBuilder Debug(M);
  DIFile *File = nullptr;
  unsigned Unnamed = 0;
  for (Function &F : M) {
    if (F.isDeclaration()) continue;
    std::string Key = F.hasName() ? F.getName().str() : '\0' + std::to_string(Unnamed++);
    // A private function has no symbol, so its frames would get a neighbour's name.
    if (F.hasPrivateLinkage()) F.setLinkage(GlobalValue::InternalLinkage);
    if (DISubprogram *Scope = F.getSubprogram()) {
      // A call needs a place once its callee has debug information.
      for (Instruction &I : instructions(F))
        if (isa<CallBase>(I) && !I.getDebugLoc())
          I.setDebugLoc(DILocation::get(F.getContext(), 0, 0, Scope));
      continue;
    }
    if (!File) {
      File = Debug.createFile(marked(Shown), "");
      Debug.createCompileUnit(dwarf::DW_LANG_C, File, "sanmatrix", false, "", 0);
    }
    if (!F.hasName()) F.setName("unnamed." + Key.substr(1));
    giveLines(F, Found[Key], Debug, File);
  }
  if (File) Debug.finalize();
}

} // namespace sanmatrix
