"""Recipes: prefixes, pieces and 8 bits."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer

from imfl_pl import Predictor
from imfl_pl.annotators import LocalAnnotator, OpenAIAnnotator
from imfl_pl.encoders import int8
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.encoders.network import SentenceEncoder
from imfl_pl.encoders.recipe import Recipe, best_recipe
from imfl_pl.items import Item, Prompt
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.pool.text_limits import start_and_end
from imfl_pl.rounds import judging
from tests.conftest import WORDS, make_rows
from tests.tasks import CASES


def words(count, rng):
    return " ".join(rng.choices([*WORDS["billing"], "abc", "q-1"], k=count))


def test_each_recipe_has_its_own_vectors_in_the_cache(english_encoder):
    plain, texts = SentenceTransformer(english_encoder), ["refund card", "private " * 22 + "parcel " * 14]
    halves = plain.encode(["private " * 18, "private " * 4 + "parcel " * 14], normalize_embeddings=True).sum(0)
    expected = {
        Recipe(): plain.encode(texts, normalize_embeddings=True),
        Recipe("late "): plain.encode([f"late {text}" for text in texts], normalize_embeddings=True),
        Recipe(pieces=4): [plain.encode(texts[0], normalize_embeddings=True), halves / np.linalg.norm(halves)],
    }
    for recipe, vectors in expected.items():
        assert Embedder(english_encoder, recipe).embed(texts) == pytest.approx(np.array(vectors), abs=1e-6)
    assert 0 < abs(Embedder(english_encoder, Recipe(int8=True)).embed(texts) - expected[Recipe()]).max() < 0.01


def test_a_cpu_runs_an_encoder_that_was_saved_in_fp16_in_fp32(english_encoder, tmp_path):
    SentenceTransformer(english_encoder).half().save(str(tmp_path))
    as_saved = SentenceTransformer(str(tmp_path), device="cpu")
    assert next(as_saved.parameters()).dtype == torch.float16
    texts = ["My card has not come.", "Where is the parcel?"]
    encoder = SentenceEncoder(str(tmp_path), Recipe(), torch.device("cpu"))
    in_fp32 = as_saved.float().encode(texts, normalize_embeddings=True)
    assert encoder(texts).detach().numpy() == pytest.approx(in_fp32, abs=1e-6)


def test_streams_change_no_vector_and_give_the_threads_back(english_encoder):
    rng, before, vectors = random.Random(0), torch.get_num_threads(), []
    texts, embedder = (
        [words(rng.randrange(1, 40), rng) for _ in range(30)],
        Embedder(english_encoder, Recipe("", 3, True)),
    )
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            vectors.append(embedder._encode(texts))
            assert ThreadPoolExecutor().submit(torch.get_num_threads).result() == torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    assert np.array_equal(*vectors)


def test_pieces_fit_the_encoder_and_lose_nothing_or_the_middle(english_encoder):
    encoder, rng = SentenceEncoder(english_encoder, Recipe("late ", 3)), random.Random(0)
    for text in (words(rng.randrange(1, 70), rng) for _ in range(100)):
        pieces, count = encoder.splitter.pieces(text), len(encoder.model.tokenizer.tokenize(text))
        assert len(pieces) <= 3 and text.startswith("".join(pieces[:-1])) and text.endswith(pieces[-1])
        assert all(len(encoder.model.tokenizer.encode(f"late {piece}")) <= 24 for piece in pieces)
        assert ("".join(pieces) == text) == (count <= 3 * 17)


@pytest.mark.parametrize("has_instructions", [True, False])
def test_8_bits_survive_a_huge_feature_and_ignore_the_batch(monkeypatch, has_instructions):
    monkeypatch.setattr(int8.kernels, "HAS_ONEDNN", has_instructions and int8.kernels.HAS_ONEDNN)
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(128, 16).requires_grad_(False), torch.randn(20, 128)
    inputs[:, 3], layer.weight[:, 3] = 60, 0
    rounded = int8.Int8Linear(layer)
    assert (rounded(inputs) - layer(inputs)).std() < 0.08 * layer(inputs).std()  # without the rotation, 0.13
    assert torch.equal(rounded(inputs)[:5], rounded(inputs[:5]))
    outer = 1e-9 * torch.randn(20, 16)
    ours, exact = (torch.autograd.grad(one(inputs.requires_grad_()), inputs, outer)[0] for one in (rounded, layer))
    assert (ours - exact).std() < 0.03 * exact.std()


@pytest.mark.parametrize(
    ("name", "prefix"),
    [("intfloat/e5-small-v2", "query: "), ("/models/multilingual-e5-base", "query: "), ("x/e5-large-instruct", "")],
)
def test_known_prefixes(name, prefix):
    assert best_recipe(name) == Recipe(prefix, 4, names_emoji=True)


def test_a_run_keeps_its_recipe_until_the_user_changes_it(project):
    def recipe():
        return Predictor("run").model.embedder.recipe

    project.config["budget"] = {"human": 6, "llm": 0, "rounds": 1}
    project.fit("--data.encoder_prefix", "topic ")
    project.fit("--budget.human", 9, "--budget.rounds", 2)
    assert recipe() == Recipe("topic ", 4, names_emoji=True)
    project.fit("--budget.human", 9, "--budget.rounds", 2, "--data.encoder_pieces", 2)
    assert recipe() == Recipe("topic ", 2, names_emoji=True)
    with RunFolder("run").working() as ledger:
        ledger.state.recipes = None  # as before format 5
    project.fit("--budget.human", 9, "--budget.rounds", 2)
    assert recipe() == Recipe()
    project.fit("--data.encoder_pieces", 0, code=2)
    assert "`data.encoder_pieces` is 0" in project.err


def test_an_llm_gets_the_start_and_the_end(tiny_model):
    text, task = "invoice " + "price " * 300 + "courier", CASES["Classification"].task
    assert all(len(start_and_end(text, most)) == most for most in range(1, 200))
    prompt = task.annotator_prompt(Item("", text), [(Item("", text), "billing")])
    _, example, _, asked = OpenAIAnnotator(max_text_characters=80).messages(prompt, task)
    encoder = LocalAnnotator(tiny_model(), max_text_tokens=40).encoder
    local = encoder.tokenizer.decode(encoder.encode(Prompt("Which?", text)).body).partition("<|end|>")[0].strip()
    for read in (example["content"], asked["content"], local):
        assert read.startswith("invoice price") and " [...] " in read and read.endswith("price courier")
    assert len(encoder.tokenizer.encode(local)) <= 40


def test_the_first_sheet_waits_for_few_embeddings(project, monkeypatch):
    seen, embed = set(), Embedder.embed
    monkeypatch.setattr(Embedder, "embed", lambda embedder, texts: seen.update(texts) or embed(embedder, texts))
    monkeypatch.setattr(judging, "_FIRST_CHARACTERS", 1000)
    project.use_rows(make_rows(300))
    project.fit("--annotation.human", "Sheet", code=75)
    assert 20 < len(seen) < 40
    project.fit()
    assert len(seen) > 300
