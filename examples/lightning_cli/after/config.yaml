model:
  name: distilbert/distilbert-base-uncased
data:
  class_path: imfl_pl.ActiveDataModule
  init_args:
    pool: ../../../configs/demo_tickets.csv
    label_column: label
    test_fraction: 0.2
    collate: tickets.collate
    task: {class_path: imfl_pl.Classification, init_args: {instruction: "Which team should answer?", labels: [account, billing, returns, shipping, technical]}}
trainer:
  max_epochs: 6
  callbacks:
    - {class_path: EarlyStopping, init_args: {monitor: val_loss, patience: 2}}
    - {class_path: ModelCheckpoint, init_args: {monitor: val_loss}}
    - {class_path: imfl_pl.callbacks.Annotation, init_args: {human: GoldLabels}}
