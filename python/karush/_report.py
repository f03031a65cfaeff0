"""How good a learned solver is."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from karush._files import atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Report:
    """The network's own output `y`, measured against the exact solver's `y*`."""

    family: str | None
    method: str
    instances: int
    unsolved: int
    """Instances that the exact solver did not solve. They are left out of every figure but the times."""
    gap: float
    """The mean of `(f - f*) / |f*|`. Positive is worse; a violation can make it negative."""
    mean_violation: float
    """The mean of `|c|` and `max(g, 0)`, over constraints and instances."""
    worst_violation: float
    distance: float
    """The mean of `|y - y*| / |y*|`."""
    predict_seconds: float
    """Per instance."""
    reference_seconds: float
    """The exact solver's, per instance."""
    gap_by_step: list[float] = field(repr=False)
    """At the start and after every step."""
    violation_by_step: list[float] = field(repr=False)

    @property
    def title(self) -> str:
        return f"{self.family or 'Family'}, learned by {self.method}"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def rows(self) -> dict[str, str]:
        """Each figure's name and its value as text."""
        left_out = f" ({self.unsolved} left out: no optimum was found)" if self.unsolved else ""
        return {
            "instances": f"{self.instances}{left_out}",
            "gap": f"{self.gap:.4g}",
            "mean violation": f"{self.mean_violation:.3g}",
            "worst violation": f"{self.worst_violation:.3g}",
            "distance": f"{self.distance:.3g}",
            "prediction": f"{1e3 * self.predict_seconds:.3g} ms per instance",
            "exact solver": f"{1e3 * self.reference_seconds:.3g} ms per instance",
        }

    def __str__(self) -> str:
        return "\n".join([self.title, *(f"  {name:<17}{value}" for name, value in self.rows().items())])

    def plot(self, path: str | PathLike[str] | None = None) -> Figure:
        """Gap and violation against iteration. With a path, saves the figure in the format of its suffix."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=(9, 3.6), layout="constrained")
        figure.suptitle(self.title, parse_math=False)
        curves = {"gap, (f - f*) / |f*|": self.gap_by_step, "mean violation": self.violation_by_step}
        for axes, (label, curve) in zip(figure.subplots(1, 2), curves.items(), strict=True):
            axes.axhline(0, color="0.6", linewidth=0.8)
            axes.plot(curve)
            axes.set(xlabel="iteration", ylabel=label)
            axes.grid(alpha=0.3)
        if path is not None:
            with atomic_write(Path(path)) as picture:
                figure.savefig(picture, format=Path(path).suffix[1:] or "png", dpi=130)
        return figure
