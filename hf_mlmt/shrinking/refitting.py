"""Refitting a cut model's matrices by least squares, so that what stays makes up for what went.

One batch goes through the whole model, and then through the cut one. Each matrix is refitted when the batch reaches
it, so it also corrects the errors of the matrices before it.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from hf_mlmt.checkpoints.cutting import SIDES, Cut, kept_features
from hf_mlmt.data.batching.encoded import Batch
from hf_mlmt.model.modeling import MlmtForConditionalGeneration

RIDGE = 0.03  # pulls a matrix towards its old value; a share of the median feature's sum of squares


class _Block(NamedTuple):
    """An attention module or a feed-forward block."""

    entrance: nn.Module  # the first module that gets the residual stream
    inputs: list[nn.Linear]
    output: nn.Linear


@torch.no_grad()
def refit(small: MlmtForConditionalGeneration, whole: MlmtForConditionalGeneration, cut: Cut, batch: Batch) -> None:
    """Change the model that a cut has made, in place. In both models, all languages must share every weight."""
    batch = {name: ids.to(whole.device) for name, ids in batch.items()}
    fit = _Fit()
    with ExitStack() as hooks:
        for block, original, last, features in _matched_blocks(small, whole, cut):
            for matrix, original_matrix in zip(block.inputs, original.inputs, strict=True):
                hooks.enter_context(original_matrix.register_forward_hook(partial(fit.keep_features, matrix, features)))
                hooks.enter_context(matrix.register_forward_pre_hook(fit.fit_features))
            hooks.enter_context(last.entrance.register_forward_pre_hook(fit.note_stream))
            hooks.enter_context(last.output.register_forward_hook(partial(fit.keep_stream, block.output)))
            hooks.enter_context(block.entrance.register_forward_pre_hook(fit.note_stream))
            hooks.enter_context(block.output.register_forward_pre_hook(fit.fit_stream))
        whole.eval()(**batch, loss_only=True)
        small.eval()(**batch, loss_only=True)


def _matched_blocks(
    small: MlmtForConditionalGeneration, whole: MlmtForConditionalGeneration, cut: Cut
) -> Iterator[tuple[_Block, _Block, _Block, list[int]]]:
    """Yield each block that stays, its original, the last block that it stands in for, and the features that it keeps.

    A feed-forward block stands in for the layers that are dropped after it.
    """
    for side in SIDES:
        stack = getattr(whole, side)
        ends = [*(layer.number for layer in cut[side][1:]), len(stack.layers)]
        for layer, layer_cut, end in zip(getattr(small, side).layers, cut[side], ends, strict=True):
            original = stack.layers[layer_cut.number]
            for name in ("self_attention", "cross_attention", "ffn"):
                if hasattr(layer, name):
                    last = stack.layers[end - 1] if name == "ffn" else original
                    features = kept_features(stack.shape, layer_cut, name)
                    yield _block(layer, name), _block(original, name), _block(last, name), features
            if not stack.shape.normalize_before:  # The norm that follows the block is then the last one's too.
                layer.ffn_norm.load_state_dict(stack.layers[end - 1].ffn_norm.state_dict())


def _block(layer: Any, name: str) -> _Block:
    *inputs, output = (module for module in getattr(layer, name).modules() if isinstance(module, nn.Linear))
    return _Block(getattr(layer, f"{name}_norm") if layer.normalize_before else inputs[0], inputs, output)


class _Fit:
    """The hooks. Those on the whole model keep a target for each of the cut model's matrices."""

    stream: Tensor  # the residual stream before the block that is running

    def __init__(self) -> None:
        self.targets: dict[nn.Module, Tensor] = {}

    def note_stream(self, _: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        self.stream = inputs[0]

    def keep_features(self, matrix: nn.Linear, features: list[int], _: nn.Module, _inputs: object, y: Tensor) -> None:
        self.targets[matrix] = y[:, features].to("cpu", torch.bfloat16)

    def keep_stream(self, matrix: nn.Linear, _: nn.Module, _inputs: object, y: Tensor) -> None:
        self.targets[matrix] = (self.stream + y).cpu()

    def fit_features(self, matrix: Any, inputs: tuple[Tensor, ...]) -> None:
        _least_squares(matrix, inputs[0], self.targets.pop(matrix).to(inputs[0]), torch.ones_like(inputs[0][:, :1]))

    def fit_stream(self, matrix: Any, inputs: tuple[Tensor, ...]) -> None:
        target = self.targets.pop(matrix).to(inputs[0])
        # Only norms read the stream, so a token with a very long vector must not count for more than the others.
        _least_squares(matrix, inputs[0], target - self.stream, 1 / target.norm(dim=1, keepdim=True))


def _least_squares(matrix: nn.Linear, x: Tensor, y: Tensor, scales: Tensor) -> None:
    """Move a matrix towards the one that turns `[tokens, inputs]` into `[tokens, outputs]`. Each token has a scale."""
    errors = (y - nn.functional.linear(x, matrix.weight, matrix.bias)) * scales
    x = x * scales
    if matrix.bias is not None:
        x = torch.cat([x, scales], dim=1)
    gram = (x.T @ x).cpu().double()
    squares = gram.diagonal()
    squares += RIDGE * squares[squares > 0].median()
    change = torch.linalg.solve(gram, (x.T @ errors).cpu().double()).T.to(matrix.weight)
    matrix.weight.add_(change[:, : matrix.in_features])
    if matrix.bias is not None:
        matrix.bias.add_(change[:, -1])
