"""Freeze a small graph with real TensorFlow (tensorflow-cpu), and record its answers."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

HERE = Path(__file__).parent
SCALE = tf.Variable([0.5, 2.0, -1.0, 3.0])


def everything(x, loose):
    mean, variance = tf.nn.moments(x, [0, 2])
    results = {
        "mean": mean,
        "variance": variance,
        "logsumexp": tf.reduce_logsumexp(x, 1),
        "logsumexp_any_rank": tf.reduce_logsumexp(loose),
        "std": tf.math.reduce_std(x * SCALE, -1, keepdims=True),
        "norm": tf.norm(x, axis=2),
        "norm_whole": tf.norm(x),
        "norm_1": tf.norm(x, 1, axis=0),
        "norm_3": tf.norm(x, 3, axis=1),
        "norm_inf": tf.norm(x, np.inf, axis=1),
        "count_nonzero": tf.math.count_nonzero(x, 0),
        "no_axes": tf.reduce_sum(x, []),
        "integer_mean": tf.reduce_mean(tf.cast(x * 9, tf.int32), 1),
        "all": tf.reduce_all(x > -1, 2),
        "any": tf.reduce_any(tf.math.is_nan(tf.sqrt(x)), 1),
        "argmax": tf.argmax(x, 1, tf.int32),
        "argmin": tf.argmin(x, 0),
        "cumsum": tf.cumsum(x, 1, exclusive=True, reverse=True),
        "cumprod": tf.math.cumprod(x, -1),
        "linspace": tf.raw_ops.LinSpace(start=tf.reduce_min(x), stop=2.0, num=tf.shape(x)[0]),
        "linspace_composed": tf.linspace(tf.reduce_min(x), 2.0, 5),
        "range": tf.range(tf.size(x), 0, -7),
        "close": tf.raw_ops.ApproximateEqual(x=x, y=tf.round(x), tolerance=0.25),
        "halves": tf.cast(tf.constant([1.5, 3], tf.bfloat16), tf.float32) + x[0, 0, :2],
        "large": tf.cast(tf.constant(2**32 - 1, tf.uint32), tf.float32) * x[..., None, -1],
        "product": tf.concat([x[:, 0], x[:, 1]], 0) @ tf.transpose(x[0]),
    }
    for name in ("sum", "max", "min", "prod", "euclidean_norm"):
        results[name] = getattr(tf.math, f"reduce_{name}")(x, [0, 1])
    return {name: tf.identity(value, f"out_{name}") for name, value in results.items()}


def main():
    specs = tf.TensorSpec([None, 3, 4], name="x"), tf.TensorSpec(None, name="loose")
    function = tf.function(everything).get_concrete_function(*specs)
    graph = convert_variables_to_constants_v2(function).graph.as_graph_def()
    graph.ClearField("debug_info")
    (HERE / "frozen.pb").write_bytes(graph.SerializeToString())
    x = np.random.default_rng(0).normal(size=(5, 3, 4)).astype("f4")
    x[1, :, 2] = 0
    answers = {f"out_{name}": value.numpy() for name, value in function(x, x).items()}
    np.savez_compressed(HERE / "frozen.npz", x=x, **answers)


if __name__ == "__main__":
    main()
