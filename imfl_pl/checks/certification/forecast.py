"""Foreseeing a certificate's work. It asks nobody and writes nothing to the ledger, so it places no bet."""

from dataclasses import replace

import numpy as np
from lightning.pytorch import LightningModule

from imfl_pl.checks.certification.state import CertificateState
from imfl_pl.checks.certification.whole_pool import doubts_of_a_sample
from imfl_pl.rounds.run import Run
from imfl_pl.stats.forecast import Forecast

_LEAST_DOUBT = 1e-6


def forecast(run: Run, model: LightningModule) -> Forecast:
    """Look at a run as a certificate would find it. In a large file, a random part stands for the other texts."""
    state = CertificateState(run)
    proof = state.proof()
    entries, sampled = doubts_of_a_sample(state, model)
    is_open = ~proof.is_answered[entries]
    expected = np.resize(sampled[is_open], len(proof.rows))
    expected[entries] = sampled
    return Forecast(replace(proof, doubts=np.where(proof.is_answered, proof.doubts, expected.clip(min=_LEAST_DOUBT))))
