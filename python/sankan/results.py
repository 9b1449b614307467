"""What calls return: copies of sankan.h's structs, which stay valid whatever is closed."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

FinishReason: TypeAlias = Literal["end", "tool_calls", "stop", "length", "context", "cancelled"]
EventKind: TypeAlias = Literal[
    "progress", "reasoning", "text", "call_start", "call_arguments", "call_end", "token", "finish"
]


@dataclass(frozen=True, slots=True)
class Sampling:
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    repeat_penalty: float
    frequency_penalty: float
    presence_penalty: float
    penalty_window: int


@dataclass(frozen=True, slots=True)
class ModelInfo:
    family: str | None
    architecture: str
    container: str
    packing: str
    file_size: int
    n_parameters: int
    n_layers: int
    n_recurrent_layers: int
    width: int
    ffn_width: int
    n_heads: int
    n_kv_heads: int
    head_width: int
    n_vocab: int
    max_context: int
    hadamard_block: int
    has_draft_block: bool
    has_vision: bool
    mmproj: str | None
    chat_template: str | None = field(repr=False)
    bos_token: int
    eos_token: int
    thinking_sampling: Sampling
    direct_sampling: Sampling


@dataclass(frozen=True, slots=True)
class Device:
    id: str  # for Model's `device`
    name: str
    kind: Literal["cpu", "discrete", "integrated", "software"]
    memory: int  # bytes
    problem: str | None  # why it cannot be used


@dataclass(frozen=True, slots=True)
class Plan:
    """What the engine chose. Sizes are bytes."""

    devices: str
    notice: str
    kv_type: str
    context: int
    n_streams: int
    n_slots: int
    n_rows: int
    n_layers: int
    n_gpu_layers: int
    weights_size: int
    work_size: int
    cache_size: int
    token_size: int
    slot_size: int
    cache_memory: int
    spec: str


@dataclass(frozen=True, slots=True)
class Stats:
    """The requests and the cache now, then totals."""

    n_running: int
    n_waiting: int
    n_cache_tokens: int
    n_prompt_tokens: int
    n_cached_tokens: int
    n_reply_tokens: int
    n_steps: int
    prompt_seconds: float
    reply_seconds: float
    n_decoded_images: int
    n_encoded_images: int
    image_seconds: float
    n_drafted: int
    n_accepted: int
    n_draft_rounds: int


@dataclass(frozen=True, slots=True)
class Token:
    """One token of a reply. `logprob` is None unless it was asked for and the token was sampled."""

    id: int
    logprob: float | None
    top: dict[int, float]  # the likeliest tokens, in order
    in_reasoning: bool
    forced: bool


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # a JSON object, unless `malformed`
    malformed: bool  # the model made a mistake in the JSON, which it cannot for a strict tool


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    reasoning: str
    tool_calls: list[ToolCall]  # without one that was cut off
    finish_reason: FinishReason
    stop: str | None  # the stop string that was met
    tokens: list[int] = field(repr=False)
    logprobs: list[Token] = field(repr=False)  # if asked for
    n_prompt: int
    n_cached: int
    n_reasoning: int
    budget_exhausted: bool
    n_drafted: int
    n_accepted: int
    queue_seconds: float
    prompt_seconds: float
    reply_seconds: float

    @property
    def message(self) -> dict[str, Any]:
        """The reply as an assistant's message, to be added to the conversation."""
        message: dict[str, Any] = {"role": "assistant", "content": self.text}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        if self.tool_calls:
            message["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments},
                }
                for call in self.tool_calls
            ]
        return message


@dataclass(frozen=True, slots=True)
class Event:
    kind: EventKind
    text: str = ""  # more of the reasoning, the answer or the arguments; or a tool's name
    call: int = 0  # which call of the reply
    n_done: int = 0  # in "progress": so many of the prompt's tokens have been read
    n_prompt: int = 0
    token: Token | None = None  # in "token"
    reply: Reply | None = None  # in "finish"
