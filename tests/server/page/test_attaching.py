"""Text files and images, by picker, paste and drop."""

import base64

import numpy as np
import pytest
from pictures import drawing, exif, png, saved, upright
from playwright.sync_api import expect

from .tab import ANSWER, Tab, file

pytestmark = pytest.mark.long

SOURCE = "déjà 🌳\n```\n<|im_end|>\n"


def hand_over(tab, event, name, data, kind):
    tab.draft.evaluate(
        """(field, [event, name, bytes, type]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], name, {type}));
            const options = {bubbles: true, dataTransfer: transfer, clipboardData: transfer};
            const Kind = event === 'drop' ? DragEvent : ClipboardEvent;
            field.dispatchEvent(new Kind(event, options));
        }""",
        [event, name, list(data), kind],
    )


def test_a_text_file_is_the_same_however_it_was_saved(tab, server):
    windows = SOURCE.replace("\n", "\r\n")
    saves = [SOURCE.encode(), windows.encode("utf-8-sig"), windows.encode("utf-16")]
    tab.pick("Attach files", *(file("A.TXT", data, "application/x-unknown") for data in saves))
    tab.ask("Read", "Done")
    assert f'File "A.TXT":\n````\n{SOURCE}````\n\n' * 3 + "Read" in server.last_prompt()
    tab.page.reload()
    tab.button("A.TXT").last.click()
    assert tab.page.get_by_role("dialog").locator("pre").text_content() == SOURCE


@pytest.mark.full
def test_what_cannot_be_attached_is_named_and_the_rest_is_kept(tab):
    refused = {
        "does not see images": file("cat.png", png(8, 8), "image/png"),
        "neither plain text": file("a.zip", b"PK\3\4\0\0"),
        "not UTF-8": file("old.txt", "déjà".encode("latin-1")),
        "4 MiB": file("huge.log", b"x" * (4 << 20 | 1)),
    }
    expect(tab.page.locator("#model")).to_have_text("bonsai")
    tab.pick("Attach files", *refused.values(), file("good.md", b"x"))
    expect(tab.notices).to_contain_text("huge.log")
    for (cause, given), line in zip(
        refused.items(), tab.notices.inner_text().splitlines(), strict=False
    ):
        assert given["name"] in line and cause in line
    expect(tab.page.get_by_role("listitem")).to_have_text(["good.md"])


def sent_images(tab, act):
    tab.server.say(ANSWER, "Seen")
    with tab.page.expect_request("**/chat/completions") as asking:
        act()
    tab.wait()
    expect(tab.reply).to_have_text("Seen")
    *images, _ = asking.value.post_data_json["messages"][0]["content"]
    assert tab.server.metric("sankan_images_encoded_total") >= len(images)
    return [base64.b64decode(part["image_url"]["url"].split(",")[1]) for part in images]


def test_images_reach_the_model(profile, serve, mmproj):
    tab = Tab(profile(), serve("--mmproj", mmproj, "--image-max-tokens", 64))
    picked, pasted, dropped = (
        png(40, 30),
        saved(drawing(30, 40), "JPEG"),
        saved(drawing(9, 9), "WEBP"),
    )
    tab.pick("Attach files", file("a.png", picked, "image/png"), file("b.png", b"no", "image/png"))
    expect(tab.notices).to_contain_text('"b.png" was not attached: it is damaged')
    hand_over(tab, "paste", "c.jpg", pasted, "image/jpeg")
    hand_over(tab, "drop", "d.webp", dropped, "image/webp")
    assert sent_images(tab, lambda: tab.send("What?")) == [picked, pasted, dropped]

    tab.page.reload()
    tab.button("Edit message").click()
    tab.button("Remove c.jpg").click()
    assert sent_images(tab, tab.button("Resend").click) == [picked, dropped]

    # A phone's photo is large and lies on its side, and the server reads no GIF.
    pixels = np.random.default_rng(0).integers(0, 60, (2000, 2400, 3), np.uint8)
    pixels[:1000, :1200, 0] += 190
    photo = saved(pixels, "JPEG", quality=95, exif=exif(6))
    tab.button("New chat").click()
    gif = file("f.gif", saved(drawing(20, 10), "GIF"), "image/gif")
    tab.pick("Attach files", file("e.jpg", photo, "image/jpeg"), gif)
    smaller, converted = map(upright, sent_images(tab, lambda: tab.send("And?")))
    assert (smaller.size, converted.size) == ((1870, 2244), (20, 10))
    ours, theirs = (np.asarray(image.resize((4, 4)), int) for image in (smaller, upright(photo)))
    assert abs(ours - theirs).max() < 4
