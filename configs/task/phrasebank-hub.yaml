# Financial PhraseBank (Malo, Sinha, Takala, Korhonen and Wallenius; CC BY-NC-SA 3.0), from the hub.
data:
  pool: takala/financial_phrasebank:sentences_75agree
  text_column: sentence
  label_column: label
  test_fraction: 0.2
  task:
    class_path: Classification
    init_args:
      instruction: What is the sentiment of this financial news, from an investor's point of view?
      labels: [negative, neutral, positive]
annotation:
  human: GoldLabels
