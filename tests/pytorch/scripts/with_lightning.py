import os
import time
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import gpuwarden_job


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)

    def training_step(self, batch, _index):
        time.sleep(0.05)
        return self.layer(batch).square().mean()

    def on_before_optimizer_step(self, _optimizer):
        print(f"finished step {self.global_step + 1}", flush=True)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


folder = Path(os.environ["CHECKPOINTS"])
path = folder / "last.ckpt"
trainer = lightning.Trainer(
    strategy="ddp",
    devices=1,
    num_nodes=2,
    max_steps=int(os.environ["STEPS"]),
    accumulate_grad_batches=2,
    logger=False,
    enable_progress_bar=False,
    callbacks=[
        ModelCheckpoint(folder, every_n_train_steps=80),
        gpuwarden_job.lightning_callback(path),
    ],
)
data = torch.utils.data.DataLoader(torch.randn(8000, 8), batch_size=4)
trainer.fit(Model(), data, ckpt_path=path if path.exists() else None)
