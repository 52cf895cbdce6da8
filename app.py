"""`streamlit run app.py`"""

from lrdash.ui import shell

shell.run()
