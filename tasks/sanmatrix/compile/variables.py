"""The environment in which a project's own build system follows the cell."""

from __future__ import annotations

import shlex
from pathlib import Path

from sanmatrix.compile import flags, rustflags, stamps
from sanmatrix.compile.target import Target
from sanmatrix.compile.wrapper.install import Wrapper
from sanmatrix.errors import ToolError
from sanmatrix.matrix import Cell, placeholders
from sanmatrix.workspace import Workspace

_FLAG_VARIABLES = {"c": "CFLAGS", "c++": "CXXFLAGS", "link": "LDFLAGS"}
_RUST_VARIABLES = ("RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS")


def task_flags(cell: Cell, values: placeholders.Values, language: str) -> list[str]:
    """Return the task's `flags`, and what its `env` adds to them for `c`, `c++` or `link`."""
    variable = _FLAG_VARIABLES[language]
    try:
        in_env = shlex.split(cell.settings.env.get(variable, ""))
    except ValueError as error:
        raise ToolError(f"{cell.key('env')}.{variable}: {error}.") from None
    # These variables hold the cell's flags already.
    plain = {**values, **dict.fromkeys(placeholders.FLAGS, "")}
    filled = filter(None, placeholders.fill_words(in_env, plain))
    return [*placeholders.fill_words(cell.settings.flags, values), *filled]


def _compile_flags(
    cell: Cell, target: Target, values: placeholders.Values, language: str
) -> list[str]:
    own = flags.for_language(task_flags(cell, values, language), language)
    return [*stamps.flags(stamps.tag(cell, target), target), *target.compile_flags(own)]


def _link_flags(cell: Cell, target: Target, values: placeholders.Values) -> list[str]:
    own = task_flags(cell, values, "link")
    count = len(placeholders.fill_words(cell.settings.flags, values))
    return [*target.link_flags, *flags.for_linker(own[:count]), *own[count:]]


def with_flags(cell: Cell, target: Target, values: placeholders.Values) -> placeholders.Values:
    """Return `values` with `{cflags}` and `{ldflags}` added."""
    return {
        **values,
        "cflags": lambda: flags.without_linker(_compile_flags(cell, target, values, "c")),
        "ldflags": lambda: _link_flags(cell, target, values),
    }


def instrumented(wrapper: Wrapper, space: Workspace, cargo_folder: Path | None) -> dict[str, str]:
    """Return the variables that a build into `{dir}` with this wrapper gets.

    `cargo_folder` is where Cargo will run, if Rust is wanted. A flags variable in the task's `env`
    adds to ours; it does not replace them.
    """
    cell, target, values = wrapper.cell, wrapper.target, wrapper.values
    settings = cell.settings
    env = target.tool_variables(space.env, rust=cargo_folder is not None)
    # The cc crate passes a --target of its own, with which conda's clang loses its sysroot.
    first = [f"--target={target.tools.llvm.triple}"] if cargo_folder else []
    for language in ("c", "c++"):
        own = _compile_flags(cell, target, values, language)
        env[_FLAG_VARIABLES[language]] = shlex.join([*first, *own])
    env["LDFLAGS"] = shlex.join(_link_flags(cell, target, values))
    if cargo_folder is not None:
        words = rustflags.of_project(target, space, cargo_folder)
        words += [*rustflags.of_task(settings, values), *rustflags.of_cell(target, space)]
        words += rustflags.for_coverage(target)
        env |= {
            "CARGO_ENCODED_RUSTFLAGS": rustflags.SEPARATOR.join(words),
            "CARGO_ENCODED_RUSTDOCFLAGS": rustflags.SEPARATOR.join(words),
            "RUSTFLAGS": " ".join(words),
            # With a target named, build scripts and procedural macros stay uninstrumented.
            "CARGO_BUILD_TARGET": target.platform.rust_target,
            "CARGO_TARGET_DIR": str(Path(str(values["dir"]), "target")),
            "CARGO_INCREMENTAL": "0",
            # Knowing the level, Cargo says that the profile's assertions are to stay.
            "CARGO_PROFILE_DEV_OPT_LEVEL": target.opt[1:],
            "CC_SHELL_ESCAPED_FLAGS": "1",
        }
    for name, value in settings.env.items():
        if name not in (*_FLAG_VARIABLES.values(), *_RUST_VARIABLES):
            env[name] = placeholders.fill(value, values)
    # The task's `env` may name another compiler, or set the PATH that the wrapper then leads.
    ours = wrapper.variables(env.get("PATH", space.env.get("PATH", "")))
    return env | {name: v for name, v in ours.items() if name == "PATH" or name not in settings.env}
