"""Image models at full size, from both exporters, against the CPU provider."""

import importlib.util
from collections.abc import Iterator

import pytest

from tests.zoo.model import Export
from tests.zoo.vision import Classifier, UNet, VisionTransformer
from tests.zoo.zoo import Zoo, every_way, serve

RESNET = Classifier("resnet50", gain=1.2)
# At a gain of 1.2 the image hardly shows in the result. At 1.4 the activations grow so much that
# merely rounding them to fp16 moves PyTorch's own result by 3e-2.
MOBILENET = Classifier("mobilenet_v3_large", gain=1.3)
VIT = VisionTransformer("vit-base")
EAGER_VIT = VisionTransformer("vit-base-eager", attention="eager")
MODELS = [RESNET, MOBILENET, UNet("unet"), VIT]

EXPORTS = [
    export
    for model in MODELS
    for export in every_way(model, 17, 21, EAGER_VIT if model == VIT else None)
]

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def zoo(request) -> Iterator[Zoo]:
    if importlib.util.find_spec("torchvision") is None:
        pytest.skip("needs torchvision: pip install -r tests/benchmarks/requirements.txt")
    yield from serve(request, preload=["torchvision"])


@pytest.mark.parametrize("export", [Export(model) for model in MODELS], ids=str)
def test_an_fp32_model_can_be_computed_in_fp16(zoo, export):
    zoo.check(export, precision="fp16")


@pytest.mark.parametrize("export", [Export(RESNET), Export(MOBILENET)], ids=str)
def test_agrees_without_rewrites(zoo, export):
    zoo.check(export, disable_rewrites="all")


@pytest.mark.parametrize("export", sorted(EXPORTS, key=lambda x: x.exporter != "legacy"), ids=str)
def test_agrees_with_the_cpu_provider(zoo, export):
    zoo.check(export)
