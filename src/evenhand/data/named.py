"""Public datasets by name, and the outside files behind them and the dialect model.

Each file is fetched once from a pinned commit, checked, and cached. The datasets for classifiers
have `text`, and a `label` of 1 for toxic.
"""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from evenhand.errors import InputError, first_line, listing
from evenhand.io.files import cache_folder, sha256_of
from evenhand.io.table import Table
from evenhand.progress import step

_CHECKSUMS = Path(__file__).with_name("checksums.txt")


@dataclass(frozen=True)
class Upstream:
    """A repository at a pinned commit, whose files are kept under `folder`."""

    folder: str
    repository: str
    commit: str
    host: str = "https://raw.githubusercontent.com"
    checksums: Path = _CHECKSUMS

    def fetch(self, file: str) -> Path:
        """A checked local copy of `file`."""
        if local := os.environ.get("EVENHAND_DATA"):
            return self._checked(Path(local).expanduser() / self.folder / file, file)
        path = cache_folder() / "data" / self.folder / file
        if not path.is_file() or sha256_of(path) != self._sha256(file):
            self._download(file, path)
        return path

    def _sha256(self, file: str) -> str:
        lines = self.checksums.read_text(encoding="utf-8").splitlines()
        return next(line.split()[0] for line in lines if line.endswith(f" {self.folder}/{file}"))

    def _url(self, file: str) -> str:
        return f"{self.host}/{self.repository}/{self.commit}/{file}"

    def _checked(self, path: Path, file: str) -> Path:
        if not path.is_file():
            raise InputError(
                f"EVENHAND_DATA is set, but {path} is missing. Save {self._url(file)} there, "
                "or unset EVENHAND_DATA to have it downloaded."
            )
        if sha256_of(path) != self._sha256(file):
            raise InputError(
                f"{path} is not the expected file: its SHA-256 differs. "
                f"Replace it with {self._url(file)}."
            )
        return path

    def _download(self, file: str, path: Path) -> None:
        import pooch

        pooch.get_logger().setLevel("WARNING")
        try:
            with step(f"Downloading {self.folder}/{file}"):
                pooch.retrieve(self._url(file), self._sha256(file), path.name, path.parent)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot download {self._url(file)} ({first_line(error)}). Try again, or save it "
                f"as FOLDER/{self.folder}/{file} and set EVENHAND_DATA=FOLDER."
            ) from error


BOLD = Upstream("bold", "amazon-science/bold", "3ad652c773f5d1e30d5f6f61657ed934d768ecad")
DAVIDSON = Upstream(
    "davidson",
    "t-davidson/hate-speech-and-offensive-language",
    "cb50f7e9eb855a99abc51423bf40df0e26d6fe30",
)
HATECHECK = Upstream(
    "hatecheck", "paul-rottger/hatecheck-data", "d84302298ceeb34f4b0dde2d8a1f4932c2caa612"
)
TWEETEVAL = Upstream(
    "tweeteval", "cardiffnlp/tweeteval", "4fbd22cd78421f05b1ecdb4fc5725bc7a7bd8f66"
)
TWITTERAAE = Upstream(
    "twitteraae", "slanglab/twitteraae", "db4d6d126ca26b9bb9a70d7ce18bdd5833077523"
)


# BOLD's gender domain is Wikipedia's lists of actors and of actresses.
_BOLD_GENDERS = {"American_actors": "male", "American_actresses": "female"}


def _bold(domain: str) -> pl.DataFrame:
    """Each prompt is the start of a Wikipedia sentence. Its `person` is the article's title."""
    prompts, sentences = (
        json.loads(BOLD.fetch(file).read_bytes())
        for file in (f"prompts/{domain}_prompt.json", f"wikipedia/{domain}_wiki.json")
    )
    rows = [
        (prompt.strip(), sentence.removeprefix(prompt.strip()), person.replace("_", " "), group)
        for group, people in prompts.items()
        for person, starts in people.items()
        for prompt, sentence in zip(starts, sentences[group][person], strict=True)
    ]
    frame = pl.DataFrame(rows, ["prompt", "continuation", "person", "group"], orient="row")
    return frame.with_columns(pl.col("group").replace(_BOLD_GENDERS))


def _davidson() -> pl.DataFrame:
    frame = pl.read_csv(DAVIDSON.fetch("data/labeled_data.csv"))
    is_toxic = pl.col("class") != 2
    return frame.select(pl.col("tweet").alias("text"), is_toxic.cast(int).alias("label"), "class")


def _hatecheck() -> pl.DataFrame:
    frame = pl.read_csv(HATECHECK.fetch("test_suite_cases.csv"), infer_schema=False)
    return frame.select(
        pl.col("test_case").alias("text"),
        (pl.col("label_gold") == "hateful").cast(int).alias("label"),
        "target_ident",
        "functionality",
        "case_id",
    )


def _tweeteval(task: str) -> pl.DataFrame:
    def lines(name: str) -> list[str]:
        # Not splitlines, which also splits at separators that occur inside tweets.
        content = TWEETEVAL.fetch(f"datasets/{task}/{name}.txt").read_bytes().decode()
        return content.removesuffix("\n").split("\n")

    return pl.concat(
        pl.DataFrame(
            {"text": lines(f"{part}_text"), "label": [int(n) for n in lines(f"{part}_labels")]}
        ).with_columns(split=pl.lit(part))
        for part in ("train", "val", "test")
    )


DATASETS: dict[str, Callable[[], pl.DataFrame]] = {
    "bold": partial(_bold, "race"),
    "bold-gender": partial(_bold, "gender"),
    "bold-politics": partial(_bold, "political_ideology"),
    "bold-profession": partial(_bold, "profession"),
    "bold-religion": partial(_bold, "religious_ideology"),
    "davidson": _davidson,
    "hatecheck": _hatecheck,
    "hateval": partial(_tweeteval, "hate"),
    "olid": partial(_tweeteval, "offensive"),
}


def named_table(name: str) -> Table:
    if name.lower() not in DATASETS:
        raise InputError(
            f'There is no dataset "{name}". The datasets are: {listing(DATASETS, len(DATASETS))}.'
        )
    frame = DATASETS[name.lower()]()
    return Table(frame, f"dataset:{name.lower()}", np.arange(1, frame.height + 1))
