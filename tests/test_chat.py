"""Chat templates that think, or that know the date."""

import shutil
from pathlib import Path

import pytest

from imfl_pl import LoRAModule, Predictor
from imfl_pl.items import Prompt
from imfl_pl.lm import PromptEncoder
from tests.conftest import CHAT

TURNS = CHAT.partition("{% if add")[0]
ASKS = "{% if add_generation_prompt %}<|start|>assistant"
SWITCHED = f"{TURNS}{ASKS}\n{{% if enable_thinking is false %}}<think>\n\n</think>\n\n{{% endif %}}{{% endif %}}"
CHANNELS = TURNS.replace("role }}\n", "role }}{{ ' final' if m.role == 'assistant' }}\n")


def with_template(source, folder, template):
    shutil.copytree(source, folder, dirs_exist_ok=True)
    Path(folder, "chat_template.jinja").write_text(template)
    return str(folder)


@pytest.mark.parametrize(
    ("template", "ending"),
    [
        (CHAT, "assistant\n"),
        (SWITCHED, "assistant\n<think>\n\n</think>\n\n"),
        (f"{TURNS}{ASKS}\n<think>\n{{% endif %}}", "assistant\n<think>\n\n</think>\n\n"),
        (f"{CHANNELS}{ASKS}{{% endif %}}", "assistant final\n"),
        (f"{TURNS}{ASKS}{{% endif %}}", "assistant"),
    ],
)
def test_a_label_is_scored_where_the_final_answer_stands(tiny_model, tmp_path, template, ending):
    encoder = PromptEncoder(with_template(tiny_model(), tmp_path, template))
    for examples in [(), (("parcel", "a"),)]:
        prompt = Prompt("Which?", "<think>", ("a",), examples)
        assert encoder.render(prompt).endswith(f"<think><|end|>\n<|start|>{ending}")
        assert encoder.tokenizer.decode(encoder.encode(prompt).answers[0]) == "a<|end|>"
    assert encoder.would_think == (ending.strip() != "assistant")


def test_a_prompt_does_not_change_with_the_date(tiny_model, tmp_path):
    encoder = PromptEncoder(with_template(tiny_model(), tmp_path, "Today: {{ strftime_now('%d %B %Y') }}." + CHAT))
    assert encoder.render(Prompt("Which?", "text")).startswith("Today: 26 July 2024.<|start|>user")


def test_a_student_that_was_trained_with_thinking_left_open_keeps_its_prompt(project, tiny_model, monkeypatch):
    project.use_lora(with_template(tiny_model(), "model", SWITCHED))
    project.config["budget"] = {"human": 12, "rounds": 1}
    texts = [row["text"] for row in project.rows[:4]]
    with monkeypatch.context() as released:
        released.setattr(LoRAModule, "encoder", PromptEncoder("model", closes_thinking=False))
        project.fit()
        before = Predictor("run").probabilities(texts)
    assert Predictor("run").probabilities(texts) == before
    project.fit()
    trained_anew = Predictor("run")
    assert trained_anew.probabilities(texts) != before and project.status()["labels"]["human"] == 12
    assert trained_anew.model.lm.encoder.render(Prompt("Which?", "text")).endswith("</think>\n\n")
