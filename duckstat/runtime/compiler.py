"""All that is asked of Numba, partly through classes that are private. It is imported only when it is needed."""

import gc
import logging
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
import scipy.linalg  # noqa: F401 (Numba would import it later, out of turn with other threads)
from llvmlite import ir
from numba.core import compiler, serialize, types
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.runtime import rtsys

from duckstat.runtime.machine_code import MachineCode, cache_entry

_OPTIONS = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def start_runtime() -> None:
    """Define the symbols of Numba's own helpers, which allocate arrays and raise exceptions."""
    with global_compiler_lock:
        cpu_target.target_context.refresh()
        rtsys.initialize(cpu_target.target_context)


def type_of(value: Any) -> Any:
    with global_compiler_lock:
        cpu_target.typing_context.refresh()  # so that it sees new intrinsics and overloads
        return cpu_target.typing_context.resolve_value_type(value)


def overloaded(function: Callable[..., Any], implement: Callable[..., Any]) -> Callable[..., Any]:
    numba.extending.overload(function, strict=False, jit_options={"forceinline": True})(implement)
    return function


@contextmanager
def _compiling(function: Callable[..., Any]) -> Iterator[None]:
    """Numba makes so many objects that looking for garbage among them would take a tenth of the time."""
    logging.getLogger("duckstat.compiling").info("Compiling %s.%s", function.__module__, function.__qualname__)
    collects_garbage = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collects_garbage:
            gc.enable()


class _LibraryForKeeping(JITCodeLibrary):
    """Code that is optimised, but that Numba does not load."""

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class _LibraryForLinking(_LibraryForKeeping):
    """Code that is only copied into its callers, and optimised there. It never becomes machine code by itself."""

    def _optimize_final_module(self) -> None:
        pass

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        """Numba asks for it only to call `set_env`, which would write into the machine code."""
        return self

    def set_env(self, name: str, environment: Any) -> None:
        pass


class _CompilerForLinking(compiler.Compiler):
    def __init__(self, typing_context: Any, target_context: Any, _: Any, *others: Any) -> None:
        library = _LibraryForLinking(target_context.codegen(), "inlined")
        super().__init__(typing_context, target_context, library, *others)


class Inlined(CPUDispatcher):
    def __init__(self, function: Callable[..., Any]) -> None:
        options = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": True}
        with global_compiler_lock:
            super().__init__(function, targetoptions=options, pipeline_class=_CompilerForLinking)

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Compile once for each type of argument, and not again for each constant."""
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)


class _Cache(NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        if (stored := cache_entry(self._function, str(signature)).read()) is None:
            return None
        start_runtime()
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(stored))

    def save_overload(self, signature: Any, result: Any) -> None:
        assert not result.library.has_dynamic_globals, f"{self._function} holds an address"
        cache_entry(self._function, str(signature)).write(serialize.dumps(result._reduce()))


class Compiled(CPUDispatcher):
    def __init__(self, function: Callable[..., Any]) -> None:
        with global_compiler_lock:  # before Numba takes its other locks, as every thread must
            super().__init__(function, targetoptions=_OPTIONS | {"nogil": True, "forceinline": False})
        self._cache = _Cache(function)
        compile_anew = self._compiler.compile

        def compile_and_say_so(*signature: Any) -> Any:
            with _compiling(function):
                return compile_anew(*signature)

        self._compiler.compile = compile_and_say_so


def _with_c_convention(result: Any, name: str) -> ir.Module:
    """A C function of words that calls a compiled one, and returns 0 if that raises."""
    context = cpu_target.target_context
    word = ir.IntType(64)
    module = context.create_module(name)
    returns = result.signature.return_type
    parameters = result.signature.args
    outer = ir.Function(module, ir.FunctionType(word, [word] * len(parameters)), name)
    builder = ir.IRBuilder(outer.append_basic_block())
    inner = context.declare_function(module, result.fndesc)
    status, value = context.call_conv.call_function(builder, inner, returns, parameters, outer.args)
    builder.ret(word(0) if returns == types.void else builder.select(status.is_error, word(0), value))
    return module


def compile_kernel(function: Callable[..., Any], arity: int, returns_word: bool) -> MachineCode:
    returns = types.intp if returns_word else types.void
    name = function.__qualname__.replace("<locals>.", "")
    with global_compiler_lock, _compiling(function):
        dispatcher = Inlined(function)
        dispatcher.compile(returns(*[types.intp] * arity))
        [result] = dispatcher.overloads.values()
        codegen = cpu_target.target_context.codegen()
        library = _LibraryForKeeping(codegen, name)
        library.add_ir_module(_with_c_convention(result, f"duckstat.{name}"))
        library.add_linking_library(result.library)
        assert not library.has_dynamic_globals, f"{function} holds an address"
        module = library._final_module
        declared = [each.name for each in (*module.functions, *module.global_variables) if each.is_declaration]
        needs = [name for name in declared if not name.startswith("llvm.")]
        return MachineCode(f"duckstat.{name}", needs, codegen._tm.emit_object(module))
