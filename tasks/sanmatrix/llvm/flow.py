"""The control flow of one function: its dominators and its loops."""

from __future__ import annotations

from sanmatrix.llvm.module import Function


class Flow:
    def __init__(self, function: Function) -> None:
        self.successors = {block.label: block.successors for block in function.blocks}
        self.entry = function.blocks[0].label
        self.reachable = self._reach(self.entry, None)
        self._without: dict[str, set[str]] = {}
        # For each loop's header, the blocks that jump back to it.
        self.latches: dict[str, set[str]] = {}
        for source, target in self._retreating_edges():
            self.latches.setdefault(target, set()).add(source)

    def _reach(self, start: str, avoiding: str | None) -> set[str]:
        seen: set[str] = set()
        waiting = [start]
        while waiting:
            if (label := waiting.pop()) not in seen and label != avoiding:
                seen.add(label)
                waiting += self.successors[label]
        return seen

    def _retreating_edges(self) -> list[tuple[str, str]]:
        edges = []
        seen, path = {self.entry}, {self.entry: iter(self.successors[self.entry])}
        while path:
            current = next(reversed(path))
            target = next(path[current], None)
            if target is None:
                del path[current]
            elif target in path:
                edges.append((current, target))
            elif target not in seen:
                seen.add(target)
                path[target] = iter(self.successors[target])
        return edges

    def dominates(self, first: str, second: str) -> bool:
        if first not in self._without:
            self._without[first] = self._reach(self.entry, first)
        return second not in self._without[first]

    def predecessors(self, label: str) -> list[str]:
        """One for each edge, as a phi lists them."""
        return [
            source for source, targets in self.successors.items() for t in targets if t == label
        ]

    @property
    def reducible(self) -> bool:
        """Whether every loop is entered only through its header."""
        return all(
            self.dominates(h, latch) for h, latches in self.latches.items() for latch in latches
        )

    @property
    def nested(self) -> bool:
        return any(
            inner != outer and self.dominates(outer, inner) and self._reach(inner, outer) & latches
            for outer, latches in self.latches.items()
            for inner in self.latches
        )
