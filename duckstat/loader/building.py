"""Compiling the loader for this Python environment, and signing it."""

import hashlib
import importlib.util
import os
import shutil
import site
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa, utils

import duckstat
from duckstat.cli.errors import UserError
from duckstat.engine.api.capi import PLACES, RELEASE_OF_PLACES

_FOLDER = Path(__file__).parent
_MEBIBYTE = 1 << 20
_FIELD_SIZE = 32


class Signed(NamedTuple):
    contents: bytes
    public_key: str  # in PEM


def _compiler() -> list[str]:
    if found := shutil.which("cc") or shutil.which("gcc") or shutil.which("clang"):
        return [found]
    if zig := importlib.util.find_spec("ziglang"):
        return [str(Path(zig.origin or "").with_name("zig")), "cc"]
    raise UserError(
        'the loader needs a C compiler, and none was found. The extra `compiler` brings one: pip install ".[compiler]" '
        "in duckstat's folder."
    )


def _c_string(text: str) -> str:
    """With every byte as a number, so that no path can be taken for code."""
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'


def _definitions(libpython: str) -> str:
    entering = str(_FOLDER / "entering.py")
    sites = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    fixed = {"sites": sites, "release": RELEASE_OF_PLACES}
    run = f"__import__('runpy').run_path({entering!a}, run_name='__loader__', init_globals={fixed!a} | "
    texts = {
        "LIBPYTHON": libpython,
        "PYTHON": sys.executable,
        "STANDARD_LIBRARY": os.__file__,
        "ENTERING": entering,
        "RUN": run,
    }
    values: dict[str, object] = {name: _c_string(text) for name, text in texts.items()}
    values |= {"SET_CODE": PLACES["error_info_set_code"], "SET_TEXT": PLACES["error_info_set_text"]}
    return "".join(f"#define {name} {value}\n" for name, value in values.items())


def compiled_loader(libpython: str) -> bytes:
    """`libpython` is its path, or empty if there is none."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "loader.c").write_text(_definitions(libpython) + (_FOLDER / "loader.c").read_text())
        command = [*_compiler(), "-shared", "-fPIC", "-O1", "-o", "loader.so", "loader.c", "-ldl", "-lpthread"]
        without_leftovers = os.environ | {"ZIG_GLOBAL_CACHE_DIR": folder}
        done = subprocess.run(command, cwd=folder, env=without_leftovers, capture_output=True, text=True, check=False)
        if done.returncode:
            raise UserError(f"{command[0]} could not compile the loader:\n{done.stderr}")
        return Path(folder, "loader.so").read_bytes()


def signed(library: bytes, release: str, platform: str) -> Signed:
    """As an extension of one release of DuckDB. The key is made for this file, and the private key is never saved."""
    fields = ["", "", "", "C_STRUCT_UNSTABLE", duckstat.__version__, release, platform, "4"]
    contents = library + b"".join(field.encode().ljust(_FIELD_SIZE, b"\0") for field in fields)
    parts = (contents[start : start + _MEBIBYTE] for start in range(0, len(contents), _MEBIBYTE))
    digest = hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).digest()
    key = rsa.generate_private_key(65537, 2048)
    signature = key.sign(digest, padding.PKCS1v15(), utils.Prehashed(hashes.SHA256()))
    public_key = key.public_key().public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    return Signed(contents + signature, public_key.decode())
