"""Which task of one corpus is tested with the probes of which task of another.

The stage and `layerscope check` both go through this, so they refuse the same entries.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from typing import TypeVar

from pipeline.analyses.transfer.compute.matching import TaskShape
from pipeline.analyses.transfer.settings import TransferSettings
from pipeline.errors import InputError, suggest, warn
from pipeline.tasks.stored import STRUCTURAL

Probed = TypeVar("Probed", bound=TaskShape)
Tested = TypeVar("Tested", bound=TaskShape)


class TaskPairing:
    """Pairs the tasks of the entry `transfer.<corpus>`, and explains why any were not paired."""

    def __init__(self, corpus: str, settings: TransferSettings) -> None:
        self.corpus = corpus
        self.settings = settings
        self._tested_names: set[str] = set()
        # These two are by training corpus. A pair is the probed task's name and the tested one's.
        self._probed_names: dict[str, set[str]] = defaultdict(set)
        self._pairs: dict[str, set[tuple[str, str]]] = defaultdict(set)

    def pair(
        self, trained_on: str, probed: Sequence[Probed], tested: Sequence[Tested]
    ) -> list[tuple[Probed, Tested]]:
        """Pair the tasks of one unit, and keep those that `tasks` asks for.

        Args:
            trained_on: The corpus on which the probes were trained.
            probed: Its tasks that have probes. A name may recur, once for each view.
            tested: The tasks of the tested corpus.
        """
        probed = [task for task in probed if task.kind not in STRUCTURAL]
        tested_by_name = {task.name: task for task in tested if task.kind not in STRUCTURAL}
        probed_names = {task.name for task in probed}
        self._probed_names[trained_on] |= probed_names
        self._tested_names |= set(tested_by_name)

        counterparts = self._counterparts(probed_names, tested_by_name)
        pairs = []
        for task in probed:
            name = counterparts.get(task.name)
            if name is not None and {"all", task.name, name} & set(self.settings.tasks):
                pairs.append((task, tested_by_name[name]))
                self._pairs[trained_on].add((task.name, name))
        return pairs

    def _counterparts(self, probed: Collection[str], tested: Collection[str]) -> dict[str, str]:
        """Name each probed task's tested one: by `probe_for`, or else by having the same name.

        If each corpus has only one task, those two are paired whatever their names.
        """
        if len(probed) == 1 and len(tested) == 1:
            return dict(zip(probed, tested, strict=True))
        given = {}
        for tested_name, candidates in self.settings.probe_for.items():
            present = [name for name in candidates if name in probed]
            if present and tested_name in tested:
                given[present[0]] = tested_name
        namesakes = {name: name for name in tested if name not in given.values()}
        return namesakes | given

    def require_pair_from(self, trained_on: str) -> None:
        """Refuse a named training corpus that gave no pair. Under "all", only warn of it."""
        if self._pairs[trained_on]:
            return
        message = self._explain_no_pair(trained_on)
        if "all" not in self.settings.trained_on:
            raise InputError(message)
        warn(message)

    def _explain_no_pair(self, trained_on: str) -> str:
        probed = sorted(self._probed_names[trained_on])
        tested = sorted(self._tested_names)
        if not probed:
            return f"{trained_on} has no probe to test. See its labels, and `probe.tasks`."
        if not tested:
            return f"{self.corpus} has no task to test on. Give it `label_columns`."
        key = f"transfer.{self.corpus}"
        closest = get_close_matches(tested[0], probed, n=1, cutoff=0)[0]
        example = json.dumps({tested[0]: closest}, ensure_ascii=False)
        among = "" if "all" in self.settings.tasks else f", among those that `{key}.tasks` names"
        return (
            f"no task of {self.corpus} ({_quoted(tested)}) is matched with a probed task of "
            f"{trained_on} ({_quoted(probed)}){among}. Under `{key}`, say which probe each task of "
            f"{self.corpus} takes, as in `probe_for: {example}`."
        )

    def require_all_named(self) -> None:
        """Refuse an entry that gave no pair, or that names a task which is in none."""
        pairs = set().union(*self._pairs.values())
        if not pairs:
            raise InputError(
                f"No other corpus has a probe for a task of {self.corpus}. If the tasks differ in "
                f"name, pair them under `transfer.{self.corpus}.probe_for`."
            )
        probed_names = sorted(set().union(*self._probed_names.values()))
        for tested, candidates in self.settings.probe_for.items():
            if tested not in self._tested_names:
                advice = suggest(tested, sorted(self._tested_names))
                raise InputError(
                    f"probe_for: each key is a task of {self.corpus}, which has no '{tested}'. "
                    f"{advice}"
                )
            for name in candidates:
                if name not in probed_names:
                    advice = suggest(name, probed_names)
                    raise InputError(f"probe_for: no training corpus probes '{name}'. {advice}")
        paired_names = sorted({name for pair in pairs for name in pair})
        for name in sorted(self.settings.tasks):
            if name != "all" and name not in paired_names:
                raise InputError(
                    f"tasks: no probe for '{name}' can be tested. If the other corpus has another "
                    f"name for it, see `probe_for`. {suggest(name, paired_names)}"
                )


def _quoted(names: Sequence[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)
