import pandas as pd
import pytest

from linsep._reproduce import reproduce


@pytest.fixture
def table(tmp_path):
    def make(name):
        figure, numbers = reproduce(name, tmp_path)
        assert figure.read_bytes().startswith(b"\x89PNG")
        return pd.read_csv(numbers, index_col="quantity")

    return make


def test_the_first_demo_gives_the_printed_s_and_t(table):
    assert table("lemma31").computed.round(4).tolist() == [-7.3271, 3.6636]


def test_the_texts_samples_miss_the_lowest_point_of_the_disc(table):
    numbers = table("lemma32")
    assert numbers.text_on_its_samples.round(6).tolist() == [0.030376, 1.443156, 16]
    assert numbers.text_on_whole_set.round(6).tolist() == [0.030376, 1.442105, 16]
    assert numbers.linsep_on_whole_set.tolist() == [0.05, 0.95, 1]


def test_the_texts_samples_miss_the_edges_of_the_rectangles(table):
    numbers = table("lemma33")
    printed = numbers.dropna()
    assert printed.text_on_its_samples.round(4).tolist() == printed.printed.tolist() == [3.7765, 0.0358, 1, 0.0345]
    assert printed.text_on_whole_set.round(6).tolist() == [3.754474, 0.036115, 1, 0.034564]
    assert numbers.linsep_on_whole_set[["neurons in h", "neurons in H"]].tolist() == [2, 3]
