"""sankan convert, against files that the independent writers make of the same weights."""

import hashlib
import json
import math
import os
import pty
import resource
import shutil
import signal
import subprocess
from dataclasses import replace

import gguf
import numpy as np
import pytest
import safetensors.numpy
import tokenizers
from benchmark.programs import peak_memory_of
from conformance_cases import CASES, CONFORMANCE
from conftest import BUILD
from container_fixtures import one_line, without
from container_models import SMALL, bfloat16, floats, hollow_27b, read_gguf, small, synthetic
from mlx_packs import head_path, pack_settings, pack_tensors, write_pack
from ninfer_files import artifact, read_directory
from synth.tower import TOWER_SHAPES, write_tower
from tiny_folders import tiny_folder
from tiny_ggufs import Gguf, Type, quantised, tiny_gguf
from tiny_tokenizers import TEXT, tiny_tokenizer

DENSE = "--shape", "tiny-dense", "--layers", 1


@pytest.fixture
def convert(sankan, tmp_path):
    """Gives the output's path, and keeps what was said in `notes`."""

    def run(source, name, *options):
        done = sankan("convert", source, tmp_path / name, *options)
        assert done.stdout.decode() == f"{tmp_path / name}\n"
        run.notes = done.stderr.decode()
        return tmp_path / name

    return run


@pytest.fixture
def refusal(sankan, tmp_path):
    """Also checks that nothing is left behind."""

    def run(source, name, *options, status=1):
        before = set(tmp_path.iterdir())
        done = sankan("convert", source, tmp_path / name, *options, status=status)
        assert set(tmp_path.iterdir()) == before
        return one_line(done)

    return run


def same(first, second):
    return first.read_bytes() == second.read_bytes()


# ---- Between GGUF's packings ----


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("PQ2_0", "PTQ1_0"),
        ("PTQ1_0", "PQ2_0"),
        ("PTQ1_0", "Q2_0"),
        ("Q2_0", "TQ1_0"),
        ("TQ1_0", "TQ2_0"),
        ("TQ2_0", "F16"),
        ("F16", "PTQ1_0"),
        ("F16", "Q2_0"),
        ("Q2_0_legacy", "PQ2_0"),
    ],
)
def test_repacking_gives_the_generators_own_file(source, target, convert, make_model):
    files = [make_model(*DENSE, "--scale-group", 256, "--type", kind) for kind in (source, target)]
    assert same(convert(files[0], "out.gguf", "--type", target.lower()), files[1])
    assert not convert.notes


def test_binary_weights_go_through_ternary_packings(convert, make_model):
    binary = make_model(*DENSE, "--type", "Q1_0")
    for kind in "PTQ1_0", "F16":
        wider = convert(binary, "wider.gguf", "--type", kind)
        assert same(convert(wider, "back.gguf", "--type", "Q1_0"), binary)


def test_gguf_keeps_its_metadata_and_order(convert, tmp_path):
    model = small().gguf()
    model.tensors = dict(reversed(model.tensors.items()))
    model.keys |= {"general.tags": ["a", "\0é"], "odd.negative": -5, "odd.reals": [0.1, 2.5]}
    source = model.write(tmp_path / "in.gguf", alignment=256)
    before, after = map(read_gguf, (source, convert(source, "out.gguf", "--type", "PQ2_0")))
    assert list(before.fields) == list(after.fields)
    for key, field in before.fields.items():
        value = 141 if key == "general.file_type" else field.contents()
        assert (after.fields[key].types, after.fields[key].contents()) == (field.types, value)
    assert [tensor.name for tensor in after.tensors] == list(model.tensors)
    assert same(convert(tmp_path / "out.gguf", "back.gguf", "--type", "PTQ1_0"), source)

    model.write(tmp_path / "split.gguf", split_max_tensors=40)
    joined = convert(tmp_path / "split-00002-of-00002.gguf", "joined.gguf")
    assert same(joined, model.write(tmp_path / "whole.gguf"))


def test_bf16_weights_that_are_ternary(convert, contents, tmp_path):
    model = synthetic("--shape tiny-dense --layers 1")
    rounded = {name: bfloat16(model.tensors[name].values()) for name in model.matrices}
    rounded["token_embd.weight"][-1, -1] = 0.375  # met last: the embedding stays as it is
    file = model.gguf()
    file.tensors |= {name: quantised(values, Type.BF16) for name, values in rounded.items()}
    source = file.write(tmp_path / "in.gguf")
    output = convert(source, "out.gguf", "--type", "PTQ1_0")
    assert contents(output) == contents(source)
    kinds = {tensor.name: tensor.tensor_type.name for tensor in read_gguf(output).tensors}
    assert (kinds["token_embd.weight"], kinds["blk.0.ffn_up.weight"]) == ("BF16", "PTQ1_0")


def test_twice_the_scale_stays_in_two_bit_packings(convert, refusal, contents, tmp_path):
    file = synthetic(f"{SMALL} --type PQ2_0").gguf()
    file.tensors["blk.3.ffn_up.weight"].data.view(np.uint8).reshape(-1)[-1] = 0xFF
    source = file.write(tmp_path / "in.gguf")
    assert contents(convert(source, "out.gguf", "--type", "Q2_0")) == contents(source)
    assert contents(convert(source, "pack")) == contents(source)
    assert "lose codes or scales of blk.3.ffn_up" in refusal(source, "x.gguf", "--type", "PTQ1_0")
    assert "lose codes or scales of blk.3.ffn_up" in refusal(source, "x.ninfer")


# ---- Between containers ----


@pytest.mark.parametrize("name", ["out.gguf", "out.ninfer", "out"])
@pytest.mark.parametrize("kind", ["pack", "pq2"])
def test_any_container_to_any_other(kind, name, convert, contents, small_contents, tmp_path):
    path = tmp_path / "in"
    source = write_pack(small(), path) if kind == "pack" else artifact(small(), kind).write(path)
    output = convert(source, name)
    headless = kind == "pack" or name == "out"
    assert contents(output) == (without(small_contents, "head") if headless else small_contents)
    assert ("left out the MTP head" in convert.notes) == (kind != "pack" and name == "out")
    assert "matrices" not in convert.notes


def test_gguf_from_ninfer_has_the_generators_tensors(convert, small_gguf, tmp_path):
    source = artifact(small(), "t5").write(tmp_path / "in.ninfer")
    actual, expected = read_gguf(convert(source, "out.gguf", "--type", "PTQ1_0")), small_gguf
    expected = read_gguf(expected)
    for key in expected.fields.keys() - {"GGUF.kv_count", "tokenizer.ggml.padding_token_id"}:
        assert actual.fields[key].contents() == expected.fields[key].contents(), key
    towers = tmp_path / "out-mmproj.gguf", small_gguf.with_name("small-mmproj-F32.gguf")
    for written, theirs in (actual, expected), map(read_gguf, towers):
        ours = {tensor.name: tensor for tensor in written.tensors}
        assert len(ours) == len(theirs.tensors)
        for tensor in theirs.tensors:
            mine = ours[tensor.name]
            values = mine.data
            if tensor.tensor_type == Type.F32:
                values = gguf.dequantize(values, mine.tensor_type)
            assert list(mine.shape) == list(tensor.shape)
            ulps = 4 * tensor.name.endswith("ssm_a")
            assert np.allclose(values, tensor.data, ulps * 2.0**-23, 0), tensor.name


@pytest.mark.parametrize(
    "model",
    [
        small,
        lambda: synthetic(CASES["hybrid-block512-tied"].make_model),
        lambda: synthetic(CASES["unrotated-q1"].make_model),
        lambda: synthetic("--shape tiny-dense --layers 1"),
    ],
    ids=["rotated", "tied", "binary", "dense"],
)
def test_packs_are_as_prismml_writes_them(model, convert, contents, tmp_path):
    model = model()
    source = model.write_gguf(tmp_path / "in.gguf")
    folder = convert(source, "pack")
    actual, expected = (
        safetensors.numpy.load_file(folder / "model.safetensors"),
        pack_tensors(model),
    )
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        assert actual[name].dtype == values.dtype and np.array_equal(actual[name], values), name
    settings = pack_settings(model)
    if "hadamard.json" in settings:
        assert json.loads((folder / "hadamard.json").read_text()) == settings["hadamard.json"]
        config = json.loads((folder / "config.json").read_text())
        assert config["modules"] == settings["config.json"]["modules"]
    assert contents(convert(folder, "back.gguf")) == without(contents(source), "head")


def test_ninfer_files_are_as_ninfer_writes_them(convert, small_gguf, tmp_path):
    def parameters(path):
        root, payload = read_directory(path)
        objects = {item.pop("id"): item for item in root["objects"]}

        def resolve(binding):
            part = binding.get("parts", [binding])[0]
            item = objects[part["object"]]
            data = payload[item["offset"] :][: item["bytes"]]
            return item["format"], item["layout"], item["shape"], part.get("range"), data

        found = {name: resolve(v) for name, v in root["bindings"].items() if name[:5] == "text/"}
        for use in root["uses"]:
            for binding in use.get("auxiliaries", {}).values():
                found[use["parameter"], "signs"] = resolve(binding)
        return found

    expected = parameters(artifact(small(), "t2").write(tmp_path / "expected.ninfer"))
    assert parameters(convert(small_gguf, "out.ninfer")) == expected


@pytest.mark.parametrize(
    ("case", "name", "options"),
    [
        ("hybrid-ptq1", "out.ninfer", ["--type", "PTQ1_0"]),
        ("unrotated-tq2", "out.ninfer", []),
        ("hybrid-block512-tied", "out", []),
    ],
)
def test_converted_files_conform(case, name, options, convert, conforms, make_model):
    output = convert(make_model(*CASES[case].make_model.split()), name, *options)
    assert "rounded the decay rates" in convert.notes
    assert ("rounded the norms" in convert.notes) == (name != "out")
    conforms(output, case)
    kind = CASES[case].make_model.split()[3]
    conforms(convert(output, "back.gguf", "--type", kind), case)


def test_a_tied_head_in_ninfer(convert, contents, tmp_path):
    source = synthetic(f"{SMALL} --tied").rounded().write_gguf(tmp_path / "in.gguf")
    back = convert(convert(source, "out.ninfer"), "back.gguf", "--type", "PTQ1_0")
    assert contents(back) == contents(tmp_path / "out.ninfer") == contents(source)
    assert len(read_gguf(back).tensors) == len(read_gguf(source).tensors)


@pytest.mark.parametrize(
    ("name", "steps"), [("qwen3_5", "qwen35"), ("llama", "llama-bpe"), ("bitnet", "smollm")]
)
def test_folders_become_llama_cpps_tensors(name, steps, convert, contents, tmp_path):
    folder = tiny_folder(name)
    folder.files["tokenizer.json"] = tiny_tokenizer(steps).to_str()
    output = convert(folder.write(tmp_path / "in", "F32"), "out.gguf")
    assert without(contents(output, "text"), "text/template") == contents(tmp_path / "in", "text")
    expected = contents(tiny_gguf(name).write(tmp_path / "expected.gguf"), "trunk")
    assert contents(output, "trunk") == expected


def test_hugging_face_reads_the_tokenizer(convert, sankan, small_gguf):
    folder = convert(small_gguf, "pack", "--no-mmproj")
    assert not (folder / "preprocessor_config.json").exists()
    text = f"<|im_start|>{TEXT} the tea<think>"
    expected = sankan("tokenize", small_gguf, stdin=text).stdout.split()
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert tokenizer.encode(text).ids == [*map(int, expected)]


@pytest.mark.parametrize("from_pack", [False, True])
def test_ninfer_gets_the_tokenizer_settings_it_demands(from_pack, convert, small_gguf, tmp_path):
    source = write_pack(small(), tmp_path / "in") if from_pack else small_gguf
    root, payload = read_directory(convert(source, "out.ninfer"))
    name = root["components"]["text"]["resources"]["tokenizer_config.json"]
    (item,) = (item for item in root["objects"] if item["id"] == name)
    config = json.loads(bytes(payload[item["offset"] :][: item["bytes"]]))
    wanted = {"add_bos_token": False, "add_prefix_space": False, "pad_token": "<|endoftext|>"}
    assert wanted.items() <= config.items()


def test_a_folders_own_settings_go_along(convert, tmp_path):
    source = write_pack(small(), tmp_path / "in")
    own = {"do_sample": True, "repetition_penalty": 1.05, "top_k": -1, "bos_token_id": None}
    (source / "generation_config.json").write_text(json.dumps(own | {"eos_token_id": 7}))
    back = convert(convert(source, "out.ninfer"), "back")
    found = json.loads((back / "generation_config.json").read_text())
    assert len(found["eos_token_id"]) == 3 and 7 in found.pop("eos_token_id") and found == own

    (source / "tokenizer.json").unlink()
    assert same(convert(source, "bare") / "chat_template.jinja", source / "chat_template.jinja")


@pytest.mark.parametrize("name", ["out.gguf", "out.ninfer"])
def test_attaching_a_head(name, convert, contents, small_contents, tmp_path):
    bare = replace(small(), head={}).write_gguf(tmp_path / "bare.gguf")
    whole = small().gguf()
    alone = {k: v for k, v in whole.tensors.items() if k.startswith("blk.4.")}
    heads = [Gguf(whole.keys, alone).write(tmp_path / "mtp.gguf")]
    heads.append(artifact(small(), "pq2").write(tmp_path / "other.ninfer"))
    for writer, offset in ("pt", 1), ("mlx", 0):
        heads.append(tmp_path / f"{writer}.safetensors")
        tensors = {
            f"mtp.{head_path(name)}.weight": floats(tensor) - offset * ("norm" in name)
            for name, tensor in small().head.items()
        }
        safetensors.numpy.save_file(tensors, heads[-1], {"format": writer})
    for head in heads:
        found = contents(convert(bare, name, "--mtp", head))
        assert without(found, "tower") == without(small_contents, "tower")


# Files that were written once must go on opening. A change here needs a test that the old ones do.
WRITTEN = {
    "out.gguf": "e12ac77db721c57c0a2566b454fc054f",
    "out.ninfer": "602aa0e47d75f0b985e5e4116c6ebdec",
    "out": "e6cb33284bb639f30f8b030b0b2d864d",
}


@pytest.mark.parametrize("name", WRITTEN)
def test_the_written_formats_do_not_drift(name, convert, contents, small_contents, tmp_path):
    source = artifact(small(), "pq2").write(tmp_path / "in.ninfer")
    output = convert(source, name, "-t", 3)
    files = sorted(output.iterdir() if output.is_dir() else tmp_path.glob("out*"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in files))
    assert digest.hexdigest()[:32] == WRITTEN[name]
    assert without(contents(output), "head") == without(small_contents, "head")


@pytest.mark.full
def test_the_27b_pack_has_the_published_tensors(tmp_path):
    source = artifact(hollow_27b(), "pq2").write(tmp_path / "in.ninfer")
    assert peak_memory_of(BUILD / "sankan", "convert", source, tmp_path / "pack") < 1 << 30
    weights = tmp_path / "pack/model.safetensors"
    with weights.open("rb") as file:
        header_size = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(header_size))
    size = weights.stat().st_size
    weights.unlink()
    assert len(header) - 1 == 2390
    assert len(json.loads((tmp_path / "pack/config.json").read_text())["modules"]) == 402
    # The digits of the header's offsets depend on the order of the data.
    assert math.isclose(size, 8595477990, abs_tol=1000), size


@pytest.mark.full
@pytest.mark.parametrize("case", ["hybrid-ptq1", "hybrid-block512-tied", "dense-tq1"])
def test_mlx_runs_a_converted_pack(case, convert, make_model, tmp_path):
    mx, utils = pytest.importorskip("mlx.core"), pytest.importorskip("mlx_vlm.utils")
    options = CASES[case].make_model.split()
    source = make_model(*options)
    if "tiny" in options:  # mlx-vlm builds a tower whether or not a pack has one
        shape = replace(TOWER_SHAPES["tiny"], output_width=1536 if "--tied" in options else 1024)
        write_tower(tmp_path / "mmproj.gguf", shape)
    tower = [word for path in tmp_path.glob("mmproj.gguf") for word in ("--mmproj", path)]
    model = utils.load_model(convert(source, "pack", *tower))
    tokens = [*map(int, (CONFORMANCE / CASES[case].tokens).read_text().split()[:8])]
    actual = np.array(model.language_model(mx.array([tokens])).logits.astype(mx.float32)).ravel()
    expected = np.fromfile(CONFORMANCE / CASES[case].logits, "<f4", len(actual))
    assert np.abs(actual - expected).max() < 0.02  # its activations are 16-bit; logits are ±2.5


# ---- What is refused ----


@pytest.mark.parametrize(
    ("arguments", "name", "options", "expected"),
    [
        (DENSE, "out.gguf", ["--type", "TQ2_0"], "TQ2_0 would lose codes or scales"),
        (DENSE, "out.gguf", ["--type", "Q1_0"], "which has zeros"),
        ((*DENSE, "--type", "Q2_0", "--scale-group", 64), "out", [], "finer scales"),
        ((*DENSE, "--twin", "--hadamard-block", 512), "out", [], "does not quantise"),
        ((*DENSE, "--hadamard-block", 512), "out", [], "only in 2-bit qwen35 models"),
        (DENSE, "out.ninfer", [], "only qwen35 models"),
        ((*SMALL.split(), "--hadamard-block", 512), "out.ninfer", [], "block is 512"),
        ((*SMALL.split(), "--no-v-grouped"), "out", [], "without gdn_v_grouped"),
        (DENSE, "absent/out.gguf", [], "No such file"),
    ],
)
def test_refusals(arguments, name, options, expected, refusal, make_model):
    assert expected in refusal(make_model(*arguments), name, *options)


def test_a_head_for_another_model(refusal, make_model, small_gguf):
    other = make_model(*CASES["hybrid-ptq1"].make_model.split())
    assert "for another model" in refusal(other, "out.gguf", "--mtp", small_gguf)
    assert "no MTP head" in refusal(other, "out.gguf", "--mtp", other)
    assert "no place" in refusal(small_gguf, "out", "--mtp", small_gguf, status=2)


def test_a_rotated_head_is_not_attached_as_a_plain_one(refusal, small_gguf, tmp_path):
    file, key = small().gguf(), "prism.hadamard.weight_names"
    file.keys[key] = [*file.keys[key], "blk.4.ffn_up.weight"]
    head = file.write(tmp_path / "head.gguf")
    assert "rotated MTP head" in refusal(small_gguf, "out.gguf", "--mtp", head)


def test_inputs_and_other_files_are_safe(refusal, convert, make_model, small_gguf, tmp_path):
    source = tmp_path / "in.gguf"
    source.write_bytes(make_model(*DENSE).read_bytes())
    (tmp_path / "link.gguf").symlink_to(source)
    (tmp_path / "hard.gguf").hardlink_to(source)
    for name in "in.gguf", "link.gguf", "hard.gguf":
        assert "also an input" in refusal(source, name, "--type", "PQ2_0", status=2)
    assert "exists" in refusal(source, ".", status=2)
    assert "PQ2_0 (2 bits)" in refusal(source, "pack", "--type", "TQ1_0", status=2)
    (tmp_path / "head.gguf").symlink_to(small_gguf)
    assert "also an input" in refusal(small_gguf, "head.gguf", "--mtp", small_gguf, status=2)

    old = convert(source, "out.gguf")
    refusal(source, "out.gguf", "--type", "Q1_0")
    assert same(old, source) and same(source, make_model(*DENSE))
    assert old.stat().st_mode == source.stat().st_mode


def test_towers_are_safe(refusal, convert, contents, small_contents, tmp_path):
    source = small().write_gguf(tmp_path / "in.gguf")
    assert "also an input" in refusal(source, "in-mmproj-F32.gguf", status=2)
    convert(source, "copy.gguf")
    assert "stays in" in convert.notes and not (tmp_path / "copy-mmproj.gguf").exists()

    source, other = convert(source, "in.ninfer"), tmp_path / "out-mmproj.gguf"
    other.write_text("someone's own")
    assert "would replace" in refusal(source, "out.gguf", status=2)
    convert(source, "out.gguf", "--no-mmproj")
    assert other.read_text() == "someone's own"
    assert contents(convert(source, "out.gguf")) == small_contents


def test_a_folder_that_cannot_be_replaced_is_refused_at_once(
    refusal, convert, sankan, small_gguf, tmp_path
):
    (tmp_path / "empty").mkdir()
    (tmp_path / "link").symlink_to("empty")
    assert "name a new folder" in refusal(small_gguf, "link", status=2)
    assert "name a new" in one_line(sankan("convert", small_gguf, f"{tmp_path}/empty/.", status=2))
    assert (convert(small_gguf, "empty") / "config.json").exists()


def test_a_full_disk_leaves_nothing(small_gguf, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    command = BUILD / "sankan", "convert", small_gguf, tmp_path / "pack"
    done = subprocess.run(command, capture_output=True, preexec_fn=limit, check=False)
    assert done.returncode == 1 and "cannot write" in one_line(done)
    assert not list(tmp_path.iterdir())


def test_progress_shows_and_an_interrupt_leaves_nothing(tmp_path):
    if shutil.disk_usage(tmp_path).free < 8e9:
        pytest.skip("the output is never finished, but the disk must have room for it")
    source = artifact(replace(hollow_27b(), tower={}), "pq2").write(tmp_path / "in.ninfer")
    ours, theirs = pty.openpty()
    command = BUILD / "sankan", "convert", source, tmp_path / "out.gguf", "--type", "PTQ1_0"
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        shown = os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
    os.close(ours)
    assert b"converting" in shown and process.returncode == 1
    assert list(tmp_path.iterdir()) == [source]
