"""The training loop, with validation, early stopping and checkpoints."""

import copy
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from bigcell.atomic import replacing
from bigcell.methods.method import Method
from bigcell.models.devices import fastest_precision
from bigcell.models.network import SliceNetwork
from bigcell.progress import progress_bar, say
from bigcell.training.augment import Batch, Batches
from bigcell.training.optimiser import Optimiser
from bigcell.training.samples import Sample

_VALIDATIONS = 40


@dataclass
class History:
    steps: list[int] = field(default_factory=list)
    training: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)

    @property
    def since_best(self) -> int:
        return len(self.validation) - 1 - int(np.argmin(self.validation)) if self.validation else 0


@dataclass(frozen=True)
class Schedule:
    steps: int
    rate: float = 1.0  # relative to what suits training from scratch
    seed: int = 0
    patience: int = 10  # validations without a better loss before training stops
    muon: bool = True  # for the convolutions
    adam_rate: float = 2e-3  # for the rest
    betas: tuple[float, float] = (0.95, 0.99)

    @property
    def every(self) -> int:
        """Steps from one validation to the next."""
        return max(self.steps // _VALIDATIONS, min(self.steps, 10))

    @property
    def held_out_batches(self) -> int:
        return min(max(self.steps // 200, 2), 64)

    def averaging(self, step: int) -> float:
        """The share that this step's weights get in the running average."""
        return max(1 / min(self.every, 300), 5 / (step + 4))

    def rate_at(self, step: int, history: History) -> float:
        warm_up = step / min(100, self.steps / 10)
        return self.rate * min(warm_up, 1.0, 1.3 * (1 - step / self.steps) + 0.005)


def fit(
    network: SliceNetwork,
    batches: Batches,
    training: list[Sample],
    validation: list[Sample],
    schedule: Schedule,
    device: torch.device,
    checkpoint: Path,
    progress: bool = True,
) -> tuple[SliceNetwork, History]:
    """The running average of the weights, as it was when it validated best.

    A checkpoint of the same job is resumed. Each batch is seeded by its step, so the result is the same.
    """
    network = network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    average, best = copy.deepcopy(network).eval(), copy.deepcopy(network).eval()
    optimiser = Optimiser(network, schedule.muon, schedule.adam_rate, schedule.betas)
    state = dict(optimiser.state)
    for name, model in {"network": network, "average": average, "best": best}.items():
        state |= model.state_dict(prefix=f"{name}.")
    job = _describe_job(network, training + validation, schedule)
    history = _resume(checkpoint, job, state)
    done = history.steps[-1] if history.steps else 0
    if done:
        say(f"Resuming from step {done} of {checkpoint}", progress)

    rng = np.random.default_rng(schedule.seed)
    held_out = [batches.draw(validation, rng, augment=False) for _ in range(schedule.held_out_batches)]
    pairs = zip(average.state_dict().values(), network.state_dict().values(), strict=True)
    averaged = [pair for pair in pairs if pair[0].is_floating_point()]
    losses = []
    with progress_bar("train", schedule.steps, "step", progress, done) as bar:
        for step in range(done + 1, schedule.steps + 1):
            if history.since_best >= schedule.patience:
                say(f"Stopping at step {step - 1}: the validation loss no longer falls", progress)
                break
            rng = np.random.default_rng([schedule.seed, step])
            loss = _loss(network, batches.method, batches.draw(training, rng), device)
            loss.backward()
            optimiser.step(schedule.rate_at(step, history), step)
            for mean, current in averaged:
                mean.lerp_(current, schedule.averaging(step))
            losses.append(loss.item())
            if step % schedule.every == 0 or step == schedule.steps:
                with torch.no_grad():
                    score = np.mean([_loss(average, batches.method, batch, device).item() for batch in held_out])
                history.steps.append(step)
                history.training.append(float(np.mean(losses)))
                history.validation.append(float(score))
                losses = []
                if history.since_best == 0:
                    best.load_state_dict(average.state_dict())
                _save(checkpoint, job, state, history)
                bar.set_postfix(loss=f"{history.training[-1]:.4f}", validation=f"{score:.4f}", refresh=False)
            bar.update()
    return best.cpu(), history


def _loss(network: SliceNetwork, method: Method, batch: Batch, device: torch.device) -> Tensor:
    images, targets, known = (part.to(device) for part in batch)
    native = fastest_precision(device) == "bfloat16" or (device.type == "cuda" and torch.cuda.is_bf16_supported(False))
    with torch.autocast(device.type, torch.bfloat16, enabled=native):
        predicted = network(images)
    return method.loss(predicted.float(), targets, known)


def _describe_job(network: SliceNetwork, samples: list[Sample], schedule: Schedule) -> str:
    from dask.base import tokenize

    data = [
        (s.name, s.weight, s.centres, s.image[:, ::8, ::8].copy(), s.targets[..., ::4, ::4].copy()) for s in samples
    ]
    weights = [tensor.cpu().contiguous().numpy() for tensor in network.state_dict().values()]
    return str(tokenize(asdict(schedule), data, weights))


def _save(path: Path, job: str, state: dict[str, Tensor], history: History) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in state.items()}
    with replacing(path) as partial:
        save_file(tensors, partial, {"job": job, "history": json.dumps(asdict(history))})


def _resume(path: Path, job: str, state: dict[str, Tensor]) -> History:
    if not path.exists():
        return History()
    with safe_open(path, "pt") as file:
        if file.metadata()["job"] != job:
            return History()
        for name, tensor in state.items():
            tensor.copy_(file.get_tensor(name))
        return History(**json.loads(file.metadata()["history"]))
