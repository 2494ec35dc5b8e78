"""Lists what people call the columns of a table, and recognises those names.

Names are compared by their `column_key`, so that `Sentence ID` and `sentence_id` are the same.
"""

import re
from collections.abc import Sequence
from typing import Any

USUAL_NAMES = {
    "text": ("text", "sentence", "sentences", "sent", "utterance", "review", "tweet", "content"),
    "word": ("words", "tokens", "word", "token", "form"),
    "sentence": ("sentence_id", "sent_id", "sentence", "sent", "item"),
    "order": ("word_id", "token_id", "position", "zone"),
    "split": ("split", "partition", "set", "subset"),
    "document": ("document", "doc", "document_id", "doc_id", "article_id", "article"),
}
"""For each role that a column can have, its usual names in order of preference."""

# These columns are joined into one text, and each list is in order of preference too.
SYSTEM_NAMES = ("system_prompt", "system_message", "system")
PROMPT_NAMES = ("prompt", "instruction", "question", "query", "input")
CONVERSATION_NAMES = ("messages", "conversation", "conversations", "chat", "dialogue")
RESPONSE_NAMES = ("completion", "response", "reply", "output", "answer")
PROMPT_COLUMN = "␞prompt"
"""Where a prompt and an answer were joined into a plain text, this added column has the prompt."""
SPLIT_FLAGS = {"is_test": ("train", "test"), "is_train": ("test", "train")}
"""By the name of a column of flags, the splits that false and true stand for."""

LABEL = re.compile(
    r"(.*_)?(label|class|target|tag)s?(_?\d+)?|label_.*"
    r"|category|gold|y|sentiment|topic|rating|score|level"
)
IDENTIFIER = re.compile(
    r"(.*_)?id|idx|index|no|nr|row|#|"
    # The row index, as pandas, readr and R's data frames leave it behind.
    r"|unnamed:?_\d+(\.\d+)*|_index_level_\d+_|\.\.\.\d+|row[._]?names?"
)
NAMELESS = re.compile(r"x(\.?\d+)?|v1|level_0|_c0|column_?1")
"""What R, pandas, Spark and Excel call a column that had no name. It may still hold real data."""
RATER = re.compile(r"(judge?ment|rater|rating|annotator)_?\d+")

MINIMAL_PAIRS = (
    ("sentence_good", "sentence_bad"),
    ("good_sentence", "bad_sentence"),
    ("sentence_grammatical", "sentence_ungrammatical"),
)
"""The names of a good and a bad sentence's columns."""
PREFERENCE_PAIR = ("chosen", "rejected")
LOOSE_PAIRS = (
    ("good", "bad"),
    ("grammatical", "ungrammatical"),
    ("acceptable", "unacceptable"),
    PREFERENCE_PAIR,
)
"""These could also name counts or ratings, so the cells decide whether they are minimal pairs."""

# A person or thing that several rows may come from.
_ENTITY = re.compile(
    r"(author|writer|speaker|user|participant|patient|student|reviewer|annotator|worker|item"
    r"|stimulus|story|passage|essay|book|thread|session|pair|group)(_?(name|id|no|number))?"
    r"|subj|.+_u?id"
)
# These ids name classes or conditions, or count within a text.
_NOT_AN_ENTITY = re.compile(
    r"(.*_)?(label|class|target|tag|category|topic|intent|genre|domain|type|condition|language"
    r"|lang|relation|task|fold|batch|row|word|token|span|turn)_id"
)
_MAX_NAME_WORDS = 2


def column_key(name: Any) -> str:
    """Returns a name in lower case, with one underscore for each run of spaces or dashes."""
    if name is None:
        return ""
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


def names_words_or_text(cells: Sequence[Any]) -> bool:
    """Tells whether any cell is a usual name for a column of texts or of words."""
    names = USUAL_NAMES["text"] + USUAL_NAMES["word"]
    return any(column_key(cell) in names for cell in cells)


def names_a_label(cells: Sequence[Any]) -> bool:
    """Tells whether the cells name a label, or both columns of a minimal pair."""
    keys = {column_key(cell) for cell in cells}
    if any(LABEL.fullmatch(key) for key in keys):
        return True
    return any(keys.issuperset(pair) for pair in MINIMAL_PAIRS)


def names_an_entity(name: str) -> bool:
    """Tells whether a name is like `author`, `item_id` or `ReviewID`, not `id` or `topic_id`."""
    with_underscore = re.sub(r"(?<=[a-z])(?=I[Dd]$)", "_", name)
    key = column_key(with_underscore)
    return bool(_ENTITY.fullmatch(key)) and not _NOT_AN_ENTITY.fullmatch(key)


def is_usual_name(cell: str) -> bool:
    """Tells whether a cell is a known name for a column of any kind."""
    key = column_key(cell)
    # A phrase is no name, although `We hit the target` ends as `gold target` does.
    if not key or len(cell.split()) > _MAX_NAME_WORDS:
        return False
    if any(key in names for names in (*USUAL_NAMES.values(), *MINIMAL_PAIRS)):
        return True
    return any(pattern.fullmatch(key) for pattern in (LABEL, IDENTIFIER, RATER))


def groups_words(header: Sequence[str]) -> bool:
    """Tells whether a column holds the sentences, or says which words make one."""
    names = USUAL_NAMES["text"] + USUAL_NAMES["sentence"]
    return any(column_key(name) in names for name in header)
