"""The witnesses. To add one, write its file, put it in this list, and run `make fit-judge`.

They are heard in this order. Of those on one question, the first that has words against a pair
gives the reason.
"""

from . import crowd, form, likeness, mentions, rivals, unlike, web_label

WITNESSES = [
    unlike.WITNESS,
    mentions.WITNESS,
    rivals.WITNESS,
    likeness.WITNESS,
    form.WITNESS,
    crowd.WITNESS,
    web_label.WITNESS,
]
