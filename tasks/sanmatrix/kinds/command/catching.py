"""Catches a compiler's IR on its way to LLVM. `native/catching/protocol.h` has the details."""

from __future__ import annotations

import functools
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from sanmatrix import files, process
from sanmatrix.compile.wrapper.install import CATCHING, LLVM_WAY, Wrapper
from sanmatrix.events import Remark, Uncaught
from sanmatrix.facts.gaps import GapKind
from sanmatrix.facts.units import Process
from sanmatrix.kinds.command.spec import PlantedCommand
from sanmatrix.matrix import placeholders
from sanmatrix.native import parts
from sanmatrix.run.samples import Sample
from sanmatrix.sanitizers.table import LEAK
from sanmatrix.workspace import Workspace

_C_API = rb"LLVMTargetMachineEmitTo|LLVMOrcLLJITAddLLVMIR|LLVMCreate(?:MCJIT|ExecutionEngine)"
_OF_LLVM = re.compile(r"clang|ld\.|lld|llvm-")
_COLLECTED = (
    "These programs use Boehm's collector, so their leaks may be blocks that a finaliser frees. "
    "To pass over leaks: options = { detect_leaks = 0 }"
)
_OTHER_WAY = "Let it write IR, and give that to $CC, or describe it in [compilers.*]"


def _from_the_suite(wrapper: Wrapper, taken: Sequence[Sample]) -> dict[str, Process]:
    """Return one process for each program, less those that the wrapper started."""
    return {
        each.program: each
        for sample in taken
        for each in sample.seen.processes
        if not any(older.program.startswith(str(wrapper.folder)) for older in each.lineage)
        and not _OF_LLVM.match(os.path.basename(each.program))
        and os.path.isfile(each.program)
    }


def _loads_llvm(each: Process) -> bool:
    return any("libLLVM" in path for path in each.libraries.values())


def _way_of(each: Process) -> str | None:
    if named := LLVM_WAY.fullmatch(os.path.basename(each.program)):
        return named[1]
    return "libLLVM" if _loads_llvm(each) and files.find_all(Path(each.program), _C_API) else None


class Catching:
    def __init__(self, wrapper: Wrapper, space: Workspace) -> None:
        self._wrapper, self._space, self._llvm = wrapper, space, wrapper.target.tools.llvm
        self.ways, self._account = wrapper.ways, wrapper.folder / "tools" / "account"
        # The loader splits its list at spaces, which a scratch folder's path does not have.
        self.preloaded = [space.new_scratch() / CATCHING] if self.ways else []
        for link in self.preloaded:
            link.symlink_to(self._account.with_name(CATCHING))
            if any(tool.clang for tool in wrapper.target.sanitizer.tools):
                Path(f"{link}.runtime").symlink_to(wrapper.target.shared_runtime or "absent")
        self._account.unlink(missing_ok=True)

    @functools.cached_property
    def _optimising(self) -> set[str]:
        """The passes that LLVM runs at O3 and not at O0. mem2reg hides no bug."""
        words = [
            str(self._llvm.tool("opt")),
            "-print-pipeline-passes",
            "-disable-output",
            os.devnull,
        ]
        most, least = (
            set(re.split("[(),]", re.sub("<.*?>", "", process.run([*words, o], timeout=60).text)))
            for o in ("-O3", "-O0")
        )
        return most - least - {"mem2reg", "loop", "loop-mssa", "require", "invalidate"}

    def take_failure(self) -> str | None:
        """Empty the account and return its failure, which the compiler may have passed over."""
        lines = dict.fromkeys(files.lines(self._account) if self._account.exists() else ())
        self._account.unlink(missing_ok=True)
        failure = None
        for kind, _, text in (line.rstrip().partition(" ") for line in lines):
            if kind == "foreign":
                what = "its modules are for another machine, and got no checks"
                self._space.not_checked(GapKind.UNCHECKED_CODE, what, f"the target {text}")
            elif kind == "failed":
                failure = failure or (
                    f"a module was not instrumented: {text}. If its LLVM is newer than "
                    f"{self._llvm.version}, set tools.llvm.version to that"
                )
            elif early := sorted({*re.findall(r"\w[\w-]*", text)} & self._optimising):
                what = "they ran before the checks were added, and may have removed a bug"
                self._space.not_checked(GapKind.WEAKENED, what, f"the passes {', '.join(early)}")
        return failure

    def controls(self) -> Iterator[tuple[str, PlantedCommand]]:
        """Yield a planted bug for each way in, through the project's own tools if it can."""
        path, tools = self._space.env.get("PATH"), self._wrapper.target.tools
        opt, llc, lli = (
            shlex.quote(shutil.which(name, path=path) or str(self._llvm.tool(name)))
            for name in ("opt", "llc", "lli")
        )
        file = "planted.ll" if self._wrapper.target.opt == "O0" else "planted-volatile.ll"
        planted = shlex.quote(str(parts.SOURCES / "emitter" / file))
        cc = shlex.quote(str(self._wrapper.folder / "bin" / "clang"))
        scripts = {
            "opt": f"{opt} -O2 {planted} -o t.bc && {cc} -w t.bc -o t && ./t",
            "llc": f"{llc} -O2 -filetype=obj {planted} -o t.o && {cc} t.o -o t && ./t",
            "lli": f"{lli} {planted}",
        }
        for library in sorted(self._llvm.prefix.glob("lib/libLLVM*.so"))[:1]:
            emitter = parts.provision("emitter", tools) if "libLLVM" in self.ways else ""
            words = shlex.join(map(str, [emitter, library]))
            scripts["libLLVM"] = f"{words} {planted} t.o && {cc} t.o -o t && ./t"
        for way in sorted(self.ways & scripts.keys()):
            script = f"cd {shlex.quote(str(self._space.new_scratch()))} && {scripts[way]}"
            command = "sh", "-c", placeholders.literal(script)
            yield f"control/{way}", PlantedCommand(command, "heap-use-after-free")

    def keep_modules(self) -> None:
        """Leave the suite's modules beside the record, as they were before they got any check."""
        ours = {path.read_bytes() for path in files.PACKAGE.glob("frontends/planted/*.ll")}
        for path in self._wrapper.folder.glob("ir/*/*.ll"):
            if path.read_bytes() not in ours:
                name = f"{path.stem}-{path.parent.name[:8]}.ll"
                files.copy_atomic(path, self._space.results / "caught" / name)

    def lack(self, taken: Sequence[Sample]) -> str | None:
        """Say why no module that was caught has run, and print the ways that are not caught."""
        ran = _from_the_suite(self._wrapper, taken)
        if missed := {*filter(None, map(_way_of, ran.values()))} - self.ways:
            names = '", "'.join(dict.fromkeys([*self._wrapper.intercept, "cc", *sorted(missed)]))
            text = f'To check the IR that LLVM gets: intercept = ["{names}"]'
            self._space.emit(Uncaught(text, frozenset(missed)))
            # What llc and opt write is judged when it is linked.
            for way in sorted(missed - {"llc", "opt"}):
                what = "the IR that it got has no checks. Name it in `intercept`"
                self._space.not_checked(GapKind.UNCHECKED_CODE, what, way)
        leaking = (s.process for one in taken for s in one.seen.sightings if s.finding.kind == LEAK)
        if any("/libgc.so" in path for p in leaking if p for path in p.libraries.values()):
            self._space.emit(Remark(_COLLECTED))
        stamped = (s for one in taken for b in one.binaries for s in b.contents.stamps.objects)
        if not (self.ways and self._wrapper.target.plugin.path) or any(s.facts for s in stamped):
            return None
        lack = f"no program ran with a module that was caught at {', '.join(sorted(self.ways))}"
        for each in (each for each in ran.values() if not _way_of(each)):
            name = os.path.basename(each.program)
            if _loads_llvm(each):
                return f"{lack}. {name} calls libLLVM's C++ API. {_OTHER_WAY}"
            if files.find_all(Path(each.program), rb"LLVM ERROR: "):
                return f"{lack}. {name} has LLVM linked in statically. {_OTHER_WAY}"
        return lack
