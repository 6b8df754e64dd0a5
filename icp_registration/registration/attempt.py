"""One ICP run from one start, judged."""

import dataclasses
import math
from dataclasses import dataclass

from icp_registration.arrays import Floats
from icp_registration.registration.guess import Guess
from icp_registration.registration.judging.evidence import Evidence, examine
from icp_registration.registration.judging.verdict import ENOUGH_FLAT_SUPPORT, Verdict, judge
from icp_registration.registration.judging.weak import UNMATCHED_STRUCTURE, keeping_guess
from icp_registration.registration.loop import Run, Stop, run_icp
from icp_registration.registration.pair import Pair
from icp_registration.registration.thresholds import floor_of

_SEARCHED_CONFLICTS, _SEARCHED_SUPPORT = 0.04, 1.9


@dataclass(frozen=True, eq=False)
class Attempt:
    run: Run
    verdict: Verdict
    objection: str
    """Empty if the pose is acceptable."""
    widest: float
    searched: bool = False
    """It started from a pose that the global search found."""

    @property
    def pose(self) -> Floats:
        return self.run.pose

    @property
    def evidence(self) -> Evidence:
        return self.verdict.evidence

    def overruled(self, objection: str) -> "Attempt":
        return dataclasses.replace(self, objection=objection)


def attempt(
    pair: Pair, start: Floats, widest: float, guess: Guess, searched: bool = False
) -> Attempt:
    run = run_icp(pair, start, widest)
    verdict = judge(examine(pair, run.pose, run.matcher))
    directions = verdict.directions
    if len(directions.weak) and verdict.support > 1 and not searched:
        # Noise has pushed the pose about where nothing holds it. Put it back and hold it there.
        run.pose = keeping_guess(run.pose, pair.local(guess.transform), directions)
        if run.iterations < pair.options.max_iterations and not pair.out_of_time:
            run = run_icp(
                pair, run.pose, min(2 * floor_of(pair), widest), directions.firm, after=run
            )
            run.pose = keeping_guess(run.pose, pair.local(guess.transform), directions)
        verdict = judge(examine(pair, run.pose, run.matcher, directions.firm), directions)
    return Attempt(
        run, verdict, _objection_in_context(run, verdict, guess, searched), widest, searched
    )


def _objection_in_context(run: Run, verdict: Verdict, guess: Guess, searched: bool) -> str:
    """The verdict's objection, or one that depends on where the pose came from."""
    pair = verdict.evidence.pair
    if run.stop is Stop.FEW_MATCHES:
        limit = run.threshold.value
        return "too few points have a match" + (f" within {limit:.3g}" if limit < math.inf else "")
    if verdict.objection:
        return verdict.objection
    moved = pair.gap(run.pose, pair.local(guess.transform))
    expected = guess.given and (guess.covariance is not None or moved < 4 * floor_of(pair))
    if pair.flat and verdict.support < ENOUGH_FLAT_SUPPORT and (searched or not expected):
        return "too little fits for a 2D scan, whose few walls fit many places"
    # Among the many poses that a search tries, some smooth patch will always fit loosely.
    evidence = verdict.evidence
    small = 2 * evidence.count < len(pair.source) and verdict.support < _SEARCHED_SUPPORT
    if searched and small and evidence.conflicts > _SEARCHED_CONFLICTS * evidence.count + 3:
        return "too little fits, and not closely enough, for a pose that was searched for"
    if not verdict.directions.names:
        return ""
    names = " and ".join(verdict.directions.names)
    if searched or not guess.given:
        return f"the geometry does not constrain {names}, and there is no guess to keep"
    # People in a corridor are such points too, so a guess of known quality allows more.
    limit = UNMATCHED_STRUCTURE * (1 if guess.covariance is None else 3)
    if verdict.unmatched_structure > limit:
        return f"none of the surfaces that would constrain {names} has a match"
    return ""
