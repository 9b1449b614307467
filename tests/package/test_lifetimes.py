"""Closing, dropping, Ctrl-C, exit and fork. Each runs in its own interpreter, which may not crash.
An ENDLESS reply outlasts the time limit unless it is stopped."""

import pytest


def test_every_order_of_closing_and_using(script):
    printed = script("""
        import itertools
        steps = [
            "model.close()", "stream.close()", "stream.cancel(); stream.end_reasoning()",
            "next(stream, None)", "model.complete('a', max_tokens=1); model.detokenize([5])",
        ]
        refused = 0
        for order in itertools.permutations(steps):
            model = load(context=2048, n_rows=16)
            stream = model.complete("a", stream=True, **ENDLESS)
            for step in [*order, "model.close()", "stream.close()"]:
                try:
                    exec(step)
                except sankan.ClosedError:
                    refused += 1
        print(refused)
    """)
    # Half of the orders use the model after closing it, and half the stream.
    assert int(printed) >= 120


def test_closing_under_other_threads(script):
    printed = script("""
        uses = [
            lambda: model.complete("a", **ENDLESS),
            lambda: model.chat([{"role": "user", "content": "a"}], max_tokens=1),
            lambda: model.logits([1] * 20),
            lambda: model.detokenize(model.tokenize("tea " * 500)),
            lambda: model.stats(),
            lambda: next(shared),
            lambda: next(shared),
        ]
        ended = []
        def repeat(use):
            try:
                while True:
                    use()
            except (sankan.ClosedError, StopIteration):
                ended.append(use)
        for delay in range(12):
            model = load()
            shared = model.complete("b", stream=True, **ENDLESS)
            threads = [threading.Thread(target=repeat, args=[use]) for use in uses]
            for thread in threads:
                thread.start()
            time.sleep(delay / 1000)
            model.close()
            if delay % 2:
                shared.close()
            for thread in threads:
                thread.join()
        print(len(ended))
    """)
    assert int(printed) == 12 * 7


def test_a_dropped_stream_stops_and_a_kept_one_keeps_its_model(script):
    printed = script("""
        import gc
        gc.disable()
        model = load()
        for event in model.complete("a", stream=True, **ENDLESS):
            if event.kind == "text":
                break
        settle(model)

        stream = model.complete("a", stream=True, **ENDLESS)
        stream.cancel()
        print(stream.reply().finish_reason)

        stream = model.complete("a", stream=True, max_tokens=300, **ENDLESS)
        del model
        print(len(stream.reply().tokens))
    """)
    assert printed.split() == ["cancelled", "300"]


@pytest.mark.parametrize(
    "use",
    [
        "model.complete('a', **ENDLESS)",
        "list(model.complete([1] * 150000, stream=True))",
        "model.logits([1] * 190000, start=-1)",
        "with model.complete('a', stream=True, **ENDLESS) as s: next(s); model.logits([1])",
    ],
)
def test_ctrl_c(script, use):
    """The signal comes from another Python thread, so the GIL must be free too."""
    printed = script(f"""
        import numpy
        model = load()
        try:
            threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
            {use}
        except KeyboardInterrupt as error:
            kept = error
        settle(model)
        print(type(kept).__name__, model.complete("a", max_tokens=2, **ENDLESS).finish_reason)
    """)
    assert printed.split() == ["KeyboardInterrupt", "length"]


def test_a_reply_read_after_ctrl_c_lacks_nothing(script):
    """A signal may still land in the microseconds of copying an event, but not in every wait."""
    printed = script("""
        model = load()
        n_whole = 0
        for seed in range(5):
            stream = model.complete("a", stream=True, grammar="root ::= [a-z]+", **ENDLESS)
            next(event for event in stream if event.kind == "text")
            try:
                threading.Timer(0.02, os.kill, [os.getpid(), signal.SIGINT]).start()
                stream.reply()
            except KeyboardInterrupt:
                reply = stream.reply()
                n_whole += reply.text == model.detokenize(reply.tokens) != ""
        print(n_whole)
    """)
    assert int(printed) >= 2


def test_ctrl_c_while_a_request_is_being_submitted(script):
    """The library makes the stream before Python can raise, and that stream must stop too."""
    printed = script("""
        from sankan import _native, model as module
        def interrupted(*arguments):
            _native.call(*arguments)
            raise KeyboardInterrupt
        model = load()
        module.call = interrupted
        try:
            model.complete("a", **ENDLESS)
        except KeyboardInterrupt as error:
            kept = error
        settle(model)
        print(type(kept).__name__)
    """)
    assert printed == "KeyboardInterrupt\n"


def test_close_frees_the_engine_whatever_exceptions_are_kept(script, tmp_path):
    """An engine writes to its cache_dir as it closes."""
    printed = script(f"""
        kept = []
        with load(cache_dir={str(tmp_path)!r}) as model:
            model.complete([1] * 2000, max_tokens=1)
            for use in (model.complete, model.logits):
                try:
                    use([-1])
                except sankan.ArgumentError as error:
                    kept.append(error)
        model = load(cache_dir={str(tmp_path)!r})
        print(len(kept), model.complete([1] * 2001, max_tokens=1).n_cached)
    """)
    assert printed.split() == ["2", "2000"]


def test_exit_while_replies_run(script):
    printed = script("""
        model = load()
        stream = model.complete("a", stream=True, **ENDLESS)
        def repeat(use):
            try:
                while True:
                    use()
            except sankan.ClosedError:
                pass
        other = load()
        for use in (stream.reply, lambda: other.logits([1] * 190000, start=-1)):
            threading.Thread(target=repeat, args=[use], daemon=True).start()
        time.sleep(0.2)
        print("done")
    """)
    assert printed == "done\n"


def test_a_fork_gets_an_error_and_not_a_hang(script):
    printed = script("""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        model = load(n_threads=2)
        if os.fork():
            print(os.wait()[1], len(model.complete("a", max_tokens=3, **ENDLESS).tokens))
        else:
            signal.alarm(60)
            try:
                model.complete("a")
            except sankan.ClosedError as error:
                print(error)
            model = load()
            print(len(model.complete("a", max_tokens=2, **ENDLESS).tokens))
    """)
    assert printed.splitlines() == [
        "a model does not survive a fork; open it in the new process",
        "2",
        "0 3",
    ]
