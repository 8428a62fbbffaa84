"""The whole loop on Financial PhraseBank: 200 simulated human labels and 800 recorded o4-mini answers in five rounds.

Further arguments go to `imfl fit`, as in `--config student/probe`. Time and memory count only if the folder is new.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from pathlib import Path

from imfl_pl import read_status


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data-dir", type=Path, required=True, help="holds financial_phrasebank/ and gpt_labels/")
    parser.add_argument("--run-dir", type=Path, required=True)
    options, further = parser.parse_known_args()
    recording = options.data_dir / "gpt_labels/fpb_75agree/o4mini_investor.jsonl"
    command = [sys.executable, "-m", "imfl_pl", "fit", "--config", "task/phrasebank", "--model", "LoRAModule"]
    command += ["--data.pool", str(options.data_dir / "financial_phrasebank/Sentences_75Agree.txt")]
    command += ["--annotation.llm", "ReplayAnnotator", "--annotation.llm.path", str(recording)]
    was_new, start = not options.run_dir.exists(), time.perf_counter()
    subprocess.run([*command, "--run_dir", str(options.run_dir), *further], check=True, stdout=sys.stderr)
    rounds = read_status(options.run_dir).rounds
    result = {
        "arguments": " ".join(further),
        "quotas": [(entry["human"], entry["llm"]) for entry in rounds],
        "f1_weighted": [round(entry["metrics"]["f1_weighted"], 3) for entry in rounds],
        "seconds": round(time.perf_counter() - start) if was_new else None,
        "peak_gb": round(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9, 2) if was_new else None,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
