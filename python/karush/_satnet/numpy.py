"""The SATNet layer for NumPy."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from karush._arrays import Array, as_array, result_dtype
from karush._operation import Operation
from karush._satnet.layer import Layer
from karush._satnet.operation import SATNetOperation
from karush._steps import Group, Solve, Step, presence


class _Adapter:
    """NumPy as a framework that records nothing."""

    array = staticmethod(as_array)

    @staticmethod
    def precision(values: Sequence[Any]) -> str:
        return result_dtype(values).name

    @staticmethod
    def solve(operation: Operation, inputs: Group, _: str) -> Sequence[Array]:
        return operation.solve(inputs)


class Gradients(NamedTuple):
    """Each has the shape of its input."""

    S: Array
    z: Array
    evidence: Array | None


class SATNet(Layer[Array]):
    """A MAXSAT relaxation with learned clauses `S`, on NumPy arrays."""

    _adapter = _Adapter
    __call__ = Layer.forward

    def _initial(self, shape: tuple[int, int], deviation: float) -> Array:
        return self._drawn(shape, deviation)

    def vjp(self, z: Any, is_input: Any, evidence: Any = None) -> tuple[Array, Callable[[Any], Gradients]]:
        """The output of a call, and a function from a loss's gradient for it to those for the inputs."""
        inputs, precision = self._inputs(z, is_input, evidence)
        operation = SATNetOperation(*self._options(), precision, self.convergence)
        step, arrays = (
            Solve(operation, (presence(inputs),), precision),
            [a.copy() for a in inputs if a is not None],
        )
        outputs = step.run(arrays)

        def pull_back(cotangent: Any) -> Gradients:
            cotangent = as_array("the cotangent", cotangent)
            if cotangent.shape != outputs[0].shape:
                raise ValueError(f"the cotangent must have shape {outputs[0].shape}, not {cotangent.shape}")
            wanted = [place != 1 for place in range(len(arrays))]
            for_z, _, *for_evidence, for_clauses = step.backward(_run, arrays, outputs, [cotangent], wanted)
            return Gradients(for_clauses, for_z, *(for_evidence or [None]))

        return outputs[0], pull_back


def _run(step: Step, arrays: Group) -> Group:
    return step.run(arrays)
