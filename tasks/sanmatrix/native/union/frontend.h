// What the front end found out about one translation unit, for the pass that runs after it.
#ifndef UNIONSAN_FRONTEND_H
#define UNIONSAN_FRONTEND_H

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>

namespace unionsan {

// The start of the `annotate` text on a union's field (a level follows), and on a variable with
// a constant initialiser (records of "offset size line column\npath" follow, each after a \f).
inline constexpr char MemberMark[] = "unionsan member:";
inline constexpr char InitialMark[] = "unionsan initial:";

// In IR a typed copy, memcpy and bit_cast all look alike, so they are told apart by their line.
struct LineFacts {
  bool CopiesBytes = false;
  bool CastsBits = false;
  std::set<uint64_t> SizesOfObjectsWithUnions;
  // clang annotates no access to a bit-field. So for each column that names or assigns a member,
  // this has its level if it is always the same bit-field of a union, and otherwise nothing.
  std::map<unsigned, std::string> BitFieldsRead, BitFieldsAssigned;
};

struct UnitFacts {
  bool Known = false;
  bool IsC = false;
  // By the last part of the file's name, and the line.
  std::map<std::pair<std::string, unsigned>, LineFacts> Lines;
};

UnitFacts &facts();

} // namespace unionsan

#endif
