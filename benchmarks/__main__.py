"""Runs the groups named on the command line, or all of them, and prints a Markdown table.

A group is a module of this package with a function `rows`. `gpu_path` prints a table of its own.
"""

import importlib
import sys

GROUPS = (
    "embedding chat monitors generation patching probes similarity wide surprisal pairs study "
    "own_file reruns"
).split()
GPU_PATH = "gpu_path"


def main(groups: list[str]) -> None:
    """Prints each row as soon as it has been measured."""
    if GPU_PATH in groups:
        importlib.import_module(f"benchmarks.{GPU_PATH}").main()
        print()
    groups = [group for group in groups if group != GPU_PATH]
    if groups:
        _print_races(groups)


def _print_races(groups: list[str]) -> None:
    print("| Work | Against | Ours (s) | Theirs (s) | Ratio | Target |\n|---|---|---|---|---|---|")
    for group in groups:
        for row in importlib.import_module(f"benchmarks.{group}").rows():
            times = f"{row.ours:.1f} | {row.theirs:.1f} | {row.theirs / row.ours:.2f}×"
            target = f"{row.target:g}×" if row.target else ""
            print(f"| {row.work} | {row.against} | {times} | {target} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or [GPU_PATH, *GROUPS])
