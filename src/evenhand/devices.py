"""Asking for a GPU, without importing torch."""

import os
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Literal, cast, get_args

from evenhand.context import holding
from evenhand.errors import InputError, listing

Device = Literal["auto", "cpu", "cuda", "mps"]
DEVICE_VARIABLE = "EVENHAND_DEVICE"

gpu_is_elsewhere: ContextVar[bool] = ContextVar("gpu_is_elsewhere", default=False)
"""True in a task that holds no GPU, on a cluster that has one."""
_meaning_of_auto: ContextVar[Device] = ContextVar("meaning_of_auto", default="auto")


class GpuNeeded(BaseException):
    """Stops a task, to run it again with a GPU. It is no failure, so it is no `Exception`."""


def auto_meaning(choice: Device) -> AbstractContextManager[None]:
    """Saved models record no device. Those that a run reads back go where it trained them."""
    return holding(_meaning_of_auto, choice)


def wanted_device(choice: Device) -> Device:
    """Every network asks here, which is how a cluster learns which tasks need a GPU."""
    choices = choice, _meaning_of_auto.get(), os.environ.get(DEVICE_VARIABLE) or "auto"
    wanted = next((each for each in choices if each != "auto"), "auto")
    if wanted not in get_args(Device):
        raise InputError(
            f'{DEVICE_VARIABLE} is "{wanted}". Set it to one of: {listing(get_args(Device))}.'
        )
    if wanted in ("auto", "cuda") and gpu_is_elsewhere.get():
        raise GpuNeeded
    return cast(Device, wanted)
