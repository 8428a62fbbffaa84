"""Has the release that defines format 1 write run folders, and what it says of them, into `project.tar.xz`.

    git worktree add ../release ab53d21
    cd ../release && python ../main/tests/format_1/write.py /home/ada/tickets

The folder named must not exist, and is removed afterwards, so the tests also meet a project that has moved.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import threading
import time
from pathlib import Path

RELEASE, ARCHIVE = Path.cwd(), Path(__file__).with_name("project.tar.xz").resolve()
sys.path.insert(0, str(RELEASE))

from imfl_pl.ledger import FORMAT_VERSION  # noqa: E402

from benchmarks.fake_llm import FakeLLM  # noqa: E402
from tests.conftest import LABELS, label_of, make_rows, read_csv, write_csv  # noqa: E402


def start(*arguments):
    places = {"PYTHONPATH": str(RELEASE), "IMFL_CACHE_DIR": "cache", "LOGNAME": "ada"}
    command = [sys.executable, "-m", "imfl_pl", *map(str, arguments)]
    return subprocess.Popen(command, env=os.environ | places, stdout=subprocess.PIPE, text=True)


def imfl(*arguments, code=0):
    process = start(*arguments)
    said, _ = process.communicate()
    assert process.returncode == code
    return said


def write_models(texts):
    import torch
    import transformers
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    tokenizer.train_from_iterator(
        texts, trainers.BpeTrainer(vocab_size=420, special_tokens=["<|end|>"], initial_alphabet=alphabet)
    )
    torch.manual_seed(0)
    static = StaticEmbedding(Tokenizer.from_str(tokenizer.to_str()), embedding_dim=16)
    SentenceTransformer(modules=[static]).save("encoder", create_model_card=False)
    size = {"hidden_size": 8, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=420, bos_token_id=None, eos_token_id=0, **size)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained("model")
    ends = {"eos_token": "<|end|>", "pad_token": "<|end|>"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **ends).save_pretrained("model")


def write_runs():
    task = {"class_path": "Classification", "init_args": {"instruction": "Which team?", "labels": LABELS}}
    tags = {"class_path": "Tags", "init_args": {"instruction": "Which apply?", "tags": LABELS}}
    config = {
        "data": {"pool": "pool.csv", "label_column": "label", "encoder": "encoder", "task": task},
        "model": "EmbeddingProbe",
        "budget": {"human": 20, "llm": 30, "rounds": 2},
        "annotation": {
            "human": "GoldLabels",
            "llm": {"class_path": "ReplayAnnotator", "init_args": {"path": "pool.csv"}},
        },
    }
    Path("imfl.yaml").write_text(json.dumps(config))
    Path("tags.yaml").write_text(json.dumps(config | {"data": config["data"] | {"task": tags}}))

    def fit(run, *arguments, name="imfl.yaml"):
        return ["fit", "--config", name, "--run_dir", f"runs/{run}", *arguments]

    imfl(*fit("finished"))
    imfl("export", "runs/finished", "--output", "before-corrections.csv")
    rows = read_csv("before-corrections.csv")
    edited = [
        [row for row in rows if row["source"] == source and row["label"] != "other"][-1] for source in ("human", "llm")
    ]
    imfl("import", "runs/finished", "--input", write_csv("fix.csv", [row | {"label": "other"} for row in edited]))
    imfl(*fit("finished", "--budget.human", 31, "--budget.holdout", 10))
    imfl(*fit("tags", name="tags.yaml"))
    imfl(*fit("lora", "--model", "LoRAModule", "--model.name", "model", "--model.precision", "fp32"))
    imfl("select", *fit("select", "--method", "FastVoteK", "--count", 6)[1:])
    for filled in (None, 4):
        imfl(*fit("waiting", "--annotation.human", "Sheet"), code=75)
        rows = read_csv(sheet := max(Path("runs/waiting/sheets").glob("round-*")))
        write_csv(
            sheet, [row | {"label": label_of(row["text"])} for row in rows[:filled]] + rows[filled or len(rows) :]
        )
    imfl(*fit("waiting", "--annotation.human", "Sheet"), code=75)

    released, answered = threading.Event(), []

    def hanging(text):
        if len(answered) >= 20:
            released.wait()
        answered.append(text)
        return label_of(text)

    with FakeLLM(hanging) as server:
        prices = {"usd_per_million_input": 1.0, "usd_per_million_output": 4.0}
        llm = {
            "class_path": "OpenAIAnnotator",
            "init_args": {"model": "fake", "base_url": server.url, "concurrency": 4, **prices},
        }
        process = start(*fit("killed", "--annotation.llm", json.dumps(llm)))
        while len(server.requests) < len(answered) + 4 or len(answered) < 20:
            time.sleep(0.1)
        time.sleep(1)
        process.kill()
        process.wait()
        Path("said/killed-paid.json").write_text(json.dumps(answered))
        released.set()


def write_what_it_says():
    """From copies, since this release folds a killed run's log into its ledger when it reads."""
    for run in shutil.copytree("runs", Path("copies")).iterdir():
        Path(f"said/{run.name}-status.json").write_text(imfl("status", run, "--json"))
        imfl("export", run, "--all", "--output", f"said/{run.name}-export.csv")
        if run.name != "select":
            imfl("predict", run, "--input", "new.csv", "--output", f"said/{run.name}-predictions.csv")


def anonymous(member):
    left_out = {"cache", "copies", "tensorboard"} & set(Path(member.name).parts)  # event files bear the host's name
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if left_out else member


if __name__ == "__main__":
    assert FORMAT_VERSION == 1
    project = Path(sys.argv[1])
    (project / "said").mkdir(parents=True)
    os.chdir(project)
    write_csv("pool.csv", make_rows(120))
    write_csv("new.csv", make_rows(9, seed=1))
    write_models([row["text"] for row in make_rows(120)])
    write_runs()
    write_what_it_says()
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        archive.add(project, "project", filter=anonymous)
    shutil.rmtree(project)
