"""What a user without Karush would write to read a problem file and solve it. It checks nothing.

    python benchmarks/file_peers.py SOLVER FILE

Each function imports what it uses, as starting up is part of the time.
"""

import sys
from typing import Any


def read_with_highs(path: str) -> Any:
    import highspy

    highs = highspy.Highs()
    highs.silent()
    highs.readModel(path)
    return highs


def highs(path: str) -> Any:
    solver = read_with_highs(path)
    solver.run()
    return solver.getObjectiveValue()


def highs_interior(path: str) -> Any:
    solver = read_with_highs(path)
    solver.setOptionValue("solver", "ipm")
    solver.setOptionValue("run_crossover", "off")
    solver.run()
    return solver.getObjectiveValue()


def highs_piqp(path: str) -> Any:
    """HiGHS reads the file, and PIQP solves it."""
    import numpy as np
    import scipy.sparse as sp

    model = read_with_highs(path).getModel()
    lp, n = model.lp_, model.lp_.num_col_
    A = sp.csc_matrix((lp.a_matrix_.value_, lp.a_matrix_.index_, lp.a_matrix_.start_), (lp.num_row_, n))
    half = model.hessian_
    P = sp.csc_matrix((half.value_, half.index_, half.start_) if half.dim_ else (n, n), (n, n)).T
    q, *limits = map(np.array, (lp.col_cost_, lp.row_lower_, lp.row_upper_, lp.col_lower_, lp.col_upper_))
    return _by_piqp(*_split(P.tocsc(), q, A, *limits))


def read_mat(path: str) -> tuple[Any, ...]:
    import numpy as np
    import scipy.io

    file = scipy.io.loadmat(path)
    q, lower, upper = (file[name].ravel().astype(float) for name in "qlu")
    lower[lower < -9e19], upper[upper > 9e19], m = -np.inf, np.inf, len(lower) - len(q)
    return _split(file["P"], q, file["A"][:m], lower[:m], upper[:m], lower[m:], upper[m:])


def scipy_piqp(path: str) -> Any:
    return _by_piqp(*read_mat(path))


def _split(P: Any, q: Any, A: Any, lower: Any, upper: Any, lb: Any, ub: Any) -> tuple[Any, ...]:
    """PIQP's arguments."""
    rows, equal = A.tocsr(), lower == upper
    return P, q, rows[equal].tocsc(), upper[equal], rows[~equal].tocsc(), lower[~equal], upper[~equal], lb, ub


def _by_piqp(*arguments: Any) -> Any:
    import piqp

    solver = piqp.SparseSolver()
    solver.setup(*arguments)
    solver.solve()
    return solver.result.info.primal_obj


def read_npz(path: str) -> dict[str, Any]:
    import numpy as np

    return dict(np.load(path))


def numpy_daqp(path: str) -> Any:
    """The mean over a batch of linear costs."""
    import daqp

    file = read_npz(path)
    return sum(daqp.solve(file["Q"], q, file["G"], file["h"])[1] for q in file["q"]) / len(file["q"])


def read_cbf(path: str) -> tuple[Any, ...]:
    """Free variables under second-order cones, as Clarabel's `q`, `A`, `b` and cone sizes."""
    import numpy as np
    import scipy.sparse as sp

    with open(path) as file:
        sections = {lines[0]: lines[1:] for text in file.read().split("\n\n") if (lines := text.splitlines())}
    n, m = (int(sections[name][0].split()[0]) for name in ("VAR", "CON"))
    cost, entries, constant = (np.loadtxt(sections[f"{name}COORD"][1:]).T for name in ("OBJA", "A", "B"))
    A = sp.csc_matrix((-entries[2], entries[:2].astype(int)), (m, n))
    q, b = (np.bincount(part[0].astype(int), part[1], size) for part, size in [(cost, n), (constant, m)])
    return q, A, b, [int(line.split()[1]) for line in sections["CON"][1:]]


def read_sdpa(path: str) -> tuple[Any, ...]:
    """Likewise, for blocks that are not diagonal."""
    import numpy as np
    import scipy.sparse as sp

    with open(path) as file:
        _, _, orders, q = (np.array(file.readline().split(), float) for _ in range(4))
        entries = np.loadtxt(file).T
    (matrix, block, i, j), starts = entries[:4].astype(int), np.r_[0, np.cumsum(orders * (orders + 1) // 2)]
    rows = (starts[block - 1] + j * (j - 1) // 2 + i - 1).astype(int)
    whole = sp.csc_matrix((-entries[4] * np.where(i == j, 1, 2**0.5), (rows, matrix)))
    return q, whole[:, 1:], whole[:, 0].toarray().ravel(), orders.astype(int).tolist()


def numpy_clarabel(path: str) -> Any:
    import clarabel
    import scipy.sparse as sp

    is_cbf, settings = path.endswith(".cbf"), clarabel.DefaultSettings()
    q, A, b, sizes = (read_cbf if is_cbf else read_sdpa)(path)
    cones = list(map(clarabel.SecondOrderConeT if is_cbf else clarabel.PSDTriangleConeT, sizes))
    settings.verbose = False
    return clarabel.DefaultSolver(sp.csc_matrix((len(q), len(q))), q, A, b, cones, settings).solve().obj_val


if __name__ == "__main__":
    print(globals()[sys.argv[1]](sys.argv[2]))
