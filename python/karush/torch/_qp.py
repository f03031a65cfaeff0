"""The QP layer for PyTorch."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from karush import _native
from karush._arrays import FLOAT32, FLOAT64, as_array
from karush._qp import operation
from karush._qp.operation import INPUTS, MATRICES, OPTIONS, Certificate, QPSolution
from karush._solution import Dual
from karush._sparse import Sparse, split_sparse


def _numpy(tensor: Any) -> Any:
    return None if tensor is None else tensor.numpy(force=True)


class _Solve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, setup: Any, dtype: Any, warm: Any, *inputs: Any) -> Any:
        s = operation.solve(setup, [_numpy(t) for t in inputs], _numpy(warm))
        outputs = [torch.from_numpy(a).to(dtype) for a in operation.differentiable(s)]
        ctx.save_for_backward(*inputs, *outputs)
        ctx.set_materialize_grads(False)
        ctx.setup, ctx.status, ctx.contact = setup, s.status, s.contact
        return *outputs, s

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *cotangents: Any) -> Any:
        saved = [_numpy(t) for t in ctx.saved_tensors]
        weights = [_numpy(t) for t in cotangents[:-1]]
        wanted = ctx.needs_input_grad[3:]
        gradients = operation.vjp(ctx.setup, saved[:9], saved[9:], ctx.status, ctx.contact, weights, wanted)
        return None, None, None, *(None if g is None else torch.from_numpy(g) for g in gradients)


def _tensor(name: str, value: Any) -> Any:
    return value if value is None or isinstance(value, Tensor) else torch.tensor(as_array(name, value))


def _solve(given: list[Any], warm: Any, cache: Any, options: dict[str, Any]) -> QPSolution[Tensor]:
    patterns = []
    for k in MATRICES:
        pattern, given[k] = split_sparse(given[k])
        patterns.append(pattern)
    wide = any(isinstance(t, Tensor) and t.dtype == torch.float64 for t in given)
    inputs = [_tensor(name, value) for name, value in zip(INPUTS, given, strict=True)]
    setup = operation.make_setup(patterns, FLOAT64 if wide else FLOAT32, cache, **options)
    dtype = torch.float64 if wide else torch.float32
    x, value, *dual, violation, s = _Solve.apply(setup, dtype, operation.warm_contact(warm), *inputs)  # type: ignore[no-untyped-call]
    status, residual, iterations, contact = map(
        torch.from_numpy, (s.status, s.residual, s.iterations, s.contact)
    )
    certificate: Certificate[Any] | None = s.certificate
    return QPSolution(
        x, value, Dual(*dual), status, residual, iterations, s.method, violation, contact, certificate
    )


def solve_qp(
    Q: Any,
    q: Any,
    G: Any = None,
    h: Any = None,
    A: Any = None,
    b: Any = None,
    lb: Any = None,
    ub: Any = None,
    *,
    soft: Any = None,
    warm: Any = None,
    **options: Any,
) -> QPSolution[Tensor]:
    """`karush.solve_qp` on tensors."""
    return _solve([Q, q, G, h, A, b, lb, ub, soft], warm, _native.Cache("once"), options)


class QPLayer(torch.nn.Module):
    """A QP with some inputs fixed or learned."""

    def __init__(self, **constants: Any) -> None:
        super().__init__()
        operation.check_names(constants)
        self._options = {name: constants.pop(name) for name in OPTIONS if name in constants}
        self._patterns = {}
        for name, given in constants.items():
            self._patterns[name], values = split_sparse(given)
            if isinstance(values, torch.nn.Parameter):
                self.register_parameter(name, values)
            else:
                self.register_buffer(name, _tensor(name, values))
        self._cache = _native.Cache("checked")

    def forward(self, *, warm: Any = None, **given: Any) -> QPSolution[Tensor]:
        operation.check_names(given, self._patterns)
        options = self._options | {name: given.pop(name) for name in OPTIONS if name in given}
        for name, pattern in self._patterns.items():
            given[name] = getattr(self, name) if pattern is None else Sparse(pattern, getattr(self, name))
        return _solve([given.get(name) for name in INPUTS], warm, self._cache, options)
