"""The state of one browser tab, and the results cached from it. No module here renders a page."""
