"""Running out of memory on demand. As a program, this is `mlmt` in which the first of several processes does so."""

import os
import sys
from itertools import count

import torch
from torch.nn.modules.module import register_module_forward_hook

from hf_mlmt.cli.main import run
from hf_mlmt.model.network.stacks import Encoder


def failing(passes):
    """Within the block, the training passes with these numbers fail at the encoder, `forward` or `backward`."""
    numbers = count(1)

    def fail(*_):
        raise torch.OutOfMemoryError("out of memory")

    def after(module, inputs, output):
        direction = passes.get(next(numbers)) if isinstance(module, Encoder) and module.training else None
        if direction == "forward":
            fail()
        elif direction == "backward":
            output.last_hidden_state.register_hook(fail)

    return register_module_forward_hook(after)


if __name__ == "__main__":
    # The fourth pass exchanges gradients, and the sixth is one that makes up for it. The last is in the next step.
    with failing({4: "backward", 6: "backward", 18: "forward"} if os.environ["RANK"] == "0" else {}):
        sys.exit(run(sys.argv[1:]))
