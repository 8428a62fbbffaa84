"""What `data.task.renamed` says: which labels have another name, and which have been split into several."""

from collections.abc import Collection, Mapping, Sequence

from imfl_pl.errors import InputError, shown

Renamed = Mapping[str, str | list[str]]  # from an old name to the new one, or to those of its parts


def tidied(renamed: Renamed) -> dict[str, str | list[str]]:
    """Give the entries as text, with a list only where a label has several parts."""
    entries: dict[str, str | list[str]] = {}
    for old, new in renamed.items():
        is_a_list = isinstance(new, Sequence) and not isinstance(new, str)
        names = list(dict.fromkeys(map(str, new))) if is_a_list else [str(new)]
        if not names:
            raise InputError(
                f"`data.task.renamed` gives {shown(old)} an empty list. List the labels that it is split into, or "
                "take the entry out."
            )
        entries[str(old)] = names if len(names) > 1 else names[0]
    return entries


def labels_now(old: str, renamed: Renamed, labels: Collection[str]) -> list[str]:
    """List what an old name has become. A name that is no label leads on to its own entry, as when a part is split."""
    found = []
    seen = {old}
    waiting = _as_list(renamed[old])
    while waiting:
        name = waiting.pop(0)
        if name in labels or name not in renamed or name == old:
            found.append(name)
        elif name not in seen:
            seen.add(name)
            waiting += _as_list(renamed[name])
    return list(dict.fromkeys(found)) or _as_list(renamed[old])  # entries that go in a circle lead to no label


def _as_list(new: str | list[str]) -> list[str]:
    return [new] if isinstance(new, str) else list(new)
