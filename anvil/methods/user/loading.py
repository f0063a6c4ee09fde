"""Building a user's module, and trying it on generated frames before any footage is read."""

import copy
import hashlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from anvil.devices import describe_device
from anvil.errors import AnvilError, one_line
from anvil.graphs.program import Tensors
from anvil.images import Floats, to_tensor
from anvil.messages import option
from anvil.methods import NETWORKS
from anvil.methods.trial import check_shape, check_trial, trial_inputs
from anvil.methods.user.adapter import Adapter
from anvil.methods.user.checkpoint import load_checkpoint
from anvil.models.networks import INPUTS, PAD_BORDERS, TIME
from anvil.models.user import UserModule
from anvil.motion import MIDPOINT
from anvil.system.cache import digest_of, file_sha256
from anvil.system.usercode.hashes import CodeHashes
from anvil.system.usercode.importing import Imported, Recent, importing
from anvil.system.usercode.references import Reference
from anvil.system.usercode.running import UserCodeError, running
from anvil.system.usercode.state import state_of
from anvil.video.scenes import random_pair

_MULTIPLES = 1, 2, 4, 8, 16, 32, 64, 128
_USUAL_MULTIPLE = 64
_HARD_TIME = 0.3
_kept: Recent[UserModule, "Loaded"] = Recent()


@dataclass(frozen=True)
class Loaded:
    user: UserModule
    adapter: Adapter
    modules: list[nn.Module]
    """All that it can reach, such as those among a function's globals."""
    imported: Imported


def try_module(reference: Reference, checkpoint: Path | None) -> Loaded:
    """Import it as it is now, and refuse it unless it makes a frame in our form."""
    with running(reference.title):
        loaded = _load(reference, checkpoint)
        _kept.keep(loaded.user, loaded)
    return loaded


def loaded_module(user: UserModule, checkpoint: Path) -> Loaded:
    """The code that was tried, or else an error. The path is ignored if it was given no weights."""
    with running(user.reference.title):
        if user.reference.is_object:
            user.reference.lent_object()  # its owner may have changed it since it was lent
        if user not in _kept:
            is_there = not user.checkpoint or (
                checkpoint.is_file() and file_sha256(checkpoint) == user.checkpoint
            )
            if not is_there:
                raise AnvilError(f"{checkpoint}: this weights file has moved or changed.")
            now = _load(user.reference, checkpoint if user.checkpoint else None)
            user.hashes.check_same(now.user.hashes, user.reference.title)
            _kept.keep(user, now)
        return _kept[user]


def has_random_weights(loaded: Loaded) -> bool:
    """Whether most of its weights come out otherwise when it is built from another seed."""
    reference, own = loaded.user.reference, _weights(loaded.modules)
    if reference.is_object or loaded.user.checkpoint or not own:
        return False
    with suppress(AnvilError), _seeded(1), importing(reference) as imported:
        parts = state_of(Adapter(_built(imported.value, reference))).parts
        other = _weights([part for part in parts if isinstance(part, nn.Module)])
        pairs = zip(own, other, strict=False)
        differing = sum(a.numel() for a, b in pairs if not torch.equal(a.cpu(), b.cpu()))
        return 2 * differing > sum(x.numel() for x in own)
    return False


def hard_inputs(shape: tuple[int, ...], takes_time: bool) -> Tensors:
    """A scene with fast motion, on which two networks, or two versions of one, will differ."""
    scene = map(to_tensor, random_pair(0, (shape[3], shape[2]), 1, 8))
    return _with_time(dict(zip(INPUTS, scene, strict=True)), takes_time, _HARD_TIME)


def call(adapter: Adapter, inputs: Tensors, device: str, title: str) -> Floats:
    with running(title), torch.no_grad():
        (frame,) = adapter(*(torch.from_numpy(x).to(device) for x in inputs.values()))
        return frame.detach().float().cpu().numpy()


def _weights(modules: list[nn.Module]) -> list[nn.Parameter]:
    return [x for module in modules for x in module.parameters(recurse=False)]


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """So that two loads agree. The caller's random numbers and gradient mode are left alone."""
    with torch.random.fork_rng(devices=[]), torch.set_grad_enabled(torch.is_grad_enabled()):
        torch.default_generator.manual_seed(seed)
        yield


def _load(reference: Reference, checkpoint: Path | None) -> Loaded:
    with _seeded(0), importing(reference) as imported:
        target, sha256 = _built(imported.value, reference), ""
        unused: tuple[str, ...] = ()
        if checkpoint and not isinstance(target, nn.Module):
            raise AnvilError(
                f"{reference.title} is no torch module, so {option('weights/own')} cannot be "
                "loaded "
                "into it. Load them in its own code."
            )
        if checkpoint and isinstance(target, nn.Module):
            sha256 = file_sha256(checkpoint)
            unused = load_checkpoint(target, checkpoint, reference.name)
        with _naming(reference):
            adapter = Adapter(target)
            multiple, fill = _declared_padding(target)
            multiple, warps, behaviour = _try_anywhere(adapter, multiple, reference.title)
        state = state_of(adapter)  # after the trial, since it may load its weights on first use
        hashes = CodeHashes(imported.sources(), state.digest, behaviour)
    takes_time = adapter.time_parameter is not None
    user = UserModule(reference, hashes, takes_time, multiple, fill, warps, sha256, unused)
    return Loaded(user, adapter, [x for x in state.parts if isinstance(x, nn.Module)], imported)


@contextmanager
def _naming(reference: Reference) -> Iterator[None]:
    try:
        yield
    except UserCodeError:
        raise
    except AnvilError as error:
        raise AnvilError(f"{reference.title}: {one_line(error)}") from error


def _built(value: Any, reference: Reference) -> Callable[..., Any]:
    if inspect.isclass(value) or (inspect.isfunction(value) and not _parameters(value)):
        if needed := [item.name for item in _parameters(value) if _is_required(item)]:
            raise AnvilError(
                f"{reference.title} cannot be built without arguments ({', '.join(needed)}). Make "
                "an instance of it, and name that."
            )
        value = value()
    elif isinstance(value, nn.Module) and not reference.is_file:
        value = copied(value)  # others may be using it, and we change its mode and its weights
    while isinstance(value, nn.DataParallel | nn.parallel.DistributedDataParallel):
        value = value.module
    value = getattr(value, "_orig_mod", value)  # compiled, it could not be exported
    if not callable(value):
        raise AnvilError(
            f"{reference.title} is neither a torch module nor a function. Wrap it in a function of "
            "(first, last)."
        )
    return value.eval().cpu() if isinstance(value, nn.Module) else value


def _parameters(value: Callable[..., Any]) -> list[inspect.Parameter]:
    return list(inspect.signature(value).parameters.values())


def _is_required(item: inspect.Parameter) -> bool:
    return item.default is item.empty and item.kind not in (item.VAR_POSITIONAL, item.VAR_KEYWORD)


def copied(module: nn.Module) -> Any:
    # torch refuses to copy a tensor that a training step has left in an attribute.
    tensors = (x for x in state_of(module).parts if isinstance(x, torch.Tensor))
    return copy.deepcopy(module, {id(x): x.detach().clone() for x in tensors if not x.is_leaf})


def _declared_padding(target: object) -> tuple[int | None, str]:
    """From its attributes. One of our own networks, or a subclass of one, keeps our rule."""
    classes = [f"{kind.__module__}:{kind.__name__}" for kind in type(target).__mro__]
    ours = next((network for network in NETWORKS.values() if network.builder in classes), None)
    multiple = getattr(target, "pad_multiple", ours.pad_multiple if ours else None)
    fill = getattr(target, "pad_fill", ours.pad_fill if ours else "replicate")
    is_valid = multiple is None or (isinstance(multiple, int) and 0 < multiple < 1000)
    if not is_valid or fill not in PAD_BORDERS:
        raise AnvilError(
            "its pad_multiple must be a number from 1 to 999, and its pad_fill one of "
            f"{', '.join(PAD_BORDERS)}."
        )
    return multiple, fill


def _try_anywhere(adapter: Adapter, multiple: int | None, title: str) -> tuple[int, bool, str]:
    """Much research code puts its tensors on the GPU whenever there is one."""
    try:
        return _try(adapter, multiple, "cpu", title)
    except UserCodeError:
        if describe_device("cuda").refusal():
            raise
        return _try(adapter.cuda(), multiple, "cuda", title)


def _try(adapter: Adapter, declared: int | None, device: str, title: str) -> tuple[int, bool, str]:
    """Return the least padding that it needs, whether it warps, and a hash of its output."""
    takes_time, faults = adapter.time_parameter is not None, {}
    for multiple in [declared] if declared else _MULTIPLES:
        even = -(-64 // multiple) * 2  # so both sides are odd multiples, and about 128 or more
        shape = 1, 3, (even + 1) * multiple, (max(2 * even, 6) - 1) * multiple
        inputs = _with_time(trial_inputs(shape), takes_time, MIDPOINT)
        try:
            output = call(adapter, inputs, device, title)
            check_shape(output.shape, shape)
        except AnvilError as error:
            faults[multiple] = error
            continue
        check_trial(output, inputs)
        with _Warping() as seen:
            hard = call(adapter, hard_inputs(shape, takes_time), device, title)
        return multiple, seen.warps, digest_of(hashlib.sha256(hard.tobytes()).hexdigest())
    raise faults[declared or _USUAL_MULTIPLE]


def _with_time(inputs: Tensors, takes_time: bool, t: float) -> Tensors:
    return inputs | {TIME: np.full_like(inputs["first"][:, :1], t)} if takes_time else inputs


class _Warping(TorchFunctionMode):
    """Notices GridSample, which some NPUs cannot run."""

    warps = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.warps |= "grid_sample" in getattr(func, "__name__", "")
        return func(*args, **(kwargs or {}))
