import pandas as pd
import pytest

import capro
from capro import CaproError
from capro.data import demo
from helpers import put, write_table


@pytest.fixture
def drawings(tmp_path):
    """Birds under "crane" and computer mice under "mouse", with no captions, beside files that are bad."""
    demo.write(tmp_path, scale=0.06)
    rows = [(file, "crane") for file in tmp_path.glob("images/bird-*")]
    rows += [(file, "mouse") for file in tmp_path.glob("images/computer_mouse-*")]
    rows += [(put(tmp_path / "bad.jpg", "no image"), "palm"), (tmp_path / "gone.jpg", "crane")]
    return write_table(tmp_path / "drawings.csv", ["image", "label"], rows)


def drafted(data, run, settings):
    with pytest.raises(CaproError, match="can mean several things"):
        capro.clean(data, run=run, settings=settings)
    return pd.read_csv(run / "classes-draft.csv").set_index("name")["synset"].to_dict()


@pytest.mark.slow
def test_the_pictures_choose_the_sense_and_the_folder_can_still_become_a_run(drawings, tmp_path):
    run = tmp_path / "run"
    senses = drafted(drawings, run, {})
    assert (senses["crane"], senses["mouse"]) == ("crane.n.05", "mouse.n.04")
    settings = {"runtime.prefect": False}
    capro.clean(drawings, run=run, classes=run / "classes-draft.csv", until="ingest", settings=settings)


def test_a_draft_is_written_without_the_model_too(drawings, tmp_path, caplog):
    no_model = put(tmp_path / "model/config.json", "{}").parent
    assert drafted(drawings, tmp_path / "run", {"sight.model": no_model})["mouse"].startswith("mouse.n.")
    assert "ranked without the pictures" in caplog.text


@pytest.mark.slow
def test_an_only_sense_is_taken_if_the_pictures_show_it_and_otherwise_a_definition_is_asked_for(tmp_path):
    demo.write(tmp_path, scale=0.06)
    names = {"sailboat": "sailboat", "bird": "NORMAL", "rodent": "0", "palm_tree": "fedora"}
    rows = [(file, name) for kind, name in names.items() for file in tmp_path.glob(f"images/{kind}-*")]
    data = write_table(tmp_path / "t.csv", ["image", "label"], rows)
    with pytest.raises(CaproError, match="No sense that WordNet has for 0, fedora, NORMAL seems"):
        capro.clean(data, run=tmp_path / "run")
    draft = pd.read_csv(tmp_path / "run/classes-draft.csv").set_index("name")
    assert draft["synset"].dropna().to_dict() == {"sailboat": "sailboat.n.01"}
    with pytest.raises(CaproError, match="No sense that WordNet has for 0, NORMAL seems"):
        capro.clean(data, run=tmp_path / "run", settings={"sight.model": "none"})
