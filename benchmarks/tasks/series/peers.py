"""The serial loop that is the reference for most series."""

from typing import Any

import numpy as np
import torch
from numba import njit

from tasks.peers import Function
from tasks.task import Offer, Peers


def on_host(function: Function) -> Function:
    """Calls a function of NumPy arrays on tensors, with the copies both ways."""

    def call(**given: Any) -> list[torch.Tensor]:
        device = next(v.device for v in given.values() if torch.is_tensor(v))
        result = function(**{k: v.cpu().numpy() if torch.is_tensor(v) else v for k, v in given.items()})
        return [torch.as_tensor(np.asarray(v)).to(device) for v in (result if isinstance(result, tuple) else [result])]

    return call


def serial(loop: Function) -> Offer:
    """The loop under Numba. For a GPU's arrays, it runs on the host."""

    def offer(device: str) -> Peers:
        in_numba = njit(loop, error_model="numpy")
        return {"host loop": on_host(in_numba)} if device == "cuda" else {"numba": in_numba}

    return offer
