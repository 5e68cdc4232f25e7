# Promoted from notebooks/12_first_token.ipynb.
"""The forward pass of a decoder-only transformer: token ids in, logits out."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from tinyvllm.device import Array
from tinyvllm.kernels.elementwise.add import add
from tinyvllm.kernels.elementwise.embedding import embedding
from tinyvllm.kernels.norm.rmsnorm import rmsnorm
from tinyvllm.kernels.ops import Op, launch
from tinyvllm.layers.activations import Activations
from tinyvllm.layers.linear import Linear
from tinyvllm.layers.mlp import MLP
from tinyvllm.layers.self_attention import Attend, SelfAttention
from tinyvllm.loading.config import ModelConfig


@dataclass
class DecoderLayer:
    attention_norm: Array
    attention: SelfAttention
    mlp_norm: Array
    mlp: MLP
    eps: float

    def ops(self, positions: Array, attend: Attend, a: Activations) -> list[Op]:
        return [
            Op(rmsnorm, a.scratch, a.residual, self.attention_norm, self.eps),
            *self.attention.ops(a.scratch, a.scratch, positions, attend, a),
            Op(add, a.residual, a.scratch),
            Op(rmsnorm, a.scratch, a.residual, self.mlp_norm, self.eps),
            *self.mlp.ops(a.scratch, a.scratch, a),
            Op(add, a.residual, a.scratch),
        ]


@dataclass
class Decoder:
    config: ModelConfig
    embedding: Array
    layers: list[DecoderLayer]
    final_norm: Array
    head: Linear
    # Each may turn a pass's ops into quicker ones that give the same result.
    rewrites: list[Callable[[list[Op]], Iterable[Op]]] = field(default_factory=list)

    def forward(
        self, ids: Array, positions: Array, output_rows: Array, attend: Attend, a: Activations
    ) -> Array:
        """Return the logits that follow each of the tokens named in `output_rows`."""
        ops = [Op(embedding, a.residual, self.embedding, ids)]
        for layer in self.layers:
            ops += layer.ops(positions, attend, a)
        ops.append(Op(embedding, a.last, a.residual, output_rows))  # Picking rows is a lookup too.
        ops += self.head_ops(a.logits, a.last, a.last)
        rewritten: Iterable[Op] = ops
        for rewrite in self.rewrites:
            rewritten = rewrite(list(rewritten))
        launch(rewritten)
        return a.logits

    def head_ops(self, logits: Array, normed: Array, hidden: Array) -> list[Op]:
        norm = Op(rmsnorm, normed, hidden, self.final_norm, self.config.rms_norm_eps)
        return [norm, *self.head.ops(logits, normed)]
