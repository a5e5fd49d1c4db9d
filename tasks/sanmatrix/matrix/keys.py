"""How a kind of task declares its keys. The schema and the reader both follow from that."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from sanmatrix.matrix.settings import Settings

Words = tuple[str, ...]
Commands = tuple[Words, ...]


@dataclass(frozen=True)
class Key:
    schema: Mapping[str, Any]
    # None if its text is taken as it stands.
    placeholders: Collection[str] | None
    # Checks the meaning of a value whose type is right, given the key's path, and converts it.
    read: Callable[[Any, str], Any] | None


def key(
    default: Any,
    definition: str | None = None,
    *,
    placeholders: Collection[str] | None = None,
    read: Callable[[Any, str], Any] | None = None,
    **schema: Any,
) -> Any:
    """Declare a field of `Settings`. `definition` names one of the schema's `$defs`."""
    reference = {"$ref": f"#/$defs/{definition}"} if definition else {}
    about = {"key": Key({**reference, **schema}, placeholders, read)}
    return field(default_factory=lambda: default, metadata=about)


class TaskKind:
    """What the reader of a matrix must know of a kind."""

    name: ClassVar[str]
    # Its own keys are the fields that this class adds to `Settings`, or declares anew.
    settings: ClassVar[type[Settings]]
    # The keys of `Settings` that it takes, besides those that every kind does.
    shared_keys: ClassVar[Words] = ()
    required_keys: ClassVar[Words] = ()
    # A key that does in place of those.
    instead: ClassVar[str | None] = None
    # Besides these, every kind has `llvm` and the matrix's own axes, where those are set.
    axes: ClassVar[Words] = ("sanitizer", "opt", "threads", "platform")
    # The values of axes that it does not take from `[matrix]`.
    default_axes: ClassVar[Mapping[str, tuple[str, ...]]] = {}

    @functools.cached_property
    def keys(self) -> dict[str, Key]:
        taken = {"on", "needs", "job_minutes", "timeout", "flags", "rustflags", *self.shared_keys}
        taken |= {"deny", "allow", "uninstrumented", "sysroot"}
        taken |= self.settings.__annotations__.keys()
        fields = dataclasses.fields(self.settings)
        return {each.name: each.metadata["key"] for each in fields if each.name in taken}
