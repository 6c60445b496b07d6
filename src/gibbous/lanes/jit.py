"""From LLVM's text form to machine code in this process."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm

from gibbous.lanes.targets import Target

_PROGRAMS_KEPT = 32


@dataclass(frozen=True)
class MachineCode:
    """Loaded code, which lives as long as this object."""

    engine: Any
    address: Callable[[str], int]  # Of a function.


@functools.lru_cache(maxsize=_PROGRAMS_KEPT)
def load(text: str, target: Target) -> MachineCode:
    context = llvm.create_context()  # The global one would keep each program's constants for ever.
    engine = llvm.create_mcjit_compiler(*_optimised(text, target, context))
    engine.finalize_object()
    code = MachineCode(engine, functools.cache(engine.get_function_address))
    weakref.finalize(code, _free, engine, context).atexit = False
    return code


def _free(engine: Any, context: Any) -> None:
    """In this order, which the garbage collector would not keep to."""
    engine.close()
    context.close()


def define_symbol(name: str, address: int) -> None:
    """Let code that is loaded from now on call a function of this process by name."""
    llvm.add_symbol(name, address)


def assembly(text: str, target: Target) -> str:
    module, machine = _optimised(text, target, llvm.get_global_context())
    return str(machine.emit_assembly(module))


def _optimised(text: str, target: Target, context: Any) -> tuple[Any, Any]:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=1, jit=True
    )
    module = llvm.parse_assembly(text, context)
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    module.verify()
    _passes().run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module, machine


@functools.cache  # llvmlite never frees one. Its lock lets threads share it.
def _passes() -> Any:
    """The code is vectorised, hoisted and shared already.

    LLVM's full pipeline would double the time to compile, for a few per cent.
    """
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    return passes
