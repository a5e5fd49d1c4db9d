"""The end of a long run: how often each caveat came, and what timed out."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence

from sanmatrix.errors import some
from sanmatrix.records import Case, Status
from sanmatrix.toolchain.llvm import Llvm

_NAMED = 20


def lines(cases: Sequence[Case], llvm: Llvm) -> Iterator[str]:
    # What follows a colon names the blocks, passes or attributes of one function.
    kinds = (kind for case in cases for kind in {each.partition(":")[0] for each in case.caveats})
    for caveat, count in collections.Counter(kinds).most_common():
        yield f"{count} with the caveat: {caveat}"
    proofs = [(case.status, case.proof) for case in cases if case.proof]
    if agreed := sum(bool(proof.agreed) for _, proof in proofs):
        yield f"{agreed} without a whole proof were run, and both sides agreed"
    if late := sorted(proof.function for status, proof in proofs if status is Status.TIMEOUT):
        plain = llvm.demangled(late)
        yield f"{len(late)} timed out: {some([plain[name] for name in late], _NAMED)}"
