"""The question that each task asks, for a reader who has not met the task."""

from pipeline.corpora.stored import CorpusInfo
from pipeline.report.wording import join_with_and
from pipeline.tasks.stored import SPANS, TaskSummary

_SENTENCE_QUESTIONS = {
    "SentLen": "How long is the sentence? Labels 0 to 5 are bins, from short to long.",
    "WC": "Word content. Which of a set of words occurs in the sentence?",
    "TreeDepth": "How deep is the sentence's syntax tree?",
    "TopConst": "Top constituents. Which phrases does the sentence consist of, at its top level?",
    "BShift": "Bigram shift. Were two neighbouring words swapped (I), or is it the original (O)?",
    "Tense": "What is the tense of the main verb?",
    "SubjNum": "Is the subject of the main clause singular or plural?",
    "ObjNum": "Is the direct object of the main clause singular or plural?",
    "SOMO": "Semantic odd man out. Was a noun or verb changed (C), or is it the original (O)?",
    "CoordInv": "Coordination inversion. Were two clauses swapped (I), or is it the original (O)?",
    "length": "How many tokens does the sentence have?",
    "parse_depth": "How deep is the sentence's syntax tree?",
    "mean_link": "How far is a word from its head, on average?",
    "longest_link": "How far from its head is the farthest word?",
    "verbal_heads": "How many verbs and other predicates does the sentence have?",
    "subordination": "How many subordinate clauses does the sentence have?",
    "lexical_density": "What share of the words are nouns, verbs, adjectives or adverbs?",
}
_WORD_QUESTIONS = {
    "upos": "What is the word's part of speech, in the tags of Universal Dependencies?",
    "xpos": "What is the word's part of speech, in the treebank's own tags?",
    "deprel": "Which dependency relation ties the word to its head?",
    "arc_label": "Given a head and its dependent, which dependency relation ties them?",
    "tree_distance": "How many edges of the dependency tree lie between each two words?",
    "word_depth": "How many edges of the dependency tree lie between each word and the root?",
}
# What an example is, by the number of ranges that it points at.
_SUBJECTS = ("text", "marked word or phrase", "two marked words or phrases")


def what_it_tests(task: TaskSummary, unit: str, corpus: CorpusInfo | None) -> str:
    """Puts a task as a question. A task that Layerscope does not know gets a general one."""
    question = None
    if unit == "word":
        question = _word_question(task.name)
    elif not _has_users_labels(corpus):
        question = _SENTENCE_QUESTIONS.get(task.name)
    if question:
        return question
    if task.columns:
        columns = join_with_and(task.columns)
        return f"What {columns} does the corpus give the {_SUBJECTS[task.ranges]}?"
    answer = "value" if task.kind == "regression" else "label"
    return f"What {answer} does the corpus give the {_SUBJECTS[task.ranges]}, under '{task.name}'?"


def _word_question(name: str) -> str | None:
    """Gives the question of a task on words, if its name tells it."""
    if name in _WORD_QUESTIONS:
        return _WORD_QUESTIONS[name]
    if name.startswith("feats."):
        return f"What is the word's {name.removeprefix('feats.')}, where it has one?"
    if name.endswith(SPANS):
        return f"Given a span of the column '{name.removesuffix(SPANS)}', what is its type?"
    return None


def _has_users_labels(corpus: CorpusInfo | None) -> bool:
    """Whether the tasks may be the user's, which can have a built task's name and another sense."""
    return corpus is None or (bool(corpus.labels) and "senteval" not in corpus.formats)
