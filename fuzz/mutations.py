"""Changes that keep a file's structure, so that they get past its checksums and its first lines."""

import io
import json
import re
import struct
import zipfile
import zlib
from random import Random
from typing import Any

import numpy as np

POWERS = (7, 8, 15, 16, 20, 24, 27, 31, 32, 53, 63, 64)
INTEGERS = [*range(-2, 9), *(2**power + step for power in POWERS for step in (-1, 0, 1))]
FLOATS = [0.0, -0.0, 0.5, -1.0, 1e-320, 1e-300, 1e-40, 1e20, -1e30, 3e38, 1e155, 1.7e308, -1.7e308]
WORDS = [
    "",
    "nan",
    "inf",
    "-inf",
    "1e999",
    "9" * 5000,
    "\u00b2",
    "\u0663",
    "\u0131",
    "\xa0",
    "\ufeff",
    '"',
    "\0",
]
CHECKSUMMED = ("family", "method", "training", "record", "progress")
DTYPES = {"F32": "<f4", "F64": "<f8", "U32": "<u4"}


def text(content: bytes, random: Random) -> bytes:
    """Replaces a word, or drops, repeats or moves a line."""
    if random.random() < 0.3:
        return b"".join(_reshuffled(content.splitlines(keepends=True), random))
    words = re.split(rb"([\s,;]+)", content)
    special = str(random.choice(random.choice([INTEGERS, FLOATS, WORDS]))).encode()
    words[random.randrange(0, len(words), 2)] = random.choice([special, random.choice(words)])
    return b"".join(words)


def binary(content: bytes, random: Random) -> bytes:
    """Overwrites an aligned number."""
    integer = (random.choice(INTEGERS) % 2**32).to_bytes(4, "little")
    number = random.choice(
        [integer, integer[:1], struct.pack("<d", random.choice([*FLOATS, np.nan, np.inf]))]
    )
    start = random.randrange(0, len(content) + 1, len(number))
    return content[:start] + number + content[start + len(number) :]


def archive(content: bytes, random: Random) -> bytes:
    """Changes the header or the numbers of one array in an `.npz` file."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as old:
            members = [(name, old.read(name)) for name in old.namelist()]
        name, member = members.pop(random.randrange(len(members)))
    except Exception:
        return binary(content, random)
    header, _, numbers = member[10:].partition(b"\n")
    if random.random() < 0.5:
        numbers = binary(numbers, random)
    else:
        kinds = [
            "'<f2'",
            "'>f8'",
            "'|b1'",
            "'<u8'",
            "'<c16'",
            "'|O'",
            "'<U0'",
            "'V0'",
            "'(2,)f8'",
            "'<m8'",
            "[]",
        ]
        shape = tuple(
            random.choice([0, 1, 2, 2, random.choice(INTEGERS)]) for _ in range(random.randrange(4))
        )
        part, new = random.choice([(rb"\(.*?\)", str(shape)), (rb"'[<>|].*?'", random.choice(kinds))])
        header = re.sub(part, new.encode(), header) if random.random() < 0.7 else text(header, random)
    member = member[:8] + struct.pack("<H", (len(header) + 1) % 2**16) + header + b"\n" + numbers
    with zipfile.ZipFile(file := io.BytesIO(), "w", random.choice([0, zipfile.ZIP_DEFLATED])) as changed:
        for part_name, part_content in [*members, (name, member)]:
            changed.writestr(part_name, part_content)
    return file.getvalue()


def model(content: bytes, random: Random) -> bytes:
    """Changes a model's JSON texts or its tensors, and repairs its checksum."""
    try:
        texts, tensors = _unpack(content)
        if random.random() < 0.6:
            key = random.choice(["family", "family", *(key for key in CHECKSUMMED if key in texts)])
            texts[key] = json.dumps(_changed_json(json.loads(texts[key]), random))
        else:
            name = random.choice(sorted(tensors))
            tensors[name] = _changed_tensor(tensors[name], random)
    except (ValueError, LookupError, TypeError, AttributeError, struct.error):
        return binary(content, random)
    return _pack(texts, tensors)


def _reshuffled(items: list[Any], random: Random) -> list[Any]:
    if items:
        item = items.pop(random.randrange(len(items)))
        for _ in range(random.randrange(3)):
            items.insert(random.randrange(len(items) + 1), item)
    return items


def _places(value: Any) -> list[tuple[Any, Any]]:
    """Every container in a JSON value, with each of its keys."""
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    return [place for key in keys for place in [(value, key), *_places(value[key])]]


def _changed_json(document: Any, random: Random) -> Any:
    places = _places(document)
    container, key = random.choice(places)
    old, values = container[key], [parent[own] for parent, own in places]
    choices = [random.choice([value for value in values if type(value) is type(old)])] * 2
    if isinstance(old, int | float):
        choices += [old + 1, old - 1, random.choice(INTEGERS if isinstance(old, int) else FLOATS)]
    elif isinstance(old, list):
        choices += [_reshuffled(list(old), random)]
    elif isinstance(old, str):
        functions = "absolute sign sqrt exp log tan arcsin arccosh softplus divide power maximum arctan2"
        choices += [random.choice(functions.split())] * 2
    else:
        choices += [random.choice([*values, None])]
    container[key] = json.loads(json.dumps(random.choice(choices)))
    return document


def _changed_tensor(tensor: Any, random: Random) -> Any:
    if not tensor.size or random.random() < 0.2:
        return np.resize(tensor, random.choice([0, 1, tensor.size // 2, tensor.size + 1, 2 * tensor.size]))
    values = [*FLOATS, np.nan, np.inf] if tensor.dtype.kind == "f" and random.random() < 0.7 else INTEGERS
    tensor, place = tensor.copy(), random.choice([slice(None), *[random.randrange(tensor.size)] * 4])
    with np.errstate(all="ignore"):
        tensor.flat[place] = np.float64(random.choice(values)).astype(tensor.dtype)
    return tensor


def _unpack(content: bytes) -> tuple[dict[str, str], dict[str, Any]]:
    (length,) = struct.unpack_from("<Q", content)
    header, body = json.loads(content[8 : 8 + length]), content[8 + length :]
    texts = header.pop("__metadata__")
    return texts, {
        name: np.frombuffer(body[slice(*info["data_offsets"])], DTYPES[info["dtype"]]).reshape(info["shape"])
        for name, info in header.items()
    }


def _pack(texts: dict[str, str], tensors: dict[str, Any]) -> bytes:
    header: dict[str, Any] = {}
    body, names = b"", {dtype: name for name, dtype in DTYPES.items()}
    for name, tensor in sorted(tensors.items()):
        offsets = [len(body), len(body := body + tensor.tobytes())]
        header[name] = {"dtype": names[tensor.dtype.str], "shape": tensor.shape, "data_offsets": offsets}
    covered = "".join(str(texts.get(key, "")) for key in CHECKSUMMED).encode(errors="replace") + body
    encoded = json.dumps(
        header | {"__metadata__": texts | {"checksum": f"{zlib.crc32(covered):08x}"}}
    ).encode()
    return struct.pack("<Q", len(encoded)) + encoded + body
