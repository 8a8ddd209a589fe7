"""The published all-MiniLM-L6-v2: from the model hub, or from a pack on an offline host."""

import functools
import hashlib
import json
import shutil
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

from tests.support import machine

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
MODEL = "onnx/model.onnx"
TOKENIZER = "tokenizer.json"

# Where a bundle keeps the pack.
PACK_PATH = Path("models/all-MiniLM-L6-v2.zip")
_PACK_VERSION = 1


def _convert_weights(model: bytes, source: int, target: type[np.floating[Any]]) -> bytes:
    parsed = onnx.load_from_string(model)
    for weight in parsed.graph.initializer:
        if weight.data_type == source:
            values = numpy_helper.to_array(weight).astype(target)
            weight.CopyFrom(numpy_helper.from_array(values, weight.name))
    return bytes(parsed.SerializeToString())


def pack(source: Path, archive_path: Path) -> None:
    """Halves the model for travel by rounding its weights, which are all fp32, to fp16."""
    model = _convert_weights((source / MODEL).read_bytes(), onnx.TensorProto.FLOAT, np.float16)
    manifest = {"version": _PACK_VERSION, "sha256": hashlib.sha256(model).hexdigest()}
    archive_path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(archive_path, "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest))
        archive.writestr(MODEL, model)
        archive.write(source / TOKENIZER, TOKENIZER, zipfile.ZIP_DEFLATED)


def unpack(archive_path: Path, cache: Path) -> Path:
    """Widens a pack to fp32 again, once, and returns its folder under `cache`."""
    with zipfile.ZipFile(archive_path) as archive:
        manifest = json.loads(archive.read("manifest.json"))
        if manifest["version"] != _PACK_VERSION:
            raise OSError(f"{archive_path} is of another version: run ./dev bundle --models again")
        folder = cache / f"minilm-{manifest['sha256'][:16]}"
        if folder.exists():
            return folder
        cache.mkdir(parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(dir=cache))
        archive.extract(TOKENIZER, partial)
        (partial / MODEL).parent.mkdir()
        (partial / MODEL).write_bytes(
            _convert_weights(archive.read(MODEL), onnx.TensorProto.FLOAT16, np.float32)
        )
    try:
        partial.rename(folder)
    except OSError:
        # Another process got there first.
        shutil.rmtree(partial)
    return folder


def _download() -> Path:
    import huggingface_hub

    try:
        paths = [
            huggingface_hub.hf_hub_download(REPOSITORY, name, revision=REVISION)
            for name in (TOKENIZER, MODEL)
        ]
    except Exception as error:
        raise OSError(
            f"{REPOSITORY} could not be downloaded from huggingface.co ({error}). "
            "For an offline host, make the bundle with ./dev bundle --models."
        ) from error
    return Path(paths[0]).parent


@functools.cache
def directory() -> Path:
    """A folder with MODEL and TOKENIZER."""
    if (machine.ROOT / PACK_PATH).exists():
        return unpack(machine.ROOT / PACK_PATH, machine.cache_dir())
    return _download()


def model_path() -> Path:
    return directory() / MODEL


@functools.cache
def fp16_model() -> bytes:
    """The model in fp16 throughout, output included, by ONNX Runtime's own converter."""
    from onnxruntime.transformers import float16

    return bytes(float16.convert_float_to_float16(onnx.load(model_path())).SerializeToString())


def tokenize(sentences: Sequence[str], length: int | None = None) -> dict[str, NDArray[np.int64]]:
    """The model's inputs, padded or cut to `length`, or else padded to the longest sentence."""
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(str(directory() / TOKENIZER))
    tokenizer.enable_padding(length=length)
    tokenizer.enable_truncation(length or 512)
    batch = tokenizer.encode_batch(list(sentences))
    return {
        "input_ids": np.array([row.ids for row in batch], np.int64),
        "attention_mask": np.array([row.attention_mask for row in batch], np.int64),
        "token_type_ids": np.array([row.type_ids for row in batch], np.int64),
    }


def pool(tokens: NDArray[Any], inputs: dict[str, NDArray[np.int64]]) -> NDArray[np.float64]:
    """One unit vector for each sentence: the mean over its tokens, without the padding."""
    sums = (tokens.astype(np.float64) * inputs["attention_mask"][..., None]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def embed(session: Any, inputs: dict[str, NDArray[np.int64]]) -> NDArray[np.float64]:
    return pool(session.run(None, inputs)[0], inputs)
