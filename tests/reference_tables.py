"""Makes the reference's tables from the code. As a script, it rewrites them in place.

A table stands between `<!-- generated: NAME -->` and `<!-- end -->`.
"""

import collections
import contextlib
import importlib
import re
import sys
from functools import partial
from pathlib import Path
from unittest import mock

from sanmatrix.facts.extras import PROFILES
from sanmatrix.judge.code import CONSTRUCTS
from sanmatrix.sanitizers.table import TOOLS

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY / "tasks"))

from sanmatrix import files  # noqa: E402
from sanmatrix.commands.arguments import Parser, parser_for  # noqa: E402
from sanmatrix.diagnose import conflicts  # noqa: E402
from sanmatrix.kinds import KINDS  # noqa: E402
from sanmatrix.kinds.alive2 import caveats  # noqa: E402
from sanmatrix.kinds.reliability.sampling import RESOURCES  # noqa: E402
from sanmatrix.matrix.expand import COMMANDS  # noqa: E402
from sanmatrix.matrix.schema import AXES  # noqa: E402
from sanmatrix.matrix.settings import EVENTS  # noqa: E402
from sanmatrix.sanitizers import table as sanitizers  # noqa: E402

LETTERS = {"programs": "P", "command": "C", "runtime": "R", "reliability": "L", "alive2": "A"}
_MARKED = re.compile(r"(<!-- generated: (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)


def _code(names):
    return ", ".join(f"`{name}`" for name in names)


def _sentence(text):
    return f"{text[0].upper()}{text[1:]}."


def _letters(kinds):
    return "all" if len(kinds) == len(KINDS) else " ".join(LETTERS[kind] for kind in kinds)


def _default(kind, name):
    value = KINDS[kind].settings.__dataclass_fields__[name].default_factory()
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    if value == EVENTS:
        return "all"
    return f"`{value}`" if value and isinstance(value, int | float | str) else ""


def _key_rows():
    """The kinds of each key, with its meaning and default. A key that is declared anew may lack a title."""
    titles, rows = {}, collections.defaultdict(list)
    for kind in KINDS.values():
        for name, key in kind.keys.items():
            if "title" in key.schema:
                titles.setdefault(name, key.schema["title"])
    for kind in KINDS.values():
        for name, key in kind.keys.items():
            title = key.schema.get("title") or titles.get(name)
            assert title, f"give the key `{name}` of {kind.name} a title"
            default = _default(kind.name, name)
            rows[name, f"{title[:-1]} ({default})." if default else title].append(kind.name)
    return sorted(rows.items(), key=lambda row: row[0][0])


def _is_shared(name):
    return sum(name in kind.keys for kind in KINDS.values()) > 1


def shared_keys():
    yield "Key", "Kinds", "Meaning"
    for (name, title), kinds in _key_rows():
        if _is_shared(name):
            yield f"`{name}`", _letters(kinds), title


def own_keys(kind):
    yield "Key", "Meaning"
    for (name, title), kinds in _key_rows():
        if kinds == [kind] and not _is_shared(name):
            yield f"`{name}`", title


def schema_keys(definition):
    yield "Key", "Meaning"
    for name, schema in files.schema("matrix")["$defs"][definition]["properties"].items():
        if name not in AXES:
            yield f"`{name}`", schema["title"]


def _arguments(parser):
    for action in parser._actions:
        value = [action.metavar or action.dest.upper()] if action.nargs != 0 else []
        yield f"`{' '.join([*action.option_strings, *value])}`", _sentence(action.help)


def options():
    rows = collections.defaultdict(list)
    for kind in KINDS.values():
        for argument in _arguments(parser_for(kind)):
            rows[argument].append(kind.name)
    yield "Option", "Kinds", "Meaning"
    yield from ((name, _letters(kinds), text) for (name, text), kinds in sorted(rows.items()))


def _parser_of(command):
    """A command builds its parser as it starts, so it is stopped where it reads its words."""
    module = importlib.import_module(f"sanmatrix.commands.{command.replace('-', '_')}")
    start = module.command if command == "init" else module.main
    stopped = mock.patch.object(Parser, "read", autospec=True, side_effect=InterruptedError)
    with stopped as read, contextlib.suppress(InterruptedError):
        start(mock.Mock())
    return read.call_args.args[0]


def commands():
    yield "Command", "Meaning"
    for command, summary in {"init": "Set a project up. It is no Nox session.", **COMMANDS}.items():
        yield f"**`{command}`**", summary
        yield from ((f"`{command} {n[1:]}", text) for n, text in _arguments(_parser_of(command)))


def tools():
    languages = {"c": "C", "c++": "C++", "ir": "IR", "rust": "Rust"}
    systems = {"linux": "Linux", "macos": "macOS", "windows": "Windows"}
    yield "Sanitizer", "Control", "Checks", "Exists on"
    for tool in sanitizers.TOOLS.values():
        yield (
            f"`{tool.name}`",
            f"`{tool.control}`",
            ", ".join(text for name, text in languages.items() if name in tool.languages),
            ", ".join(text for name, text in systems.items() if name not in tool.absent),
        )


def account():
    yield "Constructs", "How they are accounted for"
    yield from ((_code(names.split()), how) for how, names in CONSTRUCTS.items())


def proved_constructs():
    intrinsics = {name for name in caveats.CONSTRUCTS if name.startswith("llvm.")}
    yield "Where", "Constructs"
    for where, names in {
        "Instructions": {name for name in caveats.CONSTRUCTS - intrinsics if " " not in name},
        "Calls": caveats.CALLS,
        "Intrinsics": {name.removeprefix("llvm.") for name in intrinsics},
        "New on a function": caveats.ON_A_FUNCTION,
        "New on a result": caveats.ON_A_RESULT,
        "New on a parameter": caveats.ON_A_PARAMETER,
        "New metadata": caveats.METADATA,
    }.items():
        yield where, _code(sorted(names))


def conflict_options():
    yield "Option", "Under", "If it changes the result"
    for each in conflicts.OPTIONS:
        yield (
            f"`{each.name} = {each.value}`",
            _code(t.name for t in TOOLS.values() if each.name in t.conflicts),
            _sentence(each.meaning),
        )


def resources():
    yield "Case", "Finding", "Its rise can be explained by"
    for each in RESOURCES:
        yield f"`growth/{each.name}`", f"`{each.finding}`", ", ".join(each.follows)


def profiles():
    yield "Profile", "Seconds", "Cycles", "Rounds"
    for name, each in PROFILES.items():
        yield f"`{name}`", str(each.seconds), str(each.cycles), str(each.rounds)


TABLES = {
    "shared keys": shared_keys,
    **{f"keys {kind}": partial(own_keys, kind) for kind in KINDS},
    "compiler keys": partial(schema_keys, "compiler"),
    "heap keys": partial(schema_keys, "heap"),
    "known keys": partial(schema_keys, "known"),
    "options": options,
    "commands": commands,
    "sanitizers": tools,
    "account": account,
    "proved constructs": proved_constructs,
    "conflicts": conflict_options,
    "resources": resources,
    "profiles": profiles,
}


def _markdown(name):
    head, *rows = TABLES[name]()
    lines = [f"| {' | '.join(row)} |".replace("|  |", "| |") for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:], "", ""])


def names_in(text):
    return [found[2] for found in _MARKED.finditer(text)]


def refreshed(text):
    return _MARKED.sub(lambda found: found[1] + _markdown(found[2]) + found[3], text)


def main():
    for page in sorted(REPOSITORY.glob("docs/reference/*.md")):
        old = page.read_text(encoding="utf-8")
        if (new := refreshed(old)) != old:
            page.write_text(new, encoding="utf-8", newline="\n")
            print("rewrote", page.relative_to(REPOSITORY).as_posix())


if __name__ == "__main__":
    main()
