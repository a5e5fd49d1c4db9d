"""Variants of a function that turn "what did the proof cover?" into a question for alive-tv.

Each probe is a source and a target that differ only in the runs in question. alive-tv calls the
pair correct exactly if there is no such run.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from sanmatrix.llvm.flow import Flow
from sanmatrix.llvm.module import Block, Function, Module, outside_strings

Probe = tuple[str, str]

_DECLARATIONS = {
    "@llvm.assume(": "declare void @llvm.assume(i1)",
    "@sanmatrix.stop(": "declare void @sanmatrix.stop() noreturn nounwind",
}
_STOP = "  call void @sanmatrix.stop()"
_UNDEFINED = "  call void @llvm.assume(i1 false)"
_TYPE = re.compile(
    r'  ret ((?:[^ <{\["]|"[^"]*"|[<{\[].*?[>}\]](?= [^ ,>}\]]))+(?: addrspace\(\d+\))?) '
)


def _rebuilt(module: Module, name: str, blocks: Sequence[Block], *, promises: bool = True) -> str:
    """The module with new blocks for a function. Without `promises`, stopping is defined."""
    header = module.functions[name].header
    if not promises:
        header = outside_strings(r" #\d+", lambda m: "", header)
    body = "".join(
        f"{block.label}:\n" + "".join(f"{line}\n" for line in block.lines) for block in blocks
    )
    text = module.replaced(name, f"{header} {{\n{body}}}")
    needed = (line for use, line in _DECLARATIONS.items() if use in body and use not in module.text)
    return "\n".join([text, *needed, ""])


def _at_start(block: Block, lines: Sequence[str]) -> Block:
    count = sum(" = phi " in line for line in block.lines)
    return Block(block.label, (*block.lines[:count], *lines, *block.lines[count:]))


def _marked(function: Function, label: str, line: str) -> list[Block]:
    return [_at_start(b, [line]) if b.label == label else b for b in function.blocks]


def passes_through(module: Module, name: str, label: str) -> Probe:
    """Runs that go through a block and are defined to their end. Only those were compared."""
    return module.text, _rebuilt(module, name, _marked(module.functions[name], label, _UNDEFINED))


def reaches(module: Module, name: str, label: str) -> Probe:
    """Runs that come to a block, whatever happens to them afterwards."""
    function = module.functions[name]
    source, target = (_marked(function, label, line) for line in (_STOP, _UNDEFINED))
    return _rebuilt(module, name, source, promises=False), _rebuilt(
        module, name, target, promises=False
    )


def returns_a_value(module: Module, name: str) -> Probe | None:
    """Runs whose result is neither poison nor undef. None if the function has no result."""

    def undefined(line: str) -> str:
        found = _TYPE.match(line)
        return f"  ret {found[1]} undef" if found else line

    function = module.functions[name]
    if not any(_TYPE.match(line) for block in function.blocks for line in block.lines):
        return None
    blocks = [Block(block.label, tuple(map(undefined, block.lines))) for block in function.blocks]
    return module.text, _rebuilt(module, name, blocks)


def exceeds(module: Module, name: str, flow: Flow, bound: int) -> Probe:
    """Runs in which some loop goes round more than `bound` times in a row."""
    # Each header is split: its phis and the count stay, and the rest moves to a new block.
    moved = {header: f"sanmatrix.body{index}" for index, header in enumerate(flow.latches)}
    blocks: list[Block] = []
    for block in module.functions[name].blocks:
        phis = [_renamed(line, moved) for line in block.lines if " = phi " in line]
        rest = block.lines[len(phis) :]
        if block.label not in moved:
            blocks.append(Block(block.label, (*phis, *rest)))
            continue
        count = f"%{moved[block.label]}.count"
        back = dict.fromkeys(flow.latches[block.label], f"{count}.next")
        edges = ", ".join(
            f"[ {back.get(source, 0)}, %{moved.get(source, source)} ]"
            for source in flow.predecessors(block.label)
        )
        counting = (
            f"  {count} = phi i16 {edges}",
            f"  {count}.next = add i16 {count}, 1",
            f"  {count}.over = icmp ugt i16 {count}, {bound}",
            f"  br i1 {count}.over, label %sanmatrix.over, label %{moved[block.label]}",
        )
        blocks += [Block(block.label, (*phis, *counting)), Block(moved[block.label], rest)]
    source, target = (
        [*blocks, Block("sanmatrix.over", (line, "  unreachable"))] for line in (_STOP, _UNDEFINED)
    )
    return _rebuilt(module, name, source, promises=False), _rebuilt(
        module, name, target, promises=False
    )


def _renamed(phi: str, moved: Mapping[str, str]) -> str:
    for old, new in moved.items():
        phi = phi.replace(f", %{old} ]", f", %{new} ]")
    return phi
