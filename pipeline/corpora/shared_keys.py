"""Groups the rows that belong together, in a table whose user has named no column for that.

A true and a false statement about one city mislead a probe that is trained on one and tested on
the other. So do the texts of one author. Such rows share a key, which becomes their document.
If a column such as doc_id was found, a key can join its documents, but never divides one.

`key_candidates.py` proposes keys from the first rows, and `key_choice.py` tests them on many more.
A key is chosen by its name and by the texts. The labels can only rule one out.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from pipeline.corpora.key_candidates import propose_keys
from pipeline.corpora.key_choice import choose_key
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.stored import CorpusInfo
from pipeline.corpora.unused_columns import remove_from_unused_notes

# The sizes, in characters, of the rows that propose keys and of those that test them.
_HEAD_SIZE = 2_000_000
_SURVEY_SIZE = 30_000_000
# Each cell counts for this many characters more, for the memory that it takes even when short.
_CELL_OVERHEAD = 100


def with_shared_key(
    sentences: Iterable[Sentence], read_again: Callable[[], Iterable[Sentence]], info: CorpusInfo
) -> Iterator[Sentence]:
    """Gives each sentence its key as its document, if the corpus has such a key.

    Args:
        sentences: The corpus.
        read_again: Reads it once more. It is called only for a long table with a possible key.
        info: It gets a note on what was grouped.
    """
    stream = iter(sentences)
    head = list(islice(stream, 1))
    key = None
    # Only the rows of a table whose grouping is still open carry their unused cells.
    if head and head[0].unused_cells is not None:
        head += _take_rows(stream, _HEAD_SIZE)
        next_row = list(islice(stream, 1))
        head += next_row
        keys = propose_keys(head)
        if keys:
            rows = _take_rows(read_again(), _SURVEY_SIZE, drop_words=True) if next_row else head
            key = choose_key(keys, rows, info)

    # Hashes are enough to count the groups, and a value may be as long as a conversation.
    document_hashes = set()
    group_of_document: dict[str, str] = {}
    for sentence in chain(head, stream):
        if key and sentence.unused_cells is not None:
            group = key.value_of(sentence) or sentence.document
            if group and sentence.document and not sentence.pair:
                # The key was tested on the first rows alone, and must not divide a later document.
                group = group_of_document.setdefault(sentence.document, group)
            sentence.document = group
            document_hashes.add(hash(sentence.document))
        sentence.unused_cells = None
        yield sentence

    if key:
        document_hashes.discard(hash(None))
        info.grouping = (
            f"Rows that share {key.description} are one group ({len(document_hashes):,} groups), "
            "which made splits and folds keep whole. `document_column: none` turns this off."
        )
        if key.column is not None:
            info.notes[:] = remove_from_unused_notes(info.notes, key.column)
        info.notes.append(info.grouping)


def _take_rows(
    sentences: Iterable[Sentence], size: int, drop_words: bool = False
) -> list[Sentence]:
    """Takes sentences until they fill `size` characters.

    Args:
        sentences: An iterator goes on after the last one that is taken.
        size: It counts the texts and the unused cells.
        drop_words: Whether to empty the sentences of their words, which take most of the memory.
    """
    rows = []
    for sentence in sentences:
        if drop_words:
            sentence.words = []
            sentence.spans = []
            sentence.columns = {}
        rows.append(sentence)
        cells = (sentence.unused_cells or {}).values()
        size -= len(sentence.text) + sum(map(len, cells)) + _CELL_OVERHEAD * (1 + len(cells))
        if size < 0:
            break
    return rows
