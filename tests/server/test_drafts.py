"""Drafts in the server's reports."""

TEXT = "".join(chr(ord("A") + 7 * i % 26) for i in range(26))


def test_timings_and_metrics_count_drafts(serve):
    server = serve(env={"LLAMA_ARG_SPEC_TYPE": "ngram-mod", "LLAMA_ARG_SPEC_DRAFT_N_MAX": "4"})
    server.say(TEXT[:12] + "!?")
    timings = server.ask("/completion", {"prompt": f"{TEXT} "})["timings"]
    # After two letters, two rounds are right throughout and the third is wrong from its start.
    assert (timings["draft_n"], timings["draft_n_accepted"]) == (12, 8)
    names = ("draft_tokens", "accepted_tokens", "drafts")
    assert [server.metric(f"llamacpp:spec_decode_num_{name}_total") for name in names] == [12, 8, 3]

    server.say("!")
    assert "draft_n" not in server.ask("/completion", {"prompt": TEXT})["timings"]
