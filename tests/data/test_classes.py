import pyarrow.compute as pc
import pytest

from capro import CaproError
from capro.data import definitions, rivals, wordnet
from capro.data.classes import ClassSpec, match_labels, read_classes
from capro.data.corrections import decide
from helpers import put


def resolve(*classes):
    return definitions.resolve(classes, "classes.csv", lambda name, senses: senses)


def test_a_classes_table_as_people_save_it(tmp_path):
    table = put(
        tmp_path / "c.csv", "\ufeffMy classes\r\nName;SYNSET;Unlike\r\n;;\r\n null ;crane.n.05;a, b|c\r\n"
    )
    assert read_classes(table) == [ClassSpec("null", "crane.n.05", None, ("a, b", "c"))]
    assert read_classes(put(table, "name\ntench, Tinca\n")) == [ClassSpec("tench, Tinca")]
    with pytest.raises(CaproError, match="line 3: the class 'DOG' is listed twice"):
        read_classes(put(table, "name\ndog\nDOG\n"))


def test_a_misspelt_optional_column_is_pointed_out(tmp_path, caplog):
    read_classes(put(tmp_path / "c.csv", "name,defintion\ndog,a pet\n"))
    assert "Did you mean 'definition'?" in caplog.text


def test_one_sense_needs_nothing_and_no_sense_warns(caplog):
    found = resolve(ClassSpec("Sailboat"), ClassSpec("crane", "Crane.n.05"), ClassSpec("zorblat"))
    assert [spec.synset for spec in found] == ["n04128499", "n02012849", None]
    assert definitions.describe(found[2]) == "zorblat"
    assert "WordNet lacks zorblat" in caplog.text


def test_several_senses_are_listed_ready_to_paste(tmp_path):
    with pytest.raises(CaproError, match="can mean several things") as stop:
        resolve(ClassSpec("crane"))
    line = next(line for line in str(stop.value).splitlines() if "wading bird" in line)
    pasted = read_classes(put(tmp_path / "c.csv", f"{wordnet.PASTE_HEADER}\n{line}\n"))
    assert resolve(*pasted)[0].synset == "n02012849"


@pytest.mark.parametrize(
    ("synset", "hint"),
    [
        ("crane.n.09", "crane.n.05"),
        ("crane.n.00", "crane.n.05"),
        ("sailbaot.n.01", "sailboat.n.01"),
        ("n02012848", "n0201"),
    ],
)
def test_a_mistyped_synset_is_named(synset, hint):
    with pytest.raises(CaproError, match=f"(?s)class 'x': '{synset}' is not a noun synset.*{hint}"):
        resolve(ClassSpec("x", synset))


def test_a_prototype_is_the_sense_and_its_parents_unless_the_user_wrote_one():
    text = definitions.describe(ClassSpec("crane", "n02012849"))
    assert text.startswith("crane: large long-necked") and "wading bird, wader:" in text
    assert definitions.describe(ClassSpec("crane", "n02012849", "my bird")) == "my bird"


def test_wordnet_rivals_do_not_go_by_the_class_name():
    found = rivals.for_captions(ClassSpec("crane", "n02012849"), senses=True, siblings=True)
    terms = {term.lower() for rival in found for term in rivals.terms(rival.text)}
    assert {"heron", "stephen crane"} <= terms and "crane" not in terms


def test_labels_find_their_class_whatever_their_case():
    assert match_labels([" Hot_Dog", "heron"], [], [ClassSpec("hot dog")]) == {" Hot_Dog": "hot dog"}


@pytest.mark.parametrize(
    ("rival", "caption", "named"),
    [
        ("T-shirts", "Men's Blue Tshirt", True),
        ("a cat or kitten: a feline", "two KITTENS", True),
        ("bus", "buses", True),
        ("man", "a woman", False),
        ("T-shirt", "sweat shirt", False),
        ("c++ (book", "C book", True),
        ("猫", "小猫咪", True),
    ],
)
def test_a_caption_names_a_rival_by_its_words(rival, caption, named):
    assert pc.match_substring_regex(caption, rivals.pattern(rivals.terms(rival))).as_py() == named


@pytest.mark.parametrize(
    ("actions", "multi_label", "belongs"),
    [
        ([("drop", "")], True, {"a": False, "b": False}),
        ([("drop", "a"), ("keep", "c")], True, {"a": False, "c": True}),
        ([("keep", "c")], False, {"a": False, "b": False, "c": True}),
        ([("relabel", "c"), ("drop", "")], False, {"a": False, "b": False, "c": False}),
    ],
)
def test_the_last_correction_wins(actions, multi_label, belongs):
    assert decide(actions, ["a", "b"], multi_label) == belongs
