"""Runs a saved probe on new text, for `layerscope predict`.

A probe records the origin of the vectors that it was fitted on. The new text is embedded in the
same way: by the same model, at the same site, with the same prompt and pooling. An answer is about
a whole text, about the targets in it, or about each of its words, as the probe's examples were.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.commands.probe_transcripts import TranscriptPage
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.stored import WordSplitting
from pipeline.corpora.word_splitting import apply_splitting
from pipeline.errors import InputError, warn
from pipeline.models.card import ModelCard
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint
from pipeline.models.settings import GIVEN, PROMPT_KEYS, TokenizeSettings
from pipeline.models.stored import MODEL, MODELS, read_chat, read_tokenizer
from pipeline.notebook.vectors import Embedder
from pipeline.runtime.batches import batches
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.conversation import is_conversation
from pipeline.store.params import read_params
from pipeline.tasks.stored import STRUCTURAL
from pipeline.vectors.embedded import Embedded
from pipeline.vectors.settings import EmbedSettings
from pipeline.vectors.stored import Origin
from pipeline.vectors.token_vectors import TokenVectors

_SENTENCES_AT_ONCE = 512
# If a probe does not say how its words were split, they are split as in a treebank.
_DEFAULT_SPLITTING = WordSplitting(punctuation=True)
_TARGET_COLUMNS = ("target", "second_target")


def probe_answers(
    probe: Probe, sentences: Sequence[Sentence], device: str, page: TranscriptPage | None = None
) -> pd.DataFrame:
    """Makes a row for each example, with the probe's answer and each class's probability.

    Args:
        probe: It must have exactly one layer.
        sentences: All have as many targets as the first, and a second text if it has one.
        device: As `runtime.device`.
        page: It is shown every text, with the scores of its tokens.
    """
    origin = _require_usable(probe)
    _require_matching_input(probe, origin, sentences[0])
    embedder = _load_embedder(probe, origin, device)
    tables = []
    for batch in batches(enumerate(sentences), lambda row: len(row[1].text), _SENTENCES_AT_ONCE):
        numbers, batch_sentences = zip(*batch, strict=True)
        try:
            features: Embedded | TokenVectors
            if probe.reads_tokens:
                table = _table_of_texts(origin, numbers, batch_sentences)
                features = TokenVectors(*embedder.tokens(table["text"], table.get("second")))
            else:
                table, features = _embed_examples(embedder, origin, numbers, batch_sentences)
        except InputError as error:
            # The embedder counts sentences from the start of the batch.
            remark = f" (Counted from sentence {numbers[0]}.)" if numbers[0] else ""
            raise InputError(f"{error}{remark}") from None
        tables.append(_with_answers(table, probe, features))
        if page and isinstance(features, TokenVectors):
            token_scores = probe.token_scores(features)[0]
            page.add(table, probe.scores(features)[0], features.tokens, token_scores)
    return pd.concat(tables, ignore_index=True)


def answer_column(name: str, table: pd.DataFrame) -> str:
    """Names the column for a task's answers, so that it replaces none of the table's."""
    return f"predicted_{name}" if name in table else name


def rows_of_sentences(
    numbers: Sequence[int], pieces: Sequence[Sequence[str]], column: str
) -> pd.DataFrame:
    """Makes a row for each piece of each sentence, such as a word.

    Args:
        numbers: Each sentence's number, for the column `sentence`.
        pieces: Each sentence's pieces.
        column: The name of the column that holds them.
    """
    rows = []
    for number, sentence_pieces in zip(numbers, pieces, strict=True):
        rows += [(number, piece) for piece in sentence_pieces]
    return pd.DataFrame(rows, columns=["sentence", column])


def _require_usable(probe: Probe) -> Origin:
    """Refuses a probe that cannot label any text, and returns the origin of its vectors."""
    origin = probe.origin
    if not origin or origin.architecture == GIVEN:
        raise InputError(
            "The probe was fitted on vectors computed elsewhere. Compute the new ones there, and "
            "give them to `layerscope.load_probe(...).predict`."
        )
    if probe.header.kind in STRUCTURAL:
        raise InputError("A structural probe gives no label. Use `layerscope.load_probe`.")
    return origin


def _require_matching_input(probe: Probe, origin: Origin, sentence: Sentence) -> None:
    """Refuses text that has a second text or targets where the probe has none, or the reverse."""
    if origin.paired != (sentence.second is not None):
        expected = "pairs of texts" if origin.paired else "single texts"
        raise InputError(f"The probe takes {expected}. See --second-text-column.")
    range_count = _ranges_per_example(origin)
    study = probe.header.study
    if origin.turns == "assistant" and not is_conversation(sentence.text):
        raise InputError(
            "The probe reads the assistant's turns, and these texts are no conversations. Give "
            "each as a list of messages, or as a prompt and an answer."
        )
    if study and study.of_conversations and not is_conversation(sentence.text):
        warn(
            "The probe was fitted on conversations, and these texts are each read as a user's "
            "message. For prompts with answers, see --prompt-column and --response-column."
        )
    needs_targets = study and (study.of_spans or study.target_columns)
    if range_count and not needs_targets and not sentence.targets:
        # A probe of plain words is run on every word.
        return
    if len(sentence.targets) != range_count:
        raise InputError(
            f"The probe takes {range_count} of --target-column, not {len(sentence.targets)}."
        )


def _ranges_per_example(origin: Origin) -> int:
    """Counts the ranges of a text that one example points at. A whole text has none."""
    return origin.side_by_side if origin.unit == "word" else 0


def _load_embedder(probe: Probe, origin: Origin, device: str) -> Embedder:
    """Loads the current study's copy of the probe's model, or else the hub's at the same commit."""
    options = {"sites": origin.site, "layers": probe.layers, "precision": origin.precision}
    prompt = origin.model_dump(include=set(PROMPT_KEYS))
    settings = EmbedSettings.parse(options | prompt)
    study = probe.header.study
    if study and (MODELS / study.model / MODEL.file).exists():
        folder = MODELS / study.model
        card = MODEL.read(folder)
        if card.weights_sha256 == origin.weights_sha256:
            return _load_study_embedder(folder, card, origin, settings, device)
        if not origin.model:
            raise InputError(
                f"The weights of '{study.model}' in this study are not those that the probe was "
                "fitted on. Check out the commit that made the probe, or use the study's new one."
            )
    if not origin.model:
        raise InputError(
            "The probe's model is not on the hub, and no study here holds it. Run this in its "
            "study, or use `layerscope.embed` and `layerscope.load_probe`."
        )
    return Embedder.load(
        origin.model,
        origin.revision,
        trust_remote_code=False,
        device=device,
        bos=origin.added_bos,
        too_long="refuse",
        settings=settings,
    )


def _load_study_embedder(
    folder: Path, card: ModelCard, origin: Origin, settings: EmbedSettings, device: str
) -> Embedder:
    """Loads a model from its folder in the current study."""
    too_long = read_params().get("tokenize", {}).get("too_long")
    if too_long != "window":
        # The study may drop a long text, but here every text must get an answer or an error.
        too_long = "refuse"
    tokenizing = TokenizeSettings.parse({"bos": origin.added_bos, "too_long": too_long})
    runtime = RuntimeSettings.parse({"device": device})
    checkpoint = Checkpoint.from_card(card, folder)
    model = LanguageModel.load(checkpoint, runtime, card, precision=settings.precision)
    return Embedder(model, read_tokenizer(folder), read_chat(folder), tokenizing, settings)


def _embed_examples(
    embedder: Embedder, origin: Origin, numbers: Sequence[int], sentences: Sequence[Sentence]
) -> tuple[pd.DataFrame, Embedded]:
    """Embeds what the probe's examples point at in these sentences.

    Returns:
        A row for each example that says what it is, and the vectors as (1, examples, width).
    """
    range_count = _ranges_per_example(origin)
    if range_count and not sentences[0].targets:
        return _embed_every_word(embedder, origin, numbers, sentences)

    table = _table_of_texts(origin, numbers, sentences)
    if not range_count:
        return table, embedder.sentences(table["text"], origin.pooling, table.get("second"))
    for index, name in enumerate(_TARGET_COLUMNS[:range_count]):
        table[name] = [
            sentence.whole_text[slice(*sentence.targets[index])] for sentence in sentences
        ]
    return table, _embed_targets(embedder, origin, sentences)


def _table_of_texts(
    origin: Origin, numbers: Sequence[int], sentences: Sequence[Sentence]
) -> pd.DataFrame:
    """Makes a row for each sentence, with its number, its text and any second text."""
    table = pd.DataFrame({"sentence": numbers, "text": [sentence.text for sentence in sentences]})
    if origin.paired:
        table["second"] = [sentence.second for sentence in sentences]
    return table


def _embed_targets(embedder: Embedder, origin: Origin, sentences: Sequence[Sentence]) -> Embedded:
    """Gives each sentence one vector, in which those of its targets lie side by side."""
    texts = [sentence.whole_text for sentence in sentences]
    targets = [sentence.targets for sentence in sentences]
    by_target = embedder.spans(texts, targets, origin.pooling, origin.paired)
    assert by_target.origin
    by_sentence = np.asarray(by_target).reshape(len(by_target), len(texts), -1)
    joined_origin = by_target.origin.model_copy(update={"side_by_side": origin.side_by_side})
    return Embedded.of(by_sentence, joined_origin, by_target.layers or [])


def _embed_every_word(
    embedder: Embedder, origin: Origin, numbers: Sequence[int], sentences: Sequence[Sentence]
) -> tuple[pd.DataFrame, Embedded]:
    """Splits the sentences into words as the probe's own were split, and embeds each word."""
    splitting = origin.word_splitting or _DEFAULT_SPLITTING
    sentences = [apply_splitting(sentence, splitting) for sentence in sentences]
    table = rows_of_sentences(numbers, [sentence.words for sentence in sentences], "word")
    texts = [sentence.text for sentence in sentences]
    spans = [sentence.spans for sentence in sentences]
    return table, embedder.spans(texts, spans, origin.pooling)


def _with_answers(
    table: pd.DataFrame, probe: Probe, vectors: Embedded | TokenVectors
) -> pd.DataFrame:
    """Adds the probe's answers, each class's probability, and what its threshold flags."""
    task = probe.header.study.task if probe.header.study else "label"
    predicted = probe.predict(vectors)[0]
    # A joint label has a column of answers for each of its own.
    by_name = zip(probe.columns, predicted.T, strict=True) if probe.columns else [(task, predicted)]
    answers = {answer_column(name, table): values for name, values in by_name}
    if probe.classes:
        probabilities = probe.predict_proba(vectors)[0]
        for label, column in zip(probe.classes, probabilities.T, strict=True):
            answers[f"p_{label}"] = column
    table = pd.concat([table, pd.DataFrame(answers)], axis=1)
    if probe.header.threshold is not None:
        table[answer_column("score", table)] = probe.scores(vectors)[0]
    if probe.threshold is not None:
        table[answer_column("flagged", table)] = probe.flag(vectors)[0]
    return table
