"""Reads LLVM IR as `opt -S` prints it: one instruction a line, attributes in numbered groups."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass

NAME = r'(?:"[^"]*"|[-\w$.]+)'
DISCARDABLE = ("internal", "private", "linkonce", "available_")
_FUNCTION = re.compile(rf"^(define [^@\n]*@({NAME})\(.*) \{{\n((?:.*\n)*?)\}}$", re.MULTILINE)
_GLOBAL = re.compile(rf"^@({NAME}) = (.*)$", re.MULTILINE)
_GROUP = re.compile(r"^attributes (#\d+) = \{ (.*) \}$", re.MULTILINE)
_METADATA = re.compile(r"^(!\d+) = (.*)$", re.MULTILINE)
_HEAD = re.compile(rf"^(?:define|declare) [^@\n]*@({NAME})\(.*", re.MULTILINE)
_CALL = re.compile(rf"(?<![%@\w.])call ([^@\n\"]*?) ([@%]{NAME})(\(.*)")
# What decides where arguments and results go, besides their types.
_PASSING = re.compile(
    r"(?<![%@\w.])(?:\w+cc|cc ?\d+|signext|zeroext|inreg|byval|sret|nest|swift\w+)(?![\w.])"
    r"|\.\.\.\)"
)
_LABEL = re.compile(rf"({NAME}):(?:\s|$)")


def outside_strings(pattern: str, change: Callable[[re.Match[str]], str], text: str) -> str:
    """Like `re.sub`, but quoted names and string constants stay as they are."""
    return re.sub(f'{pattern}|"[^"]*"', lambda m: m[0] if m[0][0] == '"' else change(m), text)


def raw_name(spelled: str) -> str:
    """A name without quotes and escapes, as alive-tv and llvm-extract want it."""
    data = spelled.strip('"').encode()
    plain = re.sub(
        rb"\\(\\|[0-9A-Fa-f]{2})",
        lambda m: m[1] if m[1] == b"\\" else bytes.fromhex(m[1].decode()),
        data,
    )
    return plain.decode(errors="surrogateescape")


def with_names(text: str) -> str:
    """Turn `@0` into `@"0"`: alive-tv pairs unnamed functions wrongly."""
    return outside_strings(r"@(\d+)\b", lambda m: f'@"{m[1]}"', text)


def _references(text: str) -> set[str]:
    return {raw_name(name) for name in re.findall(rf'@({NAME})|"[^"]*"', text) if name}


def _convention(head: str) -> str:
    found = re.search(r"(?<![%\w.])(\w+cc|cc ?\d+)\b", head)
    return found[0] if found else "ccc"


def _passing(text: str) -> tuple[str, ...]:
    return tuple(_PASSING.findall(re.sub(r'"[^"]*"', "", text)))


@dataclass(frozen=True)
class Call:
    # None if it is indirect.
    callee: str | None
    convention: str
    passing: tuple[str, ...]
    attributes: list[str]


@dataclass(frozen=True)
class Block:
    label: str
    lines: tuple[str, ...]

    @property
    def successors(self) -> list[str]:
        found = re.findall(rf'\blabel %({NAME})|"[^"]*"', "\n".join(self.lines))
        return [label for label in found if label]


@dataclass(frozen=True)
class Function:
    spelled: str
    header: str
    body: str

    @property
    def text(self) -> str:
        return f"{self.header} {{\n{self.body}}}"

    @property
    def prefix(self) -> str:
        """What stands before its name: the linkage, the convention and the result."""
        return self.header.partition("@")[0]

    @property
    def linkage(self) -> str:
        word = self.prefix.split()[1]
        return word if word.startswith((*DISCARDABLE, "weak")) else "external"

    @property
    def passing(self) -> tuple[str, ...]:
        return _passing(self.header)

    @property
    def discardable(self) -> bool:
        """Whether no other module can count on finding it here."""
        return self.linkage.startswith(DISCARDABLE)

    @functools.cached_property
    def blocks(self) -> list[Block]:
        found: list[tuple[str, list[str]]] = []
        for line in self.body.splitlines():
            if label := _LABEL.match(line):
                found.append((label[1], []))
            elif line.strip() and not line.lstrip().startswith(";"):
                found = found or [(self._entry_number(), [])]
                found[-1][1].append(line)
        return [Block(label, tuple(lines)) for label, lines in found]

    def _entry_number(self) -> str:
        """An entry block without a label takes the number after the unnamed parameters'."""
        numbers = re.findall(r" %(\d+)(?=[,)])", re.sub(r'"[^"]*"', "", self.header))
        return str(len(numbers))

    @functools.cached_property
    def shape(self) -> str:
        """Its instructions, without what says nothing of a change: names, hints and metadata."""
        numbers: dict[str, int] = {}
        parameters = " ".join(re.findall(rf"%{NAME}(?=[,)])", self.header))
        text = "\n".join(
            [parameters, *(line for b in self.blocks for line in (f"%{b.label}", *b.lines))]
        )
        text = outside_strings(
            rf"%{NAME}", lambda m: f"%{numbers.setdefault(m[0], len(numbers))}", text
        )
        return outside_strings(r" #\d+|, ![\w.]+ !\d+|\btail |, align \d+", lambda m: "", text)


class Module:
    def __init__(self, text: str) -> None:
        self.text = text
        self.functions = {
            raw_name(m[2]): Function(m[2], m[1], m[3]) for m in _FUNCTION.finditer(text)
        }
        self.globals = {raw_name(m[1]): m[2] for m in _GLOBAL.finditer(text)}
        self._groups = dict(_GROUP.findall(text))
        self._calls: dict[str, list[Call]] = {}

    @functools.cached_property
    def _heads(self) -> dict[str, str]:
        return {raw_name(found[1]): found[0] for found in _HEAD.finditer(self.text)}

    @functools.cached_property
    def _metadata(self) -> dict[str, str]:
        return dict(_METADATA.findall(self.text))

    def _in_groups(self, line: str) -> list[str]:
        groups = re.findall(r" (#\d+)", re.sub(r'"[^"]*"', "", line))
        return [word for group in groups for word in self._groups.get(group, "").split()]

    def attributes(self, name: str) -> list[str]:
        """Those of a function that is defined or declared here."""
        return self._in_groups(self._heads.get(name, ""))

    def calls(self, name: str) -> list[Call]:
        if name not in self._calls:
            self._calls[name] = [
                Call(
                    callee=raw_name(callee[1:]) if callee[0] == "@" else None,
                    convention=_convention(head),
                    passing=_passing(head + rest),
                    attributes=self._in_groups(rest),
                )
                for head, callee, rest in _CALL.findall(self.functions[name].body)
            ]
        return self._calls[name]

    @functools.cached_property
    def outside_calls(self) -> dict[str | None, set[tuple[str, ...]]]:
        """The ways in which each callee that is not defined here gets its arguments."""
        found: dict[str | None, set[tuple[str, ...]]] = {}
        for name in self.functions:
            for call in self.calls(name):
                if call.callee not in self.functions:
                    found.setdefault(call.callee, set()).add(call.passing)
        return found

    def _spelled_out(self, node: str, depth: int) -> str:
        """Metadata can refer to itself, so it is followed only so far."""
        text = self._metadata.get(node, "") if depth else ""
        return outside_strings(r"!\d+", lambda m: self._spelled_out(m[0], depth - 1), text)

    def portable(self, name: str) -> str:
        """A function's text, free of the numbers that edits elsewhere in the file change."""

        def content(found: re.Match[str]) -> str:
            group = re.sub(r' ?"[^"]*"(="[^"]*")?', "", self._groups.get(found[0], ""))
            return group or self._spelled_out(found[0], 3)

        if name not in self.functions:
            return ""
        return outside_strings(r"#\d+|!\d+| *; preds = .*", content, self.functions[name].text)

    def references(self, name: str) -> set[str]:
        """The globals and functions that a function uses, directly or through initialisers."""
        found: set[str] = set()
        waiting = _references(self.functions[name].body)
        while waiting:
            found.add(current := waiting.pop())
            waiting |= _references(self.globals.get(current, "")) - found
        return found

    def content(self, name: str) -> tuple[bool, str]:
        """Whether a global is thread-local, and its type and initialiser, or what it stands for."""
        head, *rest = re.split(
            r"\b(?:global|constant|alias|ifunc) ", self.globals[name], maxsplit=1
        )
        trimmings = r', (align \d+|section "[^"]*"|comdat(\(.*?\))?|![\w.]+ !\d+)'
        return "thread_local" in head, outside_strings(trimmings, lambda m: "", "".join(rest))

    def declares(self, name: str) -> bool:
        return name in self._heads and name not in self.functions

    def miscalled(self, name: str) -> set[str]:
        """The functions that one calls with a convention which is not theirs."""
        return {
            call.callee
            for call in self.calls(name)
            if call.callee is not None
            and call.callee in self._heads
            and _convention(self._heads[call.callee].partition("@")[0]) != call.convention
        }

    def replaced(self, name: str, text: str) -> str:
        """The module's text with `text` in place of one function."""
        return self.text.replace(self.functions[name].text, text, 1)

    def without_aliases(self) -> Module:
        """A merged function becomes an alias. Give it the body that it now stands for."""
        text = self.text
        for found in _GLOBAL.finditer(self.text):
            alias = re.search(rf"\balias .*, ptr @({NAME})$", found[2])
            if alias and (body := self.functions.get(raw_name(alias[1]))):
                header = body.header.replace(f"@{body.spelled}(", f"@{found[1]}(", 1)
                header = re.sub(r" comdat(\(.*?\))?", "", header)
                text = text.replace(found[0], f"{header} {{\n{body.body}}}", 1)
        return Module(text)


# What alive-tv v21 cannot translate, although the code means the same or more without it.
_UNTRANSLATABLE = {
    "noalias": r" noalias\b(?![.(])",
    "sret": r" sret\((?:[^()]|\([^()]*\))*\)",
    "!tbaa": r", !tbaa(?:\.struct)? !\d+",
    "alias scopes": r", !(?:alias\.scope|noalias) !\d+"
    r"|  (?:tail )?call void @llvm\.experimental\.noalias\.scope\.decl\(.*\n",
    "writable": r" writable\b",
}


def stripped(text: str) -> tuple[str, list[str]]:
    """The IR without the attributes and metadata that alive-tv refuses, and their names."""
    removed = []
    for name, pattern in _UNTRANSLATABLE.items():
        shorter = outside_strings(pattern, lambda m: "", text)
        removed += [name] if shorter != text else []
        text = shorter
    return text, removed


_COPY = re.compile(
    rf"^  (?:tail )?call void @llvm\.mem(?:cpy|move)\.p0\.p0\.i\d+\(ptr [^,]*?([%@]{NAME}), "
    rf"ptr [^,]*?([%@]{NAME}), i\d+ ([1-9]\d?), i1 false\).*",
    re.MULTILINE,
)


def small_copies(module: Module, name: str) -> int:
    return len(_COPY.findall(module.functions[name].body))


def with_integer_copies(module: Module, name: str) -> Module:
    """The module, with a load and a store in place of each small memcpy of one function."""

    def copy(found: re.Match[str]) -> str:
        value, kind = f"%copy.at.{found.start()}", f"i{8 * int(found[3])}"
        return (
            f"  {value} = load {kind}, ptr {found[2]}, align 1\n"
            f"  store {kind} {value}, ptr {found[1]}, align 1"
        )

    return Module(module.replaced(name, _COPY.sub(copy, module.functions[name].text)))
