"""A kept probe's answers for new text: by sentence, by target or word by word."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.stored import WordSplitting
from pipeline.corpora.word_splitting import split_alike
from pipeline.errors import InputError
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint
from pipeline.models.settings import GIVEN, PROMPT_KEYS, TokenizeSettings
from pipeline.models.stored import MODEL, MODELS, read_chat, read_tokenizer
from pipeline.notebook.vectors import Embedder
from pipeline.runtime.batches import batches
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.params import read_params
from pipeline.tasks.stored import STRUCTURAL
from pipeline.vectors.embedded import Embedded
from pipeline.vectors.settings import EmbedSettings
from pipeline.vectors.stored import Origin

_SENTENCES_AT_ONCE = 512
# For a probe that does not say how its words were split: as in a treebank.
_UNRECORDED = WordSplitting(punctuation=True)
_TARGETS = ("target", "second_target")


def probe_answers(probe: Probe, sentences: Sequence[Sentence], device: str) -> pd.DataFrame:
    """`probe` has one layer."""
    origin = _origin(probe, sentences[0])
    embedder, parts = _embedder(probe, origin, device), []
    name = probe.header.study.task if probe.header.study else "label"
    for batch in batches(enumerate(sentences), lambda row: len(row[1].text), _SENTENCES_AT_ONCE):
        numbers, own = zip(*batch, strict=True)
        try:
            table, vectors = _embedded(embedder, origin, numbers, own)
        except InputError as error:
            counted = f" (Counted from sentence {numbers[0]}.)" if numbers[0] else ""
            raise InputError(f"{error}{counted}") from None
        answers = {f"predicted_{name}" if name in table else name: probe.predict(vectors)[0]}
        if probe.classes:
            columns = zip(probe.classes, probe.predict_proba(vectors)[0].T, strict=True)
            answers |= {f"p_{label}": column for label, column in columns}
        parts.append(pd.concat([table, pd.DataFrame(answers)], axis=1))
    return pd.concat(parts, ignore_index=True)


def _origin(probe: Probe, sentence: Sentence) -> Origin:
    """Refuses text that is not of the probe's kind, before a model is loaded."""
    origin, study = probe.origin, probe.header.study
    if not origin or origin.architecture == GIVEN:
        raise InputError(
            "The probe was fitted on vectors computed elsewhere. Compute the new ones there, and "
            "give them to `layerscope.load_probe(...).predict`."
        )
    if probe.header.kind in STRUCTURAL:
        raise InputError("A structural probe gives no label. Use `layerscope.load_probe`.")
    if origin.paired != (sentence.second is not None):
        takes = "pairs of texts" if origin.paired else "single texts"
        raise InputError(f"The probe takes {takes}. See --second-text-column.")
    by_word = origin.unit == "word" and not (study and (study.of_spans or study.target_columns))
    wanted = origin.side_by_side if origin.unit == "word" else 0
    if len(sentence.targets) != wanted and (sentence.targets or not by_word):
        raise InputError(
            f"The probe takes {wanted} of --target-column, not {len(sentence.targets)}."
        )
    return origin


def _embedder(probe: Probe, origin: Origin, device: str) -> Embedder:
    """The study's own copy of the model, or else the hub's at the same commit."""
    study = probe.header.study
    asked = {"sites": origin.site, "layers": probe.layers, "precision": origin.precision}
    settings = EmbedSettings.parse(asked | origin.model_dump(include=set(PROMPT_KEYS)))
    if study and ((folder := MODELS / study.model) / MODEL.file).exists():
        card = MODEL.read(folder)
        if card.weights_sha256 == origin.weights_sha256:
            windows = read_params().get("tokenize", {}).get("too_long") == "window"
            too_long = "window" if windows else "refuse"
            tokenizing = TokenizeSettings.parse({"bos": origin.added_bos, "too_long": too_long})
            runtime = RuntimeSettings.parse({"device": device})
            model = LanguageModel.load(
                Checkpoint.of(card, folder), runtime, card, precision=settings.precision
            )
            return Embedder(model, read_tokenizer(folder), read_chat(folder), tokenizing, settings)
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
        origin.model, origin.revision, False, device, origin.added_bos, "refuse", settings
    )


def _embedded(
    embedder: Embedder, origin: Origin, numbers: Sequence[int], sentences: Sequence[Sentence]
) -> tuple[pd.DataFrame, Embedded]:
    table = pd.DataFrame({"sentence": numbers, "text": [s.text for s in sentences]})
    if origin.paired:
        table["second"] = [s.second for s in sentences]
    if origin.unit == "sentence":
        return table, embedder.sentences(table["text"], origin.pooling, table.get("second"))
    texts = [s.whole_text for s in sentences]
    if not sentences[0].targets:
        return _embedded_words(embedder, origin, numbers, sentences)
    for at, name in enumerate(_TARGETS[: origin.side_by_side]):
        table[name] = [s.whole_text[slice(*s.targets[at])] for s in sentences]
    each = embedder.spans(texts, [s.targets for s in sentences], origin.pooling, origin.paired)
    assert each.origin
    joined = np.asarray(each).reshape(len(each), len(texts), -1)
    changed = {"side_by_side": origin.side_by_side}
    return table, Embedded.of(joined, each.origin.model_copy(update=changed), each.layers or [])


def _embedded_words(
    embedder: Embedder, origin: Origin, numbers: Sequence[int], given: Sequence[Sentence]
) -> tuple[pd.DataFrame, Embedded]:
    sentences = [split_alike(sentence, origin.word_splitting or _UNRECORDED) for sentence in given]
    rows = [
        (number, word)
        for number, sentence in zip(numbers, sentences, strict=True)
        for word in sentence.words
    ]
    texts = [sentence.text for sentence in sentences]
    vectors = embedder.spans(texts, [sentence.spans for sentence in sentences], origin.pooling)
    return pd.DataFrame(rows, columns=["sentence", "word"]), vectors
