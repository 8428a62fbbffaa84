# Every process holds the whole student. Add `--trainer.num_nodes N` for several machines.
trainer:
  strategy: ddp
  devices: auto  # all the GPUs; on a CPU, give a number
