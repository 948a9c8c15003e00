"""Forgeries of the BLOB in which a large model keeps its arrays."""

import json

import numpy as np


def mutations(blob, random, count):
    """Of the header's parts and of the arrays' items."""
    end = 8 + int.from_bytes(blob[:8], "little")
    strange = [None, -1, 0, 1, 3, 2**40, 2**70, 1.5, "x", "<i4", "\ud800", [], [[]], ["a", "a"], [0], [1, 1], {}, True]
    for _ in range(count):
        header, items = json.loads(blob[8:end]), bytearray(blob[end:])
        if random.random() < 0.4:
            parent, key = header, random.choice(list(header))
            while isinstance(parent[key], dict | list) and parent[key] and random.random() < 0.85:
                parent = parent[key]
                key = random.choice(list(parent)) if isinstance(parent, dict) else random.integers(len(parent))
            parent[key] = strange[random.integers(len(strange))]
        else:
            sizes = [np.dtype(type).itemsize * int(np.prod(shape)) for type, shape in header["arrays"].values()]
            which = random.choice(np.flatnonzero(sizes))
            type = np.dtype(list(header["arrays"].values())[which][0])
            values = (
                [np.nan, np.inf, np.finfo(type).min, np.finfo(type).max, 0, -1, 9]
                if type.kind == "f"
                else [-2, -1, 0, 1, 2, 3, 99, 2**31 - 1]
            )
            array = np.frombuffer(items, type, sizes[which] // type.itemsize, sum(sizes[:which]))
            array[random.integers(len(array))] = np.array(random.choice(values)).astype(type)
        text = json.dumps(header).encode()
        yield len(text).to_bytes(8, "little") + text + items
