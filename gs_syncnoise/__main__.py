"""`gs-syncnoise NAME ...` is `python -m gs_syncnoise.NAME ...`."""

import argparse
import sys
from importlib import import_module

COMMANDS = {
    "edit": "edit a splat file from a text prompt",
    "view": "edit a splat file in the browser",
    "train": "train splats from a capture, photos or a video",
    "render": "draw a splat file as stills, depth or a video",
    "convert": "write a splat file in another format",
    "evaluate": "score an edit",
    "batch": "train, edit and score many scenes",
    "sample": "write the sample scene",
}


def main() -> int:
    parser = argparse.ArgumentParser("gs-syncnoise", description="Edit 3D Gaussian Splatting scenes from a prompt.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return import_module(f"gs_syncnoise.{parser.parse_args(sys.argv[1:2]).command}").main(sys.argv[2:])


if __name__ == "__main__":
    sys.exit(main())
