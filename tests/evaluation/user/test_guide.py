"""The guide's wrappers and commands as printed, on stand-ins for the repositories that it names."""

import re
import shlex

import pytest
import torch

from evaluation import Run
from tests.helpers import ROOT

AMT = """
    import torch
    from networks.blocks.mixing import mix

    class Model(torch.nn.Module):
        def __init__(self, corr_radius=3):
            super().__init__()
            self.gain = torch.nn.Parameter(torch.zeros(1))

        def forward(self, img0, img1, embt, scale_factor=1.0, eval=False, **kwargs):
            assert embt.shape == (1, 1, 1, 1) and img0.shape[2] % 16 == 0 and eval
            return {"warped": img0, "imgt_pred": self.gain * mix(img0, img1, embt)}
"""
RIFE = """
    import torch
    from model.warplayer import warp

    class Model:
        def load_model(self, path, rank=0):
            self.shares = torch.load(f"{path}/flownet.pkl")["module.shares"]

        def eval(self):
            pass

        def inference(self, img0, img1, timestep=0.5, scale=1.0):
            assert img0.shape[2] % 32 == 0
            return torch.lerp(warp(img0), warp(img1), self.shares)
"""


def test_the_guide_works(cli, write, footage, frames, tmp_path, monkeypatch):
    write("AMT/networks/AMT-S.py", AMT)
    write("AMT/networks/blocks/mixing.py", "def mix(a, b, t): return a * (1 - t) + b * t")
    torch.save({"state_dict": {"gain": torch.ones(1)}}, write("AMT/pretrained/amt-s.pth", ""))
    write("Practical-RIFE/train_log/RIFE_HDv3.py", RIFE)
    write("Practical-RIFE/model/warplayer.py", "def warp(x): return x")
    first_channel_late = torch.tensor([1.0, 0, 0]).view(1, 3, 1, 1)
    checkpoint = write("Practical-RIFE/train_log/flownet.pkl", "")
    torch.save({"module.shares": first_channel_late}, checkpoint)
    monkeypatch.chdir(tmp_path)
    guide, tables = (ROOT / "docs" / "your-code.md").read_text(), []
    for source, command in re.findall(r"```python\n(.*?)```\n\n```sh\n(.*?)```", guide, re.DOTALL):
        write(re.search(rf"[\w/-]*{source.splitlines()[0][2:]}", command)[0], source)
        done = cli(*shlex.split(command.replace(" sample ", f" {footage} "))[1:])
        assert done.status == 0, done.err
        tables.append(Run().frames)
    amt, rife, metric = tables

    def psnr(made, truth):
        return 10 * torch.log10(255**2 / torch.tensor((made / 1 - truth) ** 2).mean()).item()

    first, truth, last = frames[amt["frame"][0] - 1 :][:3]
    assert amt["psnr"][0] == pytest.approx(psnr(first / 2 + last / 2, truth), abs=0.05)
    first[..., 2] = last[..., 2]  # blue, if it was given BGR
    assert rife["psnr"][0] == pytest.approx(psnr(first, truth))
    assert metric["edge_error"].notna().all()
