"""All thirty layers of Llama from the dynamo exporter, which takes minutes over them."""

import pytest

from tests.zoo.test_zoo_decoders import LLAMAS, assert_decodes
from tests.zoo.zoo import serve


@pytest.fixture(scope="module")
def zoo(request):
    yield from serve(request, preload=["transformers.models.llama.modeling_llama"])


@pytest.mark.gpu
@pytest.mark.parametrize("export", [each for each in LLAMAS if each.exporter == "dynamo"], ids=str)
def test_it_matches_the_cpu(zoo, export):
    assert_decodes(zoo, export)
