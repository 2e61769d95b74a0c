"""Export masked mean pooling with PyTorch (needs onnxscript), and record its answer."""

from pathlib import Path

import numpy as np
import onnx
import torch

HERE = Path(__file__).parent


class Pooling(torch.nn.Module):
    def forward(self, tokens, mask):
        weights = mask.unsqueeze(-1).expand(tokens.size()).float()
        mean = (tokens * weights).sum(1) / weights.sum(1).clamp(min=1e-9)
        return torch.nn.functional.normalize(mean, dim=1)


def main():
    torch.manual_seed(0)
    tokens, mask = torch.randn(5, 7, 8), torch.randint(0, 2, (5, 7))
    mask[3] = 0
    batch = {0: torch.export.Dim("batch")}
    program = torch.onnx.export(
        Pooling().eval(),
        (tokens[:2], mask[:2]),
        output_names=["pooled"],
        dynamic_shapes=(batch, batch),
    )
    model = program.model_proto
    graph = model.graph
    for part in (
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ):
        part.ClearField("metadata_props")  # these hold paths of the exporting machine
    onnx.save(model, HERE / "pooling.onnx")
    np.savez_compressed(
        HERE / "pooling.npz", tokens=tokens, mask=mask, pooled=Pooling()(tokens, mask)
    )


if __name__ == "__main__":
    main()
