import re
import tomllib

import imfl_pl
from imfl_pl import Project
from tests import api_reference, config_reference
from tests.conftest import ROOT

PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "benchmarks/README.md",
    *sorted((ROOT / "docs").rglob("*.md")),
    ROOT / "docs/tutorials/notebook.ipynb",
]


def test_the_config_reference_is_what_the_code_says():
    assert config_reference.PAGE.read_text(encoding="utf-8") == config_reference.page(), "Run `make docs`."


def test_the_python_reference_is_what_the_code_says():
    assert api_reference.PAGE.read_text(encoding="utf-8") == api_reference.page(), "Run `make docs`."


def test_the_python_reference_has_every_public_name_and_every_name_that_an_example_imports():
    headings = set(re.findall(r"^###+ (.*)", api_reference.page(), re.MULTILINE))
    assert set(imfl_pl.__all__) <= headings
    members = {name for name in vars(Project) if not name.startswith("_")}
    internal = {"of_config", "settings", "on_checked", "expert", "llm"}
    assert {f"Project.{name}" for name in members - internal} <= headings
    for path in [*PAGES, *(ROOT / "examples").rglob("*.py")]:
        for names in re.findall(r"^from imfl_pl\S* import ([\w, ]*\w)", path.read_text(encoding="utf-8"), re.MULTILINE):
            assert set(names.split(", ")) - {"annotators", "callbacks"} <= headings, path


def test_the_index_names_every_page():
    index = (ROOT / "docs/README.md").read_text(encoding="utf-8")
    for part in ("tutorials", "how-to", "concepts", "reference"):
        for page in (ROOT / "docs" / part).glob("[!.]*"):
            assert f"]({part}/{page.name})" in index


def test_every_link_leads_to_a_file_and_a_heading():
    for page in PAGES:
        for path, heading in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if heading and target.suffix == ".md":
                titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles], (page, heading)


def test_the_wheel_lists_every_package():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    markers = [*ROOT.glob("imfl_pl/*/__init__.py"), *ROOT.glob("imfl_pl/*/**/__init__.py")]
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in markers}
    assert set(settings["tool"]["setuptools"]["packages"]) == {"imfl_pl", *found}
