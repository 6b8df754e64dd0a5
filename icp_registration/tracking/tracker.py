"""Registering a stream of scans, each from the pose that the earlier ones predict."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.geometry.cloud import CloudLike, as_cloud
from icp_registration.options.registration import Options
from icp_registration.registration.guess import checked_guess
from icp_registration.registration.pair import Unusable, prepare
from icp_registration.registration.reference import Reference
from icp_registration.registration.register import refusal, report
from icp_registration.registration.result import Result
from icp_registration.registration.strategy import best_attempt


class Tracker:
    def __init__(
        self,
        reference: CloudLike | Reference | None = None,
        initial: ArrayLike | None = None,
        **options: Any,
    ) -> None:
        self._changes = options
        self.options = Options().updated(**options)
        self.reference: Reference | None = None
        if reference is not None:
            self.set_reference(reference)
        self.reset(initial)

    def reset(self, initial: ArrayLike | None = None) -> None:
        """Forget the motion so far."""
        self.pose: Floats | None = None if initial is None else se3.checked(initial, "initial")
        self._stamp: float | None = None
        self._velocity = np.zeros(6)

    def set_reference(self, reference: CloudLike | Reference) -> None:
        if not isinstance(reference, Reference):
            reference = Reference(reference, **self._changes)
        self.reference = reference
        self.options = reference.options.updated(**self._changes)

    def configure(self, **options: Any) -> None:
        self.options = self.options.updated(**options)
        self._changes = {**self._changes, **options}

    def update(self, scan: CloudLike, stamp: float, guess: ArrayLike | None = None) -> Result:
        if self.reference is None:
            raise ValueError("the tracker has no reference")
        start = self.pose
        if guess is not None:
            start = se3.checked(guess, "guess")
        elif start is not None and self._stamp is not None:
            start = start @ se3.moved_by(np.eye(4), self._velocity * (stamp - self._stamp))
        pair, prior = (
            prepare(as_cloud(scan), self.reference, self.options),
            checked_guess(start, None),
        )
        result = (
            refusal(pair, prior)
            if isinstance(pair, Unusable)
            else report(pair, best_attempt(pair, prior), prior)
        )
        if result.accepted:
            if self.pose is not None and self._stamp is not None and stamp > self._stamp:
                motion = se3.motion_between(np.eye(4), se3.inverse(self.pose) @ result.transform)
                self._velocity = motion / (stamp - self._stamp)
            self.pose, self._stamp = result.transform, stamp
        return result
