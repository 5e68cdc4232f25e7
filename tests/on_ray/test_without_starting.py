"""What is refused, or worked out, before any Ray starts."""

import json
import socket
import sys

import pytest

from tinyvllm.cli import main
from tinyvllm.replicas.prompts import hashes_of


def test_without_the_extra_the_error_names_the_command(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert main(["serve", "m", "--replicas", "2"]) == 1
    assert 'pip install ".[ray]"' in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--replicas 0", "--replicas must be"),
        ("--routing prefix", "--routing needs --replicas"),
        ("--replicas 2 --my-engine", "--my-engine cannot"),
        ("--replicas 2 --allowed-origins nowhere", "--allowed-origins takes"),
    ],
)
def test_bad_flags_are_named(flags, words, capsys):
    assert main(["serve", "m", *flags.split()]) == 1
    assert words in capsys.readouterr().err


@pytest.mark.slow
def test_a_busy_port_fails_at_once(capsys):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert main(["serve", "m", "--replicas", "2", "--port", str(busy.getsockname()[1])]) == 1
    assert "Cannot listen" in capsys.readouterr().err


def hashes(**fields):
    return hashes_of(json.dumps(fields).encode())


def test_a_later_turn_begins_with_the_hashes_of_an_earlier_one():
    first = hashes(seed=1, messages=[{"role": "user", "content": "é" * 200}])
    turns = [{"content": "é" * 200, "role": "user"}, {"role": "assistant", "content": "b" * 200}]
    later = hashes(messages=turns, seed=2)
    assert 5 < len(first) < len(later)
    assert later[: len(first)] == first
    assert not set(first) & set(hashes(messages=turns, tools=[{"name": "other"}]))
    assert hashes(prompt=[*range(200)])[:5] == hashes(prompt=[*range(100)])[:5] != []


@pytest.mark.parametrize("body", [b"", b"[1]", b"\xff", b"[" * 9999, b'{"prompt": "\\ud800"}'])
def test_a_bad_body_has_no_hashes(body):
    assert hashes_of(body) == []
