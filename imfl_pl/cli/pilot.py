"""Try LLM annotators on a few labelled items, with no, random and similar examples. Replies are paid for once."""

from imfl_pl.cli import DONE
from imfl_pl.cli.studies import parse_study, study_parser
from imfl_pl.console import printable, say
from imfl_pl.errors import RunStopped
from imfl_pl.project.quick_check import quick_check


def main(arguments: list[str]) -> int:
    parser = study_parser("pilot", __doc__, "[ANNOTATOR ...]")
    parser.add_argument("--items", type=int, default=100, metavar="N", help="labelled items to use (default: 100)")
    options, shared, variants = parse_study(parser, arguments)
    configs = variants or {"": shared}
    for words in configs.values():
        quick_check("fit", words)
    from imfl_pl.experiments import pilot
    from imfl_pl.project.settings import Settings

    # No student is trained, so a config need not name one.
    settings = {name: Settings("fit", None, words, "EmbeddingProbe") for name, words in configs.items()}
    first = next(iter(settings.values()))
    llm = first.parts["annotation"].llm
    title = llm.title if llm else "The config"
    setups = {name or title: one.setup for name, one in settings.items()}
    study = pilot(setups, first.run_dir, options.items, first.seed, first.config["reworded"])
    print(printable(study.markdown()), end="")
    if study.stopped:
        raise RunStopped(next(iter(study.stopped.values())))
    say(f"Wrote results.md and results.csv in {first.run_dir / 'pilot'}.")
    return DONE
