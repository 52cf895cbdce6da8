"""A minimal Streamlit app: the baseline for the browser latency suite.

By default it draws one 100-point chart. With `?page=NAME`, it draws the precomputed charts in
NAME.json, in the directory that the environment variable CHARTS_DIRECTORY names.
"""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st

st.set_page_config(layout="wide")
uploaded_file = st.sidebar.file_uploader("File")
frequency = st.sidebar.select_slider("Frequency", range(1, 101), 50)
if uploaded_file:
    st.caption(f"all {len(pd.read_csv(uploaded_file)):,} rows")

# A latency measurement ends when a chart is redrawn, so each timed input must change a chart.
page_name = st.query_params.get("page")
if page_name:
    if page_name not in st.session_state:
        path = Path(os.environ["CHARTS_DIRECTORY"], f"{page_name}.json")
        charts = json.loads(path.read_text(encoding="utf-8"))
        st.session_state[page_name] = [go.Figure(chart) for chart in charts]
    figures = st.session_state[page_name]
    for column, figure in zip(st.columns(len(figures)), figures, strict=True):
        column.plotly_chart(figure.update_layout(title_text=str(frequency)))
else:
    x = np.linspace(0, 1, 100)
    trace = go.Scatter(x=x, y=np.sin(frequency * x), name=str(bool(uploaded_file)))
    st.plotly_chart(go.Figure(trace))
