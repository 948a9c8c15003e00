"""Keeping compiled code, and loading it again without Numba, which takes longer to import than DuckDB to start."""

import importlib.metadata
import os
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Self

import llvmlite.binding as llvm

from duckstat.runtime import c_library
from duckstat.runtime.cache import Entry, sources_of

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


@cache
def _platform() -> str:
    """What compiled code depends on, apart from its source."""
    name = os.environ.get("NUMBA_CPU_NAME", llvm.get_host_cpu_name())
    own_features = "" if name.lower() == "generic" else llvm.get_host_cpu_features().flatten()  # as Numba chooses
    features = os.environ.get("NUMBA_CPU_FEATURES", own_features)
    return f"{sys.implementation.cache_tag} {llvm.get_process_triple()} {name} {features}"


@cache
def _compiler_version() -> bytes:
    return importlib.metadata.version("numba").encode()


def cache_entry(function: Callable[..., Any], variant: str) -> Entry:
    name = function.__qualname__.replace("<locals>.", "").replace("<lambda>", "lambda")
    where = f"{function.__module__} {function.__code__.co_firstlineno if name.endswith('lambda') else ''}"
    return Entry(name, f"{where} {variant} {_platform()}", sources_of(function) + _compiler_version())


class MachineCode(NamedTuple):
    symbol: str  # of the function
    needs: list[str]  # the symbols that it links to
    code: bytes  # an object file

    def to_bytes(self) -> bytes:
        return " ".join([self.symbol, *self.needs]).encode() + b"\n" + self.code

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        names, _, code = stored.partition(b"\n")
        symbol, *needs = names.decode().split()
        return cls(symbol, needs, code)

    def missing_symbols(self) -> list[str]:
        """Those that are not defined, once LLVM has been told of the C library's."""
        for name in self.needs:
            if not llvm.address_of_symbol(name) and (address := c_library.address_of(name)):
                llvm.add_symbol(name, address)
        return [name for name in self.needs if not llvm.address_of_symbol(name)]

    def load(self) -> int:
        """The function's address. The code stays for as long as the process, since DuckDB may call it at exit."""
        if missing := self.missing_symbols():  # LLVM would end the process
            raise ImportError(f"compiled code needs the symbol {missing[0]}, which is not defined.")
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        engine.add_object_file(llvm.ObjectFileRef.from_data(self.code))
        engine.finalize_object()
        address = engine.get_function_address(self.symbol)
        engine.detach()
        return address
