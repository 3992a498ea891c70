import sys

import pytest

import fitserve
from fitserve.errors import MissingExtra
from fitserve.progress import silent
from fitserve.training.embeddings import embedded
from tests.embeddings.tickets import MODEL, tickets
from tests.training.made_up import prepared


def test_the_option_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(MissingExtra, match=r"pip install '\.\[text\]'"):
        fitserve.train(tickets(), "topic", embeddings=MODEL, models=tmp_path)


@pytest.mark.parametrize(("rows", "codes"), [(90, ["try_embeddings"]), (180, [])])
def test_texts_with_few_rows_of_each_class_are_told_of_it(rows, codes):
    data, _ = prepared(tickets(rows).to_dict("list"), target="topic")
    assert [note.code for note in embedded(data, None, silent).notes[len(data.notes) :]] == codes
