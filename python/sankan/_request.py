"""From Python's values to a sankan_request."""

import io
import json
import os
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ._native import Data, Struct, check_names, ffi, lib, names_of, select, to_bytes, to_string
from .errors import ArgumentError
from .options import ChatOptions, CompletionOptions, Image, Json, Message, SamplingOptions

_TOOL_CHOICES = {v: k for k, v in names_of("sankan_tool_choice", "SANKAN_TOOLS_").items()}
_PNG_MODES = {"1", "L", "LA", "I;16", "P", "RGB", "RGBA"}


def to_tokens(tokens: Iterable[int]) -> Data:
    if isinstance(tokens, bytes | bytearray):
        raise TypeError("bytes are not tokens; decode them to text")
    try:
        return ffi.new("int32_t[]", list(tokens))
    except OverflowError as error:
        raise ArgumentError(f"a token is out of range: {error}") from None


def _plain(value: Any) -> Any:
    """pydantic's objects, such as the openai package's messages, and its classes as schemas."""
    if isinstance(value, type):
        return value.model_json_schema() if hasattr(value, "model_json_schema") else value
    return (
        value.model_dump(mode="json", exclude_none=True) if hasattr(value, "model_dump") else value
    )


def _encodable(value: object) -> object:
    plain = _plain(value)
    if not isinstance(plain, Mapping):
        raise TypeError(f"{reprlib.repr(value)} cannot be written as JSON")
    return dict(plain)


def _to_json(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, allow_nan=False, default=_encodable)


def _fit_for_png(image: Any) -> Any:
    """Pillow's own way to RGB would drop the transparency, and clip 16 bits to white."""
    if image.mode in _PNG_MODES:
        return image
    if image.mode.startswith("I;16"):
        import numpy as np
        from PIL.Image import fromarray

        return fromarray(np.asarray(image).astype("<u2"))
    return image.convert({"La": "LA", "PA": "RGBA", "RGBa": "RGBA"}.get(image.mode, "RGB"))


def _image_file(image: Image) -> bytes:
    if isinstance(image, str | os.PathLike):
        return Path(image).read_bytes()
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if not hasattr(image, "getexif"):
        raise TypeError(f"an image is a path, bytes or a PIL image, not {type(image).__name__}")
    file = io.BytesIO()
    _fit_for_png(image).save(file, "PNG", compress_level=0, exif=image.getexif())
    return file.getvalue()


def _with_images(messages: Sequence[Json], images: Sequence[Image]) -> list[Json]:
    """Shows the first images at the start of the last user message."""
    messages = list(messages)
    users = [i for i, message in enumerate(messages) if message.get("role") == "user"]
    if not users:
        raise ArgumentError("images need a user message to go with")
    content = messages[users[-1]].get("content") or []
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    shown = [{"type": "image", "index": i} for i in range(len(images))]
    messages[users[-1]] = {**messages[users[-1]], "content": [*shown, *parts]}
    return messages


def _move_images(message: Any, images: list[Image]) -> Any:
    """A copy of the message, whose own images are now at the end of `images`."""

    def move(part: Any) -> Any:
        if not isinstance(part, Mapping) or part.get("type") != "image" or "image" not in part:
            return part
        # Messages are often someone else's JSON, which must not be able to name our files.
        if isinstance(part["image"], str):
            raise TypeError("in a message, give an image's path as a pathlib.Path and not as a str")
        images.append(part["image"])
        return {"type": "image", "index": len(images) - 1}

    if not isinstance(message, Mapping) or not isinstance(message.get("content"), list | tuple):
        return message
    return {**message, "content": [move(part) for part in message["content"]]}


class Request(Struct):
    def __init__(self) -> None:
        super().__init__("sankan_request", lib.sankan_default_request())

    @classmethod
    def of_prompt(cls, prompt: str | Sequence[int], options: CompletionOptions) -> "Request":
        check_names(options, CompletionOptions)
        request = cls()
        if isinstance(prompt, str):
            text = to_bytes(prompt)
            request.pointer.text = request.keep(ffi.new("char[]", text))
            request.pointer.text_size = len(text)
        else:
            request._set_array("tokens", to_tokens(prompt))
        request._set_images(_listed_images(options))
        request._set_reply(options)
        return request

    @classmethod
    def of_chat(cls, messages: Sequence[Message], options: ChatOptions) -> "Request":
        check_names(options, ChatOptions)
        listed = [_plain(message) for message in messages]
        if isinstance(messages, str) or not all(isinstance(one, Mapping) for one in listed):
            raise TypeError('messages are a list, such as [{"role": "user", "content": "Hi"}]')
        request = cls()
        images = _listed_images(options)
        shown = _with_images(listed, images) if images else listed
        request.fill(
            {
                "messages": _to_json([_move_images(message, images) for message in shown]),
                "tools": _to_json(options.get("tools")),
                "template_variables": _to_json(options.get("template_variables")),
                "single_call": options.get("parallel_tool_calls") is False,
                "reasoning_effort": options.get("reasoning_effort"),
                "reasoning_budget": options.get("reasoning_budget"),
                "reasoning_budget_message": options.get("reasoning_budget_message"),
            }
        )
        request._set_tool_choice(options.get("tool_choice") or "auto")
        request._set_images(images)
        request._set_reply(options)
        return request

    def _set_array(self, name: str, array: Data) -> None:
        self.fill({name: self.keep(array), f"n_{name}": len(array)})

    def _set_images(self, images: Sequence[Image]) -> None:
        files = [self.keep(ffi.from_buffer(_image_file(image))) for image in images]
        self._set_array("images", ffi.new("sankan_image[]", [(f, len(f)) for f in files]))

    def _set_tool_choice(self, choice: str | Json) -> None:
        match choice:
            case str() if choice in _TOOL_CHOICES:
                self.fill({"tool_choice": _TOOL_CHOICES[choice]})
            case {"function": {"name": str(name)}}:
                self.fill({"tool_name": name})
            case _:
                raise ArgumentError(
                    f"tool_choice cannot be {choice!r}; use {', '.join(_TOOL_CHOICES)} or "
                    '{"type": "function", "function": {"name": NAME}}'
                )

    def _set_reply(self, options: CompletionOptions) -> None:
        same = ("max_tokens", "seed", "ignore_eos", "grammar", "no_cache", "token_events")
        self.fill({name: options.get(name) for name in same})
        self.fill(select(options, SamplingOptions), "sampling")
        self.fill(
            {
                "json_schema": _to_json(options.get("json_schema")),
                "logprobs": bool(options.get("logprobs") or options.get("top_logprobs")),
                "n_top_logprobs": options.get("top_logprobs"),
            }
        )
        stop = options.get("stop") or []
        stops = [self.keep(to_string(s)) for s in ([stop] if isinstance(stop, str) else stop)]
        self._set_array("stops", ffi.new("const char *[]", stops))
        bias = options.get("logit_bias") or {}
        pairs = zip(to_tokens([int(token) for token in bias]), bias.values(), strict=True)
        self._set_array("logit_bias", ffi.new("sankan_logit_bias[]", list(pairs)))


def _listed_images(options: CompletionOptions) -> list[Image]:
    images = options.get("images") or []
    if not isinstance(images, list | tuple):
        raise TypeError("images are a list, even of one")
    return list(images)
