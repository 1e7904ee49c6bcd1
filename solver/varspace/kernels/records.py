"""Records reach a kernel by reference.

Numba would hand on a named tuple as all the words of all its arrays, some hundreds for a tree's
records. Each call and each use of a field would copy them, and most of the time to compile would go
into removing those copies again. Here Python's call lays a record out once, and kernels pass its
address. A kernel reads such a record by the names of its fields, and cannot unpack it.
"""

import functools
import hashlib
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.containers import BaseNamedTuple
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)


class Reference(types.Type):
    """The address of a record's fields."""

    def __init__(self, record: Any) -> None:
        self.fields = dict(zip(record.fields, map(by_reference, record), strict=True))
        # Numba tells types apart by name, and spells the name out in every symbol.
        digest = hashlib.blake2s(repr(self.fields).encode(), digest_size=8).hexdigest()
        super().__init__(f"{record.instance_class.__name__}_{digest}")


@functools.cache
def by_reference(kind: Any) -> Any:
    """The type under which a kernel takes an argument to which Numba gives this type."""
    return Reference(kind) if isinstance(kind, BaseNamedTuple) else kind


register_model(Reference)(models.OpaqueModel)


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, record: Reference, name: str) -> Any:
        return record.fields.get(name)


def _layout(context: Any, record: Reference) -> Any:
    return ir.LiteralStructType([context.get_value_type(kind) for kind in record.fields.values()])


@unbox(Reference)
def _lay_out(record: Reference, source: Any, call: Any) -> Any:
    """On the stack. Python keeps the arrays alive during the call, so they need no counting."""
    builder = call.builder
    python = call.context.subtarget(enable_nrt=False).get_python_api(builder)
    address = cgutils.alloca_once(builder, _layout(call.context, record))
    has_failed = cgutils.false_bit
    cleanups = []
    for place, kind in enumerate(record.fields.values()):
        field = python.to_native_value(kind, python.tuple_getitem(source, place))
        builder.store(field.value, cgutils.gep_inbounds(builder, address, 0, place))
        has_failed = builder.or_(has_failed, field.is_error)
        if field.cleanup is not None:
            cleanups.append(field.cleanup)

    def clean_up() -> None:
        for cleanup in reversed(cleanups):
            cleanup()

    return NativeValue(builder.bitcast(address, cgutils.voidptr_t), has_failed, clean_up)


@lower_getattr_generic(Reference)
def _field(context: Any, builder: Any, record: Reference, address: Any, name: str) -> Any:
    fields = builder.bitcast(address, _layout(context, record).as_pointer())
    place = list(record.fields).index(name)
    value = _load_constant(builder, cgutils.gep_inbounds(builder, fields, 0, place))
    if isinstance(record.fields[name], types.Array):
        # Once LLVM knows that there is no count of references, it drops the calls that keep one.
        count = context.data_model_manager[record.fields[name]].get_field_position("meminfo")
        value = builder.insert_value(value, value.type.elements[count](None), count)
    return value


def _load_constant(builder: Any, address: Any) -> Any:
    """A value that stays the same while the kernel runs, so that LLVM may read it before a loop.

    It goes word by word, since LLVM forgets that promise when it splits a larger load.
    """
    kind = address.type.pointee
    if not isinstance(kind, ir.Aggregate):
        word = builder.load(address)
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
        return word
    value = ir.Constant(kind, ir.Undefined)
    for place in range(len(kind)):
        part = _load_constant(builder, cgutils.gep_inbounds(builder, address, 0, place))
        value = builder.insert_value(value, part, place)
    return value
