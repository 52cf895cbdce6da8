"""The server process: Streamlit patches and the memory that all sessions share."""
