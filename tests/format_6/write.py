"""Has the release that defines format 6 write run folders, and what it says of them, into `project.tar.xz`.

git worktree add ../release f216375
cd ../release && python ../main/tests/format_6/write.py /home/ada/tickets
"""

import json
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

from archiving import archived, imfl, write_models, write_what_it_says
from imfl_pl.run.migrations import FORMAT_VERSION

from benchmarks.fake_batches import FakeBatches
from tests.conftest import LABELS, WORDS, label_of, make_rows, noisy, read_csv, write_csv

TASK = {"class_path": "Classification", "init_args": {"instruction": "Which team?", "labels": LABELS}}
CONFIG = {
    "data": {"pool": "pool.csv", "label_column": "label", "id_column": "id", "encoder": "encoder", "task": TASK},
    "model": "EmbeddingProbe",
    "budget": {"human": 20, "llm": 30, "rounds": 2},
    "annotation": {"human": "GoldLabels", "llm": {"class_path": "ReplayAnnotator", "init_args": {"path": "pool.csv"}}},
}
BY_SHEET = ("--annotation.human", "Sheet")


def fit(run, *arguments, code=0):
    imfl("fit", "--config", "imfl.yaml", "--run_dir", f"runs/{run}", *arguments, code=code)


def certify(run, *arguments, code=0):
    imfl("certify", f"runs/{run}", "--accuracy", 0.9, "--output", f"final-{run}.csv", *arguments, code=code)


def check(run):
    imfl("evaluate", f"runs/{run}", "--items", 60)
    certify(run)


def fill(sheet, most=None, answer=label_of):
    rows = read_csv(sheet)
    filled = [row | {"label": answer(row["text"])} for row in rows[:most]]
    write_csv(sheet, filled + rows[len(filled) :])


def write_tunable_encoder():
    import torch
    import transformers
    from sentence_transformers import SentenceTransformer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(word for own in WORDS.values() for word in own)]
    transformers.BertTokenizer({word: number for number, word in enumerate(words)}).save_pretrained("cache/bert")
    torch.manual_seed(0)
    size = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.BertConfig(vocab_size=len(words), max_position_embeddings=32, **size)
    transformers.BertModel(config).save_pretrained("cache/bert")
    SentenceTransformer("cache/bert").save("bert", create_model_card=False)


def write_checked_runs():
    fit("checked")
    check("checked")
    imfl("predict", "runs/checked", "--input", "new.csv", "--output", "said/kept.csv", "--min_precision", 0.8)

    fit("brought", "--data.initial_labels", write_csv("first.csv", noisy(read_csv("pool.csv")[:90], 0.6)))
    check("brought")

    fit("certifying")
    certify("certifying", *BY_SHEET, code=75)
    fill("runs/certifying/sheets/certificate-1.csv", most=5)
    certify("certifying", *BY_SHEET, code=75)

    fit("changed")
    check("changed")
    time.sleep(1)
    renamed = ("--data.task.labels", "[money, shipping, other]", "--data.task.renamed", "{billing: money}")
    fit("changed", *renamed, "--data.task.guidelines", "Refunds are about money.")


def write_other_runs():
    people = (*BY_SHEET, "--annotation.people", "[ana, bob]", "--annotation.overlap", 0.3)
    fit("people", *people, code=75)
    fill("runs/people/sheets/round-1-ana.csv")
    fill("runs/people/sheets/round-1-bob.csv", answer=lambda text: "other")
    fit("people", *people, code=75)

    fit("tuned", "--data.encoder", "bert", "--model", "TunedEncoder", "--model.precision", "fp32")

    tags = {"class_path": "Tags", "init_args": {"instruction": "Which apply?", "tags": LABELS}}
    fit("tags", "--data.task", json.dumps(tags), "--data.test_fraction", 0.2)

    with FakeBatches(label_of) as server:
        server.ending = None
        prices = {"usd_per_million_input": 1.0, "usd_per_million_output": 4.0}
        settings = {"model": "fake", "base_url": server.url, "batch": True, **prices}
        fit("batch", "--annotation.llm", json.dumps({"class_path": "OpenAIAnnotator", "init_args": settings}), code=75)
        files = {name: content.decode() for name, content in server.files.items()}
        Path("said/server.json").write_text(json.dumps({"url": server.url, "batches": server.batches, "files": files}))


if __name__ == "__main__":
    assert FORMAT_VERSION == 6
    with archived(Path(sys.argv[1]), Path(__file__).with_name("project.tar.xz").resolve()):
        write_csv("pool.csv", make_rows(300))
        write_csv("new.csv", make_rows(9, seed=1))
        Path("imfl.yaml").write_text(json.dumps(CONFIG))
        write_models([row["text"] for row in make_rows(300)])
        write_tunable_encoder()
        write_checked_runs()
        write_other_runs()
        write_what_it_says()
