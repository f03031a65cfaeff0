"""CSV tables, through the price reader of the portfolio example."""

import csv
import gzip
import re

import numpy as np
import pytest

import karush
import prices
from karush._read.csv import open_table

HEADER, *ROWS = ["Date,A,B", "2024-01-02,1234.5,0.25", "2024-01-03,1200,0.5", "2024-01-15,1250.75,0.125"]
BODY = "\n".join(ROWS) + "\n"
CLEAN = f"{HEADER}\n{BODY}"
VALUES = [[1234.5, 0.25], [1200, 0.5], [1250.75, 0.125]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def dated(form):
    return re.sub(r"2024-01-(\d\d)", form, CLEAN)


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "prices.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return prices.read(tmp_path / "prices.csv")

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        gzip.compress(CLEAN.encode(), mtime=0),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Cours en \xa3\n".encode("latin-1") + CLEAN.encode(),
        *[CLEAN.replace("\n", end) for end in ("\r", "\n \n", ",\n", "\n,,\n")],
        *[CLEAN.replace(",", separator) for separator in (";", "\t", "|", " , ")],
        re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
        EUROPEAN,
        "sep=;\n" + EUROPEAN,
        *[EUROPEAN.replace(";12", f";1{mark}2") for mark in ". \xa0'"],
        CLEAN.replace("1234.5", '"$1,234.50"').replace("0.25", "2.5E-1"),
        f"Closing prices, adjusted\nExported,2024-02-01\nRows,3\n\n{CLEAN}\nSource: an exchange\n",
        f"Prices,,\n,Stocks,Stocks\n{HEADER}\n,USD,USD\n{BODY}",
        f"Price,Close,Close\nTicker,A,B\nDate,,\n{BODY}",
        CLEAN.removeprefix("Date"),
        "\n".join([HEADER, *reversed(ROWS)]),
        "\n".join(f"{index},{row}" for index, row in zip(["", 0, 1, 2], [HEADER, *ROWS], strict=True)),
        CLEAN.replace("\n", ",note\n"),
        CLEAN + "2024-01-01,,0.3\n2024-01-04,#N/A,null\n",
        *map(dated, [r"\1/01/2024", r"1/\1/24", r"\1.01.2024 00:00", r"\1-Jan-24", r'"January \1, 2024"']),
        *map(dated, [r"2024/01/\1", r"2024-01-\1 00:00:00-05:00"]),
    ],
)
def test_other_spellings_read_as_the_clean_file(read, text):
    history = read(text)
    assert (history.names, history.values.tolist()) == (["A", "B"], VALUES)
    assert [str(time)[:10] for time in history.times] == [row[:10] for row in ROWS]


def test_what_is_assumed_or_left_out_is_noted(read):
    assert read(CLEAN).notes == []
    assert read(CLEAN + "2024-01-16,1,\n").notes == ["rows left out for a missing price: 1, most for 'B'"]
    counted = read("Datum,A,B\n20240103,1.5,2.5\n20240102,3.5,4.5")
    assert (counted.values[0].tolist(), counted.notes[0]) == ([3.5, 4.5], "the rows are ordered by 'Datum'")
    assert "first row is taken as the oldest" in read("A,B\n1.5,2.5\n3.5,4.5").notes[0]


def test_names_may_be_numbers(read):
    assert read("Date,7203,6758\n" + BODY).names == ["7203", "6758"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        (HEADER, "no column holds numbers"),
        (BODY, "no row above line 1"),
        (CLEAN.replace("B", "A"), "a name of its own"),
        (f"{HEADER}\nday,USD,EUR\n{BODY}", "both line 1 and line 2"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN[:-9], "line 4 has 2 cells under 3 names"),
        (CLEAN.replace("0.5", "0,5"), "line 3 has 4 cells under 3 names"),
        (CLEAN.replace("0.5", '"0.5'), "quotation mark"),
        (CLEAN.replace("1234.5", "#DIV/0!"), "'#DIV/0!' (line 2, column 'A') is not a number"),
        (CLEAN.replace("0.5", "-0.5"), "(line 3, column 'B') is not a positive price"),
        (EUROPEAN.replace("0,5", "0.5"), "has a decimal comma, but '0.5'"),
        ("A;B\n1.234;2.345\n1.235;2.344", "may be 1.234 or 1234"),
        ('A,B\n"1,234","2,345"\n"1,235","2,344"', "may be 1234 or 1.234"),
        (dated(r"\1/01/2024").replace("15/", "04/"), "may be 02 January or 01 February"),
        (CLEAN + "Total,1,2", "line 5, 'Total', seems to sum up"),
        (CLEAN + "2024-02-30,1,2", "'2024-02-30' (line 5, column 'Date') is not a date"),
        (dated(r"day \1"), "is not a date"),
        (CLEAN + ROWS[0], "repeats a date"),
        ("Date,Ticker,Close\n2024-01-02,A,1.5\n2024-01-02,B,2.5", "needs two columns of prices"),
        ("Open,High,Low\n1.5,2,1\n1.6,2,1", "of one asset"),
        (CLEAN.replace("0.25", "").replace("0.5", ""), "it has 1 (rows left out"),
    ],
)
def test_a_wrong_or_ambiguous_file_is_refused_with_the_cause(read, text, cause):
    with pytest.raises(ValueError, match=rf"prices\.csv is not a usable CSV file: .*{re.escape(cause)}"):
        read(text)


def test_a_table_keeps_signs_infinities_and_gaps(tmp_path):
    (tmp_path / "data.csv").write_text("case;x;y\nfirst;\u22121,5;inf\nsecond;NA;2e3\n", encoding="utf-8")
    with open_table(tmp_path / "data.csv") as table:
        assert table.kinds == ["text", "number", "number"]
        np.testing.assert_equal(table.numbers([1, 2]), [[-1.5, np.inf], [np.nan, 2000]])


def test_a_changed_character_is_read_or_refused(read):
    rng = np.random.default_rng(0)
    for _ in range(500):
        text = list(rng.choice([CLEAN, EUROPEAN]))
        for at in rng.integers(len(text), size=3):
            text[at] = rng.choice(["", *',;."\n 0-ex'])
        try:
            assert (read("".join(text)).values > 0).all()
        except ValueError as error:
            assert "is not a usable CSV file" in str(error)


def test_public_prices_give_the_reference_least_variance(public_data):
    history = prices.read(public_data / "prices" / "sp500_20.csv")
    assert (history.values.shape, history.notes) == ((6301, 20), [])
    with (public_data / "prices" / "reference.csv").open() as table:
        references = list(csv.DictReader(table))
    assert len(references) == 3
    for row in references:
        first, last = np.datetime64(row["first_day"]), np.datetime64(row["last_day"])
        values = history.values[(first <= history.times) & (history.times <= last)]
        covariance = np.cov((values[1:] / values[:-1] - 1).T)
        weights = karush.solve_qp(covariance, np.zeros(20), A=np.ones((1, 20)), b=[1], lb=0).x
        assert weights == pytest.approx([float(row[f"w_{name}"]) for name in history.names], abs=1e-6)
