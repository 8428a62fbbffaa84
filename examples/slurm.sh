#!/bin/bash
# Two nodes of four GPUs. When the run waits for a person, fill in the sheet and submit the job again.
# Never run on a cluster: it follows Lightning's guide, whose `devices` and `num_nodes` must match these lines.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00

srun imfl fit --config imfl.yaml --config student/dolly-v2-12b --config trainer/fsdp \
    --trainer.num_nodes "$SLURM_NNODES" --trainer.devices "$SLURM_NTASKS_PER_NODE"
