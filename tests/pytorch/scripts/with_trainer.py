import os
import time

import torch
from transformers import Trainer, TrainerCallback, TrainingArguments
from transformers.trainer_utils import get_last_checkpoint

import gpuwarden_job


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)

    def forward(self, inputs):
        time.sleep(0.05)
        return {"loss": self.layer(inputs).square().mean()}


class Progress(TrainerCallback):
    def on_step_end(self, _args, state, _control, **_):
        print(f"finished step {state.global_step}", flush=True)


folder = os.environ["CHECKPOINTS"]
arguments = TrainingArguments(
    folder,
    max_steps=int(os.environ["STEPS"]),
    save_steps=80,
    gradient_accumulation_steps=2,
    use_cpu=True,
    ddp_backend="gloo",
    disable_tqdm=True,
)
trainer = Trainer(
    Model(),
    arguments,
    train_dataset=[{"inputs": row} for row in torch.randn(8000, 8)],
    callbacks=[Progress(), gpuwarden_job.trainer_callback()],
)
trainer.train(resume_from_checkpoint=get_last_checkpoint(folder))
