"""A class for all the rest, from the cleaning to the model."""

import capro
from helpers import CLASSES, clean_vectors, vector_rows

SUBJECTS = ["machine", "fighter", "flower", "teapot", "bridge", "violin"]


def test_only_what_it_excludes_is_wrong_in_it_and_new_strangers_get_its_name(tmp_path, caplog):
    groups = [("crane", "bird", 50), ("boxer", "dog", 50), ("other", "bird", 4)]
    rows = vector_rows([*groups, *(("other", subject, 6) for subject in SUBJECTS)])
    found = clean_vectors(tmp_path, rows, {"crane": CLASSES["crane"], "boxer": CLASSES["boxer"], "other": ""})
    assert "'other' is taken as the class for all but crane, boxer" in caplog.text
    rest = found[found["web_labels"].str[0] == "other"]
    birds = rest.filter(like="bird", axis=0)
    assert (rest.drop(birds.index)["verdict"] == "keep").all() and (
        birds["suggested_label"] == "crane"
    ).sum() >= 3

    new = vector_rows([("other", name, 10) for name in ("bird", "comet", "sofa", "cactus")], seed=1)
    labels = capro.predict(new, model=capro.fit(tmp_path / "run"))["labels"].str[0]
    assert (labels[:10] == "crane").mean() >= 0.9 and (labels[10:] == "other").all()
