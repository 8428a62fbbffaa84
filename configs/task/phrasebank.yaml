# Financial PhraseBank (Malo, Sinha, Takala, Korhonen and Wallenius; CC BY-NC-SA 3.0), in its published text format.
data:
  pool: Sentences_75Agree.txt
  separator: "@"
  encoding: latin-1
  columns: [text, label]
  label_column: label
  test_fraction: 0.2
  task:
    class_path: Classification
    init_args:
      instruction: What is the sentiment of this financial news, from an investor's point of view?
      labels: [negative, neutral, positive]
annotation:
  human: GoldLabels
