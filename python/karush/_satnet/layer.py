"""What the SATNet layer is in NumPy, PyTorch and JAX alike."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from karush import _native
from karush._arrays import Array
from karush._options import integer, number
from karush._satnet.operation import Decoding, Monitor, SATNetOperation

T = TypeVar("T")

OPTIONS = ("n", "m", "aux", "max_iter", "eps", "prox_lam", "rank", "seed")
MAX_ENTRIES = 2**32


class Layer(Generic[T]):
    """A front supplies its adapter, and keeps `S` in its own way."""

    S: T
    """The clauses, `(1 + n + aux, m)`. Row 0 belongs to the direction of truth."""
    convergence: Monitor
    """How the latest passes ended."""
    _adapter: Any

    def __init__(
        self,
        n: int,
        m: int,
        aux: int = 0,
        max_iter: int = 40,
        eps: float = 1e-4,
        prox_lam: float = 1e-2,
        weight_normalize: bool = True,
        *,
        rank: int = 8,
        seed: int | None = None,
    ) -> None:
        """A layer of `m` learned clauses over `n` variables and `aux` auxiliary ones.

        Either pass stops after `max_iter` sweeps, or once a sweep gains at most `eps` times what the
        first one did. `prox_lam` steadies the backward sweeps without moving their limit. `rank` is the
        length of the relaxation's vectors. `seed` fixes the first `S` and the solver's starting point.
        `weight_normalize=False` draws `S` from the standard normal distribution, unscaled.
        """
        super().__init__()
        self.n, self.m, self.aux = (
            integer(*size, most=MAX_ENTRIES) for size in (("n", n), ("m", m), ("aux", aux))
        )
        self.max_iter, self.eps, self.prox_lam, self.rank, self.seed = max_iter, eps, prox_lam, rank, seed
        vars(self).update(convergence=Monitor())  # past any property that a front has for it
        self._options()
        shape = (1 + self.n + self.aux, self.m)
        if shape[0] * shape[1] > MAX_ENTRIES:
            raise ValueError(f"S would have shape {shape}, past the limit of {MAX_ENTRIES} entries")
        self.S = self._initial(shape, (0.5 / sum(shape)) ** 0.5 if weight_normalize else 1.0)

    def _initial(self, shape: tuple[int, int], deviation: float) -> T:
        """Random clauses, as this front keeps them."""
        raise NotImplementedError

    def _drawn(self, shape: tuple[int, int], deviation: float) -> Array:
        """The clauses that the seed stands for, in every front."""
        return deviation * np.random.default_rng(self.seed or 0).standard_normal(shape, np.float32)

    def forward(self, z: Any, is_input: Any, evidence: Any = None) -> T:
        """The probability that each variable is true, `(..., n)`.

        Where `is_input` is 1, a variable is given with the probability in `z`, which it keeps. The others
        are solved for, each pulled towards true by its `evidence`, or towards false if that is negative.
        """
        inputs, precision = self._inputs(z, is_input, evidence)
        operation = SATNetOperation(*self._options(), precision, self.convergence)
        return self._adapter.solve(operation, inputs, precision)[0]  # type: ignore[no-any-return]

    def decode(self, z: Any, is_input: Any, evidence: Any = None, *, rounds: int = 8) -> T:
        """Like a call, but `rounds` times fixes the surest variables at 0 or 1 and solves again.

        The result has no derivative.
        """
        inputs, precision = self._inputs(z, is_input, evidence)
        rounds = integer("rounds", rounds)
        operation = Decoding(*self._options(), precision, self.convergence, rounds)
        return self._adapter.solve(operation, inputs, precision)[0]  # type: ignore[no-any-return]

    def _options(self) -> tuple[int, int, float, float, int]:
        """Checked at every call, since they are plain attributes."""
        return (
            integer("rank", self.rank, 1, _native.MAX_RANK),
            integer("max_iter", self.max_iter, 1, 2**31 - 1),
            number("eps", self.eps),
            number("prox_lam", self.prox_lam),
            0 if self.seed is None else integer("seed", self.seed),
        )

    def _inputs(self, z: Any, is_input: Any, evidence: Any) -> tuple[Sequence[Any], str]:
        """The operation's inputs, and the precision in which it runs."""
        inputs: list[Any] = []
        for name, value in (("z", z), ("is_input", is_input), ("evidence", evidence)):
            array = None if value is None and name == "evidence" else self._adapter.array(name, value)
            if array is not None and tuple(array.shape[-1:]) != (self.n,):
                raise ValueError(f"{name} must have shape (..., {self.n}), not {tuple(array.shape)}")
            inputs.append(array)
        clauses, shape = self._adapter.array("S", self.S), (1 + self.n + self.aux, self.m)
        if tuple(clauses.shape[-2:]) != shape:
            raise ValueError(f"S must have shape {shape}, not {tuple(clauses.shape)}")
        return [*inputs, clauses], self._adapter.precision([z, evidence, self.S])

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in OPTIONS)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.extra_repr()})"
