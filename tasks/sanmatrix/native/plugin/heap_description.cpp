// Reads the description of the heaps, and fits it to a module's functions.
#include "heaps.h"
#include "llvm/Demangle/Demangle.h"
#include "llvm/BinaryFormat/Dwarf.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "registry.h"
#include <dlfcn.h>

namespace sanmatrix {
namespace {

// Both in the order of their enums.
const StringRef KEYS[] = {"allocate", "reallocate", "resize",  "free",   "destroy", "reset",
                          "settle",   "walk",       "collect", "ready",  "size_of", "retain",
                          "release",  "alive",      "locked",  "inside", "count_at"};
const StringRef FIXED_NAMES[] = {"", "object", "size", "count", "old_size", "n", "may_move"};

} // namespace

bool fromJSON(const json::Value &Given, Role &R, json::Path At) {
  json::ObjectMapper Read(Given, At);
  std::string Key;
  bool Whole = Read && Read.map("key", Key) && Read.map("function", R.Function) &&
               Read.map("arguments", R.Arguments) && Read.map("more", R.More) &&
               Read.map("negated", R.Negated) && Read.map("extra", R.Extra) &&
               Read.map("indirect", R.Indirect);
  R.Kind = static_cast<role_kind>(find(KEYS, Key) - KEYS);
  return Whole && R.Kind < ROLE_KINDS;
}

bool fromJSON(const json::Value &Given, Heap &H, json::Path At) {
  json::ObjectMapper Read(Given, At);
  bool Whole = Read && Read.map("name", H.Name) && Read.map("roles", H.Roles) &&
               Read.map("bound", H.Bound) && Read.map("redzone", H.Redzone) &&
               Read.map("quarantine", H.Quarantine);
  for (auto [Number, R] : enumerate(H.Roles)) {
    R.Number = static_cast<int64_t>(Number);
    H.Kinds |= INT64_C(1) << R.Kind;
    if (R.Kind == COUNT_AT) H.CountAt = R.Extra;
  }
  return Whole;
}

bool fromJSON(const json::Value &Given, Description &D, json::Path At) {
  json::ObjectMapper Read(Given, At);
  return Read && Read.map("heaps", D.Heaps) && Read.map("irsan", D.Irsan);
}

const Description &description() {
  static const Description Whole = [] {
    Dl_info Own;
    if (!dladdr(KEYS, &Own)) return Description();
    auto Text = MemoryBuffer::getFile(sys::path::parent_path(Own.dli_fname) + "/heaps.json");
    if (!Text) return Description();
    auto Read = json::parse<Description>((*Text)->getBuffer());
    if (!Read) stop("the description of the heaps: " + toString(Read.takeError()));
    return *Read;
  }();
  return Whole;
}

std::string sourceName(const Function &F) {
  std::string Whole = demangle(F.getName());
  if (Whole == F.getName()) return Whole;
  StringRef Rest = Whole;
  std::string Name;
  // Rust writes a method as <Type>::name or <Type as Trait>::name.
  bool InType = Rest.consume_front("<");
  for (int Depth = 0; !Rest.empty(); Rest = Rest.drop_front()) {
    if (Rest.consume_front("(anonymous namespace)::") && Rest.empty()) break;
    if (InType && !Depth && Rest.starts_with(" as ")) InType = false, Depth = 1;
    char Next = Rest.front();
    if (Next == '(' && !Depth) break;
    if (Next == '<' || Next == '[')
      Depth++;
    else if (Next == '>' || Next == ']')
      Depth = std::max(Depth - 1, 0);
    else if (!Depth && Next == ' ' && !StringRef(Name).ends_with("operator"))
      Name.clear(); // That was the type of a template's result.
    else if (!Depth)
      Name += Next;
  }
  constexpr size_t HashOfRust = sizeof "::h0123456789abcdef" - 1;
  if (StringRef(Name).take_back(HashOfRust).starts_with("::h") && F.getName().ends_with("E"))
    Name.resize(Name.size() - HashOfRust);
  return StringRef(Name).rtrim(':').str();
}

bool isNamed(const Function &F, StringRef Name) {
  if (F.getName() == Name) return true;
  StringRef Last = Name.substr(Name.rfind(':') + 1);
  if (!F.getName().starts_with("_") || !(F.getName().contains(Last) || Last.contains(' ')))
    return false;
  return StringRef("::" + sourceName(F)).ends_with(("::" + Name).str());
}

namespace {

// The first argument in IR of each argument in the source. A struct may be passed as two, and an
// empty one as none.
std::optional<SmallVector<unsigned>> bySourceTypes(const Function &F, unsigned Next) {
  const DISubprogram *Scope = F.getSubprogram();
  if (!Scope || !Scope->getType() || Scope->getType()->getTypeArray().size() < 2) return {};
  SmallVector<unsigned> Firsts;
  for (const DIType *T : drop_begin(Scope->getType()->getTypeArray())) {
    if (!T) break;
    while (!T->getSizeInBits() && isa<DIDerivedType>(T) && cast<DIDerivedType>(T)->getBaseType() &&
           T->getTag() != dwarf::DW_TAG_pointer_type)
      T = cast<DIDerivedType>(T)->getBaseType();
    if (Next >= F.arg_size()) return {};
    const Argument *First = F.getArg(Next);
    Firsts.push_back(Next++);
    uint64_t Bits = F.getDataLayout().getTypeSizeInBits(First->getType());
    bool IsSplit = T->getSizeInBits() > 64 && T->getSizeInBits() <= 128 && Bits <= 64 &&
                   !First->hasByValAttr() &&
                   !(First->getType()->isPointerTy() && First->hasAttribute(Attribute::NoUndef));
    Next += IsSplit;
  }
  return Next == F.arg_size() ? std::optional(Firsts) : std::nullopt;
}

// Without debug information: clang gives `noundef` to a scalar, and not to the halves of a struct.
SmallVector<unsigned> byAttributes(const Function &F, unsigned Next, bool Pairs) {
  SmallVector<unsigned> Firsts;
  auto IsAHalf = [&](unsigned At) {
    return At < F.arg_size() && !F.hasParamAttribute(At, Attribute::NoUndef);
  };
  for (; Next < F.arg_size(); Next += 1 + (Pairs && IsAHalf(Next) && IsAHalf(Next + 1)))
    Firsts.push_back(Next);
  return Firsts;
}

bool isAWord(Type *T) {
  return T->isPointerTy() || (T->isIntegerTy() && T->getIntegerBitWidth() <= 64);
}

} // namespace

std::optional<SmallVector<Place>> placesOf(const Function &F, const Heap &Of, const Role &R) {
  unsigned First = F.arg_size() && F.getArg(0)->hasStructRetAttr();
  size_t Named = R.Arguments.size();
  auto Fits = [&](ArrayRef<unsigned> All) {
    return R.More ? All.size() >= Named : All.size() == Named;
  };
  SmallVector<unsigned> Firsts = bySourceTypes(F, First).value_or(SmallVector<unsigned>());
  for (bool Pairs : {false, true})
    if (!Fits(Firsts)) Firsts = byAttributes(F, First, Pairs);
  bool NeedsResult = R.Kind <= RESIZE || R.Kind == SIZE_OF || R.Kind == ALIVE || R.Kind == LOCKED;
  if (!Fits(Firsts) || (NeedsResult && !First && F.getReturnType()->isVoidTy())) return {};
  SmallVector<Place> Places(F.arg_size(), Place{SLOTS});
  for (auto [Name, At] : zip(R.Arguments, Firsts)) {
    int Fixed = static_cast<int>(find(FIXED_NAMES, Name) - FIXED_NAMES);
    int Bound = static_cast<int>(find(Of.Bound, Name) - Of.Bound.begin());
    Type *T = F.getArg(At)->getType();
    if (Name == "_") continue;
    if (Fixed > OBJECT && Fixed < FIRST_BOUND ? !T->isIntegerTy() || !isAWord(T)
                                              : T->isFloatingPointTy())
      return {};
    Places[At].Slot = Fixed < FIRST_BOUND ? Fixed : FIRST_BOUND + Bound;
    if (!StringRef(Name).getAsInteger(10, Places[At].Literal)) Places[At].Slot = -1;
  }
  // An argument for which no slot is left keeps `SLOTS`, and the function cannot be called again.
  int Other = FIRST_OTHER;
  for (const Argument &Each : F.args())
    if (Places[Each.getArgNo()].Slot == SLOTS && Other < SLOTS && isAWord(Each.getType()))
      Places[Each.getArgNo()].Slot = Other++;
  return Places;
}

} // namespace sanmatrix
