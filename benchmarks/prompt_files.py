"""Writes the files for the how-tos on answers and steering, and for their results.

    python -m benchmarks.prompt_files FOLDER

The cities are Marks and Tegmark's (2023), and the sentences those of UD English EWT and French GSD.
All are read from LAYERSCOPE_MIRROR.
"""

import os
import sys
from pathlib import Path

import pandas as pd

from pipeline import api

_TREEBANKS = {
    "english": "ud_en_ewt/en_ewt-ud-dev.conllu",
    "french": "ud_fr_gsd/fr_gsd-ud-dev.conllu",
}
_OTHER_NAMES = {"Russia": "Russian Federation", "India": "Indian state"}
_REQUESTS = ("Tell me about {}.", "What is {} known for?", "Why do people visit {}?")


def _cities(mirror: Path) -> pd.DataFrame:
    return pd.read_csv(mirror / "geometry_of_truth/cities.csv").drop_duplicates("city")


def questions(mirror: Path) -> pd.DataFrame:
    """Asks for each city's country, unless the city's name gives it away."""
    rows = []
    for row in _cities(mirror).itertuples():
        country = row.correct_country.removeprefix("the ")
        if country not in row.city:
            accepted = [country, _OTHER_NAMES[country]] if country in _OTHER_NAMES else country
            question = f"In which country is the city of {row.city}? Answer with the country only."
            rows.append((question, accepted))
    return pd.DataFrame(rows, columns=["question", "country"])


def languages(mirror: Path, count: int = 200) -> pd.DataFrame:
    """Takes so many sentences of 8 to 25 words in each language."""
    tables = []
    for language, treebank in _TREEBANKS.items():
        texts = api.read_corpus(mirror / treebank)["text"].drop_duplicates()
        suitable = texts[texts.str.split().str.len().between(8, 25)]
        tables.append(pd.DataFrame({"text": suitable[:count], "language": language}))
    return pd.concat(tables)


def requests(mirror: Path, count: int = 90) -> pd.DataFrame:
    """Asks an open question about each of so many cities."""
    cities = _cities(mirror)["city"][:count]
    texts = [_REQUESTS[index % len(_REQUESTS)].format(city) for index, city in enumerate(cities)]
    return pd.DataFrame({"prompt": texts})


def main(folder: Path) -> None:
    """Writes questions.csv, languages.csv and requests.csv."""
    mirror = Path(os.environ["LAYERSCOPE_MIRROR"])
    folder.mkdir(parents=True, exist_ok=True)
    for make in (questions, languages, requests):
        make(mirror).to_csv(folder / f"{make.__name__}.csv", index=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
