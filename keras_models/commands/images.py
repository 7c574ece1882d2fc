"""Classify your own images, given as a folder per class, with RFNiN-Scale or RFNiN."""

import argparse

from keras_models.commands.options import add_data_option, add_train_options, positive, prefer_onednn
from keras_models.commands.training import start_training


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_option(parser, "class folders; without train and test folders, a fifth is held out")
    add_train_options(parser, default_epochs="30")
    parser.add_argument(
        "--model",
        choices=("rfnin-scale", "rfnin"),
        default="rfnin-scale",
        help="the default has up to four scales per layer, and rfnin has one",
    )
    parser.add_argument("--order", type=int, choices=(3, 4), default=3, help="of the basis (default: 3)")
    parser.add_argument(
        "--width", type=float, default=1.0, metavar="X", help="multiplies each layer's channels (default: 1)"
    )
    parser.add_argument(
        "--image-size",
        type=positive,
        metavar="N",
        help="resize and pad to N x N pixels (default: the median longer side, kept within 32 to 224)",
    )


def run(args: argparse.Namespace) -> None:
    prefer_onednn()
    with start_training(args, "images") as training:
        from keras_models.datasets.images import image_folder

        with image_folder(args.data) as images:
            from keras_models.recipes.images import train
            from tf_spline.plot import confusion_matrix

            content = repr((images.groups, images.sides, images.summaries)).encode()
            trainer = training.trainer([images.labels, content])
            network = args.model, args.order, args.width, args.image_size
            model, metrics = train(images, *network, args.epochs, args.seed, trainer)
            figure = confusion_matrix(metrics["confusion_matrix"], images.classes)
            training.save(model, metrics, [("confusion.png", figure)])
