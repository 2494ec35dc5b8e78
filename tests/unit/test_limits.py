"""Limits on params, arguments and files. Those on files are lowered, so that none need be large."""

import bz2
import gzip
import io
import itertools
import json
import lzma
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from pipeline import api
from pipeline.analyses.finetuning.settings import FinetuneOptions
from pipeline.analyses.probing.settings import AdamSettings, ProbeSettings
from pipeline.analyses.similarity.settings import SimilaritySettings
from pipeline.analyses.surprisal.settings import SurprisalOptions
from pipeline.analyses.usage.settings import ConceptSettings, InterventionOptions
from pipeline.corpora import limits
from pipeline.corpora.manifest import Generator
from pipeline.errors import InputError
from pipeline.models.settings import ModelSettings
from pipeline.notebook.arguments import as_text, as_words
from pipeline.report.settings import ReportSettings
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.manifest import Format
from pipeline.tasks.settings import WordSettings
from pipeline.vectors.settings import EmbedSettings

REQUIRED = {
    FinetuneOptions: {"base": "m"},
    ConceptSettings: {"model": "m", "corpus": "c", "task": "t"},
    InterventionOptions: {"concept": "c"},
    ModelSettings: {"source": "m"},
    SurprisalOptions: {"model": "m"},
}
NUMBERS = [
    (ProbeSettings, "folds", 1000),
    (AdamSettings, "width", 65_536),
    (AdamSettings, "head_width", 65_536),
    (AdamSettings, "batch", 10**9),
    (AdamSettings, "max_epochs", 100_000),
    (AdamSettings, "check_every", 100_000),
    (FinetuneOptions, "batch", 10**6),
    (FinetuneOptions, "epochs", 10_000),
    (FinetuneOptions, "folds", 1000),
    (FinetuneOptions, "seeds", 2**32 - 1),
    (ConceptSettings, "controls", 1000),
    (ConceptSettings, "seed", 2**32 - 1),
    (ModelSettings, "seed", 2**64 - 1),
    (RuntimeSettings, "batch_tokens", 10**7),
    (RuntimeSettings, "threads", 1024),
    (RuntimeSettings, "workers", 1024),
    (ReportSettings, "draws", 100_000),
    (SimilaritySettings, "max_rows", 10**6),
    (SimilaritySettings, "seed", 2**32 - 1),
    (WordSettings, "structural_rank", 65_536),
    (Generator, "sentences", 10**7),
]
LISTS = [
    (ProbeSettings, "seeds", 1000, int),
    (ProbeSettings, "l2", 100, float),
    (AdamSettings, "l2", 100, float),
    (FinetuneOptions, "seeds", 1000, int),
    (InterventionOptions, "steer", 100, float),
    (InterventionOptions, "layers", 10_000, int),
    (EmbedSettings, "layers", 10_000, int),
    (SurprisalOptions, "show", 1000, str),
]


def assert_limited_but_stored(folder, kind, key, largest, too_large, limit):
    required = REQUIRED.get(kind, {})
    kind.parse(required | {key: largest})
    with pytest.raises(InputError, match=f"section.{key}: the limit is {limit:,} ") as refusal:
        kind.parse(required | {key: too_large}, "section")
    assert len(str(refusal.value)) < 200
    stored = Format("result", 1, dict[str, kind])
    settings = kind(**required, **{key: too_large})
    stored.write(folder, {"settings": settings})
    assert stored.read(folder) == {"settings": settings}


@pytest.mark.parametrize(("kind", "key", "limit"), NUMBERS)
def test_a_number_is_limited_in_params_but_not_in_a_stored_result(tmp_path, kind, key, limit):
    assert_limited_but_stored(tmp_path, kind, key, limit, limit + 1, limit)


@pytest.mark.parametrize(("kind", "key", "limit", "item"), LISTS)
def test_a_list_is_limited_in_params_but_not_in_a_stored_result(tmp_path, kind, key, limit, item):
    items = [item(number) for number in range(1, limit + 2)]
    assert_limited_but_stored(tmp_path, kind, key, items[:-1], items, limit)


@pytest.mark.parametrize(
    ("kind", "values", "message"),
    [
        (ProbeSettings, {"seeds": 10**12}, r"^seeds: the limit is 1,000 seeds \(got 10{12}\)$"),
        (ProbeSettings, {"seeds": 10**30}, "the limit is 1,000 seeds"),
        (ProbeSettings, {"seeds": [2**32]}, r"^seeds: the limit is 4,294,967,295 \(got \d+\)$"),
        (ProbeSettings, {"training": {"width": 10**9}}, "training.width: the limit"),
        (SimilaritySettings, {"seed": -1}, "seed: it must be 0 or more"),
        (EmbedSettings, {"layers": ["0..9000"] * 100_000}, "the limit is 10,000"),
    ],
)
def test_other_values_that_cannot_run(kind, values, message):
    with pytest.raises(InputError, match=message):
        kind.parse(values)


@pytest.mark.parametrize("call", [api.probe, api.fit_probe])
@pytest.mark.parametrize("seeds", [10**12, range(10**12), itertools.count(), np.arange(1001)])
def test_the_api_limits_seeds(call, seeds):
    with pytest.raises(InputError, match="seeds: the limit is 1,000"):
        call(np.zeros((4, 2)), [0, 1, 0, 1], seeds=seeds)


def test_the_api_refuses_before_it_loads_a_model():
    with pytest.raises(InputError, match="layers: the limit is 10,000"):
        api.embed("absent", ["A cat."], layers=range(10**12))
    with pytest.raises(InputError, match="top: the limit is 10,000"):
        api.logit_lens("absent", ["A cat."], top=10**9)


def test_the_api_limits_a_text():
    with pytest.raises(InputError, match="Sentence 3 is over 1,000,000 characters"):
        as_text("a" * 1_000_001, 3)
    with pytest.raises(InputError, match="Sentence 3 is over 1,000,000 characters"):
        as_words(["a" * 500_000] * 2, 3)


@pytest.fixture
def lower(monkeypatch):
    def lower(**values):
        for name, value in values.items():
            monkeypatch.setattr(limits, name, value)

    return lower


@pytest.fixture
def read_saved(tmp_path):
    def read_saved(kind, **columns):
        frame = pd.DataFrame(columns)
        path = tmp_path / f"a.{kind}"
        if kind == "dataset":
            import datasets

            datasets.Dataset.from_pandas(frame).save_to_disk(path)
        elif kind in ("json", "jsonl"):
            frame.to_json(path, orient="records", lines=kind == "jsonl")
        else:
            save = {"csv": frame.to_csv, "xlsx": frame.to_excel, "parquet": frame.to_parquet}
            save[kind](path, index=False)
        return api.read_corpus(path)

    return read_saved


@pytest.mark.parametrize("kind", ["json", "jsonl", "csv", "xlsx", "parquet", "dataset"])
def test_a_long_text_is_refused_in_any_table(read_saved, lower, kind):
    lower(MAX_TEXT_CHARACTERS=100)
    with pytest.raises(InputError, match=r"line \d: .* is over 100 characters long"):
        read_saved(kind, text=["A cat.", "word " * 30], label=["a", "b"])


@pytest.mark.parametrize("kind", ["json", "xlsx", "parquet"])
def test_a_text_at_the_limit_is_read_and_so_is_a_long_unused_cell(read_saved, lower, kind):
    lower(MAX_TEXT_CHARACTERS=100)
    texts = ["A cat.", "word " * 19 + "ends."]
    frame = read_saved(kind, text=texts, label=["a", "b"], image=["x" * 500, "y" * 500])
    assert list(frame["text"]) == texts


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", json.dumps([{"words": ["word"] * 30}])),
        ("a.json", json.dumps({"text": "word " * 30}) + '\n{"text": "A cat."}'),
        ("a.json", json.dumps({"text": "word " * 18 + "a" * 9}) + '\n{"text": "A cat."}'),
        ("a.conll", "cat O\nAda B-PER\n" * 20),
    ],
    ids=["words", "JSON Lines", "JSON Lines at the edge", "a word a line"],
)
def test_other_long_texts(read, lower, name, content):
    lower(MAX_TEXT_CHARACTERS=100)
    with pytest.raises(InputError, match="is over 100 characters long"):
        read(name, content)


def test_a_quoted_cell_of_many_lines_is_limited(read):
    with pytest.raises(InputError, match="line 2: a cell is over 1,000,000 characters"):
        read("a.csv", 'text,label\n"' + ("word " * 1000 + "\n") * 201 + '",a\n')


@pytest.mark.parametrize(
    ("limit", "name", "content", "message"),
    [
        ("MAX_SENTENCE_LINES", "a.conll", "cat O\n" * 11, "line 1: .* over 10 lines"),
        ("MAX_SENTENCE_LINES", "a.conllu", "1\tcat\n" * 11, "line 1: .* over 10 lines"),
        ("MAX_TREE_TOKENS", "a.ptb", "(S\n" + "(X x)\n" * 3, "line 1: .* over 10 brackets"),
        ("MAX_COLUMNS", "a.csv", "text" + ",a" * 10, "over 10 columns"),
        ("MAX_DOCUMENT_BYTES", "a.json", '[{"text": "A cat."}]', "over 10 bytes.* JSON Lines"),
        ("MAX_DOCUMENT_MARKS", "a.json", json.dumps([{}] * 6), "over 10 commas.* JSON Lines"),
    ],
)
def test_other_sizes(read, lower, limit, name, content, message):
    lower(**{limit: 10})
    with pytest.raises(InputError, match=message):
        read(name, content)


def test_json_lines_is_not_limited_as_a_document_is(read, lower):
    lower(MAX_DOCUMENT_BYTES=10, MAX_DOCUMENT_MARKS=1)
    assert len(read("a.json", '{"text": "A cat."}\n{"text": "A dog."}\n')) == 2


@pytest.mark.parametrize(
    ("name", "top", "blank"),
    [
        ("a.txt", "A cat sat.\n", "\n"),
        ("a.txt", "A cat sat.\n", " \u2003\r\n"),
        ("a.csv", "text,label\nA cat sat.,a\n", ",\n"),
        ("a.tsv", "text\tlabel\nA cat sat.\ta\n", '""\t""\n'),
        ("a.jsonl", '{"text": "A cat sat."}\n', "{}\n"),
        ("a.jsonl", '{"text": "A cat sat."}\n', '{"text": " "}\n'),
        ("a.jsonl", '{"sentence_good": "A cat sat.", "sentence_bad": "A sat."}\n', "{}\n"),
    ],
)
def test_endless_blanks_are_refused(read, lower, name, top, blank):
    lower(SHEET_ROWS=50)
    assert read(name, top + blank * 50)["text"][0] == "A cat sat."
    with pytest.raises(InputError, match=r"over 50 (lines|rows) .* are blank"):
        read(name, top + blank * 51)


@pytest.mark.parametrize("kind", ["json", "parquet", "dataset", "xlsx"])
def test_endless_blank_rows_are_refused_in_any_table(read_saved, lower, kind):
    lower(SHEET_ROWS=50)
    with pytest.raises(InputError, match="over 50 rows"):
        read_saved(kind, text=["A cat sat.", *[None] * 60, "A dog sat."])


def test_blank_lines_between_sentences_are_not_limited(read, lower):
    lower(SHEET_ROWS=50)
    assert len(read("a.txt", "A cat sat.\n\n\n" * 100)) == 100


def zipped(content):
    packed = io.BytesIO()
    with ZipFile(packed, "w", ZIP_DEFLATED) as archive:
        archive.writestr("a.txt", content)
    return packed.getvalue()


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress), ("zip", zipped)],
)
def test_an_archive_is_refused_if_both_large_and_tightly_packed(read, lower, suffix, pack):
    repeated = pack(b"A cat sat." + b" " * 200_000)
    assert len(read(f"a.txt.{suffix}", repeated)) == 1
    lower(FREELY_UNPACKED_BYTES=1000)
    with pytest.raises(InputError, match="unpacks to over 1,000 bytes and over 200 times"):
        read(f"a.txt.{suffix}", repeated)
    varied = "".join(f"Cat number {number} sat.\n" for number in range(200))
    assert len(read(f"a.txt.{suffix}", pack(varied.encode()))) == 200


@pytest.mark.parametrize("kind", ["xlsx", "parquet"])
def test_a_table_that_unpacks_enormously_is_refused(read_saved, lower, kind):
    lower(FREELY_UNPACKED_BYTES=1000, MAX_PACKING_RATIO=50)
    texts = {"xlsx": [f"{row}{'a' * 30_000}" for row in range(30)], "parquet": ["a"] * 100_000}
    with pytest.raises(InputError, match="unpacks to over 1,000 bytes"):
        read_saved(kind, text=texts[kind])


def test_a_workbook_is_limited_in_bytes_and_cells(read_saved, lower):
    lower(MAX_SHEET_CELLS=3)
    with pytest.raises(InputError, match="spans over 3 cells"):
        read_saved("xlsx", text=["A cat."], label=["a"])
    lower(MAX_WORKBOOK_BYTES=10_000)
    with pytest.raises(InputError, match="unpacks to over 10,000 bytes"):
        read_saved("xlsx", text=["a" * 20_000])


def test_a_style_on_a_far_cell_does_not_fill_the_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["text", "label"])
    book.active.append(["A cat sat.", "a"])
    book.active["XFD20000"].number_format = "0.0"
    book.save(tmp_path / "a.xlsx")
    assert list(api.read_corpus(tmp_path / "a.xlsx")["text"]) == ["A cat sat."]
