"""Judges a function. `verified` needs a whole proof, or an unbroken chain of proved steps."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from sanmatrix.errors import listed
from sanmatrix.facts.extras import THOROUGH, Proof
from sanmatrix.facts.gaps import GapKind, Unchecked
from sanmatrix.judge.attempts import Answer, BothSides, FunctionAttempt, Link, Proving, Role, Said
from sanmatrix.judge.expected import Excuses, Expected, Suppression
from sanmatrix.judge.verdict import Case, Status

_GONE = "it is gone after optimisation"
_WHOLE_REFUTED = "the whole pipeline has a counterexample, although no step shows one"
_STATUSES = {Said.WRONG: Status.FAILED, Said.TIMEOUT: Status.TIMEOUT, Said.BROKEN: Status.ERROR}
_ACCEPTED_IN_A_LIST = (Status.VERIFIED, Status.SUPPRESSED, Status.TIMEOUT, Status.PASSED)
_NOT_SUPPRESSED = (Status.VERIFIED, Status.TIMEOUT, Status.PASSED, Status.SKIPPED)
# The kinds of result that a suppression may stand for. Which input shows a difference is chance.
BY_RUNNING, BACK_END = "when it is run, it differs", "the back end"
_DIFFERENCES = (BY_RUNNING, *(f"{BY_RUNNING} in {what}" for what in ("memory", "its calls")))
_FAILURES = (
    *("Value mismatch", "Source is more defined than target"),
    *("Target is more poisonous than source", "Mismatch in memory"),
    *("Target's return value is more undefined", *_DIFFERENCES),
)
_OTHERS = ("partial", "vacuous", "unsupported", "inlined", "error")


@dataclass(frozen=True)
class Claim:
    """The strongest that can be said of a function, with the answer that it rests on."""

    status: Status
    reason: str = ""
    caveats: tuple[str, ...] = ()
    answer: Answer = field(default_factory=lambda: Answer(said=Said.INCONCLUSIVE))
    timed_out: bool = False
    guilty_pass: str | None = None
    # If it was proved pass by pass: the steps proved, and the others within the function.
    proved: int | None = None
    local_left: int | None = None


def of_answer(answer: Answer) -> Claim:
    status, reason = _STATUSES.get(answer.said, Status.UNSUPPORTED), answer.reason
    if answer.doubt:
        status, reason = Status.UNSUPPORTED, answer.doubt
    elif answer.proves:
        status = Status.VERIFIED
    elif answer.said is Said.CORRECT and answer.vacuous:
        status, reason = Status.VACUOUS, answer.vacuous
    elif answer.said is Said.CORRECT or (answer.said is Said.CUT_OFF and answer.loops_cut):
        status, reason = Status.PARTIAL, ""
    caveats = answer.caveats if status is Status.PARTIAL else ()
    return Claim(status, reason, caveats, answer, answer.timed_out)


def _limits(link: Link) -> tuple[str, ...]:
    """Return the caveats under which a step holds. There are none unless it does."""
    if link.answer.relies_on and not link.across:
        return (f"stripped of {link.answer.relies_on}: without that, {link.name} is not proved",)
    return of_answer(link.answer).caveats if link.inlined or not link.across else ()


def of_chain(chain: Sequence[Link], steps: int) -> Claim:
    rest = [link for link in chain if not link.answer.proves]
    proved, timed_out = len(chain) - len(rest), any(link.answer.timed_out for link in rest)
    left = [(link, of_answer(link.answer)) for link in rest if not _limits(link)]
    local = [(link, claim) for link, claim in left if not link.across]
    counts = functools.partial(replace, proved=proved, local_left=sum(not x.across for x in rest))
    for link, claim in (each for each in local if each[0].answer.refutes):
        return counts(claim, guilty_pass=link.name, local_left=sum(not x.across for x in rest) - 1)
    for _, claim in (each for each in left if each[1].status is Status.ERROR):
        return counts(claim)
    for link, claim in sorted(local, key=lambda each: each[1].status is Status.TIMEOUT):
        reason = f"{proved} of {steps} steps were proved; in {link.name}, {claim.reason}"
        return counts(claim, reason=reason, timed_out=timed_out)
    if len(chain) < steps:
        return counts(Claim(Status.ERROR, f"only {len(chain)} of {steps} steps were asked about"))
    caveats = [caveat for link in rest for caveat in _limits(link)]
    if names := dict.fromkeys(link.name or "what other functions gained" for link, _ in left):
        caveats.append(f"inter-procedural steps were not proved: {listed(names)}")
    status = Status.PARTIAL if caveats else Status.VERIFIED
    claim = Claim(status, f"in {steps} steps", tuple(dict.fromkeys(caveats)), timed_out=timed_out)
    return counts(claim)


def _despite_the_whole(claim: Claim) -> Claim:
    """Add to the steps' claim that the whole pipeline has a counterexample."""
    if claim.status in (Status.VERIFIED, Status.PARTIAL):
        return replace(claim, status=Status.PARTIAL, caveats=(*claim.caveats, _WHOLE_REFUTED))
    status = Status.UNSUPPORTED if claim.status is Status.TIMEOUT else claim.status
    return replace(claim, status=status, reason=f"{_WHOLE_REFUTED}; {claim.reason}")


def of_proving(proving: Proving) -> Claim:
    chain, steps = proving.chain, of_chain(proving.chain, proving.steps)
    if proving.whole is None:
        # Its body was optimised before it went into its callers.
        until = f"; until then, {steps.proved} of {proving.steps} steps were proved"
        gone = Claim(Status.INLINED, _GONE + until * bool(chain), timed_out=steps.timed_out)
        return steps if steps.guilty_pass else gone
    if not proving.steps:
        return of_answer(proving.whole)
    whole = replace(of_answer(proving.whole), proved=steps.proved, local_left=steps.local_left)
    if steps.guilty_pass:
        return steps
    if whole.status is Status.FAILED:
        sure = proving.alone and steps.local_left and not any(x.answer.refutes for x in chain)
        return whole if sure else _despite_the_whole(steps)
    if whole.status is Status.PARTIAL and steps.status is not Status.VERIFIED:
        # A proof of the whole under caveats says more than one with steps left out.
        better = steps.status is Status.PARTIAL and not any(map(_limits, chain))
        return steps if better and not all(link.across for link in chain) else whole
    return steps


def claim_of(attempt: FunctionAttempt) -> Claim:
    ran = attempt.ran
    if attempt.obstacle:
        return Claim(Status.ERROR, attempt.obstacle)
    if attempt.needed:
        return Claim(Status.FAILED, f"{_GONE}, although {attempt.needed}")
    if ran and ran.difference:
        shown = Answer(said=Said.WRONG, output=ran.detail)
        return Claim(Status.FAILED, ran.difference, answer=shown, guilty_pass=ran.guilty_pass)
    if attempt.proving:
        return of_proving(attempt.proving)
    if attempt.gone:
        return Claim(Status.INLINED, _GONE)
    return Claim(Status.PASSED if ran and ran.agreed else Status.SKIPPED)


def _kind(claim: Claim, ran: BothSides) -> str:
    if claim.status is not Status.FAILED:
        return str(claim.status.value)
    return BY_RUNNING if ran.difference else claim.reason


def _excusing(case: Case, proof: Proof, attempt: FunctionAttempt) -> list[str]:
    """Return the kinds whose entry holds for this result. Earlier releases hashed no context."""
    in_context = [kind + attempt.context for kind in _FAILURES]
    if not case.is_red:
        return [*_FAILURES, *in_context, *_OTHERS, BY_RUNNING + attempt.context + BACK_END]
    if not proof.differs:
        return [_kind(claim_of(attempt), BothSides())]
    # Running comes first, and may show the very failure that an entry has from a proof. But no
    # proof sees the back end, or what variables hold at first.
    if proof.guilty_pass == BACK_END:
        return [*_DIFFERENCES]
    return [*in_context, *(_DIFFERENCES if attempt.other_data else _FAILURES)]


def _case(attempt: FunctionAttempt) -> Case:
    claim, ran = claim_of(attempt), attempt.ran or BothSides()
    status, guilty = claim.status, claim.guilty_pass
    said = [claim.reason + (f", blamed on {guilty}" if guilty else "")]
    if ran.agreed and not ran.difference:
        said.append(f"agreed on {ran.agreed} inputs, in {ran.reached} of {ran.blocks} blocks")
    elif attempt.ran and not ran.difference:
        said.append(f"not run: {ran.obstacle}")
    output = claim.answer.output if attempt.verbose or status is not Status.VERIFIED else ""
    # The entry for a failure also goes stale when something that the function uses changes.
    kind = _kind(claim, ran) + attempt.context * (status is Status.FAILED)
    kind += BACK_END * (guilty == BACK_END)
    proof = replace(
        attempt.proof,
        steps=attempt.proving.steps if attempt.proving and claim.proved is not None else None,
        steps_proved=claim.proved,
        local_steps_left=claim.local_left,
        agreed=ran.agreed,
        blocks=ran.blocks,
        blocks_reached=ran.reached,
        differs=bool(ran.difference),
        timed_out=claim.timed_out,
        guilty_pass=guilty,
        alive2_output=output,
        alive2_output_hash=None if attempt.undefined else attempt.subject_for(kind),
    )
    return Case(
        id=attempt.id,
        status=status,
        message="; ".join(filter(None, said)),
        detail=((attempt.verbose or status is Status.ERROR) and output) or attempt.example,
        tolerated=status is Status.TIMEOUT,
        demanded=attempt.undefined,
        caveats=claim.caveats,
        facts=replace(proof, not_run=None if proof.ran_thoroughly else ran.obstacle or None),
    )


def _suppressed(case: Case, proof: Proof, entry: Suppression, attempt: FunctionAttempt) -> Case:
    kinds = _excusing(case, proof, attempt)
    facts = replace(proof, suppression_category=entry.category, unsuppressed=case.status.value)
    if entry.subject in (proof.alive2_output_hash, *map(attempt.subject_for, kinds)):
        message = f"{entry.category}: {entry.reason}"
        return replace(case, status=Status.SUPPRESSED, message=message, facts=facts)
    message = f"it changed since it was suppressed, and is {case.status}: {case.message}"
    return replace(case, status=Status.SUPPRESSION_STALE, message=message, facts=facts)


def weigh(
    attempt: FunctionAttempt, expected: Expected, excuses: Excuses
) -> Iterator[Case | Unchecked]:
    case = _case(attempt)
    proof = case.proof
    assert proof is not None
    if attempt.role is not Role.CASE or attempt.undefined:
        yield case
        return
    if case.id in excuses.suppressions and case.status not in _NOT_SUPPRESSED:
        case = _suppressed(case, proof, excuses.suppressions[case.id], attempt)
    accepted = case.status in _ACCEPTED_IN_A_LIST
    accepted |= case.status is Status.PARTIAL and proof.timed_out
    if case.is_red or (expected.curated and not accepted):
        entry = attempt.entry_for(proof.alive2_output_hash or "")
        detail = f"{case.detail}\nTo accept it, fill in this suppression:\n{entry}".strip()
        case = replace(case, detail=detail, demanded=expected.curated)
    yield case
    if case.is_red or case.status in (Status.VERIFIED, Status.INLINED) or proof.ran_thoroughly:
        return
    why = f": {proof.not_run}" if proof.not_run else ""
    if proof.agreed:
        what = f"its inputs reached under {THOROUGH:.0%} of its blocks{why}"
        yield Unchecked(GapKind.NOT_RUN, what, case.title)
    elif why:
        yield Unchecked(GapKind.NOT_RUN, f"it could not be run{why}", case.title)
