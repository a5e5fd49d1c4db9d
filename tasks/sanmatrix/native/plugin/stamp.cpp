// Gives each object of a project's own build its stamp, which compile/stamps.py describes.
//
// It goes where clang keeps its command line. That is a section of strings, which is not loaded and
// so outlasts --gc-sections, and which link-time optimisation merges. The linker keeps one copy of
// each string, so a header that many objects share takes its room once.
#include "passes.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/SHA256.h"
#include <unistd.h>

namespace sanmatrix {
namespace {

constexpr StringLiteral Separator = "\x1f";
constexpr StringLiteral Prepared = "sanmatrix.prepared";
constexpr size_t ShortDigest = 10;

std::string absolute(StringRef Path) {
  SmallString<256> Whole(Path);
  if (sys::fs::make_absolute(Whole)) return Path.str();
  // ".." stays, since it may follow a symbolic link.
  sys::path::remove_dots(Whole);
  return Whole.str().str();
}

// clang writes a header's path as it would a string literal.
std::string unescaped(StringRef Text) {
  std::string Plain;
  for (size_t At = 0; At < Text.size(); At++)
    Plain += Text[At + 1 < Text.size() && Text[At] == '\\' ? ++At : At];
  return Plain;
}

bool mayOptOut(StringRef Text) {
  return Text.contains("no_sanitize") || Text.contains("disable_sanitizer_instrumentation") ||
         Text.contains("no_address_safety_analysis") || Text.contains("define NDEBUG") ||
         Text.contains("_sanitizer)") || Text.contains("__SANITIZE_");
}

// No list of headers has those behind -isystem, but a function shows what one did to it.
bool sparesAFunction(const Module &M) {
  auto IsChecked = [](const Function &F) {
    return F.hasFnAttribute(Attribute::SanitizeAddress) ||
           F.hasFnAttribute(Attribute::SanitizeThread) ||
           F.hasFnAttribute(Attribute::SanitizeMemory);
  };
  return any_of(M, IsChecked) && any_of(M, [&](const Function &F) {
           const DISubprogram *Source = F.getSubprogram();
           return !F.isDeclaration() && !IsChecked(F) && Source && !Source->isArtificial();
         });
}

// The functions that it calls which may hide a finding, and the allocators that it defines.
void listSymbols(const Module &M, std::vector<std::string> &Fields) {
  for (const Function &F : M) {
    StringRef Name = F.getName();
    bool MayHide = Name.starts_with("__lsan_") || Name.starts_with("__tsan_") ||
                   Name.starts_with("__msan_") || Name.contains("Annotate") ||
                   Name.ends_with("_chk") || Name.starts_with("stp") || Name == "memccpy";
    bool Called = F.isDeclaration() && !F.use_empty() && MayHide;
    bool Replaces = !F.isDeclarationForLinker() && (Name == "_Znwm" || Name == "_Znam");
    if (Called || Replaces) Fields.push_back("sanmatrix-symbol:" + Name.str());
  }
  if (all_of(M, [](const Function &F) { return F.isDeclaration(); }))
    Fields.emplace_back("sanmatrix-symbol:no function");
}

} // namespace

void noteOrigin(Module &M, StringRef Source, const json::Value &Facts) {
  std::string Printed;
  raw_string_ostream(Printed) << Facts;
  LLVMContext &Context = M.getContext();
  M.getOrInsertNamedMetadata(Prepared)->addOperand(
      MDNode::get(Context, {MDString::get(Context, Source), MDString::get(Context, Printed)}));
}

void stamp(Module &M, StringRef Order) {
  auto Buffer = MemoryBuffer::getFile(Order, /*IsText=*/false, true, /*IsVolatile=*/true);
  if (!Buffer) return;
  // The wrapper's words each end in a NUL. After them, clang has listed the headers that it read.
  StringRef Whole = (*Buffer)->getBuffer();
  size_t End = Whole.rfind('\0');
  SmallVector<StringRef> Words, Headers;
  Whole.take_front(End).split(Words, '\0');
  Whole.drop_front(End + 1).split(Headers, '\n', -1, false);
  if (Words.size() < 2) return;

  std::string Source = absolute(M.getSourceFileName());
  StringRef Facts;
  if (NamedMDNode *Origin = M.getNamedMetadata(Prepared)) {
    MDNode *Last = Origin->getOperand(Origin->getNumOperands() - 1);
    Source = cast<MDString>(Last->getOperand(0))->getString();
    Facts = cast<MDString>(Last->getOperand(1))->getString();
  }
  std::vector<std::string> Paths{Source}, Strings;
  for (StringRef Header : Headers) Paths.push_back(absolute(unescaped(Header)));
  StringSet<> Seen;
  std::string Inputs;
  bool Suspect = sparesAFunction(M);
  for (const std::string &Path : Paths) {
    if (!Seen.insert(Path).second || !sys::fs::is_regular_file(Path)) continue;
    auto Content = MemoryBuffer::getFile(Path);
    if (!Content) continue;
    StringRef Text = (*Content)->getBuffer();
    std::string Digest = toHex(SHA256::hash(arrayRefFromStringRef(Text)), /*LowerCase=*/true);
    Strings.push_back(join_items(Separator, "sanmatrix-input", Digest, Path));
    Inputs += Digest.substr(0, ShortDigest);
    Suspect |= mayOptOut(Text);
  }
  std::vector<std::string> Rest(Words.begin() + 2, Words.end());
  listSymbols(M, Rest);
  Strings.push_back(join_items(Separator, "sanmatrix-stamp", Words[0],
                               sys::path::filename(M.getSourceFileName()), Source, absolute("."),
                               Inputs, Suspect ? "1" : "", Facts, join(Rest, Separator)));

  LLVMContext &Context = M.getContext();
  std::string Logged;
  for (const std::string &Each : Strings) {
    M.getOrInsertNamedMetadata("llvm.commandline")
        ->addOperand(MDNode::get(Context, MDString::get(Context, Each)));
    Logged += Each + '\0';
  }
  // One write, so that the calls of `make -j` do not mix.
  std::error_code Error;
  raw_fd_ostream Log(Words[1], Error, sys::fs::OF_Append);
  Log.SetUnbuffered();
  if (!Error) Log << Logged;
  // One call of clang may go on to another source.
  (void)truncate(Order.str().c_str(), static_cast<off_t>(End + 1));
}

} // namespace sanmatrix
