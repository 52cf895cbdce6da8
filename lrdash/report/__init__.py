"""Text, tables, charts and exports, built from results with no dependence on Streamlit."""
