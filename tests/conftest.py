"""Real but tiny parts, built here so that no test needs the network."""

import csv
import gc
import json
import os
import random
from dataclasses import asdict
from pathlib import Path

import pytest
import torch
import transformers
import yaml
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from torch.utils.tensorboard import SummaryWriter

from imfl_pl import cli, read_status
from imfl_pl.ledger import store
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.rounds.fit_plan import FitPlanner
from imfl_pl.students import weights

ROOT = Path(__file__).parents[1]
TICKETS = ROOT / "configs/demo_tickets.csv"
WORDS = {
    "billing": "invoice charged refund payment card price".split(),  # noqa: SIM905
    "shipping": "parcel courier delivery late tracking address".split(),  # noqa: SIM905
    "other": "hello question jobs opening catalogue thanks".split(),  # noqa: SIM905
}
LABELS = list(WORDS)
CHAT = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
SIZE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 512}
GROUPED = {"intermediate_size": 64, "num_key_value_heads": 2}
WINDOWED = {**GROUPED, "head_dim": 8, "sliding_window": 6}
ALTERNATING = {**WINDOWED, "layer_types": ["sliding_attention", "full_attention"]}
GEMMA4 = {"global_head_dim": 16, "vocab_size_per_layer_input": 900, "hidden_size_per_layer_input": 8}
GEMMA4 |= {"num_hidden_layers": 4, "layer_types": ALTERNATING["layer_types"] * 2, "num_kv_shared_layers": 2}
GEMMA4 |= {"final_logit_softcapping": 2.0}
GRANITE = {**GROUPED, "logits_scaling": 0.5, "attention_multiplier": 0.2, "embedding_multiplier": 2.0}
GRANITE4 = {**GRANITE, "num_local_experts": 0, "shared_intermediate_size": 64, "position_embedding_type": "rope"}
GRANITE4 |= {"mamba_n_heads": 4, "mamba_d_state": 8, "mamba_chunk_size": 16}
DELTA_NET = {"head_dim": 8, "linear_key_head_dim": 8, "linear_value_head_dim": 8}
DELTA_NET |= {"linear_num_key_heads": 2, "linear_num_value_heads": 2}
LONG_ROPE = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
SCALED_BY_PLACE = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 16.0, "original_max_position_embeddings": 32}
SCALED_BY_PLACE |= {"llama_4_scaling_beta": 0.5}
VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 32}
FAMILIES = {
    "llama": ("llama", GROUPED),
    "gpt_neox": ("gpt_neox", {"intermediate_size": 64}),
    "gpt2": ("gpt2", {"attn_pdrop": 0.0, "resid_pdrop": 0.0, "embd_pdrop": 0.0}),
    "qwen2": ("qwen2", GROUPED),
    "qwen3": ("qwen3", {**GROUPED, "head_dim": 8}),
    "mistral": ("mistral", {**GROUPED, "sliding_window": None}),
    "sliding": ("mistral", {**GROUPED, "sliding_window": 6}),
    "ministral": ("ministral", WINDOWED),
    "ministral3": ("ministral3", {**GROUPED, "head_dim": 8, "rope_parameters": SCALED_BY_PLACE}),
    "qwen3_moe": ("qwen3_moe", {**GROUPED, "moe_intermediate_size": 16, "num_experts": 4, "num_experts_per_tok": 2}),
    "smollm3": ("smollm3", {**GROUPED, "no_rope_layer_interval": 2}),
    "gemma": ("gemma", {**GROUPED, "head_dim": 8}),
    "gemma2": ("gemma2", {**WINDOWED, "attn_logit_softcapping": 0.2, "final_logit_softcapping": 2.0}),
    "gemma3_text": ("gemma3_text", ALTERNATING),
    "gemma3": ("gemma3", ALTERNATING),
    "gemma4_text": ("gemma4_text", {**ALTERNATING, **GEMMA4}),
    "phi": ("phi", GROUPED),
    "phi3": ("phi3", {**GROUPED, "sliding_window": 40}),
    "longrope": ("phi3", {**GROUPED, "original_max_position_embeddings": 200, "rope_parameters": LONG_ROPE}),
    "olmo": ("olmo", {**GROUPED, "clip_qkv": 1.0}),
    "olmo2": ("olmo2", GROUPED),
    "olmo3": ("olmo3", ALTERNATING),
    "granite": ("granite", GRANITE),
    "granitemoe": ("granitemoe", {**GRANITE, "num_local_experts": 4}),
    "granite4": ("granitemoehybrid", {**GRANITE4, "layer_types": ["attention"] * 2}),
    "granite4_mamba": ("granitemoehybrid", {**GRANITE4, "layer_types": ["mamba", "attention"]}),
    "lfm2": ("lfm2", {**GROUPED, "layer_types": ["conv", "full_attention"]}),
    "qwen3_5": ("qwen3_5_text", {**GROUPED, **DELTA_NET, "layer_types": ["linear_attention", "full_attention"]}),
    "gpt_oss": ("gpt_oss", {**WINDOWED, "num_local_experts": 4}),
    "jamba": ("jamba", {**GROUPED, "attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 1}),
}
NOT_PACKED = ("granite4_mamba", "lfm2", "qwen3_5", "gpt_oss", "jamba")


def make_rows(count, seed=0):
    rng = random.Random(seed)
    labels = [LABELS[index % 3] for index in range(count)]
    return [
        {"id": f"r{seed}n{index}", "text": f"{' '.join(rng.sample(WORDS[label], 4))} {seed}-{index}", "label": label}
        for index, label in enumerate(labels)
    ]


def overlapping_rows(count, seed=0, shares=(1, 1, 1), own=0.5):
    """Only some of a text's words are its class's own, so the texts alone get about seven in ten right."""
    rng, every_word, rows = random.Random(seed), [word for words in WORDS.values() for word in words], []
    for index, label in enumerate(rng.choices(LABELS, shares, k=count)):
        words = [rng.choice(WORDS[label] if rng.random() < own else every_word) for _ in range(4)]
        rows.append({"id": f"o{seed}n{index}", "text": f"{' '.join(words)} {rng.randrange(1000)}", "label": label})
    return rows


def noisy(rows, accuracy, seed=0):
    """An annotator's answers, which are right so often."""
    rng = random.Random(seed)
    wrong = {label: [other for other in LABELS if other != label] for label in LABELS}
    return [row if rng.random() < accuracy else row | {"label": rng.choice(wrong[row["label"]])} for row in rows]


def label_of(text):
    return next(label for label, words in WORDS.items() if set(words) & set(text.split()))


def write_csv(path, rows, **options):
    with Path(path).open("w", newline="", encoding=options.pop("encoding", "utf-8")) as file:
        writer = csv.DictWriter(file, options.pop("columns", None) or list(rows[0]), **options)
        writer.writeheader()
        writer.writerows(rows)
    return str(path)


def read_csv(path, **options):
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file, **options))


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    os.environ |= {"IMFL_CACHE_DIR": str(tmp_path_factory.mktemp("cache")), "HF_HUB_OFFLINE": "1"}
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))  # where the page keeps its links
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        os.environ.pop(name, None)


@pytest.fixture(autouse=True)
def figures_only_where_checked(request, monkeypatch):
    """Drawing them takes a sixth of a tiny run's time."""
    if not request.node.get_closest_marker("figures"):
        monkeypatch.setattr(SummaryWriter, "add_figure", lambda *arguments, **options: None)


@pytest.fixture(autouse=True)
def without_waiting_for_the_disk(monkeypatch):
    """Syncing takes a seventh of the tests' time. It guards only against a power cut, and not against a kill."""
    monkeypatch.setattr(store, "SYNCHRONOUS", "OFF")


@pytest.fixture(scope="session")
def tokenizer():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=900,
        special_tokens=["<|end|>", "<|start|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([row["text"] for row in make_rows(600) + read_csv(TICKETS)], trainer)
    return tokenizer


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory, tokenizer):
    """The folder of a random model of a family. Llama has a chat template, and the others take dolly's format."""
    root = tmp_path_factory.mktemp("models")

    def build(family="llama"):
        if not (root / family).exists():
            kind, options = FAMILIES.get(family, (family, {"intermediate_size": 64}))
            ids = {"vocab_size": 900, "bos_token_id": None, "eos_token_id": 0, "pad_token_id": 0}
            settings = {**SIZE, **ids, **options, "initializer_range": 0.2}
            if kind == "gemma3":  # which reads images too
                settings = {"text_config": settings, "vision_config": VISION, "mm_tokens_per_image": 4}
            config = transformers.AutoConfig.for_model(kind, **settings)
            torch.manual_seed(0)
            builder = transformers.AutoModel if family == "bert" else transformers.AutoModelForCausalLM
            builder.from_config(config).save_pretrained(root / family)
            transformers.PreTrainedTokenizerFast(
                tokenizer_object=Tokenizer.from_str(tokenizer.to_str()),
                eos_token="<|end|>",
                pad_token="<|end|>",
                chat_template=CHAT if family == "llama" else None,
            ).save_pretrained(root / family)
        return str(root / family)

    return build


@pytest.fixture(scope="session")
def encoder(tmp_path_factory, tokenizer):
    """A sentence encoder that averages random word vectors."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("encoder")
    static = StaticEmbedding(Tokenizer.from_str(tokenizer.to_str()), embedding_dim=48)
    SentenceTransformer(modules=[static]).save(str(folder), create_model_card=False)
    gc.freeze()  # the libraries are loaded now, and each full collection would go through them again
    return str(folder)


@pytest.fixture(scope="session")
def english_encoder(tmp_path_factory):
    """It reads 24 tokens, knows the tests' words, and spells Latin and Cyrillic."""
    from sentence_transformers import SentenceTransformer

    torch.manual_seed(0)
    folder, letters = tmp_path_factory.mktemp("english"), "abcdefghijklmnopqrstuvwxyz0123456789-мойкартнепшл"
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "private", *letters, *(f"##{one}" for one in letters)]
    words += [word for own in WORDS.values() for word in own]
    transformers.BertTokenizer({word: number for number, word in enumerate(words)}).save_pretrained(folder / "bert")
    size = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    transformers.BertModel(transformers.BertConfig(vocab_size=len(words), **size)).save_pretrained(folder / "bert")
    model = SentenceTransformer(str(folder / "bert"))
    model.max_seq_length = 24
    model.save(str(folder / "encoder"), create_model_card=False)
    return str(folder / "encoder")


@pytest.fixture
def plans(monkeypatch):
    """That of every fit, in order."""
    made, plan = [], FitPlanner.plan
    monkeypatch.setattr(FitPlanner, "plan", lambda planner, **more: made.append(plan(planner, **more)) or made[-1])
    return made


class Project:
    """A user's folder, driven through the command line's own entry point."""

    def __init__(self, folder, encoder, capfd):
        self.folder, self.capfd, self.rows = folder, capfd, make_rows(120)
        write_csv("pool.csv", self.rows)
        write_csv("recorded.csv", self.rows)
        self.task = {"instruction": "Which team?", "labels": list(LABELS)}
        self.config = {
            "data": {
                "pool": "pool.csv",
                "label_column": "label",
                "test_fraction": 0.2,
                "encoder": encoder,
                "task": {"class_path": "Classification", "init_args": self.task},
            },
            "model": "EmbeddingProbe",
            "budget": {"human": 12, "llm": 24, "rounds": 3},
            "annotation": {
                "human": "GoldLabels",
                "llm": {"class_path": "ReplayAnnotator", "init_args": {"path": "recorded.csv"}},
            },
        }

    def imfl(self, *arguments, code=0):
        self.capfd.readouterr()
        returned = cli.main([str(argument) for argument in arguments])
        self.out, self.err = self.capfd.readouterr()
        assert code is None or returned == code, self.err
        return returned

    def fit(self, *arguments, code=0, run="run", command="fit"):
        Path("config.yaml").write_text(yaml.safe_dump(self.config))
        return self.imfl(command, "--config", "config.yaml", "--run_dir", run, *arguments, code=code)

    def status(self, run="run"):
        return json.loads(json.dumps(asdict(read_status(run))))

    def quotas(self, run="run"):
        return [(entry["human"], entry["llm"]) for entry in self.status(run)["rounds"]]

    def export(self, *arguments, run="run"):
        self.imfl("export", run, "--output", "export.csv", *arguments)
        return read_csv("export.csv")

    def ledger(self, run="run"):
        return RunFolder(run).reading()

    def weights(self, run="run"):
        with self.ledger(run) as ledger:
            state = weights.read(Path(run, ledger.last_fit().checkpoint))
        return torch.cat([tensor.flatten() for tensor in state.values()]).tolist()

    def use_rows(self, rows, recorded=None, **budget):
        """A pool with no test set, and the LLM's answers if they are not the gold labels."""
        self.rows, self.gold = rows, {row["text"]: row["label"] for row in rows}
        write_csv("pool.csv", rows)
        write_csv("recorded.csv", recorded or rows)
        self.config["data"]["test_fraction"] = None
        self.config["budget"] |= budget

    def import_rows(self, rows, *arguments, name="edited.csv", code=0):
        self.imfl("import", "run", "--input", write_csv(name, rows), *arguments, code=code)

    def labels(self, run="run"):
        return {row["text"]: row["label"] for row in self.export(run=run)}

    def use_server(self, server, **options):
        prices = {"usd_per_million_input": 1.0, "usd_per_million_output": 4.0}
        settings = {"model": "fake", "base_url": server.url, **prices, **options}
        self.config["annotation"]["llm"] = {"class_path": "OpenAIAnnotator", "init_args": settings}

    def use_eeq(self):
        """Each text then has one answer, and every answer is trained on."""
        self.config["acquisition"] = {"strategy": "EEQ"}

    def use_lora(self, name, **options):
        self.config["model"] = {"class_path": "LoRAModule", "init_args": {"name": name, "precision": "fp32", **options}}
        self.config["trainer"] = {"max_epochs": 1}


@pytest.fixture
def project(tmp_path, monkeypatch, encoder, capfd):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path, encoder, capfd)
