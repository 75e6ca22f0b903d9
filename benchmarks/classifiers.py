"""The default model and the phone model beside their peers, on images that no cleaning has seen."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from common import Benchmark, print_table
from peers import Peers

import capro
from capro.pipeline import tables
from capro.pipeline.run import Run

SUBJECTS = {
    "plants": ["trees", "lawns"],
    "food": ["pasta", "snacks", "vegetables"],
    "sports": ["sports"],
    "guitars": ["guitars"],
    "dogs": ["breeds"],
}
STRANGERS = 100
FOR_PHONES = ("breeds", "homonyms")


def with_test_set(benchmark: Benchmark) -> Benchmark:
    """A set without one gives up every third row for it."""
    if (benchmark.folder / "test.csv").exists():
        return benchmark
    (folder := benchmark.work / "thirds" / benchmark.folder.name).mkdir(parents=True, exist_ok=True)
    rows, truth = benchmark.rows(), benchmark.read("truth.csv").set_index("id")
    aside = np.arange(len(rows)) % 3 == 2
    rows[~aside].to_csv(folder / "train.csv", index=False)
    truth.loc[rows["id"][~aside]].to_csv(folder / "truth.csv")
    rows[aside][["id", "image"]].join(truth["label"], on="id").to_csv(folder / "test.csv", index=False)
    shutil.copyfile(benchmark.folder / "classes.csv", folder / "classes.csv")
    shutil.copyfile(benchmark.folder.parent / "score.py", folder.parent / "score.py")
    return Benchmark(folder, benchmark.work)


def strangers_labelled(benchmark: Benchmark, model: Path) -> float | str:
    """Of right photos from the sets of other subjects. The Flickr sets have classes of every subject."""
    if not any(benchmark.folder.name in sets for sets in SUBJECTS.values()):
        return ""
    names = [name for sets in SUBJECTS.values() if benchmark.folder.name not in sets for name in sets]
    others = [Benchmark(benchmark.folder.with_name(name), benchmark.work) for name in names]
    photos = pd.concat(other.rows()[other.are_right(other.rows())] for other in others).sample(
        STRANGERS, random_state=0
    )
    return float(
        capro.predict(photos[["image"]].reset_index(drop=True), model=model)["labels"].map(len).mean()
    )


def peer_scores(tested: Benchmark, run: Path) -> dict[str, dict[str, float]]:
    peers, test = (
        Peers(tested, run),
        Run.at(
            tested.clean(
                "-test", {"data.unlabelled": "mine"}, data=tested.folder / "test.csv", until="ingest"
            )
        ),
    )
    rows, kept = test.read(tables.ROWS), peers.kept_by_capro
    vectors = peers.viewer().images(rows)
    found = {
        name: peers.probe_scores(peers.vectors, labels, vectors) for name, labels in peers.choices.items()
    }
    found["capro's labels"] = peers.probe_scores(peers.vectors, kept, vectors)
    found["zero-shot"] = vectors @ peers.class_texts().T

    def scored(scores: np.ndarray) -> dict[str, float]:
        columns = {"id": rows["id"].to_pylist(), "scores": list(scores), "known": scores.max(axis=1)}
        pd.DataFrame(columns).to_parquet(file := run / "peer-predictions.parquet")
        return tested.score(predictions=file)

    return {name: scored(scores) for name, scores in found.items()}


def own_figures(benchmark: Benchmark, tested: Benchmark, model: Path) -> dict[str, object]:
    card, predictions = capro.load_model(model).card, tested.predict(model)
    found, stated = tested.score(predictions=predictions), card.cross_validation
    has_label = pd.read_parquet(predictions)["labels"].map(len) > 0
    interval = "{top1:.3f} ({top1_low:.2f} to {top1_high:.2f})".format(**stated) if "top1" in stated else ""
    return found | {
        "stated": interval,
        "members": float(has_label[tested.read("test.csv")["label"] != ""].mean()),
        "strangers": strangers_labelled(benchmark, model),
        "encoder": card.encoder,
    }


def phone_row(benchmark: Benchmark, run: Path) -> list[object]:
    model = capro.fit(run, name="phone", config="phone")
    found, checks = own_figures(benchmark, benchmark, model), []
    for int8 in (False, True):
        shutil.rmtree(to := benchmark.work / "phone", ignore_errors=True)
        check = json.loads((capro.export_model(model, to=to, int8=int8) / "check.json").read_text())
        checks.append("{megabytes:.1f} MB, {milliseconds:.0f} ms, {agreement:.2f}".format(**check))
    return [
        f"`{benchmark.folder.name}`",
        *(found[x] for x in ("top1", "open_auroc", "members", "strangers")),
        *checks,
    ]


def measure(benchmarks: list[Benchmark]) -> None:
    accuracy, honesty, phones = [], [], []
    peers = ["zero-shot", "capro's labels", "web labels", "cleanlab", "true labels"]
    for benchmark in benchmarks:
        tested, title = with_test_set(benchmark), f"`{benchmark.folder.name}`"
        run = tested.clean("" if tested is benchmark else "-thirds", benchmark.left_out)
        ours, theirs = own_figures(benchmark, tested, capro.fit(run)), peer_scores(tested, run)
        for metric in ("top1",) if "top1" in ours else ("map", "c_f1"):
            name = title if metric == "top1" else f"{title}, `{metric}`"
            accuracy.append([name, ours[metric], *(theirs.get(peer, {}).get(metric, "") for peer in peers)])
        honesty.append(
            [
                title,
                *(
                    ours.get(x, "")
                    for x in ("top1", "stated", "members", "strangers", "open_auroc", "encoder")
                ),
            ]
        )
        if benchmark.folder.name in FOR_PHONES:
            phones.append(phone_row(benchmark, run))
    print_table(["top-1", "capro", *peers], accuracy)
    labelled = ["right images labelled", "other subjects labelled"]
    print_table(["set", "true top-1", "stated", *labelled, "open-set AUROC", "encoder"], honesty)
    print_table(["the phone model", "top-1", "open-set AUROC", *labelled, "as ONNX", "in int8"], phones)
