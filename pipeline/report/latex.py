"""Writes text as LaTeX. Users' text is escaped, so it never runs as a command."""

import re
from functools import lru_cache

from pipeline.store.conversation import LINE_START, MARK, speaker_of

_CONTROLS = dict.fromkeys([*range(32), 127], " ")
_ESCAPES = str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"{\ttfamily\char34}",
        "`": r"\`{}",
        "±": r"$\pm$",
        "−": "$-$",
        "²": "$^2$",
        "ρ": r"$\rho$",
        "†": r"$\dagger$",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        # Tokenizers write a space this way.
        "▁": r"\textvisiblespace{}",
        # A passage may be cut within the line that opens a turn.
        MARK: "",
        "⟦": "{[}",
        "⟧": "]",
        "₁": "$_1$",
        "₂": "$_2$",
        # After a row's closing \\, these would be read as its options.
        "[": "{[}",
        "*": "{*}",
    }
    | {character: f"\\{character}" for character in "&%$#_{}"}
)
# Beyond ASCII, pdfLaTeX prints these without any package.
_PRINTABLE = frozenset(
    "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿ"
    "ĆćĊċČčĚěĞğĠġİıŁłŃńŇňŐőŒœŘřŚśŞşŠšŰűŹźŻżŽž¡¿£€§°·×–—‘’“”…←→"
)
# XeLaTeX and LuaLaTeX have \Umathchar. pdfLaTeX keeps what it knows of a character under "u8:",
# but with its default fonts (OT1) it cannot print all that it knows.
_FALLBACK_COMMAND = r"""% pdfLaTeX prints ? for any of these characters that it has no font for.
\def\fallback#1{\ifdefined\Umathchar\else
  \ifnum\ifcsname u8:\detokenize{#1}\endcsname\pdfstrcmp{\encodingdefault}{OT1}\else0\fi=0
    \expandafter\def\csname u8:\detokenize{#1}\endcsname{?}\fi\fi}%"""


def on_one_line(text: str) -> str:
    """Puts a slash between a conversation's turns, and a space for each control character."""

    def speaker(line: re.Match[str]) -> str:
        return f"{' / ' if line.start() else ''}{speaker_of(line)} "

    return LINE_START.sub(speaker, text).translate(_CONTROLS)


@lru_cache(maxsize=4096)  # Most cells of a long table repeat a few names.
def escape_latex(text: str) -> str:
    """Writes text so that LaTeX prints it as it is, on one line."""
    return on_one_line(text).translate(_ESCAPES)


def bold(text: str) -> str:
    """Escapes text, and sets it in bold."""
    return rf"\textbf{{{escape_latex(text)}}}"


def character_fallbacks(latex: str) -> list[str]:
    """Gives the lines that keep pdfLaTeX from stopping at a text's rare characters, if it has any.

    They change how those characters are printed, so they belong inside a group.
    """
    rare = sorted(character for character in set(latex) - _PRINTABLE if not character.isascii())
    if not rare:
        return []
    return [_FALLBACK_COMMAND, *(rf"\fallback{{{character}}}%" for character in rare)]
