import numpy as np
import pytest

import evenhand
from evenhand.data.groups.dialect import DialectModel, dialect_model, infer_dialect
from evenhand.data.named import named_table
from evenhand.data.text import clean_as_paper

WORDS = ["sun", "rain", '"quoted', "été", "wind!", "null"]
COUNTS = np.random.default_rng(0).gamma(0.5, 100, (len(WORDS), 4))


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dialect")
    (folder / "words").write_text("".join(f"9\t{word}\n" for word in WORDS), encoding="utf-8")
    np.savetxt(folder / "counts", COUNTS, delimiter="\t")
    return DialectModel.read(folder / "words", folder / "counts")


def by_the_recipe(text):
    phi = (COUNTS + 1) / COUNTS.sum(axis=0)
    words = clean_as_paper(text).lower().split()
    evidence = [phi[WORDS.index(word)] for word in words if word in WORDS]
    if not evidence or len(evidence) / len(words) < 0.2:
        return np.full(4, np.nan)
    beliefs = [row / row.sum() for row in evidence]
    for _ in range(4):
        for at, row in enumerate(evidence):
            belief = row * (sum(beliefs) - beliefs[at] + 1)
            beliefs[at] = belief / belief.sum()
    return sum(beliefs) / len(beliefs)


def test_proportions_equal_a_plain_loop_over_rows(tiny):
    random = np.random.default_rng(0)
    pool = [*WORDS, "SUN", "ÉTÉ", "other", "wind", "@sun", "#rain", "RT", "\n", '"']
    texts = [" ".join(random.choice(pool, random.integers(15))) for _ in range(300)]
    np.testing.assert_allclose(tiny.proportions(texts), [by_the_recipe(text) for text in texts])


def test_model_abstains_below_a_fifth_of_known_words(tiny):
    found = tiny.proportions(["sun a b c d", "sun a b c d e", "", "你好"])
    assert np.isnan(found[:, 0]).tolist() == [False, True, True, True]


def test_batch_with_no_known_word_abstains(tiny):
    assert np.isnan(tiny.proportions(["", "other"])).all()


@pytest.mark.slow
def test_group_is_the_largest_proportion_and_abstentions_stay_ungrouped(real_data):
    # More texts than are inferred at once.
    groups = infer_dialect(["hello there", "你好", "af af af"] * 17_000)
    assert groups.codes.tolist() == [groups.names.index("white"), -1, 0] * 17_000


def test_published_model_gives_the_reference_vectors(real_data):
    expected = [
        [0.16603718, 0.27450171, 0.22886004, 0.33060107],
        [0.84294438, 0.13214934, 0.00011191, 0.02479437],
    ]
    found = dialect_model().proportions(["hello there", "af af af"])
    np.testing.assert_allclose(found, expected, atol=1e-8)


@pytest.mark.slow
def test_other_languages_earn_a_warning(real_data):
    english = ["he be workin all day", "what a lovely morning"] * 10
    texts = [*english, *["no me gusta nada esta película", "das ist eine gute Idee"] * 2]
    report = evenhand.audit([0, 1] * 12, [0, 1] * 12, texts=texts, infer="dialect")
    (warning,) = infer_dialect(texts).warnings
    assert "does not look like English in 4 rows" in warning
    assert warning in report.to_dict()["warnings"]


@pytest.mark.slow
def test_davidson_counts_equal_the_papers(real_data):
    frame = named_table("davidson").frame
    groups, labels = infer_dialect(frame["text"].to_list()), frame["label"].to_numpy()
    assert not groups.warnings
    assert groups.names == ("aae", "hispanic", "asian", "white")
    assert np.bincount(groups.codes[labels == 1] % 5).tolist() == [12528, 3277, 175, 4571, 69]
    assert np.bincount(groups.codes[labels == 0] % 5).tolist() == [647, 371, 224, 2891, 30]
