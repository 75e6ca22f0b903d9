"""What any keyword search brings back besides its subject: forms of it, its scene, and unrelated things.

These lists are for any scrape. A wording has a place for a noun.
"""

from typing import NamedTuple

PHOTOS = ("a photo of {}", "a close-up photo of {}", "a product photo of {}", "a snapshot of {}")
ANY_SUBJECTS = (
    *("a dog", "a tree", "a car", "food", "a person", "a house"),
    *("a flower", "a chair", "a bird", "a tool", "a landscape", "fruit"),
)
_FOODS = ("vegetables", "fruit", "meat", "fish", "beans", "potatoes", "eggs", "mushrooms")
_ACTIVITIES = ("football", "dancing", "cooking", "swimming", "a concert", "skiing", "a wedding", "running")


class Form(NamedTuple):
    """A way in which a picture can be about a thing without showing the thing itself."""

    words: str
    """For a person."""
    wordings: tuple[str, ...]
    """For the model, with each of `nouns`."""
    of_class: tuple[str, ...]
    """For the model, with the class. Each is a text to encode for every class."""
    plain: tuple[str, ...] = PHOTOS
    """The wordings of the thing itself, which it is set against."""
    nouns: tuple[str, ...] = ANY_SUBJECTS
    lacks_people: bool = False
    """Whether it is a form only of a class that people do."""

    @property
    def is_of_anything(self) -> bool:
        """Any subject can be drawn, but only food can be cooked."""
        return self.nouns == ANY_SUBJECTS


DRAWING = Form(
    "a drawing, not a photo",
    ("a drawing of {}", "clip art of {}", "a painting of {}", "a vector illustration of {}"),
    ("a drawing of {}", "cartoon clip art of {}", "a painting of {}"),
)
GRAPHIC = Form(
    "a poster, a diagram or a screenshot",
    ("a poster with text about {}", "a diagram of {}", "a logo of {}", "a screenshot of a web page about {}"),
    ("a poster with text about {}", "a diagram about {}", "a logo of {}"),
)
PACKAGE = Form("a package", ("a labelled package of {}", "a retail box of {}"), ("a labelled package of {}",))
REPLICA = Form(
    "a toy, a model or an ornament",
    ("a toy {}", "a figurine of {}", "an ornament shaped like {}"),
    ("a toy {}", "a statue of {}", "a decorative ornament in the shape of {}"),
)
DISH = Form(
    "a dish or a drink made with it",
    ("a cooked dish made with {}", "a recipe with {}, served on a plate"),
    ("a cooked dish made with {}", "a drink made with {}"),
    plain=("a photo of fresh, raw {}", "a photo of {}"),
    nouns=_FOODS,
)
DESERTED = Form(
    "no one is doing it: only its place or its equipment",
    ("an empty place for {}", "equipment for {}"),
    ("an empty place for {}", "equipment for {}"),
    plain=("a photo of people doing {}", "an action photo of {}"),
    nouns=_ACTIVITIES,
    lacks_people=True,
)
FORMS = (DRAWING, GRAPHIC, PACKAGE, REPLICA, DISH, DESERTED)

SCENES = {
    "equipment for {}": "only the equipment for it",
    "an empty place for {}": "only the place for it",
    "people posing for a group photo about {}": "people posing for a photo",
}
"""The scene without its subject: for the model, and for a person."""

THINGS = """
man.n.01 woman.n.01 child.n.01 baby.n.01 crowd.n.01 hand.n.01 eye.n.01
dog.n.01 cat.n.01 horse.n.01 cattle.n.01 sheep.n.01 bear.n.01 monkey.n.01 deer.n.01 big_cat.n.01 rodent.n.01
bird.n.01 fish.n.01 insect.n.01 spider.n.01 snake.n.01 lizard.n.01 frog.n.01
flower.n.01 tree.n.01 leaf.n.01 grass.n.01 mushroom.n.02 edible_fruit.n.01 vegetable.n.01
meal.n.01 cake.n.03 bread.n.01 beverage.n.01
car.n.01 truck.n.01 bus.n.01 train.n.01 bicycle.n.01 motorcycle.n.01 airplane.n.01 boat.n.01 machine.n.01
building.n.01 bridge.n.01 street.n.01 room.n.01 shop.n.01 stadium.n.01
mountain.n.01 beach.n.01 sea.n.01 river.n.01 field.n.01 sky.n.01 snow.n.02 fire.n.03
furniture.n.01 lamp.n.02 clock.n.01 computer.n.01 telephone.n.01 camera.n.01 tool.n.01 weapon.n.01
musical_instrument.n.01 clothing.n.01 shoe.n.01 bag.n.04 jewelry.n.01 bottle.n.01 cup.n.01 ball.n.01
""".split()  # noqa: SIM905 (a line for each sort)
"""Everyday subjects, at the level at which people name them."""
UNCOUNTED = {"cattle", "grass", "bread", "snow", "fire", "sky", "furniture", "clothing", "jewelry"}
"""Those of them that take no article."""
