"""The course's tooling. `%load_ext tinyvllm.course` adds the magics that the notebooks use."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


def load_ipython_extension(shell: "InteractiveShell") -> None:
    import matplotlib.style

    from tinyvllm.course.magics import CourseMagics

    matplotlib.style.use("tinyvllm.course.course")
    shell.register_magics(CourseMagics)
