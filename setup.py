"""Install heldout.pth, for which setuptools has no setting. The project is configured in pyproject.toml."""

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithStartupHook(build_py):
    def run(self):
        super().run()
        # An editable wheel discards `build_lib`.
        directory = (
            self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib
        )
        self.copy_file("heldout.pth", directory)


setup(cmdclass={"build_py": BuildWithStartupHook})
