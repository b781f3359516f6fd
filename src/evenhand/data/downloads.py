"""Outside files: fetched once from a pinned commit, checked, and cached."""

# ruff: noqa: E501

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from evenhand.errors import InputError, first_line
from evenhand.io.files import cache_folder, sha256_of
from evenhand.progress import step

HOST = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class Upstream:
    folder: str
    repository: str
    commit: str
    checksums: Mapping[str, str]
    """The SHA-256 of each file, by its path in the repository."""

    def fetch(self, file: str) -> Path:
        """A checked local copy of `file`."""
        if local := os.environ.get("EVENHAND_DATA"):
            return self._checked(Path(local).expanduser() / self.folder / file, file)
        path = cache_folder() / "data" / self.folder / file
        if not path.is_file() or sha256_of(path) != self.checksums[file]:
            self._download(file, path)
        return path

    def _url(self, file: str) -> str:
        return f"{HOST}/{self.repository}/{self.commit}/{file}"

    def _checked(self, path: Path, file: str) -> Path:
        if not path.is_file():
            raise InputError(
                f"EVENHAND_DATA is set, but {path} is missing. Save {self._url(file)} there, "
                "or unset EVENHAND_DATA to have it downloaded."
            )
        if sha256_of(path) != self.checksums[file]:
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
                pooch.retrieve(self._url(file), self.checksums[file], path.name, path.parent)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot download {self._url(file)} ({first_line(error)}). Try again, or save it "
                f"as FOLDER/{self.folder}/{file} and set EVENHAND_DATA=FOLDER."
            ) from error


BOLD = Upstream(
    "bold",
    "amazon-science/bold",
    "3ad652c773f5d1e30d5f6f61657ed934d768ecad",
    {
        "prompts/race_prompt.json": "200337f6c43b09671e580b1df6aea2cdc0196ee02779260e9881da07029e1cb6",
        "wikipedia/race_wiki.json": "f87f64909db217119c1bca8e4f610876ae3bb48461b77ac863f09cc90e99c132",
    },
)

DAVIDSON = Upstream(
    "davidson",
    "t-davidson/hate-speech-and-offensive-language",
    "cb50f7e9eb855a99abc51423bf40df0e26d6fe30",
    {
        "data/labeled_data.csv": "fcb8bc7c68120ae4af04a5b9acd58585513ede11e1548ebf36a5c2040b6f6281",
    },
)

HATECHECK = Upstream(
    "hatecheck",
    "paul-rottger/hatecheck-data",
    "d84302298ceeb34f4b0dde2d8a1f4932c2caa612",
    {
        "test_suite_cases.csv": "ecf0dc1e93fccc90b6f880e632b19e635c0f0a68b3157915a9e20b6938f121cf",
    },
)

TWEETEVAL = Upstream(
    "tweeteval",
    "cardiffnlp/tweeteval",
    "4fbd22cd78421f05b1ecdb4fc5725bc7a7bd8f66",
    {
        "datasets/hate/train_text.txt": "6572bb3a42143128a5dfa99af8debeb0668e637c34b2d1e3140dac47316fe2c2",
        "datasets/hate/train_labels.txt": "4e8fde025a453a25c94632794254131dedeac4e57228ad64157c41571cc88f71",
        "datasets/hate/val_text.txt": "1ff78b1ed4c5ce43284b9eba32eb7d60c6d45d0d1b3b4d6df456ae01640764f1",
        "datasets/hate/val_labels.txt": "5092badf1a0e70036ea6264bcd0b78afc07d0f4a512fa6af34c2c4973600656b",
        "datasets/hate/test_text.txt": "bc4762876a8dd8baa55c3cd7b03108e3231a5d691e80b8b1ef97c5be31b9da9a",
        "datasets/hate/test_labels.txt": "c14adca6b3627616a835c5ccea8a1cceb0235cd79417257f093eb0e16a69c62f",
        "datasets/offensive/train_text.txt": "78a7a32e38b10af7d8970b008bf17f661c8d0a90dad145fa0fa6a944669650db",
        "datasets/offensive/train_labels.txt": "c0b7d6ebdaa4ebcf6fc557ef1e775d92eda160218a0e3b1dd48eb8234dc892a6",
        "datasets/offensive/val_text.txt": "816f36d180c35f15a5104838cb73856a0bef42043482fe738f3481b06242a55c",
        "datasets/offensive/val_labels.txt": "ed2deb776bd1c52fb8221fadd3360e32d9dfe46842d78053528126e46363a258",
        "datasets/offensive/test_text.txt": "25b08c3333c26190f1023961c4508ec9aab24d4722b1a3ea7a6040724c120547",
        "datasets/offensive/test_labels.txt": "41d05a7aa0b01f5dafab21b95adb4f979cb4226c046ff315702774d10dac1605",
    },
)

TWITTERAAE = Upstream(
    "twitteraae",
    "slanglab/twitteraae",
    "db4d6d126ca26b9bb9a70d7ce18bdd5833077523",
    {
        "model/model_vocab.txt": "6ef8e0ed59ed13776ad015a7dc14a0dd26a24ce9f6906edf860dfe40bf679133",
        "model/model_count_table.txt": "9907158995bea09301022050736bb91dda71bd577af9d3e643ae434d5c3fbf4e",
    },
)
