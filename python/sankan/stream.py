"""The events of one reply."""

import os
import threading
from collections import defaultdict
from typing import Self

from ._native import Data, Handle, check, ffi, lib, names_of, read
from .errors import ClosedError
from .results import Event, Reply, Token, ToolCall

_KINDS = names_of("sankan_event_kind", "SANKAN_EVENT_")
_REASONS = names_of("sankan_finish_reason", "SANKAN_FINISH_")

# Python hears of Ctrl-C only between calls into the library.
_WAIT_SECONDS = 0.05


class Stream:
    """An iterator of events, the last of which is "finish". The model works ahead of the reader,
    and stops when the stream is cancelled, closed or dropped, or Ctrl-C interrupts a read."""

    def __init__(self, handle: Handle, model: object, with_logprobs: bool) -> None:
        self._handle = handle
        self._model: object = model  # open for as long as it is replying
        self._with_logprobs = with_logprobs
        self._reading = threading.Lock()
        self._cancelled = False
        self._received: list[Data] = []  # the event that is yet to be copied, if any
        self._pieces: defaultdict[tuple[str, int], list[str]] = defaultdict(list)
        self._calls: list[ToolCall] = []
        self._tokens: list[Token] = []
        self._reply: Reply | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        try:
            while self._reply is None:
                if event := self._read():
                    return event
        except BaseException:
            self.cancel()
            raise
        raise StopIteration

    def reply(self) -> Reply:
        """Waits for the end, and gives the whole reply, with what has been read already."""
        try:
            while self._reply is None:
                self._read()
        except BaseException:
            self.cancel()
            raise
        return self._reply

    def end_reasoning(self) -> None:
        """Makes the model answer now."""
        if pointer := self._handle.peek():
            lib.sankan_stream_end_reasoning(pointer)

    def cancel(self) -> None:
        """Ends the reply after the step under way. Its events can still be read."""
        self._cancelled = True
        if pointer := self._handle.peek():
            lib.sankan_stream_cancel(pointer)

    def close(self) -> None:
        self.cancel()
        self._handle.close()
        self._model = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read(self) -> Event | None:
        # The event points into the stream, so both the lock and `pointer` outlast the copying.
        pointer = self._handle.get()
        with self._reading:
            if self._reply is not None:
                return None
            if not self._received:
                # Ctrl-C is raised as a call returns, and would lose a result not yet stored.
                self._received.extend(map(lib.sankan_stream_next, [pointer], [_WAIT_SECONDS]))
            event = self._received.pop()
            match kind := _KINDS[event.kind]:
                case "none":
                    return None
                case "progress":
                    return Event(kind, n_done=event.n_done, n_prompt=event.n_prompt)
                case "token":
                    return Event(kind, token=self._add_token(event))
                case "call_end":
                    return Event(kind, call=self._add_call(event))
                case "finish":
                    return Event(kind, reply=self._finish(event.finish))
            text = ffi.unpack(event.text, event.size).decode(errors="replace")
            self._pieces[kind, event.call].append(text)
            return Event(kind, text, event.call)

    def _joined(self, kind: str, call: int = 0) -> str:
        return "".join(self._pieces[kind, call])

    def _add_token(self, event: Data) -> Token:
        logprob = event.chosen.logprob if self._with_logprobs and not event.forced else None
        top = {other.token: other.logprob for other in event.top[0 : event.n_top]}
        self._tokens.append(
            Token(event.chosen.token, logprob, top, event.in_reasoning, event.forced)
        )
        return self._tokens[-1]

    def _add_call(self, event: Data) -> int:
        name, arguments = (
            self._joined(kind, event.call) for kind in ("call_start", "call_arguments")
        )
        self._calls.append(
            ToolCall(f"call_{os.urandom(12).hex()}", name, arguments, event.malformed)
        )
        return event.call

    def _finish(self, finish: Data) -> Reply:
        self._model = None
        check(finish.status, finish.error)
        if finish.reason == lib.SANKAN_FINISH_CANCELLED and not self._cancelled:
            raise ClosedError("the model was closed before its reply had ended")
        self._reply = read(
            Reply,
            finish,
            text=self._joined("text"),
            reasoning=self._joined("reasoning"),
            tool_calls=self._calls,
            finish_reason=_REASONS[finish.reason],
            tokens=ffi.unpack(finish.tokens, finish.n_tokens) if finish.n_tokens else [],
            logprobs=self._tokens if self._with_logprobs else [],
        )
        return self._reply
