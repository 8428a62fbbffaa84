run_dir: lightning_logs/own_cli
model:
  name: distilbert/distilbert-base-uncased
data:
  pool: configs/demo_tickets.csv
  label_column: label
  test_fraction: 0.2
  collate: examples.own_module.after.collate
  task:
    class_path: imfl_pl.Classification
    init_args:
      instruction: Which team should answer this ticket?
      labels: [account, billing, returns, shipping, technical]
trainer:
  max_epochs: 6
  callbacks:
    - class_path: EarlyStopping
      init_args: {monitor: val_loss, patience: 2}
    - class_path: imfl_pl.callbacks.Acquisition
    - class_path: imfl_pl.callbacks.Annotation
      init_args: {human: GoldLabels}
    - class_path: imfl_pl.callbacks.BudgetDecay
      init_args: {human: 60, rounds: 2}
