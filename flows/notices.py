"""The first lines of the reports, which must stay true when a run changes after they were drawn."""

from ..pipeline import tables
from ..pipeline.display.pages import set_notice
from ..pipeline.records import FileRecord
from ..pipeline.run import Run
from ..stages.feedback.findings import Findings
from ..train import sources

_BEHIND = "The verdicts have changed since this report was drawn. `capro clean` draws it again."
OUTDATED_MODEL = "The run has changed since this model was trained."


def renew(run: Run) -> None:
    """Drawing the reports anew would take too long. The caller holds the run's lock."""
    _renew_cleaning_report(run)
    for folder, is_current in sources.models_of(run).items():
        command = f"In the model's folder, run: capro train --run ../.. --name {folder.name}"
        if (folder / "report.html").exists():
            set_notice(folder / "report.html", [] if is_current else [f"{OUTDATED_MODEL} {command}"])


def _renew_cleaning_report(run: Run) -> None:
    report, file = run.record("report"), run.report
    if not report or report.files[file.name].fault(file):
        return
    is_behind = any(
        report.inputs.get(f"{tables.LABELS}.{column}", digest) != digest
        for column, digest in run.digests(tables.LABELS).items()
    )
    if set_notice(file, [_BEHIND if is_behind else None, Findings(run).describe()]):
        report.files[file.name] = FileRecord.of(file)
        report.write(run.stage("report"))
