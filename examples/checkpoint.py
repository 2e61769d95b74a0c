"""Check the health of every tensor in a safetensors checkpoint. Exits with 1 on NaN or infinity."""

import argparse
from pathlib import Path

from safetensors import SafetensorError, safe_open

import nd4numba as nd


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "model",
        nargs="?",
        default="sentence-transformers/all-MiniLM-L6-v2",
        help="a .safetensors file, or a model's name on huggingface.co",
    )
    path = parser.parse_args().model
    if not Path(path).exists() and not path.endswith(".safetensors"):
        from huggingface_hub import hf_hub_download

        path = hf_hub_download(path, "model.safetensors")
    try:
        checkpoint = safe_open(path, framework="numpy")
    except (OSError, SafetensorError) as error:
        parser.error(f"cannot read {path}: {error}")

    names, sick = checkpoint.keys(), []
    width = max(map(len, ["tensor", *names]))
    print(
        f"{'tensor':{width}} {'dtype':>9} {'elements':>11} {'mean':>10} {'std':>10} {'largest':>10}"
    )
    for name in names:
        tensor = checkpoint.get_tensor(name)
        found = nd.aggregate(
            tensor, ["mean", "std", "norm_max", "anynan", "anyinf"], dtype="float64"
        )
        faults = [word for word, check in (("NaN", "anynan"), ("inf", "anyinf")) if found[check]]
        sick += [name] * bool(faults)
        numbers = " ".join(f"{found[key]:10.4g}" for key in ("mean", "std", "norm_max"))
        print(f"{name:{width}} {tensor.dtype.name:>9} {tensor.size:11,} {numbers}", *faults)
    print(
        f"{len(names)} tensors; {len(sick)} with NaN or "
        f"infinity{': ' * bool(sick)}{', '.join(sick)}"
    )
    return 1 if sick else 0


if __name__ == "__main__":
    raise SystemExit(main())
