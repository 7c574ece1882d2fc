"""Train on real data that needs no download, then export the model and reload it."""

import argparse
import tempfile
from pathlib import Path

from keras_models.commands.options import positive
from keras_models.runs import new_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep the runs in this folder")
    parser.add_argument("--epochs", type=positive, metavar="N", help="a shorter or longer training")


def run(args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory(prefix="tf-spline-demo-") as scratch:
        _digit_graphs(Path(args.out or scratch) / "digit_graphs", args.epochs)
    if args.out is None:
        print("The demo's files are now deleted. Pass `--out DIR` to keep them.")


def _digit_graphs(out: Path, epochs: int | None) -> None:
    with new_run(out, task="digit_graphs", seed=0) as folder:
        print("SplineCNN on handwritten digits, each turned into a graph of its inked points.", flush=True)
        import numpy as np
        import tensorflow as tf

        import tf_spline
        from keras_models.datasets.digits import bundled_digits, ink_graph
        from keras_models.recipes import digit_graphs

        train, test = ([ink_graph(*digit) for digit in zip(*part, strict=True)] for part in bundled_digits())
        folder.save(*digit_graphs.train(train, test, epochs, seed=0))

    reloaded = tf.saved_model.load(str(out / "saved_model"))
    batches = tf_spline.data.graph_dataset(test, batch_size=250)
    predicted = np.concatenate([np.argmax(reloaded.serve(inputs), axis=1) for inputs, _ in batches])
    labels = np.array([graph.label for graph in test])
    accuracy = np.mean(predicted == labels)
    print(f"The reloaded SavedModel reads {accuracy:.1%} of {len(test):,} unseen digits right.")
    print("  true:     ", *labels[:30])
    print("  predicted:", *predicted[:30])
