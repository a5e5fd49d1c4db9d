"""From `matrix.toml` to frozen, validated cells. Nothing here touches a toolchain."""

from sanmatrix.matrix.model import Cell, Compiler, Matrix
from sanmatrix.matrix.settings import Settings

__all__ = ["Cell", "Compiler", "Matrix", "Settings"]
