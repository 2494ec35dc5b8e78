"""What a report is made from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import pandas as pd


class Stored(Protocol):
    about: dict[str, Any]

    def table(self, name: str) -> pd.DataFrame: ...


@dataclass
class StudyResults:
    probes: Mapping[tuple[str, str, str], Stored] = field(default_factory=dict)
    """By model, corpus and unit."""
    similarity: Mapping[str, Stored] = field(default_factory=dict)
    finetune: Mapping[str, Stored] = field(default_factory=dict)
    surprisal: Mapping[str, Stored] = field(default_factory=dict)
    series: dict[str, tuple[str, int]] = field(default_factory=dict)
    """The series and training step of each model that has them."""

    def cards(self) -> dict[str, dict[str, Any]]:
        cards = {key[0]: stored.about["dump"]["model"] for key, stored in self.probes.items()}
        cards |= {name: stored.about["model"] for name, stored in self.finetune.items()}
        return cards | {
            s.about["settings"]["model"]: s.about["model"] for s in self.surprisal.values()
        }

    def sources(self) -> list[dict[str, Any]]:
        """How each corpus was read, and whose it is."""
        everything = (*self.probes.values(), *self.finetune.values(), *self.surprisal.values())
        found = [stored.about["corpus"] for stored in everything if stored.about["corpus"]]
        return list({source["title"]: source for source in found}.values())
