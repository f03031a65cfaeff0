"""What a CVXPY problem keeps of Karush's from one solve to the next."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from karush import _native
from karush._arrays import FLOAT64, Array, as_float64
from karush._cone.cones import Cones
from karush._cone.numpy import NumpyConeSolution
from karush._cone.operation import make_operation
from karush._cone.solution import start_of
from karush._record import Record
from karush._sparse import Pattern


class Kept:
    """The operation while the structure stays, the work on unchanged matrices, and the last answer."""

    def __init__(self) -> None:
        self.last: NumpyConeSolution | None = None
        self._structure: tuple[Any, ...] = ()
        self._work = _native.Cache("once")

    def pose(self, Q: Any, q: Array, A: Any, cones: Cones, options: Mapping[str, Any]) -> None:
        """Takes all of a problem but `b`."""
        matrices = {name: M.tocsc() for name, M in (("Q", Q), ("A", A)) if M is not None}
        places = [(M.indptr.tobytes(), M.indices.tobytes()) for M in matrices.values()]
        if (structure := (A.shape, cones, places, options)) != self._structure:
            if structure[:2] != self._structure[:2]:
                self.last = None
            self.cones, self.patterns = cones, {name: _pattern(M) for name, M in matrices.items()}
            self._structure, self._options = (), options
            self._operation, self._structure = self._make(), structure
        self.values = {name: as_float64(M.data) for name, M in matrices.items()} | {"q": q}

    def solve(self, b: Array, warm: Any, **options: Any) -> NumpyConeSolution:
        operation = self._make(**options) if options else self._operation
        inputs = [self.values.get("Q"), self.values["q"], self.values["A"], b, *start_of(warm)]
        return NumpyConeSolution.of(Record(operation, inputs, operation.solve(inputs), FLOAT64, {}, []))

    def _make(self, **options: Any) -> Any:
        options = {**self._options, **options, "on_failure": "nan"}
        return make_operation(self.cones, self.patterns, "float64", self._work, **options)


def _pattern(matrix: Any) -> Pattern:
    columns = np.repeat(np.arange(matrix.shape[1], dtype=np.uintp), np.diff(matrix.indptr))
    return Pattern(matrix.shape, matrix.indices.astype(np.uintp), columns)
