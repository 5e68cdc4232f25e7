# Promoted from notebooks/21_prefix_caching.ipynb.
"""A block pool that remembers what its blocks hold, so that requests which begin alike share."""

import hashlib
from array import array
from collections import OrderedDict

from tinyvllm.engine.block_pool import BlockPool
from tinyvllm.engine.request import Request


class PrefixCachingPool(BlockPool):
    def __init__(self, num_blocks: int, block_size: int) -> None:
        super().__init__(num_blocks, block_size)
        self.users = [0] * num_blocks
        self.block_with: dict[bytes, int] = {}
        self.hash_of: dict[int, bytes] = {}
        self.idle: OrderedDict[int, None] = OrderedDict()  # Remembered and unused, oldest first.

    @property
    def free_blocks(self) -> int:
        return len(self.blank) + len(self.idle)

    def block_hash(self, request: Request, index: int) -> bytes:
        """Keys and values depend on every earlier token, so each hash covers the one before."""
        hashes, size = request.block_hashes, self.block_size
        while (done := len(hashes)) <= index:
            tokens = array("i", request.tokens[done * size : (done + 1) * size]).tobytes()
            hashes.append(hashlib.sha256((hashes[-1] if hashes else b"") + tokens).digest())
        return hashes[index]

    def admit(self, request: Request) -> bool:
        hits = []
        # The last token is always computed: the cache holds no logits.
        for index in range((len(request.tokens) - 1) // self.block_size):
            if (block := self.block_with.get(self.block_hash(request, index))) is None:
                break
            hits.append(block)

        in_use_already = sum(self.users[block] > 0 for block in hits)
        if self.blocks_for(len(request.tokens)) - in_use_already > self.free_blocks:
            return False
        for block in hits:
            self.users[block] += 1
            self.idle.pop(block, None)
        request.blocks.extend(hits)
        request.computed = len(hits) * self.block_size
        return self.grow(request)

    def advance(self, request: Request, computed: int) -> None:
        # Only full blocks are shared, so nobody ever writes to a block that another reads.
        for index in range(request.computed // self.block_size, computed // self.block_size):
            content, block = self.block_hash(request, index), request.blocks[index]
            if content not in self.block_with:
                self.block_with[content], self.hash_of[block] = block, content
        super().advance(request, computed)

    def take(self) -> int:
        if self.blank:
            block = self.blank.pop()
        else:
            block, _ = self.idle.popitem(last=False)
            del self.block_with[self.hash_of.pop(block)]
        self.users[block] = 1
        return block

    def give_back(self, block: int) -> None:
        self.users[block] -= 1
        if self.users[block] == 0:
            if block in self.hash_of:
                self.idle[block] = None
            else:
                self.blank.append(block)
