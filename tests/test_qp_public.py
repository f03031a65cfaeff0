"""The small problems of the Maros-Meszaros set reach their published optima with default settings."""

import csv

import pytest

import karush


def test_small_maros_meszaros_problems(public_data):
    folder = public_data / "maros_meszaros"
    with (folder / "reference.csv").open() as table:
        optima = {
            row["name"]: float(row["objective"]) for row in csv.DictReader(table) if int(row["n"]) < 3000
        }
    assert len(optima) > 70
    values = {
        name: float(karush.read(folder / f"{name}.mat").solve(on_failure="nan").value) for name in optima
    }
    assert values == pytest.approx(optima, rel=1e-6, abs=1e-6)
