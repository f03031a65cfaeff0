"""What a cell holds, and the two ways of writing a number."""

import re
from functools import lru_cache
from typing import Literal, TypeAlias

Kind: TypeAlias = Literal["number", "date", "text", "missing"]
MISSING = {"", "-", ".", "na", "n/a", "#n/a", "nan", "null", "none"}

_DATE = re.compile(
    r"\d{1,4}[-/. ](\d\d?|[a-z]{3,9})[-/. ]\d{1,4}([ T].*)?|\d{4}-\d\d|[a-z]{3,9}\.?[- ](\d\d?,? )?\d{4}",
    re.IGNORECASE,
)


class Notation:
    """Numbers with this decimal mark. The other mark, a space or an apostrophe may group thousands."""

    def __init__(self, decimal: str, other: str) -> None:
        groups, currencies = f"{other} '\xa0\u202f\u2019", "$€£¥"
        whole = rf"\d+|[1-9]\d{{0,2}}([{groups}]\d{{3}})+"
        digits = rf"(({whole})([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?"
        pattern = rf"[+\u2212-]?([{currencies}] ?)?({digits}|inf(inity)?)(\s?[{currencies}])?"
        self.decimal = decimal
        self.fits = re.compile(pattern, re.IGNORECASE).fullmatch
        self._plain = str.maketrans(f"{decimal}\u2212", ".-", groups + currencies)

    def value(self, cell: str) -> float:
        return float(cell.translate(self._plain))


POINT, COMMA = Notation(".", ","), Notation(",", ".")


@lru_cache(1 << 14)
def kind_of(cell: str) -> Kind:
    if cell.lower() in MISSING:
        return "missing"
    if POINT.fits(cell) or COMMA.fits(cell):
        return "number"
    return "date" if _DATE.fullmatch(cell) else "text"
