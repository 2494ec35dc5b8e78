"""Driving a real study through the real commands."""

import base64
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pandas as pd
from filelock import FileLock
from ruamel.yaml import YAML

ROOT = Path(__file__).parents[1]
SMALL = {
    "tasks.max_examples": 120,
    "probe.folds": 0,
    "probe.seeds": 2,
    "probe.training": {"width": 8, "max_epochs": 3},
    "report.figures": [],
    "report.draws": 100,
    "words.max_words": 1200,
}
# Choosing the penalty takes most of a small study's probing.
ONE_PENALTY = {"probe.l2": [0.1]}
# For a test that reads no baseline and no control.
PROBES_ALONE = ONE_PENALTY | {"probe.baselines": [], "probe.controls": False}
# With a local model, this stage runs every time to check its files.
ALWAYS_RUN = {"locate"}
# These lie where earlier releases kept their outputs, some under the outputs' very names.
USERS_FILES = {
    name: f"The only copy of {name}\r\n"
    for name in (
        "data/corpora/main/mine.txt",
        "data/embeddings/main/bert/umap.npy",
        "data/embeddings/main/umap/coords.npy",
        "data/labels/main/second_opinion.csv",
        "data/models/bert/notes.txt",
        "data/pins/notes.txt",
        "data/private/consent.txt",
        "data/results/notes.txt",
        "data/results/probes/main/bert/look.ipynb",
        "data/results/probes/main/by_hand/scores.csv",
        "data/shared/draft.csv",
        "data/texts/main/mine.txt",
        "data/tokens/main/bert/mine.txt",
        "reports/figures/brain_regions.pdf",
        "reports/figures/main_sentence_scores_edited.svg",
        "reports/paper/main.tex",
        "reports/tables/first_draft/probes.csv",
        "reports/tables/mine.csv",
    )
}
# Imports the libraries once, and then forks a process for each stage. It imports nothing of
# Layerscope's, so a stage runs its study's own code. It ends when its standard input closes.
_STAGE_SERVER = """
import atexit, gc, marshal, multiprocessing, os, runpy, select, shutil, socket, sys
gc.disable()
import numpy, pandas, pyarrow.dataset, pyarrow.parquet, scipy.stats, sklearn.linear_model, torch
from transformers import AutoModel, AutoTokenizer, BertModel, GPT2Model, Trainer
gc.freeze()
gc.enable()
Process = multiprocessing.get_context("fork").Process

def run_stage(caller):
    for number, stream in enumerate(socket.recv_fds(caller, 1, 3)[1]):
        os.dup2(stream, number)
    study, environment, sys.argv = marshal.load(caller.makefile("rb"))
    os.chdir(study)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = [study, *filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))]
    # A stage that draws without a seed must differ from run to run, as in a new process.
    numpy.random.seed()
    torch.seed()
    atexit._clear()
    try:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    finally:
        atexit._run_exitfuncs()

def answer(caller):
    stage = Process(target=run_stage, args=[caller])
    stage.start()
    stage.join()
    caller.send(marshal.dumps(stage.exitcode))

listener = socket.create_server(f"{sys.argv[1]}/socket", family=socket.AF_UNIX)
print(flush=True)
while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
    with listener.accept()[0] as caller:
        Process(target=answer, args=[caller]).start()
shutil.rmtree(sys.argv[1])
"""
# Stands in for `python` on the PATH. It hands a stage to the server, and all else to Python.
_STAGE_CLIENT = """
import marshal, os, socket, sys
if not " ".join(sys.argv[1:]).startswith("-m pipeline."):
    os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
server = socket.socket(socket.AF_UNIX)
server.connect(os.path.join(os.path.dirname(__file__), "socket"))
socket.send_fds(server, [b" "], [0, 1, 2])
server.sendall(marshal.dumps((os.getcwd(), dict(os.environ), sys.argv[2:])))
sys.exit(marshal.load(server.makefile("rb")))
"""


@cache
def _stage_server(hub_variables):
    """Starts a server for these variables, which are read on import. Gives its folder and it."""
    folder = Path(tempfile.mkdtemp())
    (folder / "python").write_text(f"#!{sys.executable} -IS{_STAGE_CLIENT}")
    (folder / "python").chmod(0o755)
    server = subprocess.Popen(
        [sys.executable, "-P", "-c", _STAGE_SERVER, folder],
        env=os.environ | dict(hub_variables) | {"PYTHONPATH": ""},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    assert server.stdout.readline(), "The server of stages did not start."
    return folder, server


@cache
def stage_module(name):
    """The module that dvc.yaml runs for a stage."""
    stage = YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"][name]
    return stage.get("do", stage)["cmd"].split()[2]


def offline_hub(models, folder):
    """The hub's cache as it would be after downloading the tiny models, as tiny/<family>."""
    for model in models.iterdir():
        repository = folder / f"models--tiny--{model.name}"
        if repository.exists():
            continue
        shutil.copytree(model, repository / "snapshots" / ("a" * 40))
        (repository / ".no_exist" / ("a" * 40)).mkdir(parents=True)
        (repository / ".no_exist" / ("a" * 40) / "modules.json").touch()
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text("a" * 40)
    return {"HF_HUB_CACHE": str(folder), "HF_HUB_OFFLINE": "1"}


def readable_forms(content):
    """A file's bytes, and what is packed in them: a Parquet table, or a page's charts."""
    yield content
    if content.startswith(b"PAR1"):
        yield pd.read_parquet(io.BytesIO(content)).to_csv().encode()
    for packed in re.findall(rb"eJ[A-Za-z0-9+/]{100,}=*", content):
        with suppress(zlib.error, ValueError):
            yield zlib.decompress(base64.b64decode(packed))


def made_once(home, make):
    """The study that `make(home)` leaves in home/study, made by the first worker to ask."""
    record = home / "environment.json"
    with FileLock(f"{home}.lock"):
        if not record.exists():
            shutil.rmtree(home, ignore_errors=True)
            home.mkdir()
            record.write_text(json.dumps(dict(make(home).environment.items() - os.environ.items())))
    return Study(home / "study", os.environ | json.loads(record.read_text()))


@dataclass
class Study:
    folder: Path
    environment: dict

    @classmethod
    def at(cls, folder, environment=None, bin_folder=Path(sys.executable).parent):
        """A folder in which to run commands, and to make studies."""
        identity = {
            f"GIT_{who}_{what}": "test@example.org"
            for who in ("AUTHOR", "COMMITTER")
            for what in ("NAME", "EMAIL")
        }
        paths = {
            "PATH": f"{bin_folder}{os.pathsep}{os.environ['PATH']}",
            "DVC_SITE_CACHE_DIR": str(folder / "dvc-state"),
        }
        return cls(folder, os.environ | identity | paths | (environment or {}))

    @classmethod
    def create(
        cls,
        folder,
        environment=None,
        name="sample",
        bin_folder=Path(sys.executable).parent,
        *,
        flags=(),
    ):
        home = cls.at(folder.parent, environment, bin_folder)
        home.run("layerscope", "init", folder.name, "--study", name, *flags)
        return cls(folder, home.environment)

    def shrink(self, **models):
        (self.folder / "data/sources/sample.yaml").write_text("generator: {sentences: 1500}\n")
        self.set(
            SMALL | {"models": {name: {"source": str(source)} for name, source in models.items()}}
        )
        return self

    def run(self, *command, fails=False):
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
        )
        output = done.stdout + done.stderr
        assert bool(done.returncode) == fails, output
        assert "Traceback" not in output, output
        return output

    def stage(self, *arguments, fails=False):
        return self.run("python", "-m", stage_module(arguments[0]), *arguments[1:], fails=fails)

    def stages_run(self, *command):
        return set(re.findall(r"Running stage '(.*?)'", self.run(*(command or ("dvc", "repro")))))

    def set(self, changes):
        params = YAML().load(self.folder / "params.yaml")
        for key, value in changes.items():
            *sections, last = key.split(".")
            place = params
            for section in sections:
                place = place[section]
            if value is ...:
                del place[last]
            else:
                place[last] = value
        YAML().dump(params, self.folder / "params.yaml")

    def commit(self):
        self.run("git", "add", "-A")
        self.run("git", "commit", "-qm", "Save", "--allow-empty")

    def using(self, **variables):
        return Study(self.folder, self.environment | variables)

    def forking(self):
        """The same study, whose stages start with the libraries imported, which saves seconds each.

        DVC is as real as ever, and each stage is a process of its own. But they all hash strings
        alike, so a run that is to show that results repeat needs one side that does not fork.
        """
        if sys.platform != "linux":
            return self
        hub = frozenset(item for item in self.environment.items() if item[0].startswith("HF_"))
        folder, _ = _stage_server(hub)
        return self.using(PATH=f"{folder}{os.pathsep}{self.environment['PATH']}")

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(text.encode())
        return files

    def read(self, names):
        return {name: (self.folder / name).read_bytes().decode() for name in names}

    def copy(self, folder):
        return Study(shutil.copytree(self.folder, folder, symlinks=True), self.environment)

    def clone(self, folder):
        self.run("git", "clone", "-q", ".", str(folder))
        return Study(folder, self.environment)

    def table(self, name):
        return pd.read_csv(self.folder / f"reports/generated/tables/{name}.csv")

    def contents(self, folder):
        files = (path for path in sorted((self.folder / folder).rglob("*")) if path.is_file())
        return {str(path.relative_to(self.folder)): path.read_bytes() for path in files}
