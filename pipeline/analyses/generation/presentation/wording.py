"""Puts in words how a model was prompted, how it chose its tokens, and how it was graded."""

from collections.abc import Mapping
from typing import Any

from pipeline.analyses.generation.settings import Grader
from pipeline.models.settings import Decoding
from pipeline.report.wording import join_with_and, template_phrase
from pipeline.runtime.terminal import count_of
from pipeline.store.conversation import LINE_START, is_conversation, speaker_of

CUT_OFF_MARK = " [cut off]"


def shown_prompt(prompt: str) -> str:
    """Writes a prompt on one line, with the speakers of a conversation."""
    if not is_conversation(prompt):
        return prompt
    return LINE_START.sub(lambda line: f" {speaker_of(line)} ", prompt).strip()


def shown_answer(text: str, cut_off: bool) -> str:
    """Writes an answer, and marks it if it had not ended."""
    return text.strip() + CUT_OFF_MARK * bool(cut_off)


def describe_prompting(model: str, prompt: Mapping[str, Any]) -> str:
    """Says in which template a model read its prompts, given the settings that took effect."""
    frame = template_phrase(prompt["template"])
    system = f", with the system prompt {prompt['system']!r}" if prompt["system"] else ""
    return f"{model} read each prompt {frame}{system}."


def describe_decoding(decoding: Decoding) -> str:
    """Says how tokens were chosen, and where an answer ended."""
    choice = "Decoding was greedy"
    if decoding.temperature:
        count = "One answer was" if decoding.samples == 1 else f"{decoding.samples} answers were"
        nucleus = f" and a top-p of {decoding.top_p:g}" if decoding.top_p < 1 else ""
        choice = (
            f"{count} sampled for each prompt, at a temperature of {decoding.temperature:g}"
            f"{nucleus} (seed {decoding.seed})"
        )
    text = f"{choice}, for at most {count_of(decoding.max_new_tokens, 'new token')}."
    if decoding.stop:
        text += f" Answers ended before any of {join_with_and(map(repr, decoding.stop))}."
    return text


def describe_grader(grader: Grader) -> str:
    """Completes a sentence such as "The label correct is ..."."""
    if grader.function:
        return f"what the function {grader.function} returns"
    if not grader.accepted:
        return f"whether the answer matches the pattern '{grader.pattern}'"
    relation = "the answer is" if grader.match == "exact" else "the answer contains"
    if grader.pattern:
        relation = f"what the pattern '{grader.pattern}' picks from the answer is"
    return (
        f"whether {relation} an accepted one from the column {grader.accepted}, without regard to "
        "case, accents, punctuation and articles"
    )
