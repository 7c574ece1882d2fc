"""Train on real data that needs no download, then export the models and reload them."""

import argparse
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from keras_models.commands.options import positive
from keras_models.runs import new_run

_RFNN_IMAGES = 300
_RFNN_EPOCHS = 80  # The paper has 1,000.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep the runs in this folder")
    parser.add_argument("--epochs", type=positive, metavar="N", help="a shorter or longer training")


def run(args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory(prefix="tf-spline-demo-") as scratch:
        out = Path(args.out or scratch)
        with (
            new_run(out / "digit_graphs", task="digit_graphs", seed=0) as graph_run,
            new_run(out / "rfnn", task="mnist", seed=0) as image_run,
        ):
            print(
                "1. SplineCNN on handwritten digits, each as a graph of its inked points.",
                flush=True,
            )
            import tf_spline
            from keras_models.datasets.digits import bundled_digits, ink_graph
            from keras_models.recipes import digit_graphs, mnist

            train, test = bundled_digits()
            train_graphs, test_graphs = (list(map(ink_graph, *digits)) for digits in (train, test))
            graph_run.save(*digit_graphs.train(train_graphs, test_graphs, args.epochs))
            batches = tf_spline.data.graph_dataset(test_graphs, batch_size=250)
            _try_export(graph_run.path, batches)

            print(f"\n2. Structured receptive fields on just {_RFNN_IMAGES} digits, as images.", flush=True)
            few = train.sample(_RFNN_IMAGES, seed=0)
            image_run.save(*mnist.train(few, test, epochs=args.epochs or _RFNN_EPOCHS))
            _try_export(image_run.path, mnist.dataset(test).batch(250))
    if args.out is None:
        print("The demo's files are now deleted. Pass `--out DIR` to keep them.")


def _try_export(run: Path, batches: Iterable[tuple[Any, Any]]) -> None:
    import numpy as np
    import tensorflow as tf

    reloaded = tf.saved_model.load(str(run / "saved_model"))
    pairs = [(labels, np.argmax(reloaded.serve(inputs), axis=1)) for inputs, labels in batches]
    labels, predicted = np.concatenate(pairs, axis=1)
    accuracy = np.mean(predicted == labels)
    print(f"The reloaded SavedModel reads {accuracy:.1%} of {len(labels):,} unseen digits right.")
    print("  true:     ", *labels[:30])
    print("  predicted:", *predicted[:30])
