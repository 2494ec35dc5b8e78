"""`layerscope predict`: writes what a tuned model or a saved probe says of new text, as CSV.

The user names a probe's file, a model of the current study, or a tuned model. A tuned model answers
with its own heads, unless a flag asks for one of its probes. `probe_answers.py` runs the probes.
"""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.analyses.finetuning.compute.checkpoint import HEADS, read_tuned
from pipeline.analyses.finetuning.compute.prediction import predict
from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.analyses.transfer.notebook.study import TransferStudy
from pipeline.commands.own_outputs import require_free, write_output
from pipeline.commands.probe_answers import answer_column, probe_answers, rows_of_sentences
from pipeline.commands.probe_transcripts import TranscriptPage
from pipeline.corpora.formats.registry import SUFFIXES, UNREAD
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import ReadOptions
from pipeline.corpora.sources import notes_to_warn_of, read_source
from pipeline.corpora.word_splitting import apply_splitting
from pipeline.errors import InputError, suggest, warn
from pipeline.models.stored import MODEL, MODELS, read_tokenizer
from pipeline.models.tokenizing import Frame
from pipeline.report.export import csv_text
from pipeline.runtime.settings import RuntimeSettings
from pipeline.stats.thresholds import percent
from pipeline.store.layout import stored_at
from pipeline.store.params import PARAMS, read_params

_PROBE_SUFFIX = ".safetensors"
# An output with one of these suffixes would be taken for another format than CSV.
_MISLEADING_SUFFIXES = {*SUFFIXES, *UNREAD} - {".csv", ".txt"}


def write_predictions(
    model: str,
    source: Path,
    output: Path | None,
    options: Mapping[str, Any],
    device: str,
    probe_flags: Mapping[str, Any],
    transcripts: Path | None = None,
) -> None:
    """Scores the sentences of a file, and writes the answers.

    Args:
        model: A probe's file, a model of the current study, or a tuned model's folder.
        source: The sentences, in any format that a corpus may have.
        output: The file to write, or None for standard output.
        options: The keys of a corpus that the user gave as flags.
        device: As `runtime.device`.
        probe_flags: `layer`, and the arguments of a study's `probe`. None means not given.
        transcripts: A page to write, which shows where a token probe fires.
    """
    if output:
        _check_output(output, source, model)
        if output.suffix.lower() in _MISLEADING_SUFFIXES:
            warn(f"{output} will hold CSV, whatever its name says. Call it {output.stem}.csv.")
    if transcripts:
        _check_output(transcripts, source, model)
        if output and output.resolve() == transcripts.resolve():
            raise InputError("--output and --transcripts name the same file.")
    probe = _load_probe(model, probe_flags)
    page = TranscriptPage(probe) if transcripts else None
    threshold_sentence = _describe_threshold(probe) if probe else ""
    if threshold_sentence:
        print(threshold_sentence, file=sys.stderr)
    read_options = ReadOptions.parse({**_default_options(probe), **options})
    stream, info = read_source(source, read_options)
    sentences = list(stream)
    for guess in notes_to_warn_of(info):
        warn(guess)
    if probe:
        table = probe_answers(probe, sentences, device, page)
    else:
        table = _tuned_answers(model, sentences, device)
    if output:
        write_output(output, csv_text(table).encode())
    else:
        sys.stdout.write(csv_text(table))
    if page and transcripts:
        write_output(transcripts, page.html(threshold_sentence).encode())


def _check_output(output: Path, source: Path, model: str) -> None:
    """Refuses an output that would replace an input or a user's file, before any work is done."""
    inputs = [source]
    if model.endswith(_PROBE_SUFFIX):
        inputs.append(Path(model))
    for input_path in inputs:
        if output.exists() and output.resolve().is_relative_to(input_path.resolve()):
            raise InputError(f"The output would replace the input, {input_path}.")
    require_free(output)


def _describe_threshold(probe: Probe) -> str:
    """Says which texts a probe of two classes flags, or why it flags none."""
    record = probe.header.threshold
    if record is None:
        return ""
    try:
        (threshold,) = probe.require_threshold()
    except InputError as error:
        return f"{error} So nothing is flagged."
    return (
        f"A score above {threshold:+.2f} is flagged as '{probe.positive}'. That threshold was set "
        f"for {percent(record.fpr)} false positives, on {record.negatives:,} negatives "
        f"({record.source})."
    )


def _default_options(probe: Probe | None) -> dict[str, object]:
    """Returns the options that read new text as the probe's own was read, but without labels."""
    options: dict[str, object] = {"label_columns": ()}
    if not probe:
        return options
    study = probe.header.study
    if study:
        options["target_column"] = study.target_columns
        options["target_as"] = study.target_as
        options["second_text_column"] = study.second_text_column
        if study.of_conversations is not None:
            options["prompt_as"] = "message" if study.of_conversations else "text"
    if probe.origin and probe.origin.template == "raw":
        options["trim"] = False
    return options


def _load_probe(model: str, probe_flags: Mapping[str, Any]) -> Probe | None:
    """Loads one layer's probe. It returns None for a tuned model if no flag asks for its probe."""
    study_flags = dict(probe_flags)
    layer = study_flags.pop("layer")
    given_flags = [name for name, value in study_flags.items() if value]
    if model.endswith(_PROBE_SUFFIX):
        if given_flags:
            raise InputError(
                f"--{given_flags[0]} chooses among a study's probes, and this is one file."
            )
        probe = Probe.load(model)
    elif given_flags or layer is not None or model in _names_in_params("models"):
        probe = TransferStudy(Path()).probe(model=model, **study_flags)
    elif _tuned_folder(model).is_dir():
        return None
    else:
        known = _names_in_params("models") + _names_in_params("finetune")
        advice = suggest(model, known) if known else "Run this in a study's folder."
        raise InputError(
            f"'{model}' is not a probe's file, a tuned model or a model that has run. {advice}"
        )
    if layer is None:
        layer = probe.chosen_layer if probe.chosen_layer in probe.layers else probe.layers[-1]
    print(f"Using the {probe.header.kind} probe of layer {layer}.", file=sys.stderr)
    return probe.at(layer)


def _names_in_params(group: str) -> list[str]:
    """Lists the entries under a key of the current study's params. Outside one there are none."""
    if not PARAMS.exists():
        return []
    return list(read_params().get(group) or ())


def _tuned_folder(model: str) -> Path:
    """Returns the folder of the current study's model of this name, or else the name as a path."""
    in_study = stored_at(Path(), MODELS / model)
    return in_study if in_study.is_dir() else Path(model)


def _tuned_answers(model: str, sentences: Sequence[Sentence], device: str) -> pd.DataFrame:
    """Makes a row for each sentence, or for each word if any of the model's heads labels words."""
    if sentences[0].targets or sentences[0].second is not None:
        raise InputError("A tuned model takes no target or second text. For its probe, see --task.")
    folder = _tuned_folder(model)
    tuned = read_tuned(folder, RuntimeSettings.parse({"device": device}))
    if any(target.unit == "word" for target in tuned.targets):
        splitting = HEADS.read(folder).word_splitting
        sentences = [apply_splitting(sentence, splitting) for sentence in sentences]
        column = "word"
        pieces = [sentence.words for sentence in sentences]
    else:
        column = "text"
        pieces = [[sentence.text] for sentence in sentences]
    table = rows_of_sentences(range(len(sentences)), pieces, column)

    tokenizer = read_tokenizer(folder)
    frame = Frame.from_card(MODEL.read(folder), bos=True)
    for name, answers in predict(tuned, tokenizer, frame, sentences).items():
        # An answer about a whole sentence is repeated in each of that sentence's rows.
        values = [
            np.broadcast_to(answer, len(sentence_pieces))
            for answer, sentence_pieces in zip(answers, pieces, strict=True)
        ]
        table[answer_column(name, table)] = np.concatenate(values)
    return table
