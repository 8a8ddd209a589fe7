"""Answers a prompt with onnxruntime-genai, whose cache stays on the GPU.

    pip install onnxruntime-genai-cuda
    python with_genai.py smol "Why is the sky blue?"

generate.py says how to make the folder.
"""

import json
import sys

import onnxruntime_genai as og

import graphlease


def load(folder: str) -> og.Model:
    # It keeps its tensors on the GPU only for a provider of this name.
    og.register_execution_provider_library("CUDAExecutionProvider", graphlease.get_library_path())
    config = og.Config(folder)
    # The model builder writes 0.
    config.set_provider_option("cuda", "enable_cuda_graph", "1")
    return og.Model(config)


def main(folder: str, question: str) -> None:
    model = load(folder)
    tokenizer = og.Tokenizer(model)
    prompt = tokenizer.apply_chat_template(json.dumps([{"role": "user", "content": question}]))
    settings = og.GeneratorParams(model)
    settings.set_search_options(max_length=1024)
    generator = og.Generator(model, settings)
    generator.append_tokens(tokenizer.encode(prompt))
    text = tokenizer.create_stream()
    while not generator.is_done():
        generator.generate_next_token()
        print(text.decode(generator.get_next_tokens()[0]), end="", flush=True)
    print()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(f"usage: {sys.argv[0]} FOLDER QUESTION")
    main(sys.argv[1], sys.argv[2])
