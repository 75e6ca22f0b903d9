"""What true answers gain and risk, whether audits hold, and how long an answer takes.

Each set is judged with weights that did not see it.
"""

import time
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
from common import RAW_SCRAPES, Benchmark, hardware, parser, print_table
from scipy.stats import binomtest

import capro
from capro.flows.config import session_on
from capro.pipeline.run import Run
from capro.stages.feedback import ties
from capro.stages.feedback.answer import Answer, Origin
from capro.stages.feedback.store import new_call

AT_A_TIME, QUESTIONS, SCREENS = 10, 60, 8
KEPT = ["keep", "relabel"]
AUDITS, AUDIT_SIZE = 200, 100


class Trial:
    """A run of one set, and a person who knows its truth."""

    def __init__(self, benchmark: Benchmark) -> None:
        self.benchmark, self.name = benchmark, f"`{benchmark.folder.name}`"
        self.run = benchmark.work / f"{benchmark.folder.name}-answers"
        self.forget()
        benchmark.clean("-answers", benchmark.left_out)
        self.seconds: list[float] = []
        self.start = self.labels()
        given = benchmark.read("train.csv").assign(label=lambda rows: rows["label"].str.split("|"))
        given = given.explode("label")[["id", "label"]]
        self.right_as_given = given[benchmark.are_right(given)]

    def forget(self) -> None:
        """The verdicts follow at the next call that needs them."""
        for name in ("feedback.sqlite", "corrections.csv", ".asked.json"):
            (self.run / name).unlink(missing_ok=True)

    def labels(self) -> pd.DataFrame:
        """With `kept` and `right`, and without suggestions."""
        labels = pd.read_parquet(self.run / "labels.parquet")
        labels = labels[~labels["reason"].isin(["like_other_class", "maybe_missing"])]
        kept = labels["verdict"].isin(KEPT)
        return labels[["id", "label"]].assign(kept=kept, right=self.benchmark.are_right(labels))

    def quality(self, labels: pd.DataFrame, without: Collection[str] = ()) -> np.ndarray:
        """Precision and recall, as score.py has them, without the images that have these ids."""
        kept, right = (x[~x["id"].isin(without)] for x in (labels[labels["kept"]], self.right_as_given))
        return np.array([kept["right"].mean(), len(kept.merge(right)) / len(right)])

    def answers(self, pairs: pd.DataFrame, wrong: np.ndarray | bool = False) -> pd.DataFrame:
        actions = np.where(self.benchmark.are_right(pairs) ^ wrong, "keep", "drop")
        return pairs[["id", "label"]].assign(action=actions)

    def correct(self, answers: pd.DataFrame, spread: bool = True) -> None:
        started = time.perf_counter()
        capro.correct(self.run, answers, spread)
        self.seconds.append(time.perf_counter() - started)


def by_questions(trial: Trial) -> dict[int, list[np.ndarray]]:
    """For each count: with the answered images, without them, and had the same answers not spread."""
    trial.forget()
    given, found = [], {}
    for count in range(AT_A_TIME, QUESTIONS + 1, AT_A_TIME):
        given.append(trial.answers(capro.questions(trial.run, AT_A_TIME)))
        trial.correct(given[-1])
        answers, labels = pd.concat(given), trial.labels()
        action = trial.start.merge(answers, how="left")["action"].to_numpy()
        alone = trial.start.assign(kept=np.where(pd.isna(action), trial.start["kept"], action == "keep"))
        found[count] = [trial.quality(labels), trial.quality(labels, answers["id"]), trial.quality(alone)]
    return found


def by_screens(trial: Trial, wrong_share: float) -> np.ndarray:
    """As the app asks, with this share of the marks wrong."""
    trial.forget()
    session, random = session_on(Run.at(trial.run)), np.random.default_rng(0)
    for _ in range(SCREENS):
        pairs = session.screenful(session.run.read).to_pandas()
        said = trial.answers(pairs, random.random(len(pairs)) < wrong_share).itertuples()
        answers = [Answer(x.id, x.action, x.label, origin=Origin.QUESTION) for x in said]
        session.give(ties.checked(session.run.read, answers, "a screen"), new_call())
    return trial.quality(trial.labels())


def audits(trial: Trial, seed: int) -> Iterator[dict[str, object]]:
    """One of each kind, and again after their answers have been given as corrections."""
    trial.forget()
    for turn in ("first", "second"):
        answers = [trial.answers(capro.audit(trial.run, AUDIT_SIZE, seed))]
        found, labels = capro.estimate(trial.run, answers[0]), trial.labels()
        truth = {"precision": labels.query("kept")["right"].mean()}
        if not labels["kept"].all():
            answers.append(trial.answers(capro.audit(trial.run, AUDIT_SIZE, seed, of="dropped")))
            found = capro.estimate(trial.run, answers[1])
            labels = trial.labels()
            truth["precision"] = labels.query("kept")["right"].mean()
            truth["missed"] = labels.query("not kept")["right"].mean()
            truth["recall"] = labels.query("right")["kept"].mean()
        plain = [binomtest(int((x["action"] == "keep").sum()), len(x)).proportion_ci() for x in answers]
        binomial = dict(zip(truth, np.diff(plain)[:, 0], strict=False))
        for name, value in truth.items():
            low, high = found[f"{name}_low"], found[f"{name}_high"]
            figures = {"holds": low - 1e-9 <= value <= high + 1e-9, "width": high - low}
            yield {"of": name, "turn": turn, **figures, "binomial width": binomial.get(name)}
        trial.correct(pd.concat(answers))


def shown(pair: np.ndarray) -> str:
    return "{:.3f} / {:.3f}".format(*pair)


def report_questions(trials: list[Trial]) -> None:
    found, answered = [], [by_questions(trial) for trial in trials]
    for trial, true in zip(trials, answered, strict=True):
        found.append(
            [
                trial.quality(trial.start),
                true[30][0],
                true[60][0],
                by_screens(trial, 0),
                by_screens(trial, 0.05),
            ]
        )
    names = [*(trial.name for trial in trials), "mean"]
    rows = (
        [name, *map(shown, row)] for name, row in zip(names, [*found, np.mean(found, axis=0)], strict=True)
    )
    print_table(
        ["set", "no answer", "30 questions", "60", "8 screens", "those, with a mark in 20 wrong"],
        rows,
        "answers",
    )
    means = ([n, *map(shown, np.mean([each[n] for each in answered], axis=0))] for n in answered[0])
    start = [0, *[shown(np.mean(found, axis=0)[0])] * 3]
    print_table(
        ["answers", "all images", "those not answered", "all, with no spreading"],
        [start, *means],
        "answer-counts",
    )


def report_audits(trials: list[Trial]) -> None:
    found = pd.DataFrame(row for seed in range(AUDITS) for row in audits(trials[seed % len(trials)], seed))
    means = found.groupby(["of", "turn"], sort=False).mean().reset_index()
    print_table(list(means), means.to_numpy(), "audits")


def main() -> None:
    reports = {
        "questions": report_questions,
        "audits": report_audits,
    }
    options = parser(__doc__, RAW_SCRAPES)
    options.add_argument("--only", nargs="*", choices=list(reports), default=list(reports))
    given = options.parse_args()
    trials = [Trial(Benchmark(given.data / name, given.work)) for name in given.sets]
    for name in given.only:
        reports[name](trials)
    if seconds := [each for trial in trials for each in trial.seconds]:
        usual, slow = np.quantile(seconds, [0.5, 0.99])
        print(f"\nA call of `correct` took {usual:.2f} s, and 99% under {slow:.2f} s.")
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
