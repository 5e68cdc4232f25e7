import pytest

from tests import tiny
from tests.driving import tiny_llm
from tinyvllm.course.experiments.speculating import Always
from tinyvllm.course.suites.tiny_tokenizer import write_byte_level

SHAPE = {"variant": "one-kv-head-tied", "vocab_size": 264}
NGRAM = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_min": 1}


@pytest.fixture(scope="session")
def target(tmp_path_factory):
    folder = tmp_path_factory.mktemp("target")
    write_byte_level(tiny.write_model(folder, tie_word_embeddings=False, **SHAPE))
    return folder


@pytest.fixture(scope="session")
def draft(tmp_path_factory):
    folder = tmp_path_factory.mktemp("draft")
    return tiny.write_model(folder, num_hidden_layers=1, hidden_size=64, head_dim=64, **SHAPE)


@pytest.fixture(scope="session", params=["ngram", "draft_model"])
def config(request, draft):
    if request.param == "ngram":
        return NGRAM | {"prompt_lookup_max": 3}
    return {"model": str(draft), "num_speculative_tokens": 3}


def insistent(folder, config, **options):
    """It speculates whenever it can, so that a test does the same on any device."""
    llm = tiny_llm(folder, speculative_config=config, **{"max_num_seqs": 4} | options)
    llm.engine.core.policy = Always(llm.engine.core.policy)
    return llm
