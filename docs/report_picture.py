"""Makes docs/report.png. Run it as `python docs/report_picture.py`, with PyTorch and Chromium installed."""

import subprocess
import tempfile
from pathlib import Path

import torch

import gradvet

BLOCK = 32
WINDOW = "1200,720"


class RMSNorm(torch.autograd.Function):
    """Its backward pass forgets the weight in the last, partial block of columns."""

    @staticmethod
    def forward(ctx, x, weight):
        scale = x.square().mean(-1, keepdim=True).rsqrt()
        ctx.save_for_backward(x * scale, weight, scale)
        return x * scale * weight

    @staticmethod
    def backward(ctx, dy):
        normed, weight, scale = ctx.saved_tensors
        along = normed * (dy * weight * normed).mean(-1, keepdim=True)
        loaded = torch.where(torch.arange(len(weight)) < len(weight) // BLOCK * BLOCK, weight, 1.0)
        return scale * (dy * loaded - along), (dy * normed).sum(0)


def rms_norm(x, weight):
    return RMSNorm.apply(x, weight)


def main():
    torch.manual_seed(0)
    report = gradvet.check(rms_norm, torch.randn(48, 80), 1.5 + torch.rand(80))
    print(report)
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "report.html")
        page.write_text(report.to_html())
        picture = Path(__file__).resolve().with_name("report.png")
        flags = ["--headless", "--no-sandbox", "--hide-scrollbars", "--disable-background-networking"]
        flags += [f"--user-data-dir={folder}", f"--window-size={WINDOW}", f"--screenshot={picture}"]
        subprocess.run(["chromium", *flags, page.as_uri()], check=True, capture_output=True)


if __name__ == "__main__":
    main()
