"""Params under `report.paper.<name>`."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, NonNegativeInt, field_validator, model_validator

from pipeline.schema import Names, Settings, as_list

_WIDTHS = {"acl_column": "7.7cm", "acl_page": "16cm"}
_POINTS = {"cm": 72 / 2.54, "mm": 72 / 25.4, "in": 72, "pt": 72 / 72.27}
_LENGTH = re.compile(rf"(\d+(?:\.\d+)?) ?({'|'.join(_POINTS)})")
_NARROWEST, _WIDEST = 4, 60


class PaperSettings(Settings):
    figure: str | None = None
    table: str | None = None
    """The analyses say which figures and tables there are, so `locate` checks these two names."""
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
    def _as_text(cls, labels: Any) -> Any:
        """DVC cannot sort keys of which some are numbers."""
        if not isinstance(labels, dict):
            return labels
        for name in labels:
            if not isinstance(name, str):
                raise ValueError(f'put the name {name} in quotes, as in "{name}"')
        return {
            name: str(own) if type(own) in (int, float) else own for name, own in labels.items()
        }

    @field_validator("width", mode="before")
    @classmethod
    def _is_a_length(cls, width: Any) -> Any:
        if not _LENGTH.fullmatch(_WIDTHS.get(str(width), str(width))):
            raise ValueError(f"write {', '.join(_WIDTHS)}, or a length in {', '.join(_POINTS)}")
        if not _NARROWEST <= _points(width) / _POINTS["cm"] <= _WIDEST:
            raise ValueError(f"it must be from {_NARROWEST} to {_WIDEST} cm")
        return width

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if (self.figure is None) == (self.table is None):
            raise ValueError("give either `figure` or `table`, such as `figure: scores`.")
        return self

    @property
    def points(self) -> float:
        """The width, at 72 to the inch."""
        return _points(self.width)


def _points(width: str) -> float:
    length = _LENGTH.fullmatch(_WIDTHS.get(width, width))
    assert length
    return float(length[1]) * _POINTS[length[2]]
