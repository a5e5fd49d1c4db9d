"""The axes and tools of `runtime`. Its keys are shared, since other kinds build runtimes too."""

from __future__ import annotations

from sanmatrix.cell.kind import Kind, Tools, tools_for
from sanmatrix.cell.request import Request
from sanmatrix.matrix import Cell, Matrix
from sanmatrix.matrix.settings import RuntimeSettings


class RuntimeKind(Kind):
    name = "runtime"
    settings = RuntimeSettings
    shared_keys = ("intercept", "heaps")
    axes = ("sanitizer", "opt", "platform")
    emulated = True

    def tools(self, matrix: Matrix, cell: Cell, request: Request) -> Tools:
        return tools_for(matrix, cell, (), cargo=cell.settings_as(RuntimeSettings).uses_rust)
