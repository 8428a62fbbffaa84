model:
  name: distilbert/distilbert-base-uncased
data:
  class_path: tickets.Tickets
  init_args:
    path: ../../../configs/demo_tickets.csv
    label_column: label
    test_fraction: 0.2
trainer:
  max_epochs: 6
  callbacks:
    - {class_path: EarlyStopping, init_args: {monitor: val_loss, patience: 2}}
    - {class_path: ModelCheckpoint, init_args: {monitor: val_loss}}
