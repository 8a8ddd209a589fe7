"""Tokenizes sentences and hands them to the embeddings program."""

import argparse
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import onnxruntime
import tokenizers


def token_lines(model_folder: Path, sentences: Sequence[str]) -> str:
    tokenizer = tokenizers.Tokenizer.from_file(str(model_folder / "tokenizer.json"))
    tokenizer.no_padding()
    return "".join(" ".join(map(str, tokenizer.encode(text).ids)) + "\n" for text in sentences)


def command(build: Path, model_folder: Path) -> list[Path]:
    return [
        build / "bin/embeddings",
        next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")),
        build / "lib/libgraphlease_ort.so",
        model_folder / "onnx/model.onnx",
    ]


def embed(build: Path, model_folder: Path, sentences: Sequence[str]) -> int:
    for number, sentence in enumerate(sentences, 1):
        print(f"{number:3} | {sentence}")
    print(flush=True)
    tokens = token_lines(model_folder, sentences)
    return subprocess.run(command(build, model_folder), input=tokens, text=True).returncode


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="holds bin/ and lib/")
    parser.add_argument("model", type=Path, help="holds onnx/model.onnx and tokenizer.json")
    parser.add_argument("sentences", nargs="+")
    arguments = parser.parse_args()
    sys.exit(embed(arguments.build, arguments.model, arguments.sentences))
