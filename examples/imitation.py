"""Imitation learning through model predictive control, in JAX.

An expert steers a linear system by MPC, with costs that the learner does not know. The learner is an MPC
too, with a rough model, and fits its dynamics and costs to the expert's first moves (Amos et al., 2018).
A network fitted to the same moves is the control. Both are then judged from states farther out than any seen.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from matplotlib.figure import Figure

import karush.jax
from common import options, positive, print_table, save

STATES, INPUTS, HORIZON, LIMIT = 4, 2, 8, 1.0

Policy = Callable[[Any, Array], Array]
"""From weights and a batch of states to their moves."""


class Model(NamedTuple):
    """The next state is `A x + B u`, and a step costs `x' diag(exp(log_cost)) x + u'u`."""

    A: Array
    B: Array
    log_cost: Array


def mpc(model: Model, states: Array) -> Array:
    """The first moves of the best plans, whose variables are (u_0, x_1, u_1, x_2, ...)."""
    # x_(t+1) - A x_t - B u_t = 0, with A x_0 on the right of the first rows
    now = jnp.hstack([-model.B, jnp.eye(STATES)])
    before = jnp.hstack([jnp.zeros((STATES, INPUTS)), -model.A])
    A = jnp.kron(jnp.eye(HORIZON), now) + jnp.kron(jnp.eye(HORIZON, k=-1), before)
    b = jnp.pad(states @ model.A.T, ((0, 0), (0, (HORIZON - 1) * STATES)))
    costs = jnp.tile(jnp.concatenate([jnp.ones(INPUTS), jnp.exp(model.log_cost)]), HORIZON)
    limit = jnp.tile(jnp.array([LIMIT] * INPUTS + [jnp.inf] * STATES), HORIZON)
    plans = karush.jax.solve_qp(jnp.diag(costs), jnp.zeros_like(costs), A=A, b=b, lb=-limit, ub=limit)
    return plans.x[:, :INPUTS]


def network(weights: list[Array], states: Array) -> Array:
    for matrix in weights:
        states = jnp.tanh(states @ matrix)
    return LIMIT * states


def random_model(key: Array) -> Model:
    """A system that turns without losing energy."""
    keys = jax.random.split(key, 3)
    drift, B = jax.random.normal(keys[0], (STATES, STATES)), jax.random.normal(keys[1], (STATES, INPUTS))
    return Model(
        jax.scipy.linalg.expm(0.2 * (drift - drift.T)), 0.3 * B, jax.random.normal(keys[2], (STATES,))
    )


def rough_model(key: Array, truth: Model) -> Model:
    """What an engineer might begin with: dynamics that are off by 0.1 in each entry, and equal costs."""
    error_A, error_B = jnp.split(0.1 * jax.random.normal(key, (STATES, STATES + INPUTS)), [STATES], 1)
    return Model(truth.A + error_A, truth.B + error_B, jnp.zeros(STATES))


def fit(policy: Policy, weights: Any, states: Array, moves: Array, steps: int) -> tuple[Any, Array]:
    """RMSprop on the squared error of the moves, as one compiled loop. Also returns the losses."""

    def loss(weights: Any) -> Array:
        return jnp.mean((policy(weights, states) - moves) ** 2)

    def update(carry: tuple[Any, Any], rate: Array) -> tuple[tuple[Any, Any], Array]:
        weights, squares = carry
        value, gradient = jax.value_and_grad(loss)(weights)
        squares = jax.tree.map(lambda s, g: 0.9 * s + 0.1 * g**2, squares, gradient)
        weights = jax.tree.map(
            lambda w, g, s: w - rate * g / (jnp.sqrt(s) + 1e-8), weights, gradient, squares
        )
        return (weights, squares), value

    start = weights, jax.tree.map(jnp.zeros_like, weights)
    (weights, _), losses = jax.lax.scan(update, start, jnp.linspace(0.02, 0, steps))
    return weights, losses


def running_cost(policy: Policy, weights: Any, truth: Model, states: Array) -> Array:
    """The true cost of 40 steps in closed loop, as a mean over the starting states."""

    def step(states: Array, _: None) -> tuple[Array, Array]:
        moves = policy(weights, states)
        states = states @ truth.A.T + moves @ truth.B.T
        return states, states**2 @ jnp.exp(truth.log_cost) + (moves**2).sum(-1)

    return jax.lax.scan(step, states, length=40)[1].sum(0).mean()


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--steps", type=positive, default=1000, help="of training (default: 1000)")
    args = parser.parse_args()
    keys = iter(jax.random.split(jax.random.key(args.seed), 7))
    truth, seen = random_model(next(keys)), jax.random.normal(next(keys), (64, STATES))
    unseen, sizes = 3 * jax.random.normal(next(keys), (500, STATES)), [(STATES, 32), (32, 32), (32, INPUTS)]
    learners: dict[str, tuple[Policy, Any]] = {
        "network": (network, [jax.random.normal(next(keys), size) / size[0] ** 0.5 for size in sizes]),
        "learned MPC": (mpc, rough_model(next(keys), truth)),
    }
    figure, table, best = Figure(layout="constrained"), {}, running_cost(mpc, truth, truth, unseen)
    axes = figure.subplots()
    for name, (policy, weights) in learners.items():
        weights, losses = fit(policy, weights, seen, mpc(truth, seen), args.steps)
        error = jnp.mean((policy(weights, unseen) - mpc(truth, unseen)) ** 2)
        excess = running_cost(policy, weights, truth, unseen) / best - 1
        table[name] = {"seen": f"{losses[-1]:.1e}", "unseen": f"{error:.1e}", "extra cost": f"{excess:.2%}"}
        axes.semilogy(losses, label=name)
    print_table(table)
    axes.set(xlabel="step", ylabel="squared error of the moves")
    axes.legend()
    save(figure, args.out / "imitation.png")


if __name__ == "__main__":
    main()
