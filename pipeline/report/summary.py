"""The report in a few lines, with which a run ends.

Its sentences are the page's own `Finding`s, each shown whole or not at all. Under a heading they
are taken from the first one on, because a later finding may refer to an earlier one.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from pipeline.report.blocks import Finding
from pipeline.report.stored import PAGE
from pipeline.runtime.terminal import count_of, wrapped

# About fifteen lines. The limit is in characters, so that every terminal shows the same findings.
_MOST_CHARACTERS = 1000
_MOST_WARNINGS = 2
_GENERATED_NOTICE = (
    "The sample corpus is generated. A small grammar wrote its sentences, so its scores say little "
    "about real language."
)
FindingsByHeading = dict[str, list[Finding]]


class Summary(NamedTuple):
    """What the page says first."""

    findings: Sequence[Finding]
    warnings: pd.DataFrame
    """The rows of warnings.csv."""
    is_generated: bool
    """Whether the study uses the generated sample corpus."""
    leading_headings: Collection[str] = ()
    """The first heading of each analysis. Its first finding is shown even if there is no room."""

    def text(self, whole: bool = False) -> str:
        """Writes it for a terminal, with the report's path last.

        Args:
            whole: Whether to give every finding and warning, and not only the first few.
        """
        by_heading: FindingsByHeading = {}
        for finding in self.findings:
            by_heading.setdefault(finding.heading, []).append(finding)
        shown = by_heading if whole else _first_findings(by_heading, self.leading_headings)

        lines = []
        for heading, findings in shown.items():
            total = len(by_heading[heading])
            part = f" ({len(findings)} of {total} findings)" if len(findings) < total else ""
            lines.append(wrapped(heading + part))
            lines += [wrapped(finding.text, "  - ") for finding in findings]
        if lines:
            lines.append("")
        if self.is_generated:
            lines.append(wrapped(_GENERATED_NOTICE))
        lines += [wrapped(message, "Warning: ") for message in self._warning_messages(whole)]
        lines.append(self._describe_rest(shown=sum(map(len, shown.values()))))
        lines.append(f"The report is {PAGE}")
        return "\n".join(lines)

    def _warning_messages(self, whole: bool) -> Iterator[str]:
        """Yields the distinct warnings, each after the tasks and models that it is about.

        The page leaves out advice that names a key of params.yaml, so warnings with such advice
        come first here.
        """
        groups = list(self.warnings.groupby("message", sort=False))
        groups.sort(key=lambda group: "`" not in group[0])
        for message, rows in groups if whole else groups[:_MOST_WARNINGS]:
            subjects = [_name_subjects(rows, column) for column in ("task", "model")]
            about = "; ".join(filter(None, subjects))
            yield f"{message} ({about})" if about else message

    def _describe_rest(self, shown: int) -> str:
        """Counts the findings that were left out, and all the page's warnings."""
        left_out = len(self.findings) - shown
        warnings = count_of(len(self.warnings), "warning") if len(self.warnings) else "no warnings"
        if left_out:
            return f"The page has {count_of(left_out, 'more finding')} and {warnings}."
        return f"The page has {warnings}."


def _name_subjects(warnings: pd.DataFrame, column: str) -> str:
    """Names the tasks or the models of some warnings, or counts them if they are many."""
    names = [name for name in warnings[column].dropna().unique() if name]
    return count_of(len(names), column) if len(names) > 3 else ", ".join(names)


def _first_findings(by_heading: FindingsByHeading, leading: Collection[str]) -> FindingsByHeading:
    """Takes a finding from each heading in turn, for as long as there is room.

    Headings that start folded on the page are passed over. The very first finding is taken however
    long it is, and so is the first under each `leading` heading, so that no analysis goes unseen.
    """
    candidates = {heading: found for heading, found in by_heading.items() if not found[0].folded}
    shown: FindingsByHeading = {}
    room = _MOST_CHARACTERS
    for rank in range(max(map(len, candidates.values()), default=0)):
        for heading, findings in candidates.items():
            if rank >= len(findings):
                continue
            # Once a finding does not fit, the room stays below zero. Skipping on to a shorter
            # finding would tell more of one model than of the one before.
            room -= len(findings[rank].text) + (len(heading) if rank == 0 else 0)
            if room >= 0 or not shown or (rank == 0 and heading in leading):
                shown.setdefault(heading, []).append(findings[rank])
    return shown
