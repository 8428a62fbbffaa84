# The published algorithm (arXiv 2310.20153). Its optimiser settings are in student/paper-hyperparameters.
# The budget is left unset, which gives the published 200 + 800 wherever the pool can hold it.
data:
  train_on: round
  targets: TwoMeans
budget:
  rounds: 5
  schedule: halving
acquisition:
  strategy:
    class_path: EEQ
    init_args: {sample_size: 3000}
  warm_start: 10
annotation:
  examples: 5
  retrieval: similar
