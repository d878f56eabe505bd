"""Which function or class of a Python file is its kernel."""

import ast
import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import TypeGuard

from .. import operations
from ..errors import BadInput
from ..platforms import JIT_MODULES, JIT_NAMES, NUMBA_JIT, imports_any
from ..text import unknown_identifier
from .mismatch import option_for
from .source import imports

_CUSTOMARY = ("ModelNew", "custom_kernel")  # KernelBench's and GPU MODE's.
_PRODUCT = re.compile("matmul|multiply|gemm|kernel", re.IGNORECASE)
_NEVER = ("prepare", "main", "get_inputs", "get_init_inputs")


def find_entries(
    tree: ast.Module, chosen: tuple[str, ...], ops: tuple[str, ...], packs: Collection[str]
) -> tuple[str, ...]:
    """Empty if it has a function for each operation, named as that."""
    statements = list(_top_level(tree))
    names = {name for statement in statements for name in _bound_names(statement)}
    for entry in (*chosen, *packs):
        if names.isdisjoint([entry.partition(".")[0], "*", "__getattr__"]):
            raise unknown_identifier("function", entry, sorted(names))
    functions = [node for node in statements if isinstance(node, ast.FunctionDef)]
    on_device = [f.name for f in functions if _is_marked(f, tree, JIT_MODULES) or _takes_refs(f)]
    customary = [name for name in _CUSTOMARY if name in names][:1]
    # Beside one of those, a variable called as the operation is often the extension that it calls.
    usable = {function.name for function in functions} if customary else names
    if chosen or (usable - {*on_device}).issuperset(ops):
        return chosen
    if not customary and names >= {"Model", "get_inputs"}:
        customary = ["Model"]
    callable_ = [f.name for f in functions if _is_public(f.name) and f.name not in on_device]
    candidates = list(
        dict.fromkeys(
            customary
            or [name for name in callable_ if name not in packs]
            or [node.name for node in statements if _has_forward(node)]
            or [name for name in numba_kernels(tree) if name in ops]
            or numba_kernels(tree)
        )
    )
    missing = next(op for op in ops if op not in usable or op in on_device)
    if not candidates or len(ops) > 1:
        serves_all = f", or add:\n# gpumm: entry = {candidates[0]}" if len(candidates) == 1 else "."
        raise BadInput(
            f"found no function to run for {missing}. Define one called {missing}{serves_all}"
        )
    if len(candidates) == 1 and candidates[0] in operations.names() and candidates[0] != missing:
        raise BadInput(
            f"it has {candidates[0]} and no {missing}. Pass {option_for(candidates[0])}, or add:\n"
            f"# gpumm: op = {candidates[0]}"
        )
    if len(likeliest := _likeliest(candidates, functions, on_device)) == 1:
        return (likeliest[0],)
    if all(name in numba_kernels(tree) for name in candidates):
        operands = len(operations.named(missing).operands)
        kernels = numba_kernels(tree).items()
        if alike := tuple(name for name, own in kernels if len(own.args.args) == operands):
            return alike
    likely = next(filter(_PRODUCT.search, candidates), "NAME")
    raise BadInput(
        f"cannot tell which function to run: {', '.join(candidates[:20])}. Call it {missing}, "
        f"put :{likely} after the file's name, or add:\n# gpumm: entry = {likely}"
    )


def _likeliest(
    candidates: list[str], functions: list[ast.FunctionDef], on_device: Collection[str]
) -> list[str]:
    """LeetGPU's `solve`, else those that take arguments and launch one of the file's kernels."""

    def launches(node: ast.AST) -> bool:
        match node:
            case ast.Call(func=ast.Subscript(value=ast.Name(id=name))):
                return name in on_device
        return False

    if len(candidates) == 1 or "solve" in candidates:
        return ["solve"] if candidates[1:] else candidates
    named = (own for own in functions if own.name in candidates and own.args.args)
    return [own.name for own in named if any(map(launches, ast.walk(own)))]


def function_named(tree: ast.Module, name: str) -> ast.FunctionDef | None:
    """Unless a decorator or an assignment may make it another."""
    match [node for node in _top_level(tree) if name in _bound_names(node)]:
        case [ast.FunctionDef(decorator_list=[]) as function]:
            return function
    return None


def numba_kernels(tree: ast.Module) -> dict[str, ast.FunctionDef]:
    return {
        node.name: node
        for node in _top_level(tree)
        if isinstance(node, ast.FunctionDef) and _is_marked(node, tree, [NUMBA_JIT])
        if not any("device=True" in ast.unparse(mark) for mark in node.decorator_list)
    }


def transposed_inputs(tree: ast.Module) -> tuple[str, ...]:
    """By where the two matrices of KernelBench's `get_inputs` have the size that they share."""
    shapes = [
        [ast.unparse(size) for size in call.args]
        for node in tree.body
        if isinstance(node, ast.FunctionDef) and node.name == "get_inputs"
        for call in ast.walk(node)
        if isinstance(call, ast.Call) and _dotted(call).endswith((".rand", ".randn"))
    ]
    match shapes:
        case [[_, _] as a, [_, _] as b] if len({*a, *b}) == 3 and len({*a} & {*b}) == 1:
            return ("a",) * (a[0] in b) + ("b",) * (b[1] in a)
    return ()


def _is_public(name: str) -> bool:
    return not name.startswith(("_", "test_")) and name not in _NEVER


def _has_forward(node: ast.AST) -> TypeGuard[ast.ClassDef]:
    return isinstance(node, ast.ClassDef) and any(
        "forward" in _bound_names(member) for member in node.body
    )


def _is_marked(function: ast.FunctionDef, tree: ast.Module, modules: Collection[str]) -> bool:
    """Whether it has a decorator from one of these."""
    names = (_dotted(decorator).partition(".") for decorator in function.decorator_list)
    full = [_meanings(tree).get(first, first) + dot + rest for first, dot, rest in names]
    return imports_any(full, modules)


@lru_cache(maxsize=1)
def _meanings(tree: ast.Module) -> dict[str, str]:
    meanings = dict(JIT_NAMES)
    for node in imports(tree):
        package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        meanings |= {alias.asname or alias.name: package + alias.name for alias in node.names}
    return meanings


def _takes_refs(function: ast.FunctionDef) -> bool:
    """As a kernel of Pallas's does."""
    names = [parameter.arg for parameter in function.args.args]
    returns = any(isinstance(node, ast.Return) and node.value for node in function.body)
    return bool(names) and names[0].endswith("_ref") and not returns


def _dotted(node: ast.expr) -> str:
    match node:
        case ast.Call(func=function):
            return _dotted(function)
        case ast.Attribute(value=owner, attr=name):
            return f"{_dotted(owner)}.{name}"
    return node.id if isinstance(node, ast.Name) else ""


def _top_level(node: ast.AST) -> Iterator[ast.AST]:
    """The module's statements, with those under `if`, `try` and `with`."""
    pending = [node]
    for parent in pending:
        for child in ast.iter_child_nodes(parent):
            if isinstance(child, ast.expr):
                continue
            if isinstance(child, ast.If) and "__main__" in _strings(child.test):
                continue
            yield child
            if isinstance(child, ast.If | ast.Try | ast.ExceptHandler | ast.With):
                pending.append(child)


def _strings(node: ast.AST) -> list[object]:
    return [child.value for child in ast.walk(node) if isinstance(child, ast.Constant)]


def _bound_names(node: ast.AST) -> list[str]:
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return [name]
        case ast.ImportFrom(names=aliases):
            return [alias.asname or alias.name for alias in aliases]
        case ast.Name(id=name) | ast.AnnAssign(target=ast.Name(id=name)):
            return [name]
        case ast.Assign(targets=targets) | ast.Tuple(elts=targets):
            return [name for target in targets for name in _bound_names(target)]
    return []
