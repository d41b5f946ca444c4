"""Where the module's files are."""

from pathlib import Path

MODULE_FOLDER = Path(__file__).resolve().parents[1]
ROOT = MODULE_FOLDER if (MODULE_FOLDER / "Resources").is_dir() else MODULE_FOLDER.parent  # installed, or a checkout
ICON = ROOT / "Resources" / "Icons" / "BreastDCERegistration.png"
PANEL = ROOT / "Resources" / "UI" / "BreastDCERegistration.ui"
PROJECT = ROOT / "pyproject.toml"
WORKER = Path(__file__).resolve().parent / "Worker" / "Main.py"
