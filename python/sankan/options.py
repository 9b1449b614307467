"""Keyword arguments. Most are members of sankan.h's structs, which say more about them. None, like
leaving one out, means the default."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

from ._native import StrPath

Json: TypeAlias = Mapping[str, Any]


class PillowImage(Protocol):
    """What is used of PIL.Image.Image, so that Pillow need not be installed."""

    @property
    def mode(self) -> str: ...
    def convert(self, mode: str) -> "PillowImage": ...
    def getexif(self) -> Any: ...
    def save(self, fp: Any, format: str, **params: Any) -> None: ...


Image: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | PillowImage


class PydanticModel(Protocol):
    """What is used of pydantic.BaseModel, which need not be installed either."""

    def model_dump(self, *, mode: str, exclude_none: bool) -> dict[str, Any]: ...
    @classmethod
    def model_json_schema(cls) -> dict[str, Any]: ...


Message: TypeAlias = Json | PydanticModel


class FileOptions(TypedDict, total=False):
    chat_template: str | None
    mmproj: StrPath | None
    no_mmproj: bool | None
    no_mmproj_offload: bool | None
    image_min_tokens: int | None
    image_max_tokens: int | None


class EngineOptions(TypedDict, total=False):
    device: str | None
    cpu_tier: str | None
    n_threads: int | None
    n_gpu_layers: int | None
    gpu_memory: int | None
    gpu_compact: bool | None
    kv_type: str | None
    context: int | None
    n_streams: int | None
    n_slots: int | None
    n_rows: int | None
    cache_memory: int | None
    cache_dir: StrPath | None
    cache_dir_size: int | None
    spec: Literal["auto", "off", "lookup", "mtp"] | None
    draft_tokens: int | None
    draft_model: StrPath | None


class ModelOptions(FileOptions, EngineOptions, total=False):
    pass


class SamplingOptions(TypedDict, total=False):
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repeat_penalty: float | None
    frequency_penalty: float | None
    presence_penalty: float | None
    penalty_window: int | None


class CompletionOptions(SamplingOptions, total=False):
    images: Sequence[Image] | None
    max_tokens: int | None
    seed: int | None
    stop: str | Sequence[str] | None
    logit_bias: Mapping[int, float] | None
    ignore_eos: bool | None
    json_schema: Json | type[PydanticModel] | str | None
    grammar: str | None
    no_cache: bool | None
    token_events: bool | None
    logprobs: bool | None
    top_logprobs: int | None


class ChatOptions(CompletionOptions, total=False):
    tools: Sequence[Json] | None
    tool_choice: Literal["auto", "none", "required"] | Json | None
    parallel_tool_calls: bool | None
    reasoning_effort: Literal["off", "low", "medium", "xhigh"] | None
    reasoning_budget: int | None
    reasoning_budget_message: str | None
    template_variables: Json | None
