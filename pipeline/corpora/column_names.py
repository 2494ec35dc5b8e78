"""What people call the columns of a table."""

import re
from collections.abc import Sequence
from typing import Any

USUAL = {
    "text": ("text", "sentence", "sentences", "sent", "utterance", "review", "tweet", "content"),
    "word": ("words", "tokens", "word", "token", "form"),
    "sentence": ("sentence_id", "sent_id", "sentence", "sent", "item"),
    "order": ("word_id", "token_id", "position", "zone"),
    "split": ("split", "partition", "set", "subset"),
    "document": ("document", "doc", "document_id", "doc_id", "article_id", "article"),
}
LABEL = re.compile(
    r"(.*_)?(label|class|target|tag)s?(_?\d+)?|label_.*"
    r"|category|gold|y|sentiment|topic|rating|score|level"
)
IDENTIFIER = re.compile(
    r"(.*_)?id|idx|index|no|nr|row|#|"
    # The row index, as pandas, readr and R's data frames leave it behind.
    r"|unnamed:?_\d+(\.\d+)*|_index_level_\d+_|\.\.\.\d+|row[._]?names?"
)
# What R, pandas, Spark and Excel call a column that had no name. It may be a real one.
NAMELESS = re.compile(r"x(\.?\d+)?|v1|level_0|_c0|column_?1")
RATER = re.compile(r"(judge?ment|rater|rating|annotator)_?\d+")
# Who or what several rows may come from.
_ENTITY = re.compile(
    r"(author|writer|speaker|user|participant|patient|student|reviewer|annotator|worker|item"
    r"|stimulus|story|passage|essay|book|thread|session|pair|group)(_?(name|id|no|number))?"
    r"|subj|.+_u?id"
)
# Ids of these name classes or conditions, or count within a text.
_NO_ENTITY = re.compile(
    r"(.*_)?(label|class|target|tag|category|topic|intent|genre|domain|type|condition|language"
    r"|lang|relation|task|fold|batch|row|word|token|span|turn)_id"
)
MINIMAL_PAIRS = (
    ("sentence_good", "sentence_bad"),
    ("good_sentence", "bad_sentence"),
    ("sentence_grammatical", "sentence_ungrammatical"),
)
# These could name counts or ratings too, so their cells decide.
LOOSE_PAIRS = (("good", "bad"), ("grammatical", "ungrammatical"), ("acceptable", "unacceptable"))


def column_key(name: Any) -> str:
    return re.sub(r"[\s_-]+", "_", "" if name is None else str(name).strip().casefold())


def names_words_or_text(cells: Sequence[Any]) -> bool:
    return any(column_key(cell) in (*USUAL["text"], *USUAL["word"]) for cell in cells)


def names_a_label(cells: Sequence[Any]) -> bool:
    keys = set(map(column_key, cells))
    return any(map(LABEL.fullmatch, keys)) or any(keys >= set(pair) for pair in MINIMAL_PAIRS)


def names_an_entity(name: str) -> bool:
    """Such as `author`, `item_id` or `ReviewID`, but not `id` or `topic_id`."""
    key = column_key(re.sub(r"(?<=[a-z])(?=I[Dd]$)", "_", name))
    return bool(_ENTITY.fullmatch(key)) and not _NO_ENTITY.fullmatch(key)


def is_usual_name(cell: str) -> bool:
    key = column_key(cell)
    listed = any(key in names for names in (*USUAL.values(), *MINIMAL_PAIRS))
    matched = any(pattern.fullmatch(key) for pattern in (LABEL, IDENTIFIER, RATER))
    return bool(key) and not _is_phrase(cell) and (listed or matched)


def _is_phrase(cell: str) -> bool:
    """`We hit the target` ends as `gold label` does."""
    return len(cell.split()) > 2


def groups_words(header: Sequence[str]) -> bool:
    """Whether a column holds the sentences, or says which words make one."""
    return any(column_key(name) in (*USUAL["text"], *USUAL["sentence"]) for name in header)
