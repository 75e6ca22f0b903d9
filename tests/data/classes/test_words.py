"""Classes for all the rest, and the terms of an `unlike`, as people spell them."""

import pytest

from capro import CaproError
from capro.data.classes import rest, rivals
from capro.data.classes.specs import ClassSpec, read_classes
from capro.stages.judge.prompts import Wording
from helpers import put

USUAL = [ClassSpec("hot_dog"), ClassSpec("with mask"), ClassSpec("able")]
ALL = tuple(spec.name for spec in USUAL)


@pytest.mark.parametrize(
    ("name", "definition", "excluded"),
    [
        *((name, None, ALL) for name in ("other", "Others", "_background_", "UNKNOWN", "everything else")),
        *((name, None, ALL) for name in ("other dogs", "none of the above", "non-food", "misc")),
        *((name, None, ("hot_dog",)) for name in ("not_hot_dog", "NotHotDog", "non-hotdogs", "no hot dog")),
        ("without_mask", None, ("with mask",)),
        ("other", "cars, pens and trees", ALL),
        ("not_hot_dog", "burgers and pasta", ("hot_dog",)),
        ("zorbs", "Anything that is not a hot dog.", ("hot_dog",)),
        ("zorbs", "everything except hot dogs or masks", ("hot_dog", "with mask")),
        ("zorbs", "anything else", ALL),
        ("background", "a plain studio backdrop", ()),
        ("no entry sign", "a red road sign", ()),
        ("zorbs", "a photo of a lawn without weeds", ()),
        *((name, None, ()) for name in ("notable", "notebook", "otter", "restaurant")),
    ],
)
def test_a_class_for_the_rest_is_known_by_its_name_or_its_definition(name, definition, excluded):
    found = rest.understood([*USUAL, ClassSpec(name, None, definition)])
    assert [spec.all_but for spec in found] == [(), (), (), excluded]
    assert rest.understood(found) == found


def test_the_table_overrules_the_name_and_a_lone_class_excludes_nothing(tmp_path):
    table = put(tmp_path / "c.csv", "Name;All but\ndog;\ncat;\nother;No\nx;*\ny;Dogs\n")
    found = [spec.all_but for spec in rest.understood(read_classes(table))]
    assert found == [(), (), (), ("dog", "cat", "other"), ("dog",)]
    assert rest.understood([ClassSpec("other")]) == [ClassSpec("other")]
    with pytest.raises(CaproError, match=r"all but 'dgo', which is no class\. Did you mean 'dog'"):
        rest.understood(read_classes(put(table, "name,all_but\ndog,\nx,dgo\n")))


@pytest.mark.parametrize(
    ("unlike", "terms", "medium"),
    [
        ("bare, in winter", ["bare", "in winter"], None),
        ("cats and dogs; a black and white horse", ["cats", "dogs", "black and white horse"], None),
        ("No drawings or toys.", ["drawings", "toys"], None),
        ("without people, no text", ["people", "text"], None),
        ("a tree without leaves", ["tree without leaves"], None),
        ("only oaks, elms or limes", ["anything but oaks or elms or limes"], None),
        ("real photos only, no people", ["people"], "photographs"),
        ("no photos", [], "drawings"),
    ],
)
def test_an_unlike_is_read_as_it_was_meant(unlike, terms, medium):
    wording = Wording.of(ClassSpec("tree", unlike=(unlike,)))
    assert (list(map(str, wording.unlike)), wording.medium) == (terms, medium)
    assert not any(term.startswith("anything") for term in rivals.unwanted(unlike))


def test_a_medium_is_read_as_people_type_it_and_from_a_definition(tmp_path):
    table = put(tmp_path / "c.csv", "name,Medium\na, Photos\nb,drawing\nc,ANY\nd,\n")
    assert [spec.medium for spec in read_classes(table)] == ["photographs", "drawings", "any", None]
    with pytest.raises(CaproError, match="line 2: a medium is one of photographs, drawings, any"):
        read_classes(put(table, "name,medium\na,oil\n"))
    assert Wording("Zorb", "the cartoon alien Zorb").names_drawings
    assert not Wording("oak", "a real oak, not a drawing or a cartoon").names_drawings
