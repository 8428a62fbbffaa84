"""Having a released version write a project of run folders into an archive. It is run from that release's checkout."""

import contextlib
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

RELEASE = Path.cwd()
sys.path.insert(0, str(RELEASE))


@contextlib.contextmanager
def archived(project, archive):
    """The `project` must not exist, and is removed afterwards, so the tests also meet a project that has moved."""
    (project / "said").mkdir(parents=True)
    os.chdir(project)
    yield
    with tarfile.open(archive, "w:xz") as file:
        file.add(project, "project", filter=anonymous)
    shutil.rmtree(project)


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


def write_what_it_says():
    """From copies, since a release may fold a killed run's log into its ledger when it reads."""
    for run in shutil.copytree("runs", Path("copies")).iterdir():
        Path(f"said/{run.name}-status.json").write_text(imfl("status", run, "--json"))
        imfl("export", run, "--all", "--output", f"said/{run.name}-export.csv")
        if any(run.glob("checkpoints/fit-*")):
            imfl("predict", run, "--input", "new.csv", "--output", f"said/{run.name}-predictions.csv")


def anonymous(member):
    left_out = {"cache", "copies", "tensorboard"} & set(Path(member.name).parts)  # event files bear the host's name
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if left_out else member
