"""Embeds sentences on a leased stream. Without a GPU, shows what needs none."""

import argparse
import shutil
import subprocess
import sys
import textwrap
from collections.abc import Sequence

from samples.embeddings import embeddings
from tests.support import machine, minilm, provider

SENTENCES = (
    "A man is playing a guitar on the street.",
    "A street musician strums for the people passing by.",
    "The central bank raised interest rates again.",
    "Borrowing money became more expensive this week.",
)
# A heading, the embeddings and the first layer; the other layers repeat it.
_PLAN_LINES_SHOWN = 10


def _show_plan(sentences: Sequence[str]) -> None:
    inputs = minilm.tokenize(sentences)
    batch, length = inputs["input_ids"].shape
    print(f"\n1. The plan for {batch} x {length} tokens (planned only, nothing is computed)\n")
    width = max(shutil.get_terminal_size().columns, 80)
    for subgraph in provider.plan(minilm.model_path(), inputs)["subgraphs"]:
        plan = subgraph["plan"]
        lines = plan["text"].splitlines()
        for line in lines[:_PLAN_LINES_SHOWN]:
            print(textwrap.shorten(line, width, placeholder=" ..."))
        print(f"... and {len(lines[_PLAN_LINES_SHOWN:])} more steps")
        print(f"\n{subgraph['nodes']} ONNX nodes became {plan['steps']} steps; none is on the CPU.")


def main() -> int:
    parser = argparse.ArgumentParser(prog="demo", description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES, metavar="SENTENCE")
    sentences = parser.parse_args().sentences

    if gpu := machine.gpu_name():
        print(f"{minilm.REPOSITORY} on {gpu}\n", flush=True)
        return embeddings.embed(machine.build_dir(), minilm.directory(), sentences)

    print(f"There is no GPU here, so {minilm.REPOSITORY} cannot run. Two things need none.")
    _show_plan(sentences)
    print("\n2. A wrong teardown, caught (on a SIMULATED driver, not a GPU)\n", flush=True)
    return subprocess.run([machine.built("bin/simulated_teardown")]).returncode


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as error:
        sys.exit(f"demo: {error}")
