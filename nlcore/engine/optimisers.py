"""One stage's optimisers, which step together."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from nlcore.api import Optimiser, PerSample, Trainable, descend
from nlcore.engine.hardware import Hardware
from nlcore.engine.muon import Muon
from nlcore.engine.optimiser_state import state_by_name, stored_state
from nlcore.migrations.checkpoints import optimiser_state_by_position
from nlcore.store import Snapshot


def _create(settings: Optimiser, module: nn.Module, hardware: Hardware) -> torch.optim.Optimizer:
    if settings.algorithm == "muon":
        # fp16 lacks the range for its iterations.
        return Muon(module, settings, torch.bfloat16 if hardware.dtype == torch.bfloat16 else torch.float32)
    parameters = list(module.parameters())
    shared: dict[str, Any] = {"lr": settings.lr, "weight_decay": settings.weight_decay, "fused": True}
    if settings.algorithm == "sgd":
        sgd = torch.optim.SGD(
            parameters,
            momentum=settings.momentum,
            nesterov=settings.nesterov and settings.momentum > 0,
            **shared,
        )
        # The fused kernel would leave these uninitialised if fp16's scaler skipped its first step.
        for parameter in parameters if settings.momentum else ():
            if parameter.requires_grad:
                sgd.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        return sgd
    kind = torch.optim.AdamW if settings.algorithm == "adamw" else torch.optim.Adam
    return kind(parameters, betas=(settings.momentum, 0.999), **shared)


class Optimisers:
    def __init__(
        self,
        trainables: Sequence[Trainable],
        default: Optimiser,
        hardware: Hardware,
        state: Sequence[nn.Module] = (),
    ) -> None:
        """The tables of samples' own parameters within `state` learn too."""
        self._hardware = hardware
        self._tables = [part for module in state for part in module.modules() if isinstance(part, PerSample)]
        trainables = [trainable for trainable in trainables if not isinstance(trainable.module, PerSample)]
        self._settings = [trainable.optimiser or default for trainable in trainables]
        self._modules = [trainable.module for trainable in trainables]
        self._parameters = [list(trainable.module.parameters()) for trainable in trainables]
        self._optimisers = [
            _create(settings, module, hardware)
            for settings, module in zip(self._settings, self._modules, strict=True)
        ]
        self._scaler = hardware.accelerator.scaler

    def step(self, loss: Tensor, progress: float) -> None:
        """The rate follows `progress` alone, so it depends on no counter and no number of processes."""
        if not loss.requires_grad:
            return
        self._hardware.accelerator.backward(loss)
        self._hardware.average(p.grad for group in self._parameters for p in group if p.grad is not None)
        for table in self._tables:  # every process has the whole batch's gradient for these
            descend(table, self._scaler.get_scale() if self._scaler else 1)
        for settings, optimiser, parameters in zip(
            self._settings, self._optimisers, self._parameters, strict=True
        ):
            if any(parameter.grad is not None for parameter in parameters):
                optimiser.param_groups[0]["lr"] = settings.lr_at(progress)
                if settings.clip:
                    if self._scaler:
                        self._scaler.unscale_(optimiser)
                    nn.utils.clip_grad_norm_(parameters, settings.clip)
                if self._scaler:
                    self._scaler.step(optimiser)
                else:
                    optimiser.step()
                for parameter in parameters:
                    parameter.grad = None
        if self._scaler:  # once: each optimiser that Accelerate prepares would update it
            self._scaler.update()

    def finite(self) -> bool:
        sums = [parameter.detach().sum() for group in self._parameters for parameter in group]
        return not sums or bool(torch.stack(sums).isfinite().all())

    def capture(self) -> Snapshot:
        """By the parameters' stored names, since libraries reorder and split their parameters."""
        tensors = {
            f"{index}.{entry}.{name}": tensor
            for index, (module, optimiser) in enumerate(zip(self._modules, self._optimisers, strict=True))
            for entry, by_name in stored_state(module, optimiser).items()
            for name, tensor in by_name.items()
        }
        return Snapshot(tensors, {"scaler": self._scaler.state_dict() if self._scaler else {}, "named": True})

    def restore(self, snapshot: Snapshot) -> bool:
        """False if an optimiser starts anew, since its state was stored by positions that no longer hold."""
        read = state_by_name if snapshot.values.get("named") else optimiser_state_by_position
        complete = True
        for index, (module, optimiser) in enumerate(zip(self._modules, self._optimisers, strict=True)):
            prefix = f"{index}."
            own = {
                key.removeprefix(prefix): value
                for key, value in snapshot.tensors.items()
                if key.startswith(prefix)
            }
            state = read(module, own)
            complete &= state is not None
            for parameter, entry, value in state or ():
                # Fused kernels walk raw memory, so a moment must be laid out as its parameter is.
                optimiser.state[parameter][entry] = (
                    value.to(parameter.device, copy=True)
                    if entry == "step"
                    else torch.empty_like(parameter).copy_(value)
                )
        if self._scaler and snapshot.values["scaler"]:
            self._scaler.load_state_dict(snapshot.values["scaler"])
        return complete
