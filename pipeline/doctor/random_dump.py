"""The work of the `embed` stage, on a model that is already loaded and texts that are only ids."""

from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path

import numpy as np

from pipeline.models.card import ModelCard
from pipeline.models.stored import MODEL
from pipeline.models.token_table import TOKENS, TokensManifest, write_tokens
from pipeline.models.tokenizing import Frame, Tokens
from pipeline.runtime.settings import RuntimeSettings
from pipeline.runtime.stage import collect_garbage_rarely
from pipeline.store.cache import NO_CACHE, Cache
from pipeline.store.folder import remove_tree
from pipeline.tasks.stored import write_order, write_texts
from pipeline.vectors.dump import Dump
from pipeline.vectors.dumping import DumpPlan, DumpPoolings
from pipeline.vectors.extraction import Extractor
from pipeline.vectors.settings import EmbedSettings


class RandomCorpus:
    """The inputs of an `embed` stage, written into a folder.

    Args:
        folder: An empty one.
        card: The model's.
        sentences: The corpus.

    Attributes:
        sentences: The same, shortest first, as a study and its dumps order them.
    """

    def __init__(self, folder: Path, card: ModelCard, sentences: Sequence[Tokens]) -> None:
        self.folder = folder.resolve()
        self.frame = Frame.from_card(card, bos=True)
        by_length = np.argsort([len(sentence.ids) for sentence in sentences], kind="stable")
        self.sentences = [sentences[index] for index in by_length]
        MODEL.write(folder / "model", card)
        texts = ((str(index), None) for index in by_length)
        write_texts(folder / "texts", "sentence", texts, with_spans=False)
        write_order(folder / "texts", np.argsort(by_length))
        counts = write_tokens(folder / "tokens", [self.sentences], self.frame)
        TOKENS.write(folder / "tokens", TokensManifest(frame=self.frame, counts=counts))
        self.tokens = counts.tokens + len(sentences) * len(self.frame.prefix + self.frame.suffix)

    def embed(
        self, extractor: Extractor, runtime: RuntimeSettings, poolings: Sequence[str] = ("mean",)
    ) -> Dump:
        """Writes a dump of every layer as the stage does, from reading the tokens on."""
        model, texts, tokens = (self.folder / name for name in ("model", "texts", "tokens"))
        pooled = DumpPoolings(poolings, poolings[0])
        collect_garbage_rarely()
        # A study in the current folder must not lend its dumps.
        with chdir(self.folder):
            plan = DumpPlan(model, texts, tokens, pooled, EmbedSettings(), runtime, NO_CACHE)
            plan.load = lambda: extractor
            plan.write(self.folder / "dump", Cache(self.folder / "hold"), "embed")
        remove_tree(self.folder / "hold")
        return Dump(self.folder / "dump")
