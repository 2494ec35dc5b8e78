"""The params under `report.paper.<name>`."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, NonNegativeInt, field_validator, model_validator

from pipeline.schema import Names, Settings, as_list

_NAMED_WIDTHS = {"acl_column": "7.7cm", "acl_page": "16cm"}
_POINTS_PER_UNIT = {"cm": 72 / 2.54, "mm": 72 / 25.4, "in": 72, "pt": 72 / 72.27}
_LENGTH = re.compile(rf"(\d+(?:\.\d+)?) ?({'|'.join(_POINTS_PER_UNIT)})")
_NARROWEST_CM = 4
_WIDEST_CM = 60


class PaperSettings(Settings):
    """One figure or table for a paper. docs/params.md describes each key."""

    figure: str | None = None
    table: str | None = None
    """Only the analyses know which figures and tables there are, so these are checked elsewhere."""
    models: Names = ()
    tasks: Names = ()
    layers: Annotated[tuple[NonNegativeInt, ...], BeforeValidator(as_list)] = ()
    corpora: Names = ()
    poolings: Names = ()
    sites: Names = ()
    probes: Names = ()
    runs: Names = ()
    metric: str | None = None
    labels: dict[str, str] = {}
    caption: str | None = None
    width: str = "acl_column"

    @field_validator("labels", mode="before")
    @classmethod
    def _check_labels(cls, labels: Any) -> Any:
        """Takes a label that is a number as text. A name must be quoted, or DVC cannot sort it."""
        if not isinstance(labels, dict):
            return labels
        texts = {}
        for name, label in labels.items():
            if not isinstance(name, str):
                raise ValueError(f'put the name {name} in quotes, as in "{name}"')
            texts[name] = str(label) if type(label) in (int, float) else label
        return texts

    @field_validator("width", mode="before")
    @classmethod
    def _check_width(cls, width: Any) -> Any:
        """Requires a named width, or a length that a page could have."""
        if not _LENGTH.fullmatch(_NAMED_WIDTHS.get(str(width), str(width))):
            names = ", ".join(_NAMED_WIDTHS)
            raise ValueError(f"write {names}, or a length in {', '.join(_POINTS_PER_UNIT)}")
        if not _NARROWEST_CM <= _points(width) / _POINTS_PER_UNIT["cm"] <= _WIDEST_CM:
            raise ValueError(f"it must be from {_NARROWEST_CM} to {_WIDEST_CM} cm")
        return width

    @model_validator(mode="after")
    def _require_figure_or_table(self) -> Self:
        if (self.figure is None) == (self.table is None):
            raise ValueError("give either `figure` or `table`, such as `figure: scores`.")
        return self

    @property
    def width_in_points(self) -> float:
        """The width in points, of which there are 72 to the inch."""
        return _points(self.width)


def _points(width: str) -> float:
    """Converts a named width, or a length with its unit, to points."""
    length = _LENGTH.fullmatch(_NAMED_WIDTHS.get(width, width))
    assert length
    return float(length[1]) * _POINTS_PER_UNIT[length[2]]
