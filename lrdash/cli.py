"""The `lrdash` command: `streamlit run` on the installed app, bound to localhost by default."""

import os
import runpy
import sys
from pathlib import Path

from lrdash.utils import limits

PACKAGE_DIRECTORY = Path(__file__).parent


def main() -> None:
    """Run the dashboard. Arguments are passed to Streamlit, as in `lrdash --server.port 8600`."""
    # A wheel carries the app inside the package; a checkout has it beside the package.
    app_directory = PACKAGE_DIRECTORY / "dashboard"
    if not app_directory.is_dir():
        app_directory = PACKAGE_DIRECTORY.parent
    os.environ.setdefault("STREAMLIT_SERVER_ADDRESS", "localhost")
    os.environ.setdefault("STREAMLIT_SERVER_MAX_UPLOAD_SIZE", str(limits.FILE_MB.value))
    sys.argv = ["streamlit", "run", str(app_directory / "app.py"), *sys.argv[1:]]
    runpy.run_module("streamlit", run_name="__main__")
