"""Compare the C calls and constants that duckstat uses with a DuckDB release's header.

Usage: python .ci/check_capi.py PATH, where PATH is duckdb_v2.h or DuckDB's source distribution (.tar.gz).
"""

import re
import sys
import tarfile
from pathlib import Path

from duckstat.engine.api import capi, sqltypes

ENUMS = (
    capi.Error,
    capi.FunctionProperty,
    capi.FunctionParameterKind,
    capi.MacroFunctionType,
    sqltypes.Id,
)


def read_header(path: Path, name: str) -> str:
    if path.suffix == ".h":
        return path.with_name(name).read_text("utf-8")
    with tarfile.open(path) as archive:
        member = next(each for each in archive if each.name.endswith(f"/include/{name}"))
        return archive.extractfile(member).read().decode()


def moved_calls(extension_header: str) -> list[str]:
    table = extension_header.partition("} duckdb_ext_api_v2;")[0]
    theirs = {name: place for place, name in enumerate(re.findall(r"\(\*duckdb_v2_(\w+)\)", table))}
    return [
        f"{name}: duckstat has the place {place}, the table has {theirs.get(name, 'none')}"
        for name, place in capi.PLACES.items()
        if theirs.get(name) != place
    ]


def parameter_type(declaration: str) -> str:
    return re.sub(r"(?i)\w+\s*$|duckdb_v2_|_handle|const|\s", "", declaration)


def differences(header: str) -> list[str]:
    header = re.sub(r"/\*.*?\*/|//[^\n]*", "", header, flags=re.DOTALL)
    theirs = {
        name: ", ".join(map(parameter_type, parameters.split(",")))
        for name, parameters in re.findall(r"DUCKDB_V2_ERROR\s+duckdb_v2_(\w+)\s*\((.*?)\);", header, re.DOTALL)
    }
    theirs |= {name: str(int(value, 0)) for name, value in re.findall(r"DUCKDB_V2_(\w+) = (\w+),", header)}
    ours = dict(capi.SIGNATURES)
    for enum in ENUMS:
        prefix = re.sub(r"(?<=.)(?=[A-Z])", "_", enum.__name__).upper()
        ours |= {f"{prefix}_{name}": str(value.value) for name, value in enum.__members__.items()}
    return [
        f"{name}: duckstat has ({value}), the header has ({theirs.get(name, 'nothing')})"
        for name, value in ours.items()
        if theirs.get(name) != value
    ]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    path = Path(sys.argv[1])
    found = differences(read_header(path, "duckdb_v2.h")) + moved_calls(read_header(path, "duckdb_extension_v2.h"))
    print("\n".join(found) or f"All {len(capi.SIGNATURES)} calls and their constants match.")
    sys.exit(bool(found))
