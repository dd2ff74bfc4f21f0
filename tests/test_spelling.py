"""Text comes out the same from the kernels as from Python's own strings."""

import json
import random
import re
import unicodedata

import numpy as np
import polars as pl
import pytest

from stream_te.columns.text import Text
from stream_te.formats.letters import LETTERS, learn_letters
from stream_te.formats.messages import MessageReader
from stream_te.formats.spelling import EXACT, FOLD, TRIM, respell

PLANE = [chr(point) for point in range(0x10000) if not 0xD800 <= point <= 0xDFFF]


def expected(cell, mode):
    if mode == FOLD:
        cell = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", cell).casefold())
    cell = cell if mode == EXACT and cell.strip() else cell.strip()
    return re.sub(r"\A(-?[0-9]+)\.0+\Z", r"\1", cell)


def spelled(cells, mode):
    return respell([Text.of(cells)], len(cells), np.array([mode]))[0].to_list()


@pytest.mark.parametrize("mode", [EXACT, TRIM, FOLD])
def test_every_letter_is_spelled_alike_before_and_after_it_is_learnt(mode):
    rng = random.Random(mode)
    pairs = [unicodedata.normalize("NFD", letter) for letter in PLANE]
    neighbours = ["", "a", "E", " ", "　", "ᄀ", "가", "ｶ", "ে", "４２．０", "😀"]
    cells = [
        *PLANE,
        *pairs,
        *(rng.choice(neighbours) + own + rng.choice(neighbours) for own in PLANE),
    ]
    wanted = [expected(cell, mode) for cell in cells]
    assert spelled(cells, mode) == wanted
    assert LETTERS[1, ord("（")], "a second pass would not use the table"
    assert spelled(cells, mode) == wanted


def test_no_letter_of_the_table_composes_with_the_one_before():
    learn_letters(PLANE)
    pairs = (unicodedata.decomposition(letter).split() for letter in PLANE)
    seconds = {int(pair[1], 16) for pair in pairs if len(pair) == 2 and pair[0][0] != "<"}
    assert len(seconds) > 50
    assert not LETTERS[:, list(seconds)].any()


@pytest.mark.parametrize("seed", range(20))
def test_a_cell_is_spelled_alike_whatever_else_is_in_its_column(seed):
    rng = random.Random(seed)
    letters = rng.sample(["a", "Z", "0", "1", ".", " ", "\t", "\0", "-", "É", "中"], 4)
    cells = ["".join(rng.choices(letters, k=rng.randrange(4 + seed))) for _ in range(200)]
    assert Text.of(cells).to_list() == cells
    assert Text.from_series(pl.Series(cells)[3:]).to_list() == cells[3:]
    for mode in (EXACT, TRIM, FOLD):
        alone = [spelled([cell], mode)[0] for cell in cells]
        assert spelled(cells, mode) == alone == [expected(cell, mode) for cell in cells]


@pytest.mark.parametrize("width", [1, 3, 20])
@pytest.mark.parametrize("odd", [None, -1, 2**64])
def test_json_values_of_every_size_keep_their_text(width, odd):
    numbers = [number + step for bits in (7, 8, 16, 32) for number in [2**bits] for step in (-1, 0)]
    texts = ["é" * (length // 2) + "x" * (length % 2) for length in (0, 31, 32, 255, 256, 70_000)]
    values = [0, 9, 10, 2**64 - 1, *numbers, *texts, True, False, None, odd] * 60
    names = [f"f{index}" for index in range(width)]
    messages = [json.dumps({names[-1]: value, "other": [1]}).encode() for value in values]
    table = MessageReader(names).read([*messages, b"{"])
    wanted = [v if isinstance(v, str) else "" if v is None else json.dumps(v) for v in values]
    assert table.text(names[-1]).to_list() == [*wanted, ""]
    assert list(table.faults) == [len(values)]
