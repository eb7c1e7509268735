"""Low-rank fine-tuning: a plan in which all languages are one group, and own a difference from each frozen matrix.

The config is never told of that plan. It describes the model that is saved, into whose matrices the differences are
merged. Norms, biases and the vectors of new subwords are trained as they are.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from hf_mlmt.checkpoints.building import empty_model
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.network.modules import PieceTable
from hf_mlmt.model.network.stacks import Decoder, Encoder
from hf_mlmt.model.sharing.owned import Difference
from hf_mlmt.model.sharing.plan import SharingPlan

_ATTRIBUTE = "low_rank"  # of a model that is being trained in this way
_NEW_IDS = "new_ids"  # beside the trained weights: the start and the end of the new subwords' ids


@dataclass(frozen=True)
class LowRank:
    """What was added to a model for low-rank fine-tuning.

    Attributes:
        differences: The added differences, by their names in the model.
        originals: Each frozen module's weight before it was rounded. These stay on the host.
    """

    model: MlmtForConditionalGeneration
    differences: dict[str, Difference]
    originals: dict[nn.Module, Tensor]

    @staticmethod
    def of(model: nn.Module) -> "LowRank | None":
        """Return what was added to a model, if anything was."""
        return getattr(model, _ATTRIBUTE, None)

    @torch.no_grad()
    def merged(self) -> MlmtForConditionalGeneration:
        """Return an ordinary model on the host. It has the original weights plus what was learned, with no rounding."""
        exact = dict(self.originals)
        for matrix, (difference, route) in self._difference_of_each_matrix().items():
            exact[matrix] = exact[matrix] + difference.matrix(route).cpu()
        for table, vectors in self._new_vectors().items():
            exact[table] = exact[table].clone()
            exact[table][table.new_ids] = vectors.cpu()
        weights = self.model.state_dict()
        weights |= {f"{name}.weight": exact[module] for name, module in self.model.named_modules() if module in exact}
        merged = empty_model(self.model.config)
        merged.load_state_dict({name: weights[name].cpu() for name in merged.state_dict()}, assign=True)
        merged.generation_config = self.model.generation_config
        merged.name_or_path = self.model.name_or_path
        return merged

    @torch.no_grad()
    def load_merged(self, weights: Mapping[str, Tensor]) -> None:
        """Have the model compute as a merged one does, up to the rounding of its matrices."""
        self.model.load_state_dict(self.model.state_dict() | dict(weights))
        for difference in self.differences.values():
            difference.up.zero_()
        for table, vectors in self._new_vectors().items():
            vectors.copy_(table.weight[table.new_ids])
            table.weight[table.new_ids] = 0

    @torch.no_grad()
    def remove(self) -> None:
        """Take what was added out of the model again, once it has loaded its merged weights."""
        for name in self.differences:
            holder, _, matrix = name.rpartition(".")
            delattr(self.model.get_submodule(holder), matrix)
        for table, vectors in self._new_vectors().items():
            table.weight[table.new_ids] = vectors.to(table.weight.dtype)
            table.new_vectors = None
        delattr(self.model, _ATTRIBUTE)

    def save_trained(self, file: Path) -> None:
        """Write the weights that are trained, which cannot be had back exactly from a merged model."""
        weights = {name: weight.detach() for name, weight in self._trained().items()}
        for table in self._new_vectors():
            weights[_NEW_IDS] = torch.tensor([table.new_ids.start, table.new_ids.stop])
        save_file(weights, file)

    @torch.no_grad()
    def load_trained(self, file: Path) -> None:
        """Read what `save_trained` wrote."""
        saved = load_file(file)
        for name, weight in self._trained().items():
            weight.copy_(saved[name])
        self.model.config.untrained_pieces = None  # They have had some training now.

    def _trained(self) -> dict[str, Tensor]:
        return {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}

    def _new_vectors(self) -> dict[PieceTable, Tensor]:
        tables = [module for module in self.originals if isinstance(module, PieceTable)]
        return {table: table.new_vectors for table in tables if table.new_vectors is not None}

    def _difference_of_each_matrix(self) -> dict[nn.Module, tuple[Difference, int]]:
        """Return each matrix's added difference, with a route that uses the two."""
        added = set(self.differences.values())
        found: dict[nn.Module, tuple[Difference, int]] = {}
        for route in range(self.model.config.sharing_plan().route_count):
            for difference, matrix in self.model.differences(route):
                if difference in added:
                    found[matrix] = (difference, route)
        return found


def add_low_rank(
    model: MlmtForConditionalGeneration,
    rank: int,
    matrix_dtype: torch.dtype,
    table_dtype: torch.dtype,
    first_layer: int | None = None,
) -> None:
    """Freeze a model's matrices and subword tables in these types, and add differences that change nothing yet.

    Args:
        first_layer: Do that only to the encoder's layers from this one on, counted from 0.
    """
    changed: nn.Module = model if first_layer is None else model.encoder.layers[first_layer:]
    modules = list(changed.modules())
    differences = {
        name: difference
        for name, difference in _new_differences(model.config, rank).items()
        if model.get_submodule(name.rpartition(".")[0]) in modules
    }
    generator = torch.Generator().manual_seed(0)
    for name, difference in differences.items():
        initial = difference.initial_weights(generator)
        difference.load_state_dict({key: weight.to(model.device) for key, weight in initial.items()}, assign=True)
        holder, _, matrix = name.rpartition(".")
        model.get_submodule(holder).add_module(matrix, difference)

    originals: dict[nn.Module, Tensor] = {}
    for module in modules:
        if isinstance(module, nn.Linear | PieceTable):
            original = module.weight.detach()
            originals[module] = original
            dtype = table_dtype if isinstance(module, PieceTable) else matrix_dtype
            module.weight = nn.Parameter(original.to(dtype), requires_grad=False)
            if isinstance(module, PieceTable) and model.config.untrained_pieces:
                module.new_ids = slice(*model.config.untrained_pieces)
                module.new_vectors = nn.Parameter(original[module.new_ids].clone())
                module.weight.data[module.new_ids] = 0
    setattr(model, _ATTRIBUTE, LowRank(model, differences, originals))


def unmerge(merged: MlmtForConditionalGeneration, start: MlmtForConditionalGeneration, trained: Path) -> None:
    """Make a checkpoint's model ready for `add_low_rank` and `load_trained`, so that its run goes on exactly.

    Args:
        start: The model that the run started from, which gives its matrices.
        trained: The checkpoint's file of trained weights.
    """
    new_ids = load_file(trained).get(_NEW_IDS)
    merged.config.untrained_pieces = None if new_ids is None else new_ids.tolist()
    for name, module in merged.named_modules():
        if isinstance(module, nn.Linear):
            module.weight = start.get_parameter(f"{name}.weight")


def _new_differences(config: MlmtConfig, rank: int) -> dict[str, Difference]:
    """Build the differences that a model lacks, by their names, and as yet without weights."""
    own_plan = config.sharing_plan()
    # A part in which languages own differences already is trained through those.
    parts = [part for part in config.plan_parts() if part != "output" and not part.endswith(".heads")]
    rows = {part: _rows_by_copy(own_plan, part, rank) for part in parts if part not in own_plan.owned_rows}
    plan = replace(own_plan, owned_rows=rows)
    with torch.device("meta"):
        stacks = nn.ModuleDict({"encoder": Encoder(config, plan), "decoder": Decoder(config, plan)})
    return {name: module for name, module in stacks.named_modules() if isinstance(module, Difference)}


def _rows_by_copy(plan: SharingPlan, part: str, rank: int) -> tuple[range, ...]:
    """Return each route's rows. Routes that share a matrix share its difference, so that the two can be merged."""
    return tuple(range(copy * rank, (copy + 1) * rank) for copy in plan.owners(part))
