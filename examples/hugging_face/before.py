"""A Hugging Face classifier for support tickets."""

from datasets import load_dataset
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments, set_seed

LABELS = ["account", "billing", "returns", "shipping", "technical"]


def main(path="configs/demo_tickets.csv", name="distilbert/distilbert-base-uncased", folder="lightning_logs/hf"):
    set_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForSequenceClassification.from_pretrained(name, num_labels=len(LABELS))
    tickets = load_dataset("csv", data_files=path, split="train")
    rows = tickets.map(lambda row: {**tokenizer(row["text"]), "labels": LABELS.index(row["label"])})
    rows = rows.remove_columns(tickets.column_names)
    Trainer(model, TrainingArguments(folder), train_dataset=rows, processing_class=tokenizer).train()
    model.save_pretrained(f"{folder}/model")


if __name__ == "__main__":
    main()
