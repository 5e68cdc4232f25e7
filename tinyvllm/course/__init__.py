"""The course's tooling. `%load_ext tinyvllm.course` adds the magics that the notebooks use."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


def load_ipython_extension(shell: "InteractiveShell") -> None:
    from tinyvllm.course.magics import CourseMagics

    shell.register_magics(CourseMagics)
