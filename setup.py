"""The one build step that pyproject.toml cannot state: kernels/ goes inside the package."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithKernels(build_py):
    def run(self):
        if self.editable_mode:  # the loader then finds kernels/ next to the package
            return super().run()
        package = Path(self.build_lib, "gpurec")
        # pip builds in the checkout, where an earlier build may have left files that are now gone.
        shutil.rmtree(package, ignore_errors=True)
        super().run()
        shutil.copytree("kernels", package / "kernels")


setup(cmdclass={"build_py": BuildWithKernels})
