"""The params under `tasks` and `words`."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from pipeline.schema import MAX_WIDTH, Names, Settings, at_most

_AUTO_CAP = 1200


class TaskSettings(Settings):
    """The params under `tasks`, which choose the sentence tasks and their size.

    Attributes:
        build: The names of built tasks or of a corpus's labels, or "all", or "none".
        max_examples: The cap on each task, over all its splits. None sets no cap, and "auto" caps
            every task but those on the user's own labels.
        min_words: Built tasks use no sentence with fewer surface tokens.
        max_words: Built tasks use no sentence with more surface tokens.
        seed: It decides which sentences are taken, how they are altered, and the splits.
    """

    build: Names = ("all",)
    max_examples: Annotated[int, Field(ge=20)] | Literal["auto"] | None = "auto"
    min_words: PositiveInt = 5
    max_words: PositiveInt = 28
    seed: int = 0

    @property
    def cap(self) -> int | None:
        """The most examples that a built task or one of SentEval's files may give."""
        return _AUTO_CAP if self.max_examples == "auto" else self.max_examples

    @property
    def cap_on_user_labels(self) -> int | None:
        """The most examples that a task on the user's own labels may have."""
        return None if self.max_examples == "auto" else self.max_examples


class WordSettings(Settings):
    """The params under `words`, which choose the word tasks and how they are probed.

    Attributes:
        models: The models whose word vectors are probed. Without any, no word task is built.
        tasks: The names of columns, of features such as `feats.Number`, or of word builders.
        structural: Whether to add the tasks of the structural probes.
        structural_rank: The rank of a structural probe's projection.
        mlp: Whether to fit the MLP probe too.
        kinds: Further kinds of probe to fit.
        subword: How the subwords of a word or a span are pooled into one vector.
        max_words: The cap on the words of all the sentences together. None sets no cap.
        min_length: No sentence with fewer words is used.
        max_length: No sentence with more words is used.
        seed: It decides which sentences are taken, and the splits.
    """

    models: Names = ()
    tasks: Names = ("all",)
    structural: bool = True
    structural_rank: Annotated[PositiveInt, at_most(MAX_WIDTH)] = 128
    mlp: bool = False
    kinds: Names = ()
    subword: Literal["mean", "first", "last"] = "mean"
    max_words: int | None = Field(default=30_000, ge=100)
    min_length: PositiveInt = 1
    max_length: PositiveInt | None = None
    seed: int = 0
