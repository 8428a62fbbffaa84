import re
import tomllib

from tests import config_reference
from tests.conftest import ROOT

PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "benchmarks/README.md",
    *sorted((ROOT / "docs").rglob("*.md")),
]


def test_the_config_reference_is_what_the_code_says():
    assert config_reference.PAGE.read_text(encoding="utf-8") == config_reference.page(), "Run `make docs`."


def test_every_link_leads_to_a_file_and_a_heading():
    for page in PAGES:
        for path, heading in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if heading:
                titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles], (page, heading)


def test_the_wheel_lists_every_package():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    markers = [*ROOT.glob("imfl_pl/*/__init__.py"), *ROOT.glob("imfl_pl/*/**/__init__.py")]
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in markers}
    assert set(settings["tool"]["setuptools"]["packages"]) == {"imfl_pl", *found}
