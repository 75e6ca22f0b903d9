"""The stored features of a benchmark set, with its truth. They hold no picture or caption."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from common import Benchmark

from capro.flows.config import job_for
from capro.pipeline.run import Run
from capro.pipeline.stage import Context
from capro.stages import features
from capro.stages.features.gathering import Gathered, gather
from capro.stages.judge.extractor import FeatureExtractor, FeatureTable
from capro.stages.judge.inputs import Captions, JudgeInputs, Pairs
from capro.stages.judge.prompts import Texts, Wording

STORED = Path(__file__).with_name("features")
SWAPPED_SHARE = 0.1
_TRUTH = ["variant", "image", "label", "right", "as_given", "shows", "multi_label", "right_as_given"]


@dataclass(frozen=True)
class Example:
    """A set as it is `given`, or one of the changes to it that `_variants` makes."""

    name: str
    variant: str
    table: FeatureTable
    right: np.ndarray
    as_given: np.ndarray
    """Whether the row came with this label, before any swap."""
    shows: np.ndarray
    right_as_given: int
    """The right web labels of the whole set, with those of copies."""

    @property
    def is_blind(self) -> bool:
        return self.variant.endswith("blind")


def read(file: Path) -> list[Example]:
    examples = []
    for variant, rows in pd.read_parquet(file).groupby("variant", sort=False):
        columns = {x: np.float32(rows[x]) for x in rows.columns.difference(_TRUTH) if rows[x].notna().any()}
        pairs = Pairs(
            rows["image"].to_numpy(np.int64), rows["label"].to_numpy(np.int64), rows["label"].max() + 1
        )
        table = FeatureTable(pairs, columns, bool(rows["multi_label"].iloc[0]))
        truth = (rows[name].to_numpy() for name in ("right", "as_given", "shows"))
        examples.append(Example(file.stem, str(variant), table, *truth, rows["right_as_given"].iloc[0]))
    return examples


def write(benchmark: Benchmark, file: Path) -> None:
    run = Run.at(benchmark.clean(until="match"))
    benchmark.clean(until="sight")
    with TemporaryDirectory() as scratch:
        context = Context(job_for(run, run.inputs(), run.settings()), features.STAGE, Path(scratch))
        gathered = gather(context)
        true, given = (_labels(benchmark.read(name), gathered) for name in ("truth.csv", "train.csv"))
        shows = benchmark.read("truth.csv").set_index("id").reindex(gathered.ids.to_pylist()).get("shows")
        web = (
            benchmark.read("train.csv")
            .assign(label=lambda rows: rows["label"].str.split("|"))
            .explode("label")
        )
        parts = []
        for variant, inputs in _variants(gathered.inputs, true):
            table = FeatureExtractor().fit(inputs).transform()
            image, label = table.pairs.image, table.pairs.label
            agree = replace(gathered, inputs=inputs).captions_agree(context, table)
            rows = pd.DataFrame({x: np.round(y, 2) for x, y in table.columns.items()}).assign(
                captions_agree=np.float32(agree),
                variant=variant,
                image=image,
                label=label,
                right=true[image, label],
                as_given=given[image, label],
                shows="" if shows is None else shows.to_numpy()[image],
                multi_label=table.multi_label,
                right_as_given=benchmark.are_right(web).sum(),
            )
            if variant.startswith("rest"):
                rows = rows[table.flag("is_excluded") | table.flag("is_rest")]
                shown = true[rows["image"], : min(inputs.all_but)].any(axis=1)
                rows = rows.assign(right=np.where(rows["is_rest"] == 1, ~shown, rows["right"]))
            parts.append(rows[rows["is_candidate"] == 0] if variant == "bare" else rows)
    rows = pd.concat(parts)
    in_logits = rows.columns[rows.columns.str.match(r"(text|form|visual|rivals)\.")]
    file.parent.mkdir(parents=True, exist_ok=True)
    rows.round(dict.fromkeys(in_logits, 1)).to_parquet(
        file, index=False, compression="zstd", compression_level=19
    )


def _labels(rows: pd.DataFrame, gathered: Gathered) -> np.ndarray:
    """N x C."""
    lists = rows.set_index("id")["label"].str.split("|")[gathered.ids.to_pylist()]
    return np.array([np.isin(gathered.classes["name"].to_pylist(), labels) for labels in lists])


def _variants(inputs: JudgeInputs, true: np.ndarray) -> Iterator[tuple[str, JudgeInputs]]:
    assert inputs.sight
    random, pairs, texts = np.random.default_rng(0), inputs.pairs, inputs.sight.texts
    found = {"given": inputs}
    if inputs.multi_label:
        for variant, share in {"complete": 1, "halved": 0.5}.items():
            tags = Pairs(*np.nonzero(true & (random.random(true.shape) < share)), pairs.classes)
            found[variant] = replace(inputs, pairs=tags, captions=Captions.none(len(tags)))
    else:
        is_swapped = true[pairs.image, pairs.label] & (random.random(len(pairs)) < SWAPPED_SHARE)
        label = (pairs.label + is_swapped * random.integers(1, pairs.classes, len(pairs))) % pairs.classes
        distinct = np.sort(np.unique(pairs.image * pairs.classes + label, return_index=True)[1])
        swapped = Pairs(pairs.image, label, pairs.classes)[distinct]
        found["swapped"] = replace(
            inputs, pairs=swapped, captions=inputs.captions[np.where(is_swapped[distinct], -1, distinct)]
        )
        found["rest"] = _with_a_rest_class(inputs, is_swapped)
    for variant, each in found.items():
        yield variant, each
        yield f"{variant} blind", replace(each, sight=None)
    if not inputs.multi_label and np.isnan(inputs.captions.fit).all():
        bare = Texts([Wording(wording.name, wording.name) for wording in texts.wordings], texts.encode)
        yield "bare", replace(inputs, sight=replace(inputs.sight, texts=bare))


def _with_a_rest_class(inputs: JudgeInputs, is_moved: np.ndarray) -> JudgeInputs:
    """The later half of the classes become one class for all the rest, which these pairs are moved to."""
    pairs, rest = inputs.pairs, (inputs.pairs.classes + 1) // 2
    label = np.where(is_moved, rest, pairs.label.clip(max=rest))
    distinct = np.sort(np.unique(pairs.image * pairs.classes + label, return_index=True)[1])
    return replace(
        inputs,
        pairs=Pairs(pairs.image, label, pairs.classes)[distinct],
        captions=inputs.captions[np.where(label[distinct] == rest, -1, distinct)],
        all_but=dict.fromkeys(range(rest, pairs.classes), range(rest)),
    )
