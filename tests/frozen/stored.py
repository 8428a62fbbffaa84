"""Save a scenario's outputs as JSON, and say how new ones differ from them."""

import difflib
import json
import math
import os
import re
from fnmatch import fnmatchcase
from itertools import islice

# With other vector instructions, a probe's optimiser ends elsewhere, and its probabilities move by up to 0.0003.
TOLERANCE = float(os.environ.get("IMFL_TOLERANCE", 0.0011))
WIDTH = 160
MOST_OUTPUTS = 8
MOST_DIFFERENCES = 4
DECIMAL = re.compile(r"(?<![\w$.])(-?\d+\.\d+(?:e-?\d+)?|\d+e-\d+)")  # sums of money are compared as words


def load(path):
    if not path.exists():
        return {}
    return json.loads(path.read_text(encoding="utf-8"))


def record(path, outputs, pattern):
    """Store the outputs whose names match the pattern, if they have changed."""
    before = load(path)
    after = {}
    for name in {**outputs, **before}:
        is_unchanged = name in before and name in outputs and _is_same(before[name], outputs[name])
        source = before if is_unchanged or not fnmatchcase(name, pattern) else outputs
        if name in source:
            after[name] = source[name]
    path.write_text(_laid_out(after) + "\n", encoding="utf-8")


def report(stored, outputs):
    """Describe the first differences of each output. The text is empty if there are none."""
    changed = {}
    for name in {**outputs, **stored}:
        if name not in stored:
            changed[name] = ["is not stored"]
        elif name not in outputs:
            changed[name] = ["is no longer made"]
        elif not _is_same(stored[name], outputs[name]):
            changed[name] = list(islice(_differences(stored[name], outputs[name]), MOST_DIFFERENCES))
    names = list(changed)
    lines = []
    for name in names[:MOST_OUTPUTS]:
        lines.append(f"[{name}]")
        lines.extend("  " + difference.replace("\n", "\n    ") for difference in changed[name])
    if names[MOST_OUTPUTS:]:
        lines.append(f"These differ too: {', '.join(names[MOST_OUTPUTS:])}.")
    return "\n".join(lines)


def _is_same(old, new):
    return next(_differences(old, new), None) is None


def _differences(old, new, place=""):
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _differences(old.get(key, "<absent>"), new.get(key, "<absent>"), f"{place}/{key}")
    elif isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new):
            yield f"{place or '/'}: {len(old)} entries became {len(new)}\n{_changed_entries(old, new)}"
            return
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(*pair, f"{place}/{index}")
    elif not _is_close(old, new, place):
        yield f"{place or '/'}:\n{_side_by_side(_line(old), _line(new))}"


def _is_close(old, new, place):
    if isinstance(old, float) and isinstance(new, float):
        if "usd" in place:  # a request costs less than the tolerance
            return math.isclose(old, new, rel_tol=1e-6)
        return _is_near(old, new)
    if isinstance(old, str) and isinstance(new, str):
        old_parts = DECIMAL.split(old)
        new_parts = DECIMAL.split(new)
        if old_parts[::2] != new_parts[::2]:
            return False
        return all(map(_is_near, map(float, old_parts[1::2]), map(float, new_parts[1::2])))
    return type(old) is type(new) and old == new


def _is_near(old, new):
    """A small number gets less room, though enough for its fourth decimal to be rounded the other way."""
    if abs(old) < 0.1:
        return abs(old - new) <= TOLERANCE * max(0.1, 10 * abs(old))
    return math.isclose(old, new, rel_tol=TOLERANCE, abs_tol=TOLERANCE)


def _changed_entries(old, new):
    lines = difflib.unified_diff(list(map(_line, old)), list(map(_line, new)), n=0, lineterm="")
    changed = [line for line in islice(lines, 2, None) if not line.startswith("@@")]
    return "\n".join(f"{line[0]} {line[1:WIDTH]}" for line in changed[: 2 * MOST_DIFFERENCES])


def _side_by_side(old, new):
    """Show two lines from a little before the place where they part."""
    shared = next((index for index, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), len(old))
    start = max(0, shared - WIDTH // 2)
    return f"- {old[start : start + WIDTH]}\n+ {new[start : start + WIDTH]}"


def _line(value):
    return json.dumps(value, ensure_ascii=False)


def _laid_out(value, depth=0):
    """Write JSON with a line for each row of a table or line of a text, so that its diffs can be read."""
    line = _line(value)
    is_numbers = isinstance(value, list) and all(isinstance(entry, int | float) for entry in value)
    is_short = len(line) <= (WIDTH if depth < 2 else 3 * WIDTH)
    if is_numbers or is_short or not isinstance(value, dict | list):
        return line
    if isinstance(value, dict):
        entries = [f"{_line(key)}: {_laid_out(entry, depth + 1)}" for key, entry in value.items()]
    else:
        entries = [_laid_out(entry, depth + 1) for entry in value]
    indent = "\n" + " " * (depth + 1)
    return line[0] + indent + f",{indent}".join(entries) + indent[:-1] + line[-1]
