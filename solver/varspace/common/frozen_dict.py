"""A read-only mapping that, unlike MappingProxyType, can be pickled, copied and written as JSON."""

from typing import Any, NoReturn


class FrozenDict(dict[str, Any]):
    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("this mapping is read-only; change a copy of it, from dict(mapping)")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)  # a dict's own would set the items one by one
