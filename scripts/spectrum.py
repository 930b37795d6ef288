"""`shapezoo spectrum`: a point cloud's Laplacian eigenvalues and modes."""

import argparse

from .cloud_io import add_cloud_options


def run(command: str, argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        f"shapezoo {command}",
        description="Compute the lowest eigenvalues and modes of a Laplacian on a bare point cloud.",
    )
    add_cloud_options(parser)
    parser.add_argument("--modes", "--count", type=int, default=30, help="how many (default: 30)")
    for name, choices, about in (
        (
            "operator",
            ("laplace_beltrami", "bochner", "hodge", "lichnerowicz"),
            "on functions, or on tangent fields",
        ),
        ("method", ("local", "rbf", "symmetric_rbf", "diffusion_maps"), "the RBF methods are dense"),
        ("kernel", ("gaussian", "inverse_quadratic", "matern"), "of the RBF methods"),
    ):
        parser.add_argument(
            f"--{name}",
            type=_word,
            choices=choices,
            default=choices[0],
            help=f"{about} (default: {choices[0]})",
        )
    parser.add_argument(
        "--width", type=float, help="of the kernel, in the file's units (default: by the spacing)"
    )
    options = parser.parse_args(argv)
    from .spectrum_outputs import write_spectrum

    write_spectrum(command, options)


def _word(text: str) -> str:
    return text.lower().replace("-", "_").replace("é", "e")
