"""As on hostNetwork, where the job's own group works and one rank can't join a new gloo group."""

import os

import torch.distributed as dist

import gpuwarden_job

dist.init_process_group("gloo")
rank, store = dist.get_rank(), dist.distributed_c10d._get_default_store()
if rank == 1:
    os.environ["GLOO_SOCKET_IFNAME"] = "missing0"
gpuwarden_job.should_checkpoint()
keys = store.num_keys()
answers = [gpuwarden_job.any_torch_rank(step % 4 == rank) for step in range(100)]
dist.barrier()
print(f"agreed: {answers == [step % 4 < dist.get_world_size() for step in range(100)]}")
print(f"keys left behind: {max(0, store.num_keys() - keys)}", flush=True)
dist.barrier()
dist.destroy_process_group()
