import pyarrow.compute as pc
import pytest

from capro import CaproError
from capro.data.classes import definitions, draft, rivals, wordnet
from capro.data.classes.specs import ClassSpec, match_labels, read_classes
from helpers import put


def resolve(*classes):
    return definitions.resolve(classes, "classes.csv")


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


def test_a_draft_has_every_name_with_its_likeliest_sense_and_spares_an_edited_one(tmp_path):
    classes = resolve(*map(ClassSpec, ["squash", "kale", "crane", "leek"]), ClassSpec("okra", None, "a pod"))
    captions = {name: [] for name in definitions.bare_nouns(classes)}
    captions["crane"] = ["crane wading in the marsh", "a crane, my favourite bird"]
    with pytest.raises(CaproError, match=r"classes-draft\.csv"):
        draft.write_if_unclear(classes, captions, {}, None, "data", tmp_path)
    file = tmp_path / "classes-draft.csv"
    drafted = resolve(*read_classes(file))
    assert [spec.name for spec in drafted] == [spec.name for spec in classes]
    assert {wordnet._synset(spec.synset).lexname() for spec in drafted[:2]} <= {"noun.plant", "noun.food"}
    assert drafted[2].synset == "n02012849" and drafted[4].definition == "a pod"
    assert "crane.n.04: lifts and moves" in file.read_text()
    file.write_text("edited")
    with pytest.raises(CaproError, match=r"classes-draft-2\.csv"):
        draft.write_if_unclear(classes, captions, {}, None, "data", tmp_path)
    assert file.read_text() == "edited"


def test_a_named_individual_comes_last_unless_the_pictures_show_it():
    classes, writer = [ClassSpec("crane")], wordnet.sense("crane.n.01")
    ranked = draft.ranked_senses(classes, {"crane": []}, {})["crane"]
    assert list(map(definitions.is_individual, ranked)) == [False, False, True, True, True]
    shares = dict.fromkeys(ranked, draft.Seen(0.05, True)) | {writer: draft.Seen(0.8, True)}
    assert draft.ranked_senses(classes, {"crane": []}, {"crane": shares})["crane"][0] == writer


@pytest.mark.parametrize("names", [["Essen", "See"], ["Hund", "Katze", "See"], ["chat", "chien", "voiture"]])
def test_foreign_names_get_no_english_sense(names):
    with pytest.raises(CaproError, match=r"(?s)class names seem not to be English.*definition in English"):
        resolve(*map(ClassSpec, names))
    resolve(*(ClassSpec(name, None, "a thing") for name in names))


def test_borrowed_names_are_english_and_a_proper_name_is_pointed_out(caplog):
    assert resolve(*map(ClassSpec, ["ravioli", "farfalle", "fettuccine", "fusilli", "Essen"]))[0].synset
    assert "Taken as proper names: Essen (a city in western Germany" in caplog.text


def test_queries_and_a_column_of_codes_stand_for_a_class(tmp_path):
    classes = read_classes(put(tmp_path / "c.csv", "label,name,queries\n2,dog,puppy|Hound\n1,cat,\n"))
    found = match_labels(["1", "2", "hound", "cat", "0"], [], classes)
    assert found == {"1": "cat", "2": "dog", "hound": "dog", "cat": "cat"}
    with pytest.raises(CaproError, match="'pet' stands for both dog and cat"):
        read_classes(put(tmp_path / "c.csv", "name,queries\ndog,pet\ncat,Pet\n"))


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


def test_cousins_are_its_relatives_and_a_broad_class_has_none():
    cousins = wordnet.names_of_cousins("beagle.n.01", 250)
    assert cousins.index("basset") < cousins.index("poodle") and not {"beagle", "hound", "cat"} & set(cousins)
    assert wordnet.names_of_cousins("animal.n.01", 250) == []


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
    assert pc.match_substring_regex(caption, rivals.pattern(rivals.unwanted(rival))).as_py() == named
