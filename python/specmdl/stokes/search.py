"""The policies that decide which node counts to try. Each advances all pixels in rounds, for any engine."""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING

import numpy as np

from specmdl.stokes.splines import POLYNOMIAL

if TYPE_CHECKING:
    from collections.abc import Mapping

    from specmdl.stokes.contest import Contest, Flags
    from specmdl.stokes.inverter import Counts

# A move is tried unless it is predicted to cost more bits than this.
_MARGIN = 2.0
_NARROW_WIN = 15.0
_MANY_BITS = 1e11
_ALL_UP, _LEAP = 0, -1


def most_trials(search: str, offered: Mapping[str, tuple[int, ...]]) -> int:
    """The most inversions that a pixel can take."""
    sizes = [len(counts) for counts in offered.values()]
    return {"grid": math.prod(sizes), "scan": 2 * sum(sizes), "joint": 2 * sum(sizes) + 4}[search]


def grid(contest: Contest) -> None:
    """Try every combination of counts, outwards from where the joint search starts."""
    everyone = np.ones(contest.n_regions, dtype=bool)
    ladder = _Ladder(contest.offered)
    first = ladder.counts(ladder.first)
    for counts in sorted(itertools.product(*contest.offered.values()), key=lambda n: abs(n - first).sum()):
        contest.attempt(everyone, np.broadcast_to(counts, contest.counts.shape))


def scan(contest: Contest) -> None:
    """The paper's way: every count of one quantity with the others held, and then the next quantity.

    Each count is fitted twice: from the guess, which escapes a poor minimum, and from the best fit so far.
    """
    everyone, code = np.ones(contest.n_regions, dtype=bool), contest.code
    contest.counts[:] = [counts[0] for counts in contest.offered.values()]
    for column, (quantity, offered) in enumerate(contest.offered.items()):
        contest.recode(code.for_scan(quantity))
        for count in offered:
            counts = contest.counts.copy()
            counts[:, column] = count
            contest.attempt(everyone, counts, afresh=True)
            contest.attempt(everyone, counts)
    contest.recode(code)


def joint(contest: Contest) -> None:
    """Add and remove nodes of all quantities for as long as the code gets shorter."""
    walk = _Walk(contest)
    for turn in range(1, most_trials("joint", contest.offered)):
        # Where two inversions have failed, more would only cost time.
        if not walk.step(contest.has_fit | (turn == 1)):
            return


class _Walk:
    """G regions, each at its best model so far, from which it can make M moves."""

    def __init__(self, contest: Contest) -> None:
        self.contest, self.ladder = contest, _Ladder(contest.offered)
        shape = (contest.n_regions, len(self.ladder.moves))
        self.place = np.tile(self.ladder.first, (shape[0], 1))
        self.visited = [self.ladder.key(self.place)]
        self.moved = np.ones(shape[0], dtype=bool)
        self.retried = np.zeros(shape[0], dtype=bool)
        self.predicted = np.full(shape, np.nan)
        # Without a prediction, a move is expected to save what it last did. At first each gets its turn.
        self.hope = np.tile(2 * _MANY_BITS - np.arange(shape[1]), (shape[0], 1))
        self.doubt = np.zeros(shape, dtype=bool)
        contest.attempt(self.moved, self.ladder.counts(self.place))

    def step(self, alive: Flags) -> bool:
        """One round of inversions, in which each region makes its most promising move, if any has one."""
        contest, ladder, everyone = self.contest, self.ladder, np.arange(len(self.place))
        targets = ladder.clip(self.place[:, None] + ladder.moves)
        self.predicted[self.moved] = contest.predicted_savings(self.moved, ladder.counts(targets))[self.moved]
        blind, misfit = np.isnan(self.predicted), contest.misfit()
        fresh = np.zeros(blind.shape, dtype=bool)
        # A quantity with all its nodes may be swinging to mend another's misfit, which a new start shows.
        fresh[:, ladder.one_down] = misfit[:, None] & (self.place == ladder.sizes - 1)
        fresh &= self.predicted <= -_MARGIN
        wanted = self._wanted(ladder.key(targets), blind, misfit, fresh) & alive[:, None]
        fresh[:, _LEAP] = True
        priority = np.where(blind, self.hope, self.predicted)
        priority[:, _LEAP] = -2 * _MANY_BITS
        # Pruning blindly is wasted on a model that a richer one is about to replace.
        priority[blind & misfit[:, None] & (ladder.moves.sum(axis=1) < 0)] -= 5 * _MANY_BITS
        move = np.where(wanted, priority, -np.inf).argmax(axis=1)
        entered = wanted.any(axis=1)
        # A misfit that no move removes may be a local minimum, so it gets one fit from the guess.
        retry = ~entered & misfit & ~self.retried & (len(self.visited) > 1)
        if not (entered | retry).any():
            return False
        target = np.where(retry[:, None], self.place, targets[everyone, move])
        saved = contest.attempt(entered | retry, ladder.counts(target), afresh=retry | fresh[everyone, move])

        self.retried |= retry
        self.visited.append(np.where(entered, ladder.key(target), -1))
        made = (everyone[entered], move[entered])
        self.hope[made] = np.clip(saved[entered], -_MANY_BITS, _MANY_BITS)
        self.predicted[made] = np.where(blind[made], np.nan, -np.inf)
        self.doubt[made] = False
        self.moved = won = saved > 0
        undoes = (target - self.place)[won] @ ladder.moves.T < 0
        self.doubt[won] = undoes & (ladder.moves.sum(axis=1) == -1) & (saved[won, None] < _NARROW_WIN)
        self.place[won] = target[won]
        return True

    def _wanted(self, keys: Counts, blind: Flags, misfit: Flags, fresh: Flags) -> Flags:
        """(G, M): the moves that deserve an inversion."""
        ladder, moves = self.ladder, self.ladder.moves
        unguided = np.ones(blind.shape, dtype=bool)
        unguided[:, _ALL_UP] = (self.hope[:, _ALL_UP] > 0) & (misfit | ~self.contest.has_fit)
        # Two nodes may help where one did not, but hardly once the residual is noise.
        unguided[:, moves.max(axis=1) > 1] = misfit[:, None]
        # Splines are not nested as polynomials are, so two nodes fewer may do where one fewer did not.
        unguided[:, moves.min(axis=1) < -1] = ladder.counts(ladder.clip(self.place - 2)) > POLYNOMIAL
        visits = (keys[..., None] == np.stack(self.visited, axis=-1)[:, None]).sum(axis=-1)
        promising = np.where(blind, unguided, self.predicted > -_MARGIN) | fresh
        # A spline with more nodes has them at other depths. That is too long a step for a linear prediction.
        splined = self.contest.counts > POLYNOMIAL
        promising[:, ladder.two_up] |= splined & ~blind[:, ladder.two_up]
        promising[:, _LEAP] |= (misfit | splined.any(axis=1)) & ~blind[:, _LEAP]
        first = (visits == 0) & promising
        # A richer model may have won only by converging further, so the simpler one is retried from it.
        again = (visits == 1) & np.where(blind, self.doubt, self.predicted > 0) & (moves.sum(axis=1) < 0)
        return np.asarray((first | again) & (keys != ladder.key(self.place)[:, None]))


class _Ladder:
    """Models as places on the lists of offered counts."""

    def __init__(self, offered: Mapping[str, tuple[int, ...]]) -> None:
        self.sizes = np.array([len(counts) for counts in offered.values()])
        self._table = np.array([np.resize(counts, self.sizes.max()) for counts in offered.values()])
        # A constant added to the guessed temperature seldom fits, and can lead the other quantities astray.
        wanted = [2 if name.startswith("temperature") else 1 for name in offered]
        self.first = self.clip(np.array(list(map(np.searchsorted, offered.values(), wanted, strict=False))))
        single = np.eye(len(offered), dtype=np.int64)
        # The last one leaps over a plateau: a smooth misfit is cheap to code until it is nearly gone.
        every = single.sum(axis=0)
        self.moves = np.vstack([every, single, -single, 2 * single, -2 * single, self.sizes])
        self.one_down = slice(1 + len(offered), 1 + 2 * len(offered))
        self.two_up = slice(1 + 2 * len(offered), 1 + 3 * len(offered))

    def clip(self, places: Counts) -> Counts:
        return np.clip(places, 0, self.sizes - 1)

    def counts(self, places: Counts) -> Counts:
        return self._table[np.arange(self.sizes.size), places]

    def key(self, places: Counts) -> Counts:
        return np.asarray(np.ravel_multi_index(tuple(np.moveaxis(places, -1, 0)), tuple(self.sizes)))


SEARCHES = {"joint": joint, "scan": scan, "grid": grid}
