"""How long a simulated person waits on the real page in Chromium, while LoRA trains behind it."""

import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

from benchmarks import kept
from benchmarks.method.runs import saved
from benchmarks.paper import RESULTS
from benchmarks.people.quality import case, page
from benchmarks.people.visitor import Visitor
from benchmarks.students.common import Row, parser
from imfl_pl.tables.write import write_table

TABLE = RESULTS / "people-waits.csv"
STUDENT = {"class_path": "LoRAModule", "init_args": {"name": "HuggingFaceTB/SmolLM2-135M-Instruct"}}
# From the key that gives the answer to the frame that shows another text, by the browser's own clock.
STOPWATCH = """() => {
  const shown = () => document.querySelector(".question")?.dataset.id;
  const before = shown();
  let pressed;
  addEventListener("keydown", (event) => (pressed = event.timeStamp), { once: true, capture: true });
  window.waited = new Promise((resolve) => {
    const watcher = new MutationObserver(() => {
      if ([undefined, before].includes(shown())) return;
      watcher.disconnect();
      requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - pressed)));
    });
    watcher.observe(document.body, { childList: true, subtree: true });
  });
}"""


@contextlib.contextmanager
def tab() -> Iterator[Page]:
    with sync_playwright() as playwright:
        made = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        made.set_default_timeout(200_000)
        yield made


def while_training(name: str, data: Path, root: Path, pause: float) -> Iterator[Row]:
    """All of the 200 labels but the last, after which no text follows."""
    config, gold = case(name, data, root)
    labels, waits = config["data"]["task"]["init_args"]["labels"], []
    with tempfile.TemporaryDirectory(dir=root) as folder, tab() as browser:
        path = saved(config | {"model": STUDENT}, Path(folder), "run")
        with page("--config", path, "--run_dir", folder) as link:
            browser.goto(link)
            visitor = Visitor(link, patience=600)
            for _ in range(199):
                browser.wait_for_selector(".question")
                label = gold[visitor.turn()["text"].strip()]
                if len(labels) > 9:
                    browser.keyboard.insert_text(label)
                time.sleep(pause)
                is_training = visitor.get("state")["doing"].startswith("Training")
                browser.evaluate(STOPWATCH)
                browser.keyboard.press("Enter" if len(labels) > 9 else str(labels.index(label) + 1))
                waits.append((browser.evaluate("waited"), is_training))
    for when, chosen in (("all", [ms for ms, _ in waits]), ("training", [ms for ms, training in waits if training])):
        figures = np.percentile(chosen, [50, 95, 100]).round().astype(int).tolist() if chosen else [""] * 3
        yield {"case": name, "when": when, "answers": len(chosen)} | dict(
            zip(("p50", "p95", "most"), figures, strict=True)
        )


def first_question(data: Path, root: Path) -> Iterator[Row]:
    """From the command to the first text, with the encoder downloaded and no text embedded. The form takes no time."""
    config, gold = case("phrasebank-75", data, root)
    with tempfile.TemporaryDirectory(dir=root) as folder, tab() as browser, contextlib.ExitStack() as stack:
        write_table(Path(folder, "sentences.xlsx"), ["Sentence"], [[text] for text in gold])
        stack.callback(os.environ.update, IMFL_CACHE_DIR=os.environ.get("IMFL_CACHE_DIR", ""))
        os.environ["IMFL_CACHE_DIR"], start = folder, time.monotonic()
        browser.goto(stack.enter_context(page("sentences.xlsx", folder=Path(folder))))
        browser.get_by_label("What question").fill("Is this good, bad or neutral for the company?")
        browser.get_by_label("The labels").fill("\n".join(config["data"]["task"]["init_args"]["labels"]))
        browser.get_by_role("button", name="Start labelling").click()
        browser.wait_for_selector(".question")
        milliseconds = round(1000 * (time.monotonic() - start))
    yield {"case": "first question", "when": "all", "answers": 1} | dict.fromkeys(("p50", "p95", "most"), milliseconds)


def main() -> None:
    made = parser(__doc__)
    made.add_argument("--cases", nargs="+", default=["phrasebank-75", "banking77", "first"])
    made.add_argument("--pause", type=float, default=1.0, help="the seconds that the person takes for a text")
    options = made.parse_args()
    options.run_dir.mkdir(parents=True, exist_ok=True)
    for name in options.cases:
        places = (options.data_dir, options.run_dir)
        rows = list(first_question(*places) if name == "first" else while_training(name, *places, options.pause))
        print(*rows, sep="\n", flush=True)
        kept.update(TABLE, rows, ("case", "when"))


if __name__ == "__main__":
    main()
