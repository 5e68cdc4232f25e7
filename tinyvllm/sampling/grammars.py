"""Compiles a request's constraint with llguidance, and refuses one that is bad or too large.

Compiling releases the interpreter lock, so another thread can do it while the engine steps.
"""

import functools
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
import weakref
from types import SimpleNamespace
from typing import NamedTuple

from tinyvllm.loading.tokenizer import Tokenizer
from tinyvllm.structured_outputs import StructuredOutputsParams

try:
    import llguidance
except ModuleNotFoundError as error:
    raise ValueError(
        'Structured output needs llguidance. In the checkout, run `pip install -e ".[structured]"`.'
    ) from error

from tinyvllm.sampling import lark

# A long chain of rules overflows llguidance's stack, which ends the process, and a long grammar can
# take minutes, as can a short schema whose patterns must all hold at once. Such constraints are
# first tried in another process, which costs about a tenth of a second.
SHORT = 2_000  # Characters.
MAX_SECONDS = 1.0
_KEPT = 32  # Compiled grammars, for each tokenizer.


class Grammar(NamedTuple):
    """A mask has a bit for each token, and then one that says whether the text may end."""

    start: llguidance.LLMatcher  # It is only ever copied. The copies share a lexer, and its lock.
    first_mask: bytes
    seconds: float  # What that mask took.


class Compiler:
    """It spells each token as the detokenizer will, so that the two can never disagree."""

    def __init__(self, tokenizer: Tokenizer, vocab_size: int) -> None:
        previous = tokenizer.encode("a", add_special_tokens=False)[-1]
        tokens = [
            tokenizer.token_bytes(token, previous) if tokenizer.has_text(token, False) else b""
            for token in range(vocab_size)
        ]
        special_ids = [token for token in tokenizer.special_ids if token < vocab_size]
        self.trie, self.vocab_size = lark.trie_of(tokens, special_ids), vocab_size
        self.special = [tokens[token] for token in special_ids]
        self.compile = functools.lru_cache(_KEPT)(self._compile)

    def _compile(self, wanted: StructuredOutputsParams) -> Grammar:
        try:
            is_risky = wanted.size > SHORT or re.search(r'"pattern|\\u00[67]', wanted.text)
            text = self._tried(wanted) if is_risky else lark.lark_of(wanted)
            limits = llguidance.LLParserLimits(verbose_errors=False)
            start = llguidance.LLMatcher(self.trie, text, log_level=0, limits=limits)
            began, mask = time.perf_counter(), start.compute_bitmask()
            if start.is_error():
                raise ValueError(start.get_error())
        except (RecursionError, ValueError) as error:
            reason = _reason_of(str(error))
            raise ValueError(f"The {wanted.kind} constraint cannot be used: {reason}") from None
        return Grammar(start, mask, time.perf_counter() - began)

    def _tried(self, wanted: StructuredOutputsParams) -> str:
        plain = SimpleNamespace(**vars(wanted) | {wanted.kind: None})  # Its `text` is enough.
        trial = subprocess.run(
            [sys.executable, "-S", "-P", lark.__file__],
            input=pickle.dumps([MAX_SECONDS, plain, self.special, self.vocab_size]),
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            capture_output=True,
            check=False,
        )
        if trial.returncode == -signal.SIGPROF:
            raise ValueError(f"it is too large to compile within {MAX_SECONDS:g} s")
        if trial.returncode < 0:
            raise ValueError("its rules or references are nested too deeply")
        if trial.returncode:
            raise ValueError(trial.stderr.decode(errors="replace"))
        if isinstance(result := pickle.loads(trial.stdout), ValueError):
            raise result
        return str(result)


_compilers: weakref.WeakKeyDictionary[Tokenizer, Compiler] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


def compiler_for(tokenizer: Tokenizer, vocab_size: int) -> Compiler:
    """The first call for a tokenizer sorts its tokens into a trie, which takes about a second."""
    with _lock:
        if tokenizer not in _compilers:
            _compilers[tokenizer] = Compiler(tokenizer, vocab_size)
        return _compilers[tokenizer]


def _reason_of(error: str) -> str:
    """Less the quotation of a Lark text that the caller may never have seen."""
    reason = re.split(r"\n +\d+ \| |<non-verbose/>|<backtrace>", error)[0].strip()
    if reason.startswith("NoExtension"):
        return "no text can satisfy it"
    return reason if len(reason) < 400 else f"{reason[:190]} ... {reason[-190:]}"
