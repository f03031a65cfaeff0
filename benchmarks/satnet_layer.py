"""Forward and backward through the SATNet layer at the paper's shape, beside the original layer.

Both run the same number of sweeps at rank 32, each in a process of its own. The original is timed if it
is installed, which `make bench` does.
"""

import argparse
import importlib.util
import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor

import torch

from karush.torch import SATNet
from timing import median_seconds

CELLS, CLUES, CLAUSES, AUX, SWEEPS = 81, 36, 600, 300, 40


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(name: str, batch: int) -> tuple[float, float]:
    """The seconds of one training step, and the memory that it adds to the process."""
    torch.manual_seed(0)
    # With eps = 0 neither layer stops early.
    if name == "original":
        import satnet

        layer = satnet.SATNet(9 * CELLS, CLAUSES, AUX, SWEEPS, eps=0)
    else:
        layer = SATNet(9 * CELLS, CLAUSES, AUX, SWEEPS, eps=0, rank=32)
    labels = torch.nn.functional.one_hot(torch.randint(9, (batch, CELLS)), 9).flatten(1).float()
    is_input = (torch.rand(batch, CELLS).argsort(1) < CLUES).repeat_interleave(9, 1).int()

    def step() -> None:
        torch.nn.functional.binary_cross_entropy(layer(labels * is_input, is_input), labels).backward()

    before = peak_megabytes()
    return median_seconds(step, budget=2), peak_megabytes() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--batch", type=int, default=40, help="boards in a step (default: 40, as in the paper)"
    )
    batch, seconds = parser.parse_args().batch, {}
    for name in ["karush", "original"] if importlib.util.find_spec("satnet") else ["karush"]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            seconds[name], megabytes = process.submit(measure, name, batch).result()
        print(f"{name:9} {1e3 * seconds[name] / batch:7.1f} ms a board {megabytes:6.0f} MB")
    if "original" in seconds:
        print(f"{seconds['original'] / seconds['karush']:.1f}x as fast")


if __name__ == "__main__":
    main()
