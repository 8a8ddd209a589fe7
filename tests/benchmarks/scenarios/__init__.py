"""What a service meets besides one fixed shape: starting, changing shapes, threads and memory."""

from tests.benchmarks.workloads import BERT, GROWING_LLAMA, MINILM, Network

# By name, as only a worker should import them, and PyTorch with them.
SCENARIOS: dict[str, tuple[str, Network]] = {
    "cold-start": (f"{__name__}.cold_start:ColdStart", BERT),
    "random-lengths-minilm": (f"{__name__}.random_lengths:RandomLengths", MINILM),
    "random-lengths-bert": (f"{__name__}.random_lengths:RandomLengths", BERT),
    "threads": (f"{__name__}.threads:Threads", MINILM),
    "growing-cache": (f"{__name__}.growing_cache:GrowingCache", GROWING_LLAMA),
    "device-memory": (f"{__name__}.device_memory:DeviceMemory", BERT),
}
