"""The kernels of a CUDA, OpenCL, MUSA or C file."""

import re
from collections import ChainMap
from dataclasses import replace
from pathlib import Path

from ..errors import BadInput, unknown
from ..model import DTYPES, OPERATIONS, Kernel, Operation
from .binding import Binder, Binding
from .constants import Constants
from .declarations import Declarations, Function, constants_in, read_declarations
from .expressions import integer_macros
from .header import Defines, Header
from .preprocessor import Preprocessor
from .signature import (
    GENERIC,
    Malformed,
    Parameter,
    read_parameters,
    template_arguments,
    template_parameters,
)
from .source import flag_values, include_folders
from .text import excerpt, located

MAX_FUNCTIONS = 1000

_CPLUSPLUS = {"__cplusplus": "201703L"}
_PREDEFINED = {
    ".cu": {"__CUDACC__": "1", "__NVCC__": "1", "__CUDA_ARCH__": "900", **_CPLUSPLUS},
    ".mu": {"__MUSACC__": "1", "__MUSA_ARCH__": "220", **_CPLUSPLUS},
    ".cl": {"__OPENCL_VERSION__": "120", "__OPENCL_C_VERSION__": "120", "cl_khr_fp64": "1"},
    ".c": {"__STDC__": "1", "__STDC_VERSION__": "201112L"},
}


class SourceFile:
    def __init__(self, path: Path, header: Header, op: str) -> None:
        self.path, self.header = path, header
        if len(header["op"]) > 1:
            raise BadInput(f"{header.located('op')[0].place}: a source kernel serves one `op`")
        self.operation: Operation = OPERATIONS[header.one("op", op)]
        self._read: list[tuple[dict[str, str], Declarations]] = []

    def kernels(self, base: Kernel, entries: tuple[str, ...]) -> dict[str, Kernel]:
        """The kernels of one variant, by the name that tells them apart."""
        declarations = self._declarations(base.defines)
        try:
            if entries:
                return {entry: self._chosen(base, entry, declarations) for entry in entries}
            return self._all_that_bind(base, declarations)
        except (BadInput, Malformed) as error:
            if isinstance(error, BadInput) and not declarations.broken:
                raise
        # The compiler will stop at the same place, and say what is wrong there.
        names = entries or [function.name for function in self._candidates(declarations)][:1]
        stand_in = replace(base, dtypes=base.dtypes or ("float32",))
        return {name: replace(stand_in, entry=name) for name in names or [self.operation.name]}

    def _declarations(self, defines: Defines) -> Declarations:
        """Variants that differ only in numbers that no #if tests share one reading."""
        values = dict(defines)
        for deciding, declarations in self._read:
            if deciding.items() <= values.items():
                return declarations
        flags = self.header["flags"]
        preprocessor = Preprocessor(self._macros() | values, include_folders(self.path, flags))
        with located(self.path):
            declarations = read_declarations(self.path, preprocessor)
        for name, value in defines:
            macro = preprocessor.macros.get(name)
            if macro and macro.place and self.header.macros[name] != [macro.body]:
                raise BadInput(
                    f"{macro.place}: this #define overrides the header's {name}={value}. "
                    f"Put it between `#ifndef {name}` and `#endif`."
                )
        ignored = integer_macros(defines).keys() - preprocessor.tested
        self._read.append(({n: value for n, value in defines if n not in ignored}, declarations))
        return declarations

    def _macros(self) -> dict[str, str]:
        macros = dict(_PREDEFINED[self.path.suffix])
        if self.header["dtype"]:
            macros[GENERIC] = GENERIC  # So that a default under #ifndef gives way, as it will.
        for flag in flag_values(self.header["flags"], "-D"):
            name, equals, value = flag.partition("=")
            macros[name] = value if equals else "1"
        return macros

    def _candidates(self, declarations: Declarations) -> list[Function]:
        kernels = [function for function in declarations.functions if function.is_kernel]
        if kernels or self.path.suffix == ".cl":
            return kernels
        return [
            function
            for function in declarations.functions
            if function.name != "main"
            and {"static", "__device__", "inline"}.isdisjoint(function.specifiers.split())
        ]

    def _all_that_bind(self, base: Kernel, declarations: Declarations) -> dict[str, Kernel]:
        candidates = self._candidates(declarations)
        if not candidates:
            marks = {".cl": "__kernel ", ".c": "non-static "}
            mark = marks.get(self.path.suffix, "__global__ ")
            raise BadInput(f"{self.path}: found no {mark}function")
        if len(candidates) > MAX_FUNCTIONS:
            raise BadInput(
                f"{self.path}: it has more than {MAX_FUNCTIONS:,} kernels. "
                "Choose with `// gpumm: entry = ...`."
            )
        kernels, refusals = {}, []
        for function in candidates:
            try:
                kernel = self._kernel(base, function, function.name, declarations)
            except BadInput as error:
                refusals.append(str(error))
                continue
            if function.name in kernels:
                raise _overloaded(function)
            kernels[function.name] = kernel
        if not kernels:
            raise BadInput("\n".join(list(dict.fromkeys(refusals))[:5]))
        return kernels

    def _chosen(self, base: Kernel, entry: str, declarations: Declarations) -> Kernel:
        name, bracket, arguments = entry.partition("<")
        name, functions = name.strip().removeprefix("::"), declarations.functions
        found = [function for function in functions if function.name == name]
        found = found or [function for function in functions if function.name.endswith(f"::{name}")]
        if not found:
            with located(self.path):
                raise unknown("entry", name, [f.name for f in functions[:MAX_FUNCTIONS]])
        if len(found) > 1:
            raise _overloaded(found[1])
        return self._kernel(base, found[0], found[0].name + bracket + arguments, declarations)

    def _kernel(
        self, base: Kernel, function: Function, entry: str, declarations: Declarations
    ) -> Kernel:
        preprocessor = Preprocessor({})
        preprocessor.macros = (
            declarations.preprocessor.macros | Preprocessor(dict(base.defines)).macros
        )
        subject = f"{function.place}: {function.name}"
        with located(subject):
            if not function.is_kernel and (
                self.path.suffix == ".cl" or "__device__" in function.specifiers
            ):
                raise BadInput("this is not a kernel, so it cannot be launched")
            entry = _instance(function, entry)
            arguments = template_arguments(function.template, preprocessor.expand(entry))
            parameters = read_parameters(function, declarations, arguments)
            macros = {n: m.body for n, m in preprocessor.macros.items() if m.parameters is None}
            body = constants_in(function.body) if self._has_expressions() else {}
            constants = Constants(
                base.defines,
                ChainMap(arguments, macros, body, declarations.constants),
                [parameter.name for parameter in parameters],
                preprocessor.expand,
            )
            binding = self._bind(function, parameters, constants)
            kernel = _with_types(base, binding)
        block, grid = constants.of_key(self.header, "block"), constants.of_key(self.header, "grid")
        if binding.flat and function.is_kernel and not grid:
            block = block or ("256",)
            grid = (f"cdiv(m * n, {block[0]})",)
        return replace(
            kernel,
            kind="device" if function.is_kernel else "host",
            entry=entry,
            arguments=binding.arguments,
            requires=binding.requires + constants.of_key(self.header, "requires"),
            block=block,
            grid=grid,
            shared=(*constants.of_key(self.header, "shared"), "0")[0],
        )

    def _has_expressions(self) -> bool:
        return any(self.header[key] for key in ("block", "grid", "shared", "requires", "args"))

    def _bind(
        self, function: Function, parameters: list[Parameter], constants: Constants
    ) -> Binding:
        layouts = self.header["layout"]
        flipped = "".join(
            operand
            for index, operand in enumerate("ab")
            if any(layout[index] == "t" for layout in layouts)
        )
        binder = Binder(self.operation, parameters, function.body, flipped=flipped)
        if self.header["args"]:
            binding = binder.as_listed(self.header["args"], constants.resolve)
        else:
            binding = binder.by_name()
            sized = any(a.fields or re.match(r"u?int", a.type) for a in binding.arguments)
            if not sized and not self.header["requires"]:
                raise BadInput(
                    "it takes no sizes. Say which shape it is written for, as in:\n"
                    "// gpumm: requires = m == 1024 and n == 1024"
                    + " and k == 1024"
                    * self.operation.sums
                )
        if any(a.type == "local" for a in binding.arguments) and not self.header["shared"]:
            raise BadInput(
                "it takes a __local pointer. Say how many bytes each one gets, as in:\n"
                "// gpumm: shared = 16 * 16 * 4"
            )
        return binding


def _overloaded(function: Function) -> BadInput:
    return BadInput(
        f"{function.place}: more than one function is called {function.name}. "
        "Give the one to run a name of its own."
    )


def _instance(function: Function, entry: str) -> str:
    """The entry with the template arguments that go without saying."""
    if function.template is None:
        return entry
    parameters = template_parameters(function.template)
    if "<" not in entry:
        only_a_type = parameters and parameters[0][1] and all(p[2] for p in parameters[1:])
        entry += f"<{GENERIC}>" if only_a_type else "<>"
    if not all(template_arguments(function.template, entry).values()):
        example = ", ".join(default or ("float" if t else "16") for _, t, default in parameters)
        raise BadInput(
            f"give its template arguments ({', '.join(p[0] for p in parameters)}), as in:\n"
            f"// gpumm: entry = {function.name}<{example}>"
        )
    return entry


def _with_types(kernel: Kernel, binding: Binding) -> Kernel:
    """Take the element types from the pointers, where the header does not give them."""
    output = binding.pointers["c"]
    inputs = [pointer for name, pointer in binding.pointers.items() if name != "c"] or [output]
    if len({pointer.type for pointer in inputs}) > 1 and not kernel.dtypes:
        raise BadInput(f"its inputs differ in type: {inputs[0].type} and {inputs[1].type}")
    generic = any(pointer.type == GENERIC for pointer in inputs)
    dtypes = kernel.dtypes or ("float32",) if generic else kernel.dtypes
    for pointer in inputs:
        dtypes = _element(pointer, "dtype", dtypes)
    out_dtype = kernel.out_dtype
    if out_dtype or output.type != inputs[0].type:
        (out_dtype,) = _element(output, "out_dtype", (out_dtype,) if out_dtype else ())
    out_dtype = "" if (out_dtype,) == dtypes else out_dtype
    return replace(kernel, generic=generic, dtypes=dtypes, out_dtype=out_dtype)


def _element(pointer: Parameter, key: str, stated: tuple[str, ...]) -> tuple[str, ...]:
    if not stated:
        if pointer.type not in DTYPES:
            raise BadInput(
                f"{pointer.name} points to {excerpt(pointer.type)}, which is none of "
                f"{', '.join(DTYPES)}. If it holds one of them, say which:\n"
                f"// gpumm: {key} = float32"
            )
        return (pointer.type,)
    if pointer.type in DTYPES and not pointer.packed and stated != (pointer.type,):
        raise BadInput(
            f"the header says `{key} = {', '.join(stated)}`, but {pointer.name} points to "
            f"{pointer.type}. To serve several types, write {GENERIC} for the element type."
        )
    return stated
