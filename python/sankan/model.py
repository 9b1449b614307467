"""A model on its devices."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Unpack, overload

from ._native import (
    Data,
    Handle,
    Listener,
    Progress,
    StrPath,
    Struct,
    call,
    check_names,
    ffi,
    lib,
    read,
    select,
    to_path,
)
from ._request import Request, to_tokens
from .model_file import ModelFile
from .options import (
    ChatOptions,
    CompletionOptions,
    EngineOptions,
    FileOptions,
    Message,
    ModelOptions,
)
from .results import Plan, Reply, Stats
from .stream import Stream

if TYPE_CHECKING:
    import numpy as np
    import numpy.typing as npt

# As in the server: calls from so many threads share their steps, and more wait their turn.
_DEFAULT_STREAMS = 4


class Model(ModelFile):
    """A loaded model. Any number of threads may use it at once, and none holds the GIL meanwhile.

    `name` is a path, or "OWNER/REPO[:TAG]" to be downloaded if need be. `progress` hears
    (file or None, bytes done, total) while it is downloaded and loaded."""

    plan: Plan

    def __init__(
        self, name: StrPath, *, progress: Progress | None = None, **options: Unpack[ModelOptions]
    ) -> None:
        check_names(options, ModelOptions)
        settings = Struct("sankan_engine_options", {"n_streams": _DEFAULT_STREAMS})
        settings.fill(select(options, EngineOptions))
        settings.fill({"limit_gpu_layers": options.get("n_gpu_layers") is not None})
        super().__init__(name, progress=progress, **select(options, FileOptions))

        self._engine = Handle(
            "engine",
            lambda new: call(lib.sankan_engine_create, new, self._file.get(), settings.pointer),
        )
        try:
            with Listener(progress) as listener:
                call(lib.sankan_engine_load, self._engine.get(), listener, ffi.NULL)
        except BaseException:
            self.close()
            raise
        self.plan = read(Plan, lib.sankan_engine_get_plan(self._engine.get()))
        if self.plan.notice:
            warnings.warn(self.plan.notice, stacklevel=2)

    @overload
    def complete(
        self,
        prompt: str | Sequence[int],
        *,
        stream: Literal[False] = False,
        **options: Unpack[CompletionOptions],
    ) -> Reply: ...
    @overload
    def complete(
        self,
        prompt: str | Sequence[int],
        *,
        stream: Literal[True],
        **options: Unpack[CompletionOptions],
    ) -> Stream: ...
    def complete(
        self,
        prompt: str | Sequence[int],
        *,
        stream: bool = False,
        **options: Unpack[CompletionOptions],
    ) -> Reply | Stream:
        """Continues text or tokens, with no chat template. Special tokens' spellings are parsed."""
        events = self._submit(Request.of_prompt(prompt, options))
        return events if stream else events.reply()

    @overload
    def chat(
        self,
        messages: Sequence[Message],
        *,
        stream: Literal[False] = False,
        **options: Unpack[ChatOptions],
    ) -> Reply: ...
    @overload
    def chat(
        self, messages: Sequence[Message], *, stream: Literal[True], **options: Unpack[ChatOptions]
    ) -> Stream: ...
    def chat(
        self, messages: Sequence[Message], *, stream: bool = False, **options: Unpack[ChatOptions]
    ) -> Reply | Stream:
        """Answers messages in OpenAI's shapes. A part may also be {"type": "image", "image": X},
        where X is a pathlib.Path, a file's bytes or a PIL image."""
        events = self._submit(Request.of_chat(messages, options))
        return events if stream else events.reply()

    def logits(self, prompt: str | Sequence[int], *, start: int = 0) -> "npt.NDArray[np.float32]":
        """A row of logits after each of tokens[start:], which the library writes straight into the
        array. It waits until no reply is running."""
        import numpy as np  # It takes longer to import than all the rest.

        if isinstance(prompt, str):
            prompt = self.tokenize(prompt, parse_specials=True)
        tokens = to_tokens(prompt)
        rows = range(len(tokens))[start:]
        logits = np.empty((len(rows), self.info.n_vocab), np.float32)
        # Getting the handle raises once another thread has closed the model.
        with Listener(lambda *_: self._engine.get()) as listener:
            evaluation = Struct("sankan_evaluation")
            evaluation.fill(
                {
                    "tokens": tokens,
                    "n_tokens": len(tokens),
                    "first_output": rows.start,
                    "logits": ffi.from_buffer("float[]", logits),
                    "progress": listener,
                }
            )
            call(lib.sankan_evaluate, self._engine.get(), evaluation.pointer)
        return logits

    def stats(self) -> Stats:
        return read(Stats, lib.sankan_engine_get_stats(self._engine.get()))

    def save_cache(self, path: StrPath) -> int:
        """Writes the latest conversation's state to a file, and gives its length in tokens."""
        return self._move_cache(lib.sankan_cache_save, path)

    def restore_cache(self, path: StrPath) -> int:
        """Reads such a file, so that a prompt that starts with its tokens reuses them."""
        return self._move_cache(lib.sankan_cache_restore, path)

    def erase_cache(self) -> int:
        """Forgets every prefix that is kept in memory, and gives how many tokens that was."""
        n_tokens = ffi.new("size_t *")
        call(lib.sankan_cache_erase, self._engine.get(), n_tokens)
        return n_tokens[0]

    def close(self) -> None:
        """Ends unfinished replies and frees the weights. It may be called from any thread, and more
        than once."""
        self._engine.close()
        super().close()

    def _submit(self, request: Request) -> Stream:
        handle = Handle(
            "stream", lambda new: call(lib.sankan_submit, self._engine.get(), request.pointer, new)
        )
        return Stream(handle, self, request.pointer.logprobs)

    def _move_cache(self, function: Data, path: StrPath) -> int:
        saved = ffi.new("sankan_saved *")
        call(function, self._engine.get(), to_path(path), saved)
        return saved.n_tokens
