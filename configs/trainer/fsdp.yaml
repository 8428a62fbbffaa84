# FSDP2: the student's layers are sharded over all the processes. Add `--trainer.num_nodes N` for several machines.
trainer:
  strategy:
    class_path: lightning.pytorch.strategies.ModelParallelStrategy
  devices: auto  # all the GPUs; on a CPU, give a number
