"""Copies optional params to files, since dvc.yaml cannot name a key that params.yaml may lack.

A stage that depends on such a file does not rerun for the rest of the key's section.
"""

from pipeline.stages.params import OPTIONS, write_option
from pipeline.stages.runner import Stage, run


def main(stage: Stage) -> None:
    for key in OPTIONS:
        write_option(key, stage.param(key))


if __name__ == "__main__":
    run("options", main)
