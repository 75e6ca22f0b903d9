"""A unit vector for every caption that says something. Equal captions are encoded once."""

import logging
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ..data.captions import plain_text
from ..data.images.locations import content_hash
from ..data.settings import Section
from ..pipeline import tables
from ..pipeline.encoders.hub import ModelRef, find_model
from ..pipeline.files import digest
from ..pipeline.runtime import RuntimeSettings
from ..pipeline.shards import once_per_process
from ..pipeline.stage import Context, Counts, Job, Stage
from ..pipeline.store import ShardStore
from .shared import encoding

if TYPE_CHECKING:
    from ..pipeline.encoders.texts import TextEncoder

MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LANGUAGE = "caption_language"
"""Among the counts of `ingest`, if the captions are not English."""

log = logging.getLogger(__name__)


class CaptionSettings(Section):
    section = "captions"

    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    """A sentence-transformers or mean-pooled transformers model. Unset, it follows the captions' language."""

    def model_for(self, language: str | None) -> str:
        """For captions in this language, where None is English."""
        return MULTILINGUAL_MODEL if language and "model" not in self.model_fields_set else self.model


def text_encoder(job: Job) -> "TextEncoder":
    return _encoder(_model(job), job.runtime)


def model_revision(job: Job) -> dict[str, Any]:
    return {"the model": _model(job).revision}


def _model(job: Job) -> ModelRef:
    return find_model(job.settings(CaptionSettings).model_for(_language(job)))


def _language(job: Job) -> str | None:
    listed = job.run.record("list")
    return listed.counts.get(LANGUAGE) if listed else None


def _encoder(model: ModelRef, runtime: RuntimeSettings) -> "TextEncoder":
    from ..pipeline.encoders.texts import TextEncoder

    return once_per_process(TextEncoder, model, runtime.own_device())


def _compute(context: Context) -> Counts:
    rows = context.read(tables.ROWS)
    if rows["text_vector"].null_count < len(rows):
        wanted = np.array(rows["text_vector"].is_valid())
        context.write_parts(tables.CAPTION_VECTORS, encoding.brought(context, "text", rows["id"], wanted))
        return {"brought": int(wanted.sum())}

    model, runtime = _model(context.job), context.job.runtime
    if (language := _language(context.job)) and model.name == MULTILINGUAL_MODEL:
        log.info(f"Many captions are not English (language: {language}), so {model.name} reads them.")
    work = pa.Table.from_batches([_texts(batch["caption"]) for batch in rows.to_batches(8192)])
    if work["key"].null_count == len(work):
        log.warning("There are no captions, so only the images are used.")
    store = ShardStore(context.job.run.cache(STAGE.name) / digest([STAGE.version, model.revision]))
    by_length = work.sort_by("length")  # so that a batch needs little padding
    encode = partial(_encode_shard, model, runtime)
    encoded = store.fill("encoding captions", by_length, encode, 4 * runtime.shard_size, runtime, "gpus")
    context.write_parts(tables.CAPTION_VECTORS, encoding.stored(context, store, rows["id"], work["key"]))
    return {"captions": len(work) - work["key"].null_count, "encoded": encoded}


def _texts(captions: pa.Array) -> pa.RecordBatch:
    texts = [plain_text(caption) for caption in captions.to_pylist()]
    return pa.record_batch(
        {
            "key": pa.array([text and content_hash(text.encode()) for text in texts], pa.string()),
            "text": pa.array(texts, pa.large_string()),
            "length": pa.array([len(text or "") for text in texts], pa.int32()),
        }
    )


def _encode_shard(model: ModelRef, runtime: RuntimeSettings, shard: pa.Table) -> pa.Table:
    return encoding.keyed(shard["key"], _encoder(model, runtime).encode(shard["text"].to_pylist()))


STAGE = Stage(
    "encode-captions",
    _compute,
    settings=[CaptionSettings],
    reads={tables.ROWS: ["id", "caption", "text_vector"]},
    outside=model_revision,
)
