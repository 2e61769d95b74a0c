"""Fit the distribution of largest entropy that has given moments, plot it and export the graph."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import scipy.optimize

import nd4numba as nd


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", default="max_entropy.png")
    parser.add_argument("--model", default="max_entropy.onnx")
    arguments = parser.parse_args()

    rng = np.random.default_rng(0)
    draws = np.concatenate([rng.normal(-1.2, 0.5, 6000), rng.normal(1, 0.6, 4000)])
    powers = np.arange(1, 5)
    grid = nd.linspace(-3, 3, 301)

    # The answer is p = softmax(features @ multipliers), where the multipliers minimise this dual.
    sd = nd.SameDiff()
    moments = sd.placeHolder("moments", "float64", (4,))
    multipliers = sd.var("multipliers", np.zeros(4))
    logits = grid[:, None] ** powers @ multipliers
    normaliser = nd.logsumexp(logits)
    dual = (normaliser - nd.sum_product(multipliers, moments)).rename("dual")
    p = np.exp(logits - normaliser).rename("p")
    entropy = nd.entropy(p).rename("entropy")
    sd.setLossVariables(dual)
    feed = {"moments": nd.mean(draws[:, None] ** powers, axis=0)}

    def objective(values):
        multipliers.setArray(values)
        return dual.eval(feed), sd.calculateGradients(feed)["multipliers"]

    multipliers.setArray(scipy.optimize.minimize(objective, np.zeros(4), jac=True, tol=1e-8).x)
    print("wanted moments", feed["moments"].round(4))
    print("fitted moments", nd.mean(grid[:, None] ** powers, axis=0, weights=p.eval()).round(4))
    print(f"entropy {entropy.eval():.4f} nats")

    figure, axes = plt.subplots(layout="constrained")
    axes.hist(draws, 60, density=True, color="lightgrey", label="data")
    axes.plot(
        grid, p.eval() / (grid[1] - grid[0]), label="largest entropy with its first four moments"
    )
    axes.legend()
    figure.savefig(arguments.output)
    nd.onnx.save(sd, arguments.model, outputs=["p", "entropy", "dual"])
    print(f"Saved {arguments.output} and {arguments.model}.")


if __name__ == "__main__":
    main()
