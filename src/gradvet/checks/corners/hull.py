"""The range of the gradients around a kink."""

import numpy as np

from ...measure.cells import Host
from ...measure.claims import Claim
from ...measure.neighbours import gradient_near, least_jump
from ...subject.subject import Outside
from ...terms import Vector
from ...vectors import host, rms
from ..inquiry import Inquiry

SAMPLES = 8  # pairs of random nearby points, beside those that break ties in order or move them together


class Hull:
    """The gradients that have been seen nearby, at the entries on a kink and those tied with them."""

    def __init__(self, inquiry: Inquiry, claim: Claim, kinks: Host) -> None:
        self.inquiry, self.claim = inquiry, claim
        x, gradient = host(inquiry.subject.x), host(claim.gradient)
        self.places = np.flatnonzero(np.isin(x, x[kinks]))
        self.on_kink = kinks[self.places]
        self.claimed = gradient[self.places].astype(np.float64)
        self.tie = np.unique(x[self.places], return_inverse=True)[1]
        self.seen: list[Host] = []
        self.shifts: list[Host] = []
        self._rounding = max(inquiry.rounding(port) for port in inquiry.subject.inputs)
        self._rms = rms(claim.gradient)

    def near(self, shift: Vector) -> Host | None:
        try:
            found = host(gradient_near(self.inquiry.subject, self.claim.cotangent, shift))[self.places]
        except Outside:
            return None
        return found.astype(np.float64) if np.isfinite(found).all() else None

    def add(self, shift: Vector) -> None:
        for signed in (shift, -shift):
            if (found := self.near(signed)) is not None:
                self.seen.append(found)
                self.shifts.append(host(signed)[self.places].astype(np.float64))

    def is_corner(self, entry: int, shift: Vector) -> bool:
        """Whether the entry's gradient is steady on each side, as it is not beside a pole."""
        for sign in (1, -1):
            near, far = self.near(sign * shift / 2), self.near(sign * 2 * shift)
            if near is not None and far is not None and abs(near[entry] - far[entry]) > self.margin()[entry]:
                return False
        return True

    def is_rounded_mix(self, entry: int) -> bool:
        """Whether the entry meets many kinks at once, and rounding picks each one's side, as in an identity warp.

        A spacing or two away, its gradient then scatters over mixes that no real displacement gives.
        """
        precision = self.inquiry.precision
        found = (
            self.near(self.inquiry.nudges() * (precision.format.eps / precision.nudge)) for _ in range(2 * SAMPLES)
        )
        slopes = np.sort([gradient[entry] for gradient in found if gradient is not None])
        if (np.diff(slopes) > self.margin()[entry]).sum() < 3:
            return False
        return bool(abs(self.claimed[entry] - slopes.mean()) < 5 * slopes.std())

    def is_convex(self) -> bool:
        """Whether each displacement has met the steepest of the gradients along it, or each the least steep."""
        slopes = np.array(self.shifts) @ np.array(self.seen).T
        ahead = np.diag(slopes)[:, None] - slopes
        slack = 1e-3 * np.abs(slopes).max()
        return bool(ahead.min() >= -slack or ahead.max() <= slack)

    def beyond(self) -> tuple[float, float] | None:
        """The claimed slope away from the middle of a convex kink, and the true one, if that is clearly less."""
        away = (self.claimed - np.mean(self.seen, axis=0)) * self.on_kink
        if not away.any() or len(self.seen) < 6 or not self.is_convex():
            return None
        away /= np.abs(away).max()
        shift = np.zeros(self.inquiry.subject.x.shape[0])
        shift[self.places] = away * np.abs(self.shifts).max()
        # Entries whose kinks bend the other way reach their steepest slope on the other side.
        bends = np.ones(len(shift))
        bends[self.places] = np.sign((np.array(self.shifts) * np.array(self.seen)).sum(0))
        sides = [self.near(self.inquiry.subject.vector(each)) for each in (shift, -shift, shift * bends)]
        most = max(float(found @ away) for found in (*self.seen, *sides) if found is not None)
        claimed = float(self.claimed @ away)
        return (claimed, most) if claimed - most > 2 * float(self.margin() @ np.abs(away)) else None

    def margin(self) -> Host:
        size = np.abs(self.seen).max(0) + self._rms / 8
        accepted = self.inquiry.rtol * self._rms * self.inquiry.subject.x.shape[0] ** 0.5
        return np.maximum(max(least_jump(self.inquiry.precision), 2 * self._rounding) * size, accepted)

    def sums(self, values: Host) -> Host:
        return np.bincount(self.tie, values)

    def steady_ties(self) -> tuple[Host, Host, Host]:
        """By tie: whether moving its entries together has one slope, that slope, and its margin."""
        sums = np.array([self.sums(seen) for seen in self.seen])
        margin = np.sqrt(self.sums(self.margin() ** 2))
        return (np.ptp(sums, axis=0) <= margin) & (np.bincount(self.tie) > 1), sums.mean(0), margin

    def excess(self) -> Host:
        """How far each entry lies outside what was seen. In a steady tie, any entry may take any other's part."""
        low, high = np.min(self.seen, axis=0), np.max(self.seen, axis=0)
        pooled_low, pooled_high = np.full((2, self.tie.max() + 1), [[np.inf], [-np.inf]])
        np.minimum.at(pooled_low, self.tie, low)
        np.maximum.at(pooled_high, self.tie, high)
        steady = self.steady_ties()[0][self.tie]
        low, high = np.where(steady, pooled_low[self.tie], low), np.where(steady, pooled_high[self.tie], high)
        return np.where(self.on_kink, np.maximum(low - self.claimed, self.claimed - high) - self.margin(), 0.0)

    def amid(self) -> Host:
        """Marks the entries of wide ties whose gradient never changed: a median may pick one at other points."""
        crowded = (np.bincount(self.tie) > 2)[self.tie] | self.inquiry.precision.half  # whose nudges pass others
        return (np.ptp(self.seen, axis=0) <= self.margin()) & crowded

    def wrong_ties(self) -> Host:
        """The ties whose claimed slope, when moved together, is not the one they have.

        In half precision a nudge also crosses other entries, so there any claim outside what was seen is suspect.
        """
        steady, slopes, margin = self.steady_ties()
        claimed = self.sums(self.claimed)
        if not self.inquiry.precision.half:
            return np.flatnonzero(steady & (np.abs(claimed - slopes) > 2 * margin))
        sums = np.array([self.sums(seen) for seen in self.seen])
        shown = self.sums(np.where(self.amid(), self.seen[0], self.claimed))
        outside = np.maximum(sums.min(0) - np.maximum(claimed, shown), np.minimum(claimed, shown) - sums.max(0))
        return np.flatnonzero((np.bincount(self.tie) > 1) & (outside > np.where(steady, 1.5, 4) * margin))
