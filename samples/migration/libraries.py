"""Embeds sentences through a library that was written for ONNX Runtime's CUDA provider."""

import argparse
import json
from typing import Any

import graphlease

Result = tuple[Any, Any]  # The embeddings, and the library's InferenceSession.


def with_sentence_transformers(name: str, sentences: list[str]) -> Result:
    from sentence_transformers import SentenceTransformer

    graphlease.register(as_cuda=True)
    model = SentenceTransformer(name, backend="onnx")
    embeddings = model.encode(sentences)
    return embeddings, model[0].auto_model.session


def with_optimum(name: str, sentences: list[str]) -> Result:
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    inputs = AutoTokenizer.from_pretrained(name)(sentences, padding=True, return_tensors="pt")
    graphlease.register(as_cuda=True)
    model = ORTModelForFeatureExtraction.from_pretrained(name, subfolder="onnx").to("cuda")
    tokens = model(**inputs.to("cuda")).last_hidden_state  # A tensor on the GPU.
    return (tokens * inputs["attention_mask"][..., None]).sum(dim=1), model.session


def with_fastembed(name: str, sentences: list[str]) -> Result:
    from fastembed import TextEmbedding

    graphlease.register(as_cuda=True)
    model = TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", specific_model_path=name)
    embeddings = list(model.embed(sentences))
    return embeddings, model.model.model


LIBRARIES = {
    "sentence_transformers": with_sentence_transformers,
    "optimum": with_optimum,
    "fastembed": with_fastembed,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=LIBRARIES)
    parser.add_argument("model", help="a folder with all-MiniLM-L6-v2, as that library saves it")
    parser.add_argument("sentences", nargs="+")
    arguments = parser.parse_args()
    embeddings, session = LIBRARIES[arguments.library](arguments.model, arguments.sentences)
    runs_on_gpu = graphlease.stats(session).eager_runs
    print(json.dumps({"runs": runs_on_gpu, "embeddings": [row.tolist() for row in embeddings]}))
