"""A frozen text encoder that many threads share."""

from collections.abc import Sequence

import numpy as np

from ...data.errors import CaproError
from ..devices import TURN
from .hub import ModelRef


class TextEncoder:
    """A sentence-transformers model, or any transformers text model, mean-pooled."""

    def __init__(self, model: ModelRef, device: str) -> None:
        from sentence_transformers import SentenceTransformer

        try:
            with TURN:  # In half precision, the vectors would be too far from length 1.
                self.model = SentenceTransformer(
                    model.name, revision=model.hub_revision, device=device
                ).float()
            if not model.read_json("config_sentence_transformers.json"):
                self._mean_pool()
            self.width = self.encode(["a test"]).shape[1]
        except MemoryError:
            raise
        except Exception as error:  # What a model raises on the wrong input or files is its own choice.
            raise CaproError(
                f"'{model.name}' cannot encode text: {str(error).strip().partition(chr(10))[0][:200]}\n"
                "Set captions.model to a sentence-transformers or transformers text model."
            ) from None

    def _mean_pool(self) -> None:
        """A plain language model may lack a padding token, and would be pooled by its last token."""
        pooling = self.model[1]
        self.model[1] = type(pooling)(self.model.get_embedding_dimension(), "mean")
        tokenizer = self.model.tokenizer
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        self.model.max_seq_length = min(self.model.max_seq_length or 256, 256)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        with TURN:
            vectors = self.model.encode(
                list(texts), batch_size=64, normalize_embeddings=True, show_progress_bar=False
            )
        return np.asarray(vectors, np.float32)
