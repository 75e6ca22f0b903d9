"""The report's first lines, which must stay true when answers or an audit come after it was drawn."""

import html
import re

from ...pipeline.files import write_text
from ...pipeline.records import FileRecord, Record
from ...pipeline.run import Run
from ..verdict import audits

_NOTICE = re.compile(r'(?<=<div id="notice">).*?(?=</div>)', re.DOTALL)
_BEHIND = "The verdicts have changed since this report was drawn. `capro clean` draws it again."


def renew(run: Run) -> None:
    """Drawing the whole report takes too long for that. The caller holds the run's lock."""
    report, verdict, file = Record.read(run, "report"), Record.read(run, "verdict"), run.path / "report.html"
    if not report or not verdict or report.files[file.name].fault(file):
        return
    is_behind = any(
        report.inputs.get(f"verdict/labels.{column}", digest) != digest
        for column, digest in verdict.files["labels.parquet"].digests.items()
    )
    sentences = filter(None, [_BEHIND if is_behind else None, audits.latest_estimate(run)])
    notice = "".join(f'<p class="panel warning">{html.escape(sentence)}</p>' for sentence in sentences)
    page = file.read_text(encoding="utf-8")
    renewed = _NOTICE.sub(lambda _: notice, page, count=1)
    if renewed != page:
        write_text(file, renewed)
        report.files[file.name] = FileRecord.of(file)
        report.write(run, "report")
