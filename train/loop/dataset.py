"""A run's images and labels, as the trainer needs them."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from ...data.classes.specs import ClassSpec
from ...data.errors import CaproError, some
from ...data.images.locations import LOCATION_COLUMNS
from ...pipeline import artifacts, tables
from ...pipeline.run import Run
from ..settings import TrainSettings
from ..sources import columns_read, decisions_of
from .labels import ANCHOR, MASKED, PRESENT, SURE, Labels

FOLDS = 5
_USUAL_HELD_OUT = 0.05
_FEWEST_HELD_OUT, _MOST_HELD_OUT = 20, 5000
_MANY_TWINS = 0.1
_COPY_OF = ["id", "duplicate_of"]
_SURE_FROM = 0.8
"""A label with this score is more likely right than a classifier that contradicts it."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingSet:
    ids: pa.ChunkedArray
    rows: pa.Table
    """The `id`, `content`, size and location of each image."""
    classes: list[ClassSpec]
    labels: Labels
    absent_anchors: tuple[np.ndarray, np.ndarray]
    """For multi-label data, the (image, class) pairs from which the absent prototypes start."""
    held_out: np.ndarray
    """For each image, whether its label is kept from the losses, to measure the model on."""
    may_flip: bool
    """Whether a mirror image has the labels of its original."""
    chances: sparse.csr_array
    """N x C: the judge's score of every label, the dropped ones included."""
    folds: np.ndarray
    """For cross-validation. Twins share theirs, and copies are not in the set."""
    noisy: Labels
    """Those that the epochs start from: with noise removal, the labels in review too."""

    @property
    def is_trusted(self) -> np.ndarray:
        return np.array(self.rows["is_trusted"].fill_null(False), bool) & self.labels.takes_part

    @cached_property
    def likeliest(self) -> np.ndarray:
        """For each image, the class of its best score."""
        return np.asarray(self.chances.argmax(axis=1)).ravel()

    @cached_property
    def best_chance(self) -> np.ndarray:
        return self.chances.max(axis=1).toarray().ravel().astype(np.float64)

    @property
    def locations(self) -> pa.Table:
        return self.rows.select(LOCATION_COLUMNS)

    @property
    def is_dropped(self) -> np.ndarray:
        """An image in review is not."""
        return np.diff(self.labels.entries.indptr) == 0


def read_training_set(run: Run, settings: TrainSettings, set_aside: pa.ChunkedArray) -> TrainingSet:
    """Without the images whose content is `set_aside`."""
    stored = {  # Vectors are too large, and are read apart.
        table: run.read(table, [column for column in columns if column != "vector"])
        for table, columns in columns_read(settings).items()
    }
    names, multi_label = stored[tables.CLASSES]["name"], stored[tables.CLASSES]["multi_label"][0].as_py()
    pairs = _by_verdicts(stored[tables.LABELS]) if settings.use_verdicts else _by_web_labels(stored)
    decisions = decisions_of(run) if settings.use_verdicts else _for_distinct(decisions_of(run), run)

    # A person may have kept a row that `dedupe` had dropped.
    listed = [stored[tables.DISTINCT], pairs, decisions.filter(decisions["belongs"])]
    chunks = [chunk for table in listed for chunk in table["id"].chunks]
    ids = pa.chunked_array([pc.unique(pa.chunked_array(chunks, pa.string()))])
    if settings.use_verdicts and not run.fault(tables.PREFERRED):  # A replaced original was not found wrong.
        ids = ids.filter(artifacts.positions(ids, run.read(tables.PREFERRED, ["id"])["id"]) < 0)
    if tables.IMAGE_VECTORS in stored:
        ids = ids.filter(pc.is_in(ids, value_set=stored[tables.IMAGE_VECTORS]["id"]))
    rows = artifacts.rows_for(
        ids, run.read(tables.ROWS, ["id", "content", "width", "height", "is_trusted", *LOCATION_COLUMNS])
    )
    rows = rows.filter(rows["id"].is_valid())  # Verdicts may be older than the scrape's listing.
    rows = rows.filter(artifacts.positions(rows["content"], set_aside) < 0).combine_chunks()
    ids = rows["id"]
    pairs = pairs.filter(pc.is_in(pairs["id"], value_set=ids))
    image, label = artifacts.pair_positions(pairs, ids, names)
    labels = Labels.of_pairs(image, label, np.array(pairs["code"]), (len(ids), len(names)), multi_label)
    labels = labels.held_to(_decided(decisions, ids, names))
    _check(run, labels, names.to_pylist())

    twins = np.column_stack([artifacts.positions(side, ids) for side in run.read(tables.TWINS).columns])
    twins = twins[(twins >= 0).all(axis=1)]
    absent = stored.get(tables.ABSENT, pairs[:0])
    chances = _chances(stored[tables.LABELS], ids, names) if settings.use_verdicts else labels.entries > 0
    noisy = labels
    if settings.removes_noise and not multi_label:
        code = (
            np.where(pairs["is_borderline"], PRESENT, pairs["code"])
            if settings.use_verdicts
            else np.array(pairs["code"])
        )
        noisy = Labels.of_pairs(image, label, code, labels.entries.shape, False).held_to(labels.decided)
    must_teach = np.isin(np.arange(len(ids)), twins) | labels.is_decided
    held_out = held_out_rows(labels, settings) & ~must_teach & (settings.mode == "finetune")
    return TrainingSet(
        ids,
        rows,
        _classes(run),
        labels,
        artifacts.pair_positions(absent.filter(pc.is_in(absent["id"], value_set=ids)), ids, names),
        held_out,
        not _mirrors_matter(labels, twins),
        chances,
        folds_of(labels, twins),
        noisy,
    )


def held_out_rows(labels: Labels, settings: TrainSettings) -> np.ndarray:
    """The same share of every class, rounded down, so that a small class loses none. Too few are none."""
    share = min(_USUAL_HELD_OUT, _MOST_HELD_OUT / labels.takes_part.sum()) if settings.use_verdicts else 0
    images, classes = labels.pairs()
    images, first = np.unique(images, return_index=True)
    classes = classes[first]
    chosen = images[place_in_class(classes) < np.floor(share * np.bincount(classes))[classes]]
    return np.isin(np.arange(len(labels.takes_part)), chosen if len(chosen) >= _FEWEST_HELD_OUT else [])


def folds_of(labels: Labels, twins: np.ndarray) -> np.ndarray:
    """Each class is dealt out evenly, and an image follows the first of its twins."""
    count, (images, classes) = len(labels.takes_part), labels.pairs()
    links = sparse.coo_array((np.ones(len(twins)), tuple(twins.T)), (count, count))
    groups = sparse.csgraph.connected_components(links, directed=False)[1]
    class_of_group = np.zeros(groups.max() + 1, np.int64)
    class_of_group[groups[images]] = classes + 1
    return ((place_in_class(class_of_group) + class_of_group) % FOLDS)[groups]


def _decided(decisions: pa.Table, ids: pa.ChunkedArray, names: pa.ChunkedArray) -> sparse.csr_array:
    image, label = artifacts.pair_positions(decisions, ids, names)
    signs, known = np.where(decisions["belongs"], 1, -1).astype(np.int8), (image >= 0) & (label >= 0)
    return sparse.csr_array((signs[known], (image[known], label[known])), (len(ids), len(names)))


def _for_distinct(decisions: pa.Table, run: Run) -> pa.Table:
    """The verdicts name the copy that a person prefers, and the web labels the one that `dedupe` let stay."""
    if not len(decisions):
        return decisions
    copies = artifacts.rows_for(run.read(tables.DISTINCT, ["id"])["id"], run.read(tables.MANIFEST, _COPY_OF))
    original = artifacts.rows_for(decisions["id"], copies, "duplicate_of")["id"]
    return decisions.set_column(0, "id", pc.coalesce(original, decisions["id"]))


def _chances(judged: pa.Table, ids: pa.ChunkedArray, names: pa.ChunkedArray) -> sparse.csr_array:
    judged = judged.filter(pc.is_in(judged["id"], value_set=ids))
    places = artifacts.pair_positions(judged, ids, names)
    return sparse.csr_array((np.array(judged["score"].fill_null(0)), places), (len(ids), len(names)))


def _mirrors_matter(labels: Labels, twins: np.ndarray) -> bool:
    """Whether some class is told from another by an alteration: many of its images have a twin there."""
    first, second = (labels.entries[side] > 0 for side in twins.T)
    are_apart = (first.multiply(second).sum(axis=1) == 0) & labels.takes_part[twins].all(axis=1)
    crossing = (labels.entries[np.unique(twins[are_apart])] > 0).sum(axis=0)
    return bool((crossing > _MANY_TWINS * (labels.entries > 0).sum(axis=0)).any())


def place_in_class(classes: np.ndarray) -> np.ndarray:
    """For each entry, its place from 0 in a random order of its class, which is the same every time."""
    order = np.lexsort((np.random.default_rng(0).random(len(classes)), classes))
    places = np.empty(len(classes), np.int64)
    places[order] = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    return places


def _by_verdicts(labels: pa.Table) -> pa.Table:
    """The `id`, `label` and `code` of each pair that was not dropped."""
    pairs = labels.filter(pc.not_equal(labels["verdict"], "drop"))
    rules = {
        MASKED: np.array(pc.equal(pairs["verdict"], "review")),
        ANCHOR: np.array(pairs["anchor"]),
        SURE: np.array(pairs["score"]) >= _SURE_FROM,
    }
    code = np.select(list(rules.values()), list(rules), PRESENT)
    is_borderline = pc.equal(pairs["reason"], "borderline")
    return pa.table(
        {"id": pairs["id"], "label": pairs["label"], "code": code, "is_borderline": is_borderline}
    )


def _by_web_labels(stored: dict[tables.Table, pa.Table]) -> pa.Table:
    """The same for each distinct image's own labels, with the anchors that `match` chose."""
    ids = stored[tables.DISTINCT]["id"]
    row, label = artifacts.flatten(
        artifacts.rows_for(ids, stored[tables.ROWS].select(["id", "labels"]))["labels"]
    )
    pairs = pa.table({"id": ids.take(row), "label": label})
    if tables.MATCHES not in stored:
        return pairs.append_column("code", pa.repeat(PRESENT, len(pairs)))
    pairs = pairs.join(stored[tables.MATCHES], ["id", "label"])
    return pairs.append_column("code", pc.if_else(pairs["anchor"].fill_null(False), ANCHOR, PRESENT))


def _check(run: Run, labels: Labels, names: list[str]) -> None:
    if not labels.takes_part.any():
        raise CaproError(
            f"{run.path}: no image was kept, so there is nothing to train on. See its report.html."
        )
    if empty := [names[place] for place in np.setdiff1d(np.arange(len(names)), labels.pairs()[1])]:
        log.warning(f"Training goes on without the classes that kept no image: {some(empty)}.")


def _classes(run: Run) -> list[ClassSpec]:
    """With their queries, which a test set may use as labels."""
    meant = [] if run.fault(tables.MEANINGS) else run.read(tables.MEANINGS, ["name", "all_but"]).to_pylist()
    all_but = {row["name"]: row["all_but"] for row in meant}
    rows = run.read(tables.CLASSES, ["name", "synset", "queries"]).to_pylist()
    return [ClassSpec.of_row(row | {"all_but": all_but.get(row["name"])}) for row in rows]
