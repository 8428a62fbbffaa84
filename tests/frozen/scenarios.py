"""What a user does, from the config to the last file. Each scenario is given a `Recorder` in an empty project."""

import json
import random
from pathlib import Path

import yaml

from benchmarks.fake_llm import FakeLLM
from tests.conftest import LABELS, WORDS, noisy, overlapping_rows, read_csv, write_csv

DONE = 0
BAD_INPUT = 2
WAITING = 75
FIT = "fit --config config.yaml --run_dir run"
TEAMS = {"class_path": "Classification", "init_args": {"instruction": "Which team?", "labels": LABELS}}
RECORDED = {"class_path": "ReplayAnnotator", "init_args": {"path": "recorded.csv"}}
LORA = {"class_path": "LoRAModule", "init_args": {"name": "llama", "precision": "fp32", "learning_rate": 0.003}}
SHEET = {"class_path": "Sheet", "init_args": {"format": "csv"}}


def tickets(count, seed=0):
    """Give rows that are hard enough for every model to make mistakes. No two have the same words, which would tie."""
    rows = {}
    for row in overlapping_rows(2 * count, seed, own=0.6):
        rows.setdefault(frozenset(row["text"].split()[:-1]), row)
    return list(rows.values())[:count]


def texts_only(rows):
    return [{"id": row["id"], "text": row["text"]} for row in rows]


def write_config(data, **sections):
    """By default a probe learns the teams from a simulated person, on a CPU."""
    columns = {"id_column": "id", "label_column": "label"}
    config = {
        "data": {"pool": "pool.csv", "encoder": "static-encoder", "task": TEAMS} | columns | data,
        "model": "EmbeddingProbe",
        "annotation": {"human": "GoldLabels"},
        **sections,
    }
    config["trainer"] = {"accelerator": "cpu"} | config.get("trainer", {})
    Path("config.yaml").write_text(yaml.safe_dump(config))


def serve(rows):
    """Give a server that answers with the rows' labels, and is surer of some texts than of others."""
    answers = {row["text"]: row["label"] for row in rows}
    server = FakeLLM(lambda prompt: next(label for text, label in answers.items() if text in prompt))
    server.sure_of = lambda prompt: random.Random(prompt).uniform(0.6, 0.99)
    return server


def served_llm(server):
    """With one request at a time, the ledger's rows have one order."""
    prices = {"usd_per_million_input": 1.0, "usd_per_million_output": 4.0}
    settings = {"model": "fake", "base_url": server.url, "concurrency": 1, **prices}
    return {"class_path": "OpenAIAnnotator", "init_args": settings}


def fill_in_sheets(rows):
    """Give the rows' labels wherever a sheet has none."""
    labels = {row["text"]: row["label"] for row in rows}
    for sheet in Path("run/sheets").glob("*.csv"):
        asked = read_csv(sheet)
        if not all(row["label"] for row in asked):
            write_csv(sheet, [row | {"label": row["label"] or labels[row["text"]]} for row in asked])


def answer_until_done(user, command, rows):
    for _ in range(20):
        if user.imfl(command, [DONE, WAITING]) == DONE:
            return
        fill_in_sheets(rows)
    raise AssertionError(f"`imfl {command}` is still waiting.")


def change_cell(path, index, column, value=None):
    """Edit one cell of a file. With no value, it gets the label after the one that it has."""
    rows = read_csv(path)
    rows[index][column] = value or LABELS[LABELS.index(rows[index][column]) - 2]
    write_csv(path, rows)


def export_and_predict(user, rows, flags=""):
    user.imfl("export run --output labels.csv")
    user.file("labels.csv")
    write_csv("new.csv", rows)
    user.imfl(f"predict run --input new.csv --output predictions.csv {flags}".strip())
    user.file("predictions.csv")


def first_look(user):
    """A config is written for a bare file, and the run goes as far as its first sheet."""
    write_csv("tickets.csv", [{"Ticket ID": row["id"], "Message": row["text"]} for row in tickets(40)])
    task = "--instruction 'Which team?' --labels billing shipping other"
    user.imfl(f"init tickets.csv {task} --student EmbeddingProbe --encoder static-encoder")
    user.file("imfl.yaml")
    user.imfl("plan --config imfl.yaml")
    user.imfl("fit --config imfl.yaml --run_dir run --budget.human 4000", [BAD_INPUT])
    user.imfl("fit --config imfl.yaml --run_dir run --trainer.accelerator cpu", [WAITING])
    user.imfl("status run")
    user.imfl("status run --json")
    user.imfl("predict run --input tickets.csv --output predictions.csv", [BAD_INPUT])
    user.run_folder()


def served_classification(user):
    """The default method buys a server's answers, and keeps the LLM for the evaluation and for predictions."""
    rows = tickets(70)
    new_rows = tickets(12, seed=1)
    write_csv("pool.csv", rows)
    with serve(noisy(rows + new_rows, 0.9)) as server:
        server.outcome_of = lambda prompt: "refusal" if len(server.requests) == 3 else "ok"
        annotation = {"human": "GoldLabels", "llm": served_llm(server)}
        write_config({}, annotation=annotation, budget={"human": 20, "llm": 36, "rounds": 2, "max_usd": 1})
        user.imfl("plan --config config.yaml")
        user.imfl(FIT)
        user.imfl("evaluate run --items 20 --ask_llm")
        user.imfl("evaluate run --json")
        user.file("run/evaluation.html")
        export_and_predict(user, texts_only(new_rows), "--ask_llm 0.5 --probabilities")
        user.imfl("status run --json")
        user.requests(server)
    user.run_folder()


def corrections(user):
    """Edits of an export and of predictions are imported and learnt, and then a label is renamed."""
    rows = tickets(50)
    write_csv("pool.csv", [row | {"shop": f"shop {index % 2}"} for index, row in enumerate(rows)])
    write_csv("recorded.csv", noisy(rows, 0.8))
    write_csv("initial.csv", rows[:4])
    annotation = {"human": "GoldLabels", "llm": RECORDED}
    data = {"test_fraction": 0.2, "initial_labels": "initial.csv"}
    write_config(data, annotation=annotation, budget={"human": 10, "llm": 14, "rounds": 1})
    user.imfl(FIT)
    export_and_predict(user, texts_only(tickets(6, seed=1) + rows[:2]))
    change_cell("labels.csv", 5, "label")
    change_cell("labels.csv", -1, "label")
    change_cell("labels.csv", -1, "note", "On second thoughts")
    change_cell("predictions.csv", 0, "prediction")
    user.imfl("export run --output labels.csv", [BAD_INPUT])
    user.imfl("import run --input labels.csv")
    user.imfl("import run --input predictions.csv --reviewed")
    user.imfl("status run")
    user.imfl("fit --run_dir run")
    renamed = {"instruction": "Which team?", "labels": ["billing", "post", "other"], "renamed": {"shipping": "post"}}
    data["task"] = TEAMS | {"init_args": renamed}
    write_config(data, annotation=annotation, budget={"human": 10, "llm": 14, "rounds": 1})
    user.imfl(FIT)
    user.imfl("export run --all --output all.csv")
    user.file("all.csv")
    user.run_folder()


def several_people(user):
    """Two people fill in sheets. They keep the run waiting, mistype, skip, disagree and correct an answer."""
    rows = tickets(40)
    write_csv("pool.csv", texts_only(rows))
    annotation = {"human": SHEET, "people": ["ana", "bob"], "overlap": 0.4}
    write_config({"id_column": None, "label_column": None}, annotation=annotation, budget={"human": 20, "rounds": 2})
    user.imfl(FIT, [WAITING])
    for name in ("round-1-ana.csv", "round-1-bob.csv", "how-to-label.txt"):
        user.file(f"run/sheets/{name}")
    change_cell("run/sheets/round-1-ana.csv", 0, "label", "skip")
    change_cell("run/sheets/round-1-ana.csv", 1, "label", "biling")
    user.imfl(FIT, [BAD_INPUT])
    change_cell("run/sheets/round-1-ana.csv", 1, "label", "billing")
    for index in range(4):
        change_cell("run/sheets/round-1-bob.csv", index, "label", "other")
    answer_until_done(user, FIT, rows)
    change_cell("run/sheets/round-1-ana.csv", 2, "label")
    user.imfl(FIT)
    user.imfl("export run --disagreements --output disagreements.csv")
    user.file("disagreements.csv")
    user.imfl("status run --json")
    user.imfl("import run --input disagreements.csv --reviewed")
    user.imfl("export run --output labels.csv")
    user.file("labels.csv")
    user.run_folder()


def certificate(user):
    """The whole pool is certified through sheets, with a recorded LLM's help."""
    rows = tickets(80)
    write_csv("pool.csv", [*rows, rows[0] | {"id": "repeat"}])
    write_csv("recorded.csv", noisy(rows, 0.9))
    annotation = {"human": "GoldLabels", "llm": RECORDED}
    write_config({}, annotation=annotation, budget={"human": 16, "llm": 24, "rounds": 1})
    user.imfl(FIT)
    certify = "certify run --accuracy 0.9 --output final.csv"
    Path("sheets.yaml").write_text(yaml.safe_dump({"annotation": {"human": SHEET}}))
    answer_until_done(user, f"{certify} --config sheets.yaml", rows)
    user.imfl(f"{certify} --json")
    user.file("final.csv")
    user.imfl("status run")
    user.run_folder()


def paper_method(user):
    """The published algorithm runs for three rounds."""
    rows = tickets(70)
    write_csv("pool.csv", rows)
    write_csv("recorded.csv", noisy(rows, 0.8))
    write_config({"test_fraction": 0.2}, model=LORA, annotation={"human": "GoldLabels", "llm": RECORDED})
    budget = "--budget.human 24 --budget.llm 18 --budget.rounds 3"
    user.imfl(f"{FIT} --config method/paper {budget} --trainer.max_epochs 1")
    export_and_predict(user, texts_only(tickets(5, seed=1)), "--probabilities")
    user.imfl("export run --adapter adapter")
    user.file("adapter/imfl.json")
    user.listing("adapter")
    user.run_folder()


def tuned_encoder(user):
    """An encoder is tuned, measured on a labelled file, and exported with its card."""
    rows = tickets(50)
    write_csv("pool.csv", rows)
    write_csv("recorded.csv", noisy(rows, 0.9))
    write_csv("test.csv", tickets(20, seed=1))
    write_config(
        {"encoder": "bert-encoder", "encoder_int8": False},
        model={"class_path": "TunedEncoder", "init_args": {"precision": "fp32", "learning_rate": 0.003}},
        annotation={"human": "GoldLabels", "llm": RECORDED},
        budget={"human": 20, "llm": 16, "rounds": 2},
        trainer={"max_epochs": 2},
    )
    user.imfl(FIT)
    user.imfl("test run --input test.csv")
    user.imfl("evaluate run --input test.csv")
    export_and_predict(user, texts_only(tickets(5, seed=2)), "--probabilities")
    user.imfl("export run --model model")
    user.file("model/README.md")
    user.file("model/settings.json")
    user.listing("model")
    user.run_folder()


def tags(user):
    """A probe learns tags from a person and a server."""
    rows = []
    for row in tickets(44):
        words = row["text"].split()
        found = [label for label in LABELS[:2] if set(words) & set(WORDS[label][:4])]
        rows.append(row | {"label": "; ".join(found) or "none"})
    write_csv("pool.csv", rows[:40])
    about = {"instruction": "What about?", "tags": LABELS[:2], "descriptions": {"billing": "Is it about money?"}}
    mistakes = [row | {"label": "billing"} for row in rows[::7]]
    with serve(rows + mistakes) as server:
        write_config(
            {"task": {"class_path": "Tags", "init_args": about}, "test_fraction": 0.2},
            annotation={"human": "GoldLabels", "llm": served_llm(server)},
            budget={"human": 12, "llm": 14, "rounds": 2},
        )
        user.imfl(FIT)
        user.imfl("evaluate run --items 10")
        export_and_predict(user, texts_only(rows[40:]), "--probabilities")
        user.requests(server)
    user.run_folder()


def multiple_choice(user):
    """A language model learns to choose, and a recorded LLM is checked against the person."""
    rows = []
    for row in tickets(44):
        offered = random.Random(row["text"]).sample(LABELS, 3)
        options = json.dumps([f"the {label} team" for label in offered])
        rows.append(row | {"options": options, "label": "ABC"[offered.index(row["label"])]})
    write_csv("pool.csv", rows[:40])
    write_csv("recorded.csv", [row | {"label": "A"} if index % 9 == 0 else row for index, row in enumerate(rows)])
    write_config(
        {"task": {"class_path": "MultipleChoice", "init_args": {"instruction": "Who answers?"}}, "test_fraction": 0.2},
        model=LORA,
        annotation={"human": "GoldLabels", "llm": RECORDED},
        budget={"human": 14, "llm": 18, "rounds": 2},
        trainer={"max_epochs": 1},
    )
    user.imfl(FIT)
    export_and_predict(user, rows[40:])
    user.run_folder()


def free_text(user):
    """A language model learns written answers from a person and a server."""
    rows = [row | {"label": f"ask the {row['label']} team"} for row in tickets(28)]
    write_csv("pool.csv", rows[:24])
    task = {"class_path": "FreeText", "init_args": {"instruction": "What now?", "max_answer_tokens": 12}}
    with serve(rows) as server:
        write_config(
            {"task": task, "test_fraction": 0.2},
            model=LORA,
            annotation={"human": "GoldLabels", "llm": served_llm(server), "examples": 2},
            budget={"human": 6, "llm": 8, "rounds": 2},
            trainer={"max_epochs": 2},
        )
        user.imfl(FIT)
        user.requests(server)
    export_and_predict(user, texts_only(rows[24:]))
    user.run_folder()


def prompting(user):
    """Examples are picked with a frozen model's help, and it is prompted with them."""
    write_csv("pool.csv", tickets(36))
    write_csv("new.csv", texts_only(tickets(4, seed=1)))
    write_config({"test_fraction": 0.2}, model=LORA)
    user.imfl("select --config config.yaml --method VoteK --count 6 --run_dir run")
    user.imfl("export run --output picks.csv")
    user.file("picks.csv")
    user.imfl("icl run")
    user.imfl("icl run --show_prompt")
    user.imfl("icl run --input new.csv --output predictions.csv")
    user.file("predictions.csv")
    user.run_folder()


def two_processes(user):
    """Two processes tune a language model together, with labels from a local LLM."""
    write_csv("pool.csv", tickets(36))
    llm = {"class_path": "LocalAnnotator", "init_args": {"name": "llama", "precision": "fp32"}}
    write_config(
        {"test_fraction": 0.2},
        model=LORA,
        annotation={"human": "GoldLabels", "llm": llm, "examples": 2},
        budget={"human": 11, "llm": 10, "rounds": 2},
        trainer={"max_epochs": 1},
    )
    user.imfl_apart(f"{FIT} --config trainer/ddp --trainer.devices 2")
    export_and_predict(user, texts_only(tickets(4, seed=1)), "--probabilities")
    user.run_folder()


SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (
        first_look,
        served_classification,
        corrections,
        several_people,
        certificate,
        paper_method,
        tuned_encoder,
        tags,
        multiple_choice,
        free_text,
        prompting,
        two_processes,
    )
}
