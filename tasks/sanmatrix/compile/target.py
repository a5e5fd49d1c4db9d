"""What a cell builds for, and the flags that this asks of clang, whoever calls it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sanmatrix.compile import flags
from sanmatrix.llvm.preparing import Recipe
from sanmatrix.matrix import Cell, placeholders
from sanmatrix.matrix.heaps import Heap
from sanmatrix.native import parts, plugins
from sanmatrix.sanitizers import options
from sanmatrix.sanitizers.platforms import PLATFORMS, Platform, host_name
from sanmatrix.sanitizers.table import SANITIZERS, Sanitizer, Trait
from sanmatrix.sanitizers.wrappers import WRAPPERS
from sanmatrix.toolchain.toolbox import Toolbox
from sanmatrix.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class Target:
    sanitizer: Sanitizer
    opt: str
    platform: Platform
    emulated: bool
    tools: Toolbox
    # Whether the code under test counts the lines that it reaches.
    coverage: bool = False
    # Whether the task keeps to the headers and libraries that come with the provisioned clang.
    private: bool = True
    # The placeholders of its `llvm` and of the matrix's own axes.
    axes: Mapping[str, str] = field(default_factory=dict)
    # The heaps that the task picks, whether or not the sanitizer can follow them.
    described: tuple[Heap, ...] = ()

    @classmethod
    def of(cls, cell: Cell, tools: Toolbox, *, coverage: bool = False) -> Target:
        sanitizer = SANITIZERS[cell.sanitizer or "none"]
        return cls(
            sanitizer=sanitizer,
            coverage=coverage and bool(sanitizer.tools),
            private=cell.settings.sysroot == "private",
            opt=cell.opt,
            platform=PLATFORMS[cell.platform],
            emulated=cell.platform != host_name(),
            tools=tools,
            axes=placeholders.of_axes(cell),
            described=cell.heaps,
        )

    @property
    def patience(self) -> int:
        """How many times longer a program may take than the matrix says."""
        return 10 if self.emulated else 1

    @property
    def known_hang(self) -> str | None:
        return self.platform.known_hang(self.sanitizer, self.tools.llvm.major)

    @property
    def watched(self) -> bool:
        """Whether a library can be preloaded that watches each process from the inside."""
        return self.platform.preloads and not self.emulated

    @property
    def witness(self) -> Path | None:
        return parts.provision("witness", self.tools) if self.watched else None

    def placeholders(self, space: Workspace, threads: int | None = None) -> placeholders.Values:
        """Return the placeholders' values. A tool is provisioned only when it is asked for."""
        tools = self.tools
        return {
            **self.axes,
            "root": str(space.root),
            "jobs": str(space.jobs),
            "sanitizer": self.sanitizer.name,
            "fsanitize": self.sanitizer.fsanitize,
            "opt": [f"-{self.opt}"],
            "platform": self.platform.name,
            "target": self.platform.rust_target,
            "threads": str(threads or 1),
            "python": sys.executable,
            "llvm": lambda: str(tools.llvm.prefix),
            "clang": lambda: str(tools.llvm.tool("clang")),
            "clangxx": lambda: str(tools.llvm.tool("clang++")),
            "cargo": lambda: str(tools.rust.cargo),
            "rustc": lambda: str(tools.rust.rustc),
        }

    @property
    def sysroot_flags(self) -> list[str]:
        other = self.private or self.emulated or self.platform.system != "linux"
        return [] if other else self.tools.system_flags

    @property
    def shared_runtime(self) -> Path | None:
        """The sanitizer's runtime as an ELF library, if it comes as one."""
        llvm, name = self.tools.llvm, self.sanitizer.tools[0].name
        machine = llvm.triple.partition("-")[0]
        for library in llvm.runtimes(f"{name}*.so"):
            fits = f"-{machine}." in library.name or library.parent.name.startswith(machine)
            if fits and "minimal" not in library.name:
                return library
        return None

    def _shared_flags(self) -> list[str]:
        checks = self.sanitizer.fsanitize
        machine = self.tools.emulator.flags if self.emulated else self.sysroot_flags
        return machine + ([f"-fsanitize={checks}"] if checks else [])

    @property
    def triple(self) -> str:
        named = flags.folders(self._shared_flags(), "--target")
        return named[-1] if named else self.tools.llvm.triple

    @property
    def first_flags(self) -> list[str]:
        has = self.sanitizer.having
        plugin = plugins.union_flags(self.tools) if has(Trait.CLANG_PLUGIN) else ()
        # irsan sees what C and C++ do, and how their functions expect to be called.
        observed = ["-Xclang", "-default-function-attr", "-Xclang", "sanmatrix-observed"]
        seeing = [*self.plugin.flags("irsan"), *observed] if has(Trait.PROMISES) else []
        seeing = seeing or (self.plugin.flags("a described heap") if self.heaps else [])
        # libc++ and MSVC's library mark a vector's spare capacity without being asked.
        marks = ["-D_GLIBCXX_SANITIZE_VECTOR"] if has(Trait.CONTAINERS) else []
        # It is undefined behaviour to break a precondition of libstdc++, as with an empty optional.
        marks += ["-D_GLIBCXX_ASSERTIONS"] if has(Trait.FRONT_END_CHECKS) else []
        marks += plugins.string_flags(self.tools) if has(Trait.STRINGS) and self.watched else []
        return [*self._shared_flags(), *self.platform.compile_flags, *marks, *plugin, *seeing]

    @property
    def debug_flags(self) -> list[str]:
        wrapper = WRAPPERS.get(self.sanitizer.name)
        more = wrapper.compile_flags if wrapper else ()
        return [*self.platform.debug_flags, *more, "-fno-omit-frame-pointer"]

    def compile_flags(self, own: Iterable[str] = ()) -> list[str]:
        """Return the flags for compiling. The task's `own` cannot change the opt level."""
        # One list serves compiling and linking, and must do so under -Werror.
        last = [
            *(flag for tool in self.sanitizer.tools for flag in tool.last_flags),
            f"-{self.opt}",
        ]
        return [*self.first_flags, *self.debug_flags, "-Qunused-arguments", *own, *last]

    @property
    def plugin(self) -> plugins.Plugin:
        """The plugin that prepares IR. Without a sanitizer, there is none."""
        return self.stamper if self.sanitizer.tools else plugins.Plugin(None)

    @property
    def stamper(self) -> plugins.Plugin:
        """The same plugin stamps the objects of a project's own build, also with no sanitizer."""
        irsan = bool(self.sanitizer.having(Trait.PROMISES))
        return plugins.for_heaps(self.tools, self.heaps, irsan=irsan)

    @property
    def plugin_flags(self) -> list[str]:
        """The flags with which the plugin finds pools, and shows a tool what that passes over."""
        return self.plugin.flags() if self.sanitizer.instrumenting and self.watched else []

    @property
    def heaps(self) -> tuple[Heap, ...]:
        return self.described if self.watched and self.sanitizer.having(Trait.ADDRESSES) else ()

    def recipe(self, own: Sequence[str]) -> Recipe:
        """Return what is done to IR before clang gets it with the task's `own` flags."""
        tool = self.sanitizer.instrumenting
        return Recipe(
            opt=str(self.tools.llvm.find("opt") or self.tools.llvm.prefix / "bin" / "opt"),
            triple=[self.triple, *flags.folders(own, "--target")][-1],
            plugin=str(self.plugin.path or ""),
            attribute=(tool and tool.attribute) or "",
            checks=bool(self.sanitizer.having(Trait.FRONT_END_CHECKS)),
            halting=sorted(options.halting({}, own)),
            irsan=bool(self.sanitizer.having(Trait.PROMISES)),
            optimised=self.opt != "O0",
        )

    def coverage_flags(self, profiles: Path | None = None) -> list[str]:
        """Return the flags that count lines, into `profiles` if no variable says where."""
        where = f"={profiles / '%m.profraw'}" if profiles else ""
        counting = [f"-fprofile-instr-generate{where}", "-fcoverage-mapping"]
        return [*counting, "-fprofile-update=atomic"] if self.coverage else []

    @property
    def uses_lld(self) -> bool:
        name = {"linux": "ld.lld", "windows": "lld-link"}.get(self.platform.system)
        return name is not None and self.tools.llvm.find(name) is not None

    @property
    def link_flags(self) -> list[str]:
        has = self.sanitizer.having
        ours = plugins.link_flags("unionsan", self.tools) if has(Trait.CLANG_PLUGIN) else []
        if has(Trait.PROMISES):
            loading = plugins.for_ir(self.tools).flags("irsan")
            ours = [f"-Wl,{parts.provision('ir-irsan', self.tools, loading)}"]
        if has(Trait.FRONT_END_CHECKS):
            machine = self.tools.emulator.flags if self.emulated else []
            ours.append(f"-Wl,{parts.provision('ir-runtime', self.tools, machine)}")
        ours += plugins.link_flags("heaps", self.tools) if self.heaps else []
        ours += [] if self.emulated else self.tools.llvm.library_flags
        if self.watched and self.uses_lld:
            ours += [flag for tool in self.sanitizer.tools for flag in tool.link_flags]
        counts = ["-fprofile-instr-generate"] if self.coverage else []
        lld = ["-fuse-ld=lld"] if self.uses_lld else []
        platform = [*self.platform.debug_flags, *self.platform.c_runtime_flags]
        return [*self._shared_flags(), *platform, "-Qunused-arguments", *lld, *ours, *counts]

    def tool_variables(self, env: Mapping[str, str], *, rust: bool) -> dict[str, str]:
        """Return what is added to `env` for the provisioned tools, with no sanitizer."""
        llvm = self.tools.llvm
        added = {"CC": str(llvm.tool("clang")), "CXX": str(llvm.tool("clang++"))}
        if self.sysroot_flags:
            # clang reads this wherever it is called. `#` keeps it quiet, and `^` puts a flag first.
            added["CCC_OVERRIDE_OPTIONS"] = "#" + " ".join(
                f"^{flag}" for flag in self.sysroot_flags
            )
        for name, tool in {"AR": "llvm-ar", "RANLIB": "llvm-ranlib"}.items():
            if path := llvm.find(tool):
                added[name] = str(path)
        if rust:
            found = self.tools.rust
            added |= {**found.env, "PATH": os.pathsep.join([str(found.bin), env.get("PATH", "")])}
            if self.platform.system != "windows":
                # Build scripts need a linker, and the machine may have no compiler of its own.
                added[f"CARGO_TARGET_{found.host.upper().replace('-', '_')}_LINKER"] = added["CC"]
        return added

    def plain_environment(self, env: Mapping[str, str], *, rust: bool) -> dict[str, str]:
        return {**env, **self.tool_variables(env, rust=rust)}
