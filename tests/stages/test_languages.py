import logging
from itertools import cycle, islice, product

import pytest

import capro
from capro import CaproError
from capro.data import language
from capro.pipeline.run import Run
from capro.stages import encode_captions
from capro.stages.encode_captions import CaptionSettings
from helpers import CLASSES, HOMONYMS, WORDS, clean_vectors, vector_rows

SUBJECTS, PLACES = ["ein Vogel steht", "unser Hund schläft"], ["im Wasser", "auf der Straße", "im Garten"]
GERMAN = list(map(" ".join, product(SUBJECTS, PLACES)))
ENGLISH = ["a bird stands in the water", "nikon, 2007, bw, perro, explore", *WORDS.values()]
NO_LANGUAGE = ["Quercus robur", "Passer domesticus", "Ardea cinerea", "IMG_4032.jpg", "9f86d081884c7d65"]


@pytest.mark.parametrize(
    ("captions", "found"),
    [
        (GERMAN + ENGLISH, "de"),
        (list(map("".join, product(["いぬが", "ねこが"], ["います", "ねています", "あそんでいます"]))), "ja"),
        (ENGLISH + GERMAN[:1], None),
        (NO_LANGUAGE, None),
        ([f"fettuccine alla carbonara {word}.jpg" for word in WORDS["bird"].split()], None),
    ],
)
def test_captions_are_foreign_if_a_substantial_share_plainly_is(captions, found):
    assert language.of_captions(10 * captions, ["fettuccine_alla_carbonara"]) == found


@pytest.fixture
def german_rows():
    rows = vector_rows(HOMONYMS)
    return rows.assign(caption=list(islice(cycle(GERMAN), len(rows))))


def test_foreign_captions_get_the_multilingual_model_unless_one_is_chosen(
    tmp_path, german_rows, monkeypatch, caplog
):
    from sentence_transformers import SentenceTransformer

    run, stand_in = Run.at(tmp_path / "run"), str(tmp_path / "multilingual")
    SentenceTransformer(CaptionSettings().model).save(stand_in)
    monkeypatch.setattr(encode_captions, "MULTILINGUAL_MODEL", stand_in)

    def revisions():
        return {run.record(stage).inputs["the model"] for stage in ("encode-captions", "prototypes")}

    with caplog.at_level(logging.INFO, "capro"):
        clean_vectors(tmp_path, german_rows, until="verdict")
    assert f"not English (language: de), so {stand_in} reads them" in caplog.text
    by_default = revisions()
    capro.clean(run=run.path, until="match", settings={"captions.model": CaptionSettings().model})
    assert len(by_default) == len(revisions()) == 1 and by_default != revisions()


def test_foreign_captions_stop_a_bare_name(tmp_path, german_rows):
    with pytest.raises(CaproError, match=r"(?s)captions seem not to be English \(language: de\).*of boxer "):
        clean_vectors(tmp_path, german_rows, CLASSES | {"boxer": ""})
