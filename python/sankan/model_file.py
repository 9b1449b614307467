"""A model without its weights."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self, Unpack

from ._native import (
    Data,
    Handle,
    Progress,
    StrPath,
    Struct,
    call,
    check_names,
    ffi,
    lib,
    read,
    to_bytes,
    to_path,
)
from ._request import Request, to_tokens
from .errors import ArgumentError
from .files import pull
from .options import ChatOptions, FileOptions, Message
from .results import ModelInfo


class ModelFile:
    """A model's shape, tokenizer and chat template. No weights are read.

    `name` is a path, or "OWNER/REPO[:TAG]" to be downloaded if need be."""

    path: Path
    info: ModelInfo

    def __init__(
        self, name: StrPath, *, progress: Progress | None = None, **options: Unpack[FileOptions]
    ) -> None:
        check_names(options, FileOptions)
        settings = Struct("sankan_model_options")
        settings.fill(options)
        if isinstance(name, str) and lib.sankan_is_hub_name(to_path(name)):
            no_mmproj = bool(options.get("no_mmproj") or options.get("mmproj"))
            name = pull(name, no_mmproj=no_mmproj, progress=progress)
        path = to_path(name)
        self._file = Handle(
            "model", lambda new: call(lib.sankan_model_open, new, path, settings.pointer)
        )
        self.path = Path(name)
        self.info = read(ModelInfo, lib.sankan_model_get_info(self._file.get()))

    def tokenize(
        self, text: str, *, add_bos: bool = True, parse_specials: bool = False
    ) -> list[int]:
        """With `parse_specials`, spellings such as <|im_end|> become their tokens. BOS is added
        only if the model wants one."""
        flags = lib.SANKAN_ADD_BOS * bool(add_bos) | lib.SANKAN_PARSE_SPECIALS * bool(
            parse_specials
        )
        data = to_bytes(text)
        return self._get_tokens(lib.sankan_tokenize, data, len(data), flags)

    def tokenize_chat(
        self, messages: Sequence[Message], **options: Unpack[ChatOptions]
    ) -> list[int]:
        """The prompt that `chat` would give the model."""
        request = Request.of_chat(messages, options)
        return self._get_tokens(lib.sankan_request_tokens, request.pointer)

    def token_bytes(self, tokens: Iterable[int]) -> bytes:
        """What the tokens stand for, which may end within a character."""
        file, size = self._file.get(), ffi.new("size_t *")
        ids, pieces = list(to_tokens(tokens)), {}
        for token in dict.fromkeys(ids):  # a long text repeats few tokens, and calls are slow
            if not 0 <= token < self.info.n_vocab:
                raise ArgumentError(f"the model has no token {token}")
            start = lib.sankan_token_bytes(file, token, size)
            pieces[token] = ffi.unpack(start, size[0])
        return b"".join(map(pieces.__getitem__, ids))

    def detokenize(self, tokens: Iterable[int]) -> str:
        return self.token_bytes(tokens).decode(errors="replace")

    def close(self) -> None:
        """May be called from any thread, and more than once."""
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"sankan.{type(self).__name__}({str(self.path)!r})"

    def _get_tokens(self, function: Data, *arguments: object) -> list[int]:
        result, count = ffi.new("int32_t **"), ffi.new("size_t *")
        call(function, self._file.get(), *arguments, result, count)
        tokens = ffi.gc(result[0], lib.sankan_free)
        return ffi.unpack(tokens, count[0]) if count[0] else []
