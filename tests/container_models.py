"""A synthetic model as codes, scales and floats under GGUF's names and in GGUF's order, for the
writers of other containers. They share no code with sankan's readers or with `sankan convert`."""

import json
from dataclasses import dataclass, field, replace
from functools import cache

import gguf
import make_model
import numpy as np
from synth import draws, rotation, shapes, table, tower, vocabulary
from synth.matrices import Matrices
from synth.packings import PACKINGS
from synth.tower import TowerShape
from tiny_ggufs import Gguf, Packed
from tiny_tokenizers import PATTERNS

# The least that .ninfer's Hadamard block allows, with two value heads to each of four key heads.
SMALL = "--shape tiny --ffn 1024 --heads 4 --k-heads 4 --v-heads 8"
SMALL_TOWER = TowerShape(2, 128, 208, 16, 1024, 6)
TEMPLATE = (
    "{% for m in messages %}{% for part in ([{'text': m.content}] if m.content is string else "
    "m.content) %}{{ part.text or '<|vision_start|><|image_pad|><|vision_end|>' }}{% endfor %}"
    "<|im_end|>{% endfor %}"
)


@dataclass
class Integers:
    """Each weight is its integer times its group's scale."""

    integers: np.ndarray  # int8 [rows, columns]
    scales: np.ndarray  # float16 [rows, groups]
    group: int = 128

    @property
    def shape(self):
        return self.integers.shape

    def __getitem__(self, rows):
        return replace(self, integers=self.integers[rows], scales=self.scales[rows])

    def values(self):
        return self.integers * self.scales.astype("<f4").repeat(self.group, 1)[:, : self.shape[1]]


def floats(tensor):
    return tensor.values() if isinstance(tensor, Integers) else tensor


def bfloat16(values):
    """Rounded to nearest even, as float32."""
    bits = np.asarray(values, "<f4").view("<u4")
    return (bits + 0x7FFF + (bits >> 16 & 1) & 0xFFFF0000).view("<f4")


def _integers(name, shape, bits, rms):
    """The scales are powers of two, so that 16-bit floats of either kind hold every weight."""
    group = 32 if bits == 8 else 64
    words = draws.words(0, name, shape[0] * shape[1]).reshape(shape)
    integers = (words >> 3).astype(np.uint8).view(np.int8) >> (8 - bits)
    exponents = round(np.log2(rms)) - bits + words[:, ::group].astype(int) % 3
    return Integers(integers, (2.0**exponents).astype("<f2"), group)


def _steps(name, shape, centre):
    words = draws.words(0, name, int(np.prod(shape))).reshape(shape)
    return (words % 64 / 128 - 0.25 + centre).astype("<f4")


@dataclass
class Model:
    shape: shapes.Shape
    seed: int
    kind: str  # the GGUF packing
    tensors: dict  # Integers or float32, as (rows, columns)
    head: dict = field(default_factory=dict)  # the same, after "blk.N."
    tower: dict = field(default_factory=dict)  # by Hugging Face's names, after "visual."
    tower_shape: TowerShape = SMALL_TOWER

    @property
    def matrices(self):
        return [name for name, tensor in self.tensors.items() if isinstance(tensor, Integers)]

    def contract(self):
        block = self.shape.hadamard_block
        return rotation.metadata(self.seed, self.shape, self.matrices) if block else {}

    def signs(self, width):
        keys = self.contract()
        widths = keys["prism.hadamard.sign_widths"]
        start = sum(widths[: widths.index(width)])
        return np.array(keys["prism.hadamard.sign_values"][start : start + width], "<f4")

    def grouped(self, run, start=0):
        """The GGUF row of each row of a tensor whose value heads are grouped."""
        keys, ratio = self.shape.k_heads, self.shape.v_heads // self.shape.k_heads
        heads = [keys * (head % ratio) + head // ratio for head in range(self.shape.v_heads)]
        rows = start + np.add.outer(np.array(heads) * run, np.arange(run)).ravel()
        return np.concatenate([np.arange(start), rows])

    def regrouped(self, name):
        """A tensor with its value heads grouped, and with A_log for ssm_a."""
        tensor, role = self.tensors[name], name.split(".", 2)[-1]
        if role in ("attn_qkv.weight", "ssm_conv1d.weight"):
            return tensor[self.grouped(128, 256 * self.shape.k_heads)]
        if role == "attn_gate.weight":
            return tensor[self.grouped(128)]
        if role == "ssm_a":
            return np.log(-tensor.astype(float)).astype("<f4")[self.grouped(1)]
        if role in ("ssm_alpha.weight", "ssm_beta.weight", "ssm_dt.bias"):
            return tensor[self.grouped(1)]
        if role == "ssm_out.weight" and not self.shape.hadamard_block:
            columns, groups = self.grouped(128), self.grouped(1)
            return Integers(tensor.integers.take(columns, 1), tensor.scales.take(groups, 1))
        return tensor

    def text_config(self):
        shape = self.shape
        config = {
            "model_type": "qwen3_5_text" if shape.hybrid else "qwen3",
            "num_hidden_layers": shape.layers,
            "vocab_size": shape.vocab,
            "max_position_embeddings": 262144 if shape.hybrid else 32768,
            "hidden_size": shape.embd,
            "intermediate_size": shape.ffn,
            "rms_norm_eps": 1e-6,
            "num_attention_heads": shape.heads,
            "num_key_value_heads": shape.kv_heads,
            "head_dim": shape.head_dim,
            "tie_word_embeddings": shape.tied,
        }
        if not shape.hybrid:
            yarn = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 8192}
            return config | {"rope_theta": 1e6, "rope_scaling": yarn}
        kinds = "full_attention", "linear_attention"
        rope = {"rope_theta": 1e7, "partial_rotary_factor": 0.25, "mrope_section": [11, 11, 10]}
        return config | {
            "layer_types": [kinds[shape.recurrent(layer)] for layer in range(shape.layers)],
            "linear_num_key_heads": shape.k_heads,
            "linear_num_value_heads": shape.v_heads,
            "rope_parameters": rope,
        }

    def text_files(self):
        """As in the published files, the last added tokens are only in tokenizer_config.json."""
        keys = {key.split(".")[-1]: value for key, value in vocabulary.metadata(self.shape).items()}
        tokens = list(enumerate(zip(keys["tokens"], keys["token_type"], strict=True)))
        added = [{"id": i, "content": t, "special": k == 3} for i, (t, k) in tokens if k in (3, 4)]
        split = {"type": "Split", "pattern": {"Regex": PATTERNS[keys["pre"]]}}
        steps = [split | {"behavior": "Isolated"}, {"type": "ByteLevel", "use_regex": False}]
        vocab = {text: index for index, (text, kind) in tokens if kind == 1}
        files = {
            "tokenizer.json": {
                "added_tokens": added[:-3],
                "normalizer": {"type": "NFC"},
                "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
                "model": {"type": "BPE", "vocab": vocab, "merges": keys["merges"]},
            },
            "tokenizer_config.json": {
                "added_tokens_decoder": {token["id"]: token for token in added},
                "bos_token": "<|endoftext|>",
                "eos_token": "<|im_end|>",
            },
            "generation_config.json": {"top_k": 20},
            "preprocessor_config.json": {"image_mean": [0.5] * 3, "image_std": [0.5] * 3},
            "video_preprocessor_config.json": {},
        }
        texts = {name: json.dumps(value) for name, value in files.items()}
        return texts | {"chat_template.jinja": TEMPLATE}

    def gguf(self):
        """With the head as float32."""
        packing, arch = PACKINGS[self.kind], self.shape.arch
        tensors = dict(self.tensors)
        for name in self.matrices:
            matrix = tensors[name]
            scales = matrix.scales.ravel().repeat(max(128 // max(packing.weights, 64), 1))
            data = packing.apply_scales(packing.blocks(matrix.integers), scales)
            tensors[name] = Packed(data, matrix.shape, packing.type_id)
        tensors |= {f"blk.{self.shape.layers}.{k}": floats(v) for k, v in self.head.items()}
        keys = {"general.architecture": arch, "general.file_type": packing.file_type}
        keys |= shapes.metadata(self.shape) | self.contract() | vocabulary.metadata(self.shape)
        keys |= {"tokenizer.chat_template": TEMPLATE, "general.sampling.top_k": 20}
        if self.head:
            keys |= {
                f"{arch}.block_count": self.shape.layers + 1,
                f"{arch}.nextn_predict_layers": 1,
            }
        return Gguf(keys, tensors)

    def write_gguf(self, path):
        if self.tower:
            self._write_mmproj(path.with_name(f"{path.stem}-mmproj-F32.gguf"))
        return self.gguf().write(path)

    def _write_mmproj(self, path):
        weights = tower.weights(self.tower_shape)
        tensors = {
            w.name: floats(self.tower[w.transformers_name]).reshape(w.shape) for w in weights
        }
        kernel = "v.patch_embd.weight"
        tensors[kernel], tensors[f"{kernel}.1"] = tensors[kernel].transpose(2, 0, 1, 3, 4)
        Gguf(tower.metadata(self.tower_shape), tensors).write(path)

    def rounded(self):
        """With vectors that .ninfer holds exactly."""
        tensors = dict(self.tensors)
        for name, tensor in tensors.items():
            if name.endswith("norm.weight") and "ssm" not in name:
                tensors[name] = bfloat16(tensor - 1) + 1
            elif name.endswith(("ssm_norm.weight", "conv1d.weight")):
                tensors[name] = bfloat16(tensor)
        return replace(self, tensors=tensors)

    def with_head(self, draw=_integers, bits=lambda _: 8):
        width, last = self.shape.embd, f"blk.{self.shape.layers - 1}."
        sizes = {k.removeprefix(last): v.shape for k, v in self.tensors.items() if last in k}
        sizes["nextn.eh_proj.weight"] = (width, 2 * width)
        sizes |= {f"nextn.{k}.weight": (width,) for k in ("enorm", "hnorm", "shared_head_norm")}
        head = {
            name: draw(name, size, bits(name), 0.02) if size[1:] else _steps(name, size, 1)
            for name, size in sizes.items()
        }
        return replace(self, head=head)

    def with_tower(self, shape=SMALL_TOWER, draw=_integers):
        """In the widths that published .ninfer files have."""
        widths = {"patch_embed": 6, "merger": 8, "qkv": 4, "fc1": 4, "proj": 5, "fc2": 5}
        tensors = {}
        for weight in tower.weights(shape):
            name, size = weight.transformers_name, weight.shape
            if weight.is_matrix or len(size) > 2:
                bits = next(bits for part, bits in widths.items() if part in name)
                tensors[name] = draw(name, (size[0], int(np.prod(size[1:]))), bits, weight.rms)
            else:
                tensors[name] = _steps(name, size, weight.mean)
        return replace(self, tower=tensors, tower_shape=shape)


def _parse(arguments):
    options = vars(make_model.make_parser().parse_args(["unused", *arguments.split()]))
    names = make_model.SIZES | make_model.SWITCHES
    changes = {name: options[name] for name in names if options[name] is not None}
    return replace(shapes.SHAPES[options["shape"]], **changes), options["seed"], options["type"]


def _tensors(seed, shape, draw):
    return {
        entry.name: draw(entry)
        if isinstance(entry, table.Matrix)
        else entry.values.reshape(entry.dims[::-1])
        for entry in table.tensors(seed, shape)
    }


@cache
def synthetic(arguments):
    """The model that tools/make_model.py writes for these arguments."""
    shape, seed, kind = _parse(arguments)
    group = max(128, PACKINGS[kind].weights)
    source = Matrices(seed, PACKINGS[kind], group)

    def draw(entry):
        picks, scales = map(np.concatenate, zip(*source.draw(entry), strict=True))
        trits = source.palette.take(picks, axis=0).astype(np.int8).reshape(entry.rows, -1)
        return Integers(trits, scales.repeat(group // 128).reshape(entry.rows, -1))

    return Model(shape, seed, kind, _tensors(seed, shape, draw))


@cache
def small():
    """With a head and a tower, and held exactly by every container."""
    return synthetic(SMALL).rounded().with_head().with_tower()


@dataclass
class Hole(Integers):
    """A matrix that takes no memory, and that the writers leave as a hole in a sparse file."""

    size: tuple = ()

    @property
    def shape(self):
        return self.size

    def __getitem__(self, rows):
        return replace(self, size=(np.arange(self.size[0])[rows].size, self.size[1]))


def hollow_27b():
    def hole(_name, shape, *_):
        return Hole(None, None, size=shape)

    shape = shapes.SHAPES["27b"]
    tensors = _tensors(0, shape, lambda entry: hole("", (entry.rows, entry.columns)))
    model = Model(shape, 0, "PQ2_0", tensors)
    return model.with_head(hole).with_tower(tower.TOWER_SHAPES["27b"], hole)


def read_gguf(path):
    """Through llama.cpp's package, once it has been told the sizes of PrismML's types."""
    for name in "PTQ1_0", "PQ2_0", "Q2_0":
        packing, kinds = PACKINGS[name], gguf.GGMLQuantizationType
        if packing.type_id not in kinds._value2member_map_:
            kind = int.__new__(kinds, packing.type_id)
            kind._name_, kind._value_ = name, packing.type_id
            kinds._value2member_map_[packing.type_id] = kind
            gguf.GGML_QUANT_SIZES[kind] = packing.weights, packing.size
    return gguf.GGUFReader(path)
