"""Reports of LLVM's sanitizers and the union sanitizer, and of MSVC's ASan."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable
from dataclasses import replace

from sanmatrix.sanitizers.parsers.base import PHRASES, Parsed, Report, dashed
from sanmatrix.sanitizers.parsers.frames import OF_IR, address_of, parse_frame, parse_place
from sanmatrix.sanitizers.table import LEAK, TOOLS

_NAMES = {tool.reports_as: tool.name for tool in TOOLS.values() if tool.reports_as}
_NAME = f"({'|'.join(_NAMES)})Sanitizer"
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_HEADER = re.compile(rf"(ERROR|WARNING): {_NAME}: (.+)")
_SUMMARY = re.compile(rf"SUMMARY: {_NAME}: (.+)")
_RUNTIME_ERROR = re.compile(
    r"(.*?(?::\d+|\(\d+(?:,\d+)?\)|<unknown>|\+0x\w+\))): runtime (error|note): (.*)"
)
_LEAK = re.compile(r"(Direct|Indirect) leak of \d+ byte\(s\) in \d+ object\(s\)")
_FAILURE = re.compile(
    # As a warning, a failed allocation only means that malloc returned null.
    # "Failed to intercept" is no failure: a verbose runtime says it of whatever libc lacks.
    rf"(?<!WARNING: ){_NAME}:? (CHECK failed|failed to (allocate|parse|read|mmap))"
    # A finding has a colon after the tool's name; the runtime's own trouble has none.
    rf"|==\d+==ERROR: {_NAME} "
    rf"|{_NAME}: (out of memory: failed|nested bug)"
    rf"|FATAL: {_NAME}|{_NAME} has encountered a fatal error|{_NAME} does not work under"
    rf"|{_NAME}: (ERROR: )?(Flag parsing failed|memory layout is incompatible(?!.*possibly))"
    r"|ASan runtime does not come first|Shadow memory range interleaves"
    r"|==\d+==ReserveShadowMemoryRange failed|ERROR: Flag parsing failed"
    r"|ERROR: Invalid value for \w+ option|==\d+==ERROR: Can't open file"
    # It had a report to make, but the program had used up its descriptors or changed its user.
    r"|ERROR: Can't (open file: .*\.\d+ \(reason: \d+\)|create directory: .*sanmatrix-)"
    r"|error while loading shared libraries: lib(clang_rt|unionsan)"
    r"|Library not loaded: \S*libclang_rt|==\d+==.*[Ii]nterceptors are not working"
    r"|interception_win: unhandled instruction|Sanitizer CHECK failed"
)
_LIMITS: dict[str, str] = PHRASES["limits"]
_ASAN_PHRASES: dict[str, str] = PHRASES["asan"]
_UBSAN_PHRASES: dict[str, str] = PHRASES["ubsan"]
_TABLES = {"Suppressions used:": "leak:", "ThreadSanitizer: Matched ": ""}
_SUPPRESSED = re.compile(r" *(?:count +bytes template|(\d{1,12}) +(?:\d+ )?(.+))")
_LSANS_OWN = ("*tls_get_addr*", "*pthread_exit*", "*_os_trace*")
_PID = re.compile(r"==(\d{1,9})==|\(pid=(\d{1,9})\)")
_ABORTED = re.compile(r"==\d+==ABORTING$|^(?P<msan>Exiting)$")
_LEAKED_BLOCK = re.compile(r"0x[0-9a-f]+ \(\d+ bytes\)|Objects leaked above")
# A line with none of these is the program's own, and is not worth the patterns.
_TRIGGERS = (
    "San",
    "runtime",
    "leak",
    "ERROR",
    "Shadow",
    "lib",
    "limit",
    "ntercept",
    "ABORTING",
    "Exiting",
    "HEAP: ",
)
_WARNINGS = ("use-of-uninit", "data race", "lock-order", "thread leak", "heap-use-after-free")
_PREFIX = re.compile(r"^==\d+==")
# Rules, the map of shadow memory, and what else stands around a report without being news.
_HARMLESS = re.compile(
    r"[\s=-]*|Shadow byte.*|(=>|  )0x[0-9a-f]+:[\[\] 0-9a-f]+|  [A-Z][\w ]+: +[0-9a-f ]+"
    r"|\w+Sanitizer(:DEADLYSIGNAL|: reported \d+ warnings)|(==\d+==)?HINT: .*"
    r"|.* the code that \*(accessed|poisoned)\* the .*"
)
_GLOBAL = re.compile(r" *\[\d\] size=\d+ '(.+?)' (.*?)(?: in /|$)")
_DEEPEST, _REMARKS = 256, 30
_OF_A_HEAP = re.compile(
    r"HEAP: (?P<kind>[a-z-]+)|HISTORY: (?P<leak>\d{1,9})|END OF (HEAP|HISTORY)"
    r"|COUNT: \+(?P<rises>\d{1,20}) -(?P<falls>\d{1,20})"
)
_UNION = "inactive member"
_C_FAMILY = re.compile(r"\.([ch](c|h|pp|xx|\+\+)?|inc|inl|ipp|tcc|def|mm?)$", re.IGNORECASE)


def parse(lines: Iterable[str], *, own_log: bool = True) -> Parsed:
    """Parse reports. In a sanitizer's `own_log`, every line is accounted for."""
    return _LogParser(own_log).read(lines)


def parse_output(lines: Iterable[str]) -> Parsed:
    """Parse the reports in a program's output, which may say "runtime error" by itself.

    clang's runtime ends each with a summary. GCC's does not, but names a C or C++ file.
    """
    parsed = parse(lines, own_log=False)
    parsed.reports = [
        report
        for report in parsed.reports
        if report.place is None
        or _C_FAMILY.search(report.place.file or "")
        or any("SUMMARY: " in line for line in report.lines)
    ]
    return parsed


class _LogParser:
    def __init__(self, own_log: bool) -> None:
        self._parsed, self._own_log = Parsed(), own_log
        self._open: Report | None = None
        self._leak_header: Report | None = None
        self._address: str | None = None
        # Within a table of the suppressions that matched, what its rules start with.
        self._table: str | None = None
        # The leaks that the log has listed, and how many it had at that header.
        self._leaks: list[Report] = []
        self._earlier_leaks = 0
        # The report that a history is being read for.
        self._counted: Report | None = None

    def read(self, lines: Iterable[str]) -> Parsed:
        for line in lines:
            self._feed(line)
        self._end_leaks()
        return self._parsed

    def _feed(self, raw: str) -> None:
        if self._table is not None and (row := _SUPPRESSED.fullmatch(raw.rstrip())):
            if row[1] and row[2] not in _LSANS_OWN:
                self._parsed.suppressed[self._table + row[2]] += int(row[1])
            return
        self._table = next((prefix for sign, prefix in _TABLES.items() if sign in raw), None)
        if not (self._own_log or self._open or any(word in raw for word in _TRIGGERS)):
            return
        # A report can follow a long line that the program left unfinished.
        # A C++ frame can be as long, and needs its number as well as its place.
        line = raw.rstrip("\r\n")
        line = _COLOUR.sub("", line if len(line) <= 4000 else f"{line[:500]}...{line[-3500:]}")
        if _LEAKED_BLOCK.match(line):
            return
        if _FAILURE.search(line):
            self._parsed.fail(line.strip())
            self._open = None
        elif limit := next((name for sign, name in _LIMITS.items() if sign in line), None):
            self._parsed.fail(f"{limit} was reached: {line.strip()}")
        elif found := _ABORTED.search(line):
            for report in self._parsed.reports[-1:]:
                report.aborted |= not found["msan"] or report.tool == "msan"
        elif self._parsed.reports and (found := _OF_A_HEAP.fullmatch(line)):
            self._of_a_heap(found)
        elif found := _SUMMARY.search(line):
            self._summary(_NAMES[found[1]], found[2], line)
        elif found := _HEADER.search(line):
            self._header(found[1], _NAMES[found[2]], found[3], line)
        elif self._leak_header and (found := _LEAK.search(line)):
            self._open = Report(tool="lsan", kind=LEAK, message=found[0], lines=[line])
            self._leaks.append(self._open)
            self._open.indirect = None if found[1] == "Direct" else len(self._leaks)
            self._parsed.add(self._open)
        elif ": runtime " in line and (found := _RUNTIME_ERROR.match(line)):
            self._runtime_error(found[1], found[2], found[3], line)
        elif self._open is not None:
            self._continue(self._open, line)
        elif self._own_log and self._table is None and not _HARMLESS.fullmatch(line):
            self._parsed.leave_unread(_PREFIX.sub("", line).strip())

    def _header(self, level: str, tool: str, text: str, line: str) -> None:
        self._end_leaks()
        message = re.sub(r" \(pid=\d+\)| at pc 0x.*| \(pc 0x.*", "", text).strip()
        if tool == "lsan" and text.startswith("detected memory leaks"):
            self._open = self._leak_header = Report(tool=tool, kind=LEAK, message=message)
            self._earlier_leaks = len(self._leaks)
        elif level == "ERROR" or text.startswith(_WARNINGS) or "(pid=" in text:
            report = Report(tool=tool, kind=_kind(tool, text), message=message, lines=[line])
            report.pid = int(found[1] or found[2]) if (found := _PID.search(line)) else None
            self._open = self._parsed.add(report)
        elif self._own_log:
            self._parsed.leave_unread(_PREFIX.sub("", line).strip())

    def _of_a_heap(self, found: re.Match[str]) -> None:
        """Apply a line that native/heaps adds to a report, and that corrects ASan's words."""
        self._open, last = None, self._parsed.reports[-1]
        if kind := found["kind"]:
            self._open, last.kind, last.message = last, kind, kind
            # The access stays, unless it was made only to have a wrong free reported.
            kept = int(kind not in ("double-free", "bad-free"))
            last.lines[kept:] = itertools.takewhile(str.strip, last.lines[1:] * kept)
            last.stacks[kept:], last.remarks[kept:], last.titles = [], [], {}
        elif number := found["leak"]:
            self._counted = [last, *self._leaks][min(int(number), len(self._leaks))]
        elif found["rises"] and self._counted:
            self._open = Report(tool="", kind="", message="")
            self._counted.counts.append((int(found["rises"]), int(found["falls"]), self._open))

    def _runtime_error(self, where: str, level: str, text: str, line: str) -> None:
        self._open = None
        text, line = text.replace(OF_IR, "/"), line.replace(OF_IR, "/")
        if level == "note":
            self._parsed.notes.append(f"{where}: {text}")
            return
        kinds = (kind for phrase, kind in _UBSAN_PHRASES.items() if phrase in text)
        tool, kind = "ubsan", next(kinds, "undefined-behavior")
        if _UNION in text:
            tool, kind = "union", TOOLS["union"].control
        place = parse_place(where.strip())
        self._open = self._parsed.add(
            Report(
                tool=tool,
                kind=kind,
                message=text,
                place=place if place.line else None,
                lines=[line],
            )
        )

    def _summary(self, tool: str, text: str, line: str) -> None:
        report, self._open = self._open, None
        if "byte(s) leaked in" in text:
            if not self._end_leaks():
                self._parsed.add(Report(tool="lsan", kind=LEAK, message=text, lines=[line]))
            return
        kind = _kind(tool, text)
        # The summary of a report whose start was lost, or overtaken by another process's.
        if report is None or report.tool != tool:
            kinds = {r.kind for r in self._parsed.reports if r.tool == tool}
            if kind not in kinds and not (kinds and kind == "undefined-behavior"):
                self._parsed.add(Report(tool=tool, kind=kind, message=text, lines=[line]))
            return
        if kind in TOOLS["irsan"].kinds:
            report.tool, report.kind = "irsan", kind
        elif kind in TOOLS[tool].kinds and (
            tool == "ubsan" or report.kind not in TOOLS[tool].kinds
        ):
            report.kind = report.kind if kind == "undefined-behavior" else kind
        report.lines.append(line.replace(OF_IR, "/")[:400])

    def _continue(self, report: Report, line: str) -> None:
        report.quote(line.replace(OF_IR, "/"))
        if numbered := parse_frame(line):
            number, frame = numbered
            if number == 0 or not report.stacks:
                report.titles.setdefault(len(report.stacks), "".join(report.remarks[-1:]))
                report.stacks.append([])
            # An inlined frame has the address of the next, or in TSan's format its offset.
            stack, address = report.stacks[-1], address_of(line) or frame.offset
            if stack and stack[-1].in_ir and address and address == self._address:
                stack[-1] = replace(stack[-1], inlined=True)
            self._address = address
            if len(report.stacks) <= 4 and len(report.stacks[-1]) < 64:
                report.stacks[-1].append(frame)
            elif len(report.stacks) <= 4 and number < _DEEPEST:
                report.outermost.setdefault(len(report.stacks) - 1, []).append(frame)
            del report.stacks[5:]
        elif report.place and line.startswith("CAUSE: "):
            report.cause = line.removeprefix("CAUSE: ")
        elif report.kind == "odr-violation" and (named := _GLOBAL.match(line)):
            report.subject, report.message = named[1], f"the global {named[1]} is defined twice"
            report.place = report.place or parse_place(named[2])
        elif len(report.remarks) < _REMARKS:
            remark = _PREFIX.sub("", line).strip()
            # A frame lists each of its locals, and only the one that was hit matters.
            if remark and (not remark.startswith("[") or "<==" in remark):
                report.remarks.append(remark[:400])

    def _end_leaks(self) -> bool:
        header, self._leak_header = self._leak_header, None
        if header is not None and len(self._leaks) == self._earlier_leaks:
            self._parsed.add(header)
        return header is not None


def _kind(tool: str, text: str) -> str:
    words = dashed(text[:200])
    for phrase, kind in _ASAN_PHRASES.items():
        if words.startswith(phrase):
            return kind
    known = [kind for kind in TOOLS[tool].kinds if f"{words}-".startswith(f"{kind}-")]
    if known:
        return max(known, key=len)
    own = re.split(r" \(| /" if tool == "tsan" else r"[ :]", text, maxsplit=1)[0]
    return dashed(own) or "unknown"
