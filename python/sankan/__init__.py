"""Runs ternary Bonsai models.

with sankan.Model("prism-ml/Ternary-Bonsai-2-27B-gguf") as model:
    print(model.chat([{"role": "user", "content": "Why is the sea salty?"}]).text)
"""

from . import _native
from .errors import (
    ArgumentError,
    ClosedError,
    ContextFullError,
    DeviceError,
    Error,
    FileError,
    FormatError,
    NetworkError,
    OutOfMemoryError,
    UnsupportedError,
)
from .files import convert, pull
from .hardware import devices
from .model import Model
from .model_file import ModelFile
from .results import Device, Event, ModelInfo, Plan, Reply, Sampling, Stats, Token, ToolCall
from .stream import Stream

__version__ = _native.to_text(_native.lib.sankan_version())

__all__ = [
    "ArgumentError",
    "ClosedError",
    "ContextFullError",
    "Device",
    "DeviceError",
    "Error",
    "Event",
    "FileError",
    "FormatError",
    "Model",
    "ModelFile",
    "ModelInfo",
    "NetworkError",
    "OutOfMemoryError",
    "Plan",
    "Reply",
    "Sampling",
    "Stats",
    "Stream",
    "Token",
    "ToolCall",
    "UnsupportedError",
    "convert",
    "devices",
    "pull",
]
