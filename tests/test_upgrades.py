"""Each place that leans on a library's inner workings: that it still holds, and that the plain path beside it works."""

import copy
import os
from collections.abc import Callable

import pytest
import torch
from jsonargparse import ArgumentError, ArgumentParser
from peft import LoraConfig, get_peft_model
from peft.tuners import lora

from imfl_pl.lm import kernels
from imfl_pl.project.config import Config
from imfl_pl.project.parser_errors import NOISE, as_input_error
from imfl_pl.project.settings import Settings


@pytest.mark.skipif(not kernels.HAS_ONEDNN, reason="this processor has no oneDNN path")
def test_torch_still_has_its_onednn_product_and_we_can_do_without(monkeypatch):
    inputs, weight, bias = torch.randn(5, 8), torch.randn(3, 8), torch.randn(3)
    assert kernels._ONEDNN_LINEAR is not None
    torch.testing.assert_close(kernels.product(inputs, weight, bias), inputs @ weight.T + bias)
    monkeypatch.setattr(kernels, "_ONEDNN_LINEAR", None)
    torch.testing.assert_close(kernels.product(inputs, weight, bias), inputs @ weight.T + bias)


@pytest.mark.parametrize("case", ["plain", "dora", "merged", "disabled", "two adapters"])
def test_our_adapter_pass_equals_pefts_and_leaves_it_the_unusual_cases(monkeypatch, case):
    torch.manual_seed(0)
    config = LoraConfig(target_modules=["0"], init_lora_weights=False, use_dora=case == "dora")
    theirs = get_peft_model(torch.nn.Sequential(torch.nn.Linear(8, 6)), config)
    if case == "merged":
        theirs.merge_adapter()
    elif case == "disabled":
        theirs.disable_adapter_layers()
    elif case == "two adapters":
        theirs.add_adapter("second", config)
        theirs.base_model.set_adapter(["default", "second"])
    ours, inputs, calls, forward = copy.deepcopy(theirs), torch.randn(2, 5, 8), [], lora.Linear.forward
    kernels.speed_up(ours)
    expected = theirs(inputs)
    monkeypatch.setattr(lora.Linear, "forward", lambda *given: calls.append(1) or forward(*given))
    torch.testing.assert_close(ours(inputs), expected)
    assert bool(calls) == (case != "plain")


def test_jsonargparse_still_says_what_we_leave_out():
    parser = ArgumentParser(exit_on_error=False)
    parser.add_argument("--count", type=int | Callable[[str], int] | None)
    with pytest.raises(ArgumentError) as raised:
        parser.parse_args(["--count", '{"class_path": "collections.Counter", "init_args": {"many": 1}}'])
    said = str(as_input_error(raised.value, Config()))
    for noise in NOISE.pattern.split("|"):
        assert noise in str(raised.value) and noise not in said
    assert "count" in said and "many" in said and "new words" in str(as_input_error(ValueError("new words"), Config()))


def test_reading_a_config_seeds_nothing(project, monkeypatch):
    monkeypatch.delenv("PL_GLOBAL_SEED", raising=False)
    before = torch.get_rng_state()
    settings = Settings(
        Config.of_arguments(["--config", "demo", "--config", "student/probe", "--seed_everything", "7"])
    )
    assert settings.seed == 7 and "seed_everything: 7" in settings.as_yaml()
    assert "PL_GLOBAL_SEED" not in os.environ and torch.equal(torch.get_rng_state(), before)
