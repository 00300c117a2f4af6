"""Which files hold launch commands."""

SHELL_SUFFIXES = (".sh", ".bash", ".slurm", ".sbatch")
PROJECT_FILE = "pyproject.toml"  # declares the console scripts
MAKEFILE_NAMES = ("Makefile", "makefile", "GNUmakefile")


def is_launcher(name: str) -> bool:
    return name.endswith(SHELL_SUFFIXES) or name in (*MAKEFILE_NAMES, "dvc.yaml", "MLproject")
