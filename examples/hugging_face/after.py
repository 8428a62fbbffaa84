"""A Hugging Face classifier for support tickets."""

from datasets import load_dataset
from transformers import AutoModelForSequenceClassification, AutoTokenizer, set_seed

from imfl_pl import ActiveDataModule, Classification, TextClassifier, annotators, callbacks, fit_rounds

LABELS = ["account", "billing", "returns", "shipping", "technical"]


def main(path="configs/demo_tickets.csv", name="distilbert/distilbert-base-uncased", folder="lightning_logs/hf"):
    set_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForSequenceClassification.from_pretrained(name, num_labels=len(LABELS))
    tickets = load_dataset("csv", data_files=path, split="train")
    data = ActiveDataModule(tickets, Classification("Which team should answer?", LABELS), label_column="label")
    steps = [callbacks.Annotation(annotators.GoldLabels()), callbacks.BudgetDecay(human=100, rounds=2)]
    fit_rounds(TextClassifier(model, tokenizer), data, callbacks=steps, run_dir=folder)
    model.save_pretrained(f"{folder}/model")


if __name__ == "__main__":
    main()
