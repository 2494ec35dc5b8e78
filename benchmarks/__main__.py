"""Runs the rows named on the command line, or all of them, and prints a Markdown table."""

import importlib
import sys

ROWS = (
    "embedding chat probes similarity wide surprisal pairs study own_file reruns tasks treebank"
).split()

print("| Work | Against | Ours (s) | Theirs (s) | Ratio | Target |\n|---|---|---|---|---|---|")
for name in sys.argv[1:] or ROWS:
    for work, against, ours, theirs, target in importlib.import_module(f"benchmarks.{name}").rows():
        goal = f"{target:g}×" if target else ""
        print(
            f"| {work} | {against} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.2f}× | {goal} |",
            flush=True,
        )
