import shutil
import zipfile

import pytest

from tests.driving import ROOT, python
from tinyvllm.device import current

pytestmark = pytest.mark.slow
FRANCE = ["generate", "The capital of France is", "--max-tokens", "1"]


def tinyvllm(*arguments, **options):
    return python("-m", "tinyvllm", *arguments, **options)


def test_chat_remembers_until_told_to_forget():
    typed = "My name is Ada.\nWhat is my name?\n/new\nWhat is my name?\n"
    result = tinyvllm("chat", "--max-tokens", "10", stdin=typed)
    _, knows, forgot = result.stdout.splitlines()
    assert "Ada" in knows
    assert "Ada" not in forgot
    assert result.stderr.count("running on") == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["generate", ""], "prompt is empty"),
        (["generate", "Hi", "--top-p", "2"], "top_p must be"),
        (["generate", "Hi", "--model", "./absent"], "neither a folder nor a Hub id"),
        (["generate", "Hi", "--kv-cache-dtype", "fp8_e5m2"], "kv_cache_dtype must be"),
        (["bench", "speed"], "no workload speed"),
        (["check", "99"], "none for 99"),
        (["course", "reset", "cli.py"], "not a promoted file"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(arguments, words):
    result = tinyvllm(*arguments)
    assert result.returncode == 1
    assert words in result.stderr
    assert "Traceback" not in result.stderr


def test_doctor(real_folder):
    healthy = tinyvllm("doctor")
    assert healthy.returncode == 0, healthy.stdout
    assert current().description in healthy.stdout
    sick = tinyvllm("doctor", "--model", "some/model", CXX="no-such-c++")
    assert sick.returncode == 1
    assert "FIX compiler" in sick.stdout
    assert "tinyvllm download --model some/model" in sick.stdout


def test_the_wheel_generates_text_away_from_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT / "tinyvllm", source / "tinyvllm", ignore=shutil.ignore_patterns("*.pyc", "*.lock")
    )
    shutil.copytree(ROOT / "labextension", source / "labextension")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    built = python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source)
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)

    def files(folder):
        return {file.relative_to(folder) for file in (folder / "tinyvllm").rglob("*.*")}

    assert files(source) - files(site) == set()
    assert list(site.glob("*.data/data/share/jupyter/labextensions/tinyvllm/extension.js"))
    assert tinyvllm(*FRANCE, cwd=tmp_path, PYTHONPATH=site).stdout == " Paris\n"
    assert "apart from the course" in tinyvllm("check", cwd=tmp_path, PYTHONPATH=site).stderr
