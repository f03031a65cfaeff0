import gzip

import numpy as np
import pytest

import sudoku_data

torch = pytest.importorskip("torch")
sudoku, sudoku_models = pytest.importorskip("sudoku"), pytest.importorskip("sudoku_models")


def completions(grid):
    """How many ways there are to finish a puzzle, by backtracking."""
    blanks = np.flatnonzero(grid == 0)
    if not blanks.size:
        return 1
    choices, cell = min(
        ((set(range(1, 10)) - set(grid[sudoku_data.PEERS[c]]), c) for c in blanks),
        key=lambda pair: len(pair[0]),
    )
    return sum(completions(np.where(np.arange(81) == cell, digit, grid)) for digit in choices)


def test_generated_puzzles_have_one_valid_solution():
    puzzles, solutions = sudoku_data.generate_boards(10, np.random.default_rng(0))
    assert all((np.sort(solutions[:, unit]) == np.arange(1, 10)).all() for unit in sudoku_data.UNITS)
    assert ((puzzles == 0) | (puzzles == solutions)).all() and (puzzles > 0).sum(1).mean() < 38
    assert [completions(puzzle) for puzzle in puzzles] == 10 * [1]


def test_board_files(tmp_path):
    boards, path = sudoku_data.generate_boards(2, np.random.default_rng(0)), tmp_path / "boards.csv"
    lines = [
        "".join(map(str, p)).replace("0", ".") + ";" + "".join(map(str, s))
        for p, s in zip(*boards, strict=True)
    ]
    path.write_text("\r\n".join(["quizzes;solutions", lines[0], ";", lines[1]]), "utf-8-sig")
    np.testing.assert_array_equal(sudoku_data.read_boards(path), boards)
    for text, message in [
        (lines[0][:-1], "line 1: expected"),
        (lines[0][:82] + lines[1][82:], "contradicts"),
    ]:
        path.write_text(text)
        with pytest.raises(ValueError, match=message):
            sudoku_data.read_boards(path)


def test_mnist_files(tmp_path):
    images, labels = (
        np.random.default_rng(0).integers(256, size=(10, 28, 28), dtype=np.uint8),
        np.arange(10, dtype=np.uint8),
    )
    for split, pack, suffix in [("train", gzip.compress, ".gz"), ("t10k", bytes, "")]:
        for name, array in [("images-idx3", images), ("labels-idx1", labels)]:
            header = np.array([2048 + array.ndim, *array.shape], ">u4")
            (tmp_path / f"{split}-{name}-ubyte{suffix}").write_bytes(pack(header.tobytes() + array.tobytes()))
    for digits in sudoku_data.read_digits(tmp_path):
        assert (digits.images == images).all() and (digits.labels == labels).all()
    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(b"\0\0\x08\x01\0\0\0\x0a")
    with pytest.raises(ValueError, match="truncated"):
        sudoku_data.read_digits(tmp_path)


@pytest.mark.parametrize("progress", [0.2, 0.9])
def test_the_unlabelled_loss_ignores_the_labels_of_clues(progress):
    rng = np.random.default_rng(0)
    digits = sudoku_data.Digits(rng.integers(256, size=(10, 28, 28)), np.arange(10))
    batch = sudoku.Split(sudoku_data.generate_boards(2, rng), digits, rng)[:]
    losses = []
    for changed in (torch.zeros_like(batch.given), batch.given, ~batch.given):
        torch.manual_seed(0)
        player = sudoku_models.UnlabelledReader(sudoku.SATNet(729, 20), torch.arange(729))
        losses.append(player.loss(batch._replace(labels=(batch.labels + changed) % 9), progress).item())
    assert losses[0] == losses[1] != losses[2]


def test_a_board_counts_only_if_every_cell_is_right():
    rng = np.random.default_rng(0)
    boards = sudoku.Split(sudoku_data.generate_boards(4, rng), None, rng)
    answers = boards[:].labels
    answers[1, 80] = (answers[1, 80] + 1) % 9
    assert sudoku.accuracy(lambda *_: torch.nn.functional.one_hot(answers, 9), boards) == 0.75
