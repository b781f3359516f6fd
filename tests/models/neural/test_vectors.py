from pathlib import Path

import numpy as np
import pytest
from sklearn.decomposition import PCA
from transformers import AutoModel, AutoTokenizer

from evenhand import progress
from evenhand.errors import InputError
from evenhand.models.neural.vectors import WordVectors, piece_vectors, read_glove

pytestmark = pytest.mark.slow


def read(tmp_path, content, *words):
    (tmp_path / "v.txt").write_bytes(content)
    found = read_glove(tmp_path / "v.txt", words)[1]
    return {word: vector.tolist() for word, vector in found.items()}


@pytest.mark.parametrize(
    "content",
    [
        b"cat 1 2\ndog 3 4\n",
        b"2 2\ncat 1 2 \ndog 3 4 \n",
        b"\xef\xbb\xbfcat 1 2\r\n\r\ndog 3 4",
        b". . . 5 6\ncat 1 2\ndog food 7 8\n\xff\xfe 0 0\ndog 3 4\ncat 9 9\n",
    ],
    ids=["glove", "word2vec header", "windows", "odd words"],
)
def test_text_formats_give_the_same_vectors(tmp_path, content):
    assert read(tmp_path, content, "dog", "cat", "emu") == {"cat": [1, 2], "dog": [3, 4]}


def test_word_with_spaces_is_found(tmp_path):
    assert read(tmp_path, b"a 1 2\n. . . 5 6\n", ". . .", ".") == {". . .": [5, 6]}


def test_edited_file_is_read_again(tmp_path):
    read(tmp_path, b"cat 1 2\n", "cat")
    assert read(tmp_path, b"emu 0 0\ncat 3 4\n", "cat") == {"cat": [3, 4]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no word vectors"),
        (b"text,label\nhello,1\n", "not a text file of word vectors"),
        (b"PK\x03\x04abc", "Unpack it"),
        (b"dog 1 2 3\ncat 1", "line 2.*cut short"),
        (b"dog 1 2\ncat 1 x\n", '"cat".*not a finite number'),
        (b"dog 1 2\ncat 1 nan\n", '"cat".*not a finite number'),
    ],
)
def test_bad_file_is_explained(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, "cat")


def test_missing_file_is_not_taken_for_a_hub_name(tmp_path):
    with pytest.raises(InputError, match="Cannot read the word vectors"):
        WordVectors(str(tmp_path / "glove.6B.300d.txt")).embeddings(["cat"])


def test_dim_that_a_file_does_not_have_is_refused(glove):
    with pytest.raises(InputError, match="8 numbers, not dim=50"):
        WordVectors(glove, 50).embeddings(["soup"])


def test_real_glove_sample_reads_as_numpy_reads_it(real_data):
    path = next((real_data / "glove").glob("*.txt"))
    cells = np.loadtxt(path, dtype=str, comments=None, delimiter=" ", encoding="utf-8")
    table = WordVectors(str(path)).embeddings(cells[:, 0].tolist())
    np.testing.assert_allclose(table[2:], cells[:, 1:].astype(float), rtol=1e-6)


def test_padding_is_zero_and_missing_words_are_small(glove):
    table = WordVectors(glove).embeddings([f"missing{n}" for n in range(500)])
    assert not table[0].any()
    assert table[1:].std().item() == pytest.approx(0.01, rel=0.1)


def test_model_vectors_are_the_mean_of_the_pieces_principal_components(tiny_bert):
    words = ["cat", "unbelievableness", "garden"]
    table = AutoModel.from_pretrained(tiny_bert).get_input_embeddings().weight.detach().numpy()
    reduced = PCA(8).fit_transform(table.astype(float))
    reduced *= 6 / np.linalg.norm(reduced, axis=1).mean()
    pieces = AutoTokenizer.from_pretrained(tiny_bert)(words, add_special_tokens=False).input_ids
    found = piece_vectors(tiny_bert, 8, [*words, "🖕"])[1]
    assert len(pieces[1]) > 1
    assert list(found) == words
    np.testing.assert_allclose(
        list(found.values()), [reduced[ids].mean(axis=0) for ids in pieces], atol=0.01
    )


def test_model_vectors_are_made_once(checkpoint):
    vectors, steps = WordVectors(checkpoint(["a", "b"])), []

    def display(title, total):
        steps.append(title)
        return progress.silent(title, total)

    with progress.shown_on(display):
        first, again = vectors.embeddings(["soup"])[2], vectors.embeddings(["film", "soup"])[3]
    assert again.equal(first)
    assert sum(title.startswith("Making word vectors") for title in steps) == 1


def test_description_says_which_vectors(glove):
    assert Path(glove).name in WordVectors(glove).describe()
    assert "distilbert-base-uncased" in WordVectors().describe()
    assert "not GloVe" in WordVectors().describe()
