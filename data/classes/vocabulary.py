"""What any keyword search brings back besides its subject: forms of the subject, and unrelated things.

Both lists are general. Each entry carries WordNet senses, by which a class that is such a thing is spared.
"""

from typing import NamedTuple


class Form(NamedTuple):
    """A way in which a picture can be about a thing without showing the thing itself."""

    name: str
    """For a person: "looks like ..."."""
    wording: str
    """For the model, with a place for the class."""
    asked_by: str
    """The words by which a definition asks for this form."""
    senses: str
    """A class that is a kind of one of these is such a form itself."""
    drawn: bool = False


FORMS = [
    Form("a cooked dish", "a cooked dish made with {}", "dish cooked meal recipe food baked fried roasted",
         "nutriment.n.01 baked_goods.n.01 meat.n.01"),
    Form("a drink", "a drink made with {}", "drink beverage juice cocktail", "beverage.n.01"),
    Form("a package", "a labelled package of {}", "package packaged packet product box can jar bottle",
         "container.n.01"),
    Form("a drawing", "a drawing of {}", "", "drawing.n.02", drawn=True),
    Form("a cartoon", "cartoon clip art of {}", "", "cartoon.n.01 fictional_character.n.01", drawn=True),
    Form("a painting", "a painting of {}", "", "graphic_art.n.01", drawn=True),
    Form("a logo", "a logo of {}", "logo emblem badge", "symbol.n.01 emblem.n.01 sign.n.02", drawn=True),
    Form("a map", "a map of {}", "map", "map.n.01"),
    Form("a diagram", "a diagram about {}", "diagram chart graph infographic", "diagram.n.01 chart.n.01"),
    Form("a poster", "a poster with text about {}", "poster text sign advertisement", "sign.n.02"),
    Form("a book cover", "a book cover about {}", "book magazine cover", "publication.n.01 book.n.02"),
    Form("a screenshot", "a screenshot of a web page about {}", "screenshot website screen", "web_page.n.01"),
    Form("a video game", "a video game with {}", "game render rendered", "computer_game.n.01"),
    Form("a toy", "a toy {}", "toy plush doll miniature", "plaything.n.01"),
    Form("a statue", "a statue of {}", "statue sculpture figurine monument", "sculpture.n.01 memorial.n.03"),
    Form("a printed shirt", "a T-shirt printed with {}", "shirt clothing garment", "clothing.n.01"),
]  # fmt: skip

ASKS_FOR_DRAWINGS = "drawing drawn sketch cartoon clip clipart illustration painting painted icon art artwork"
"""Any of these words in a definition lets all the drawn forms in, since they shade into each other."""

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
