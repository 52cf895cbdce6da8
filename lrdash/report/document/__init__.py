"""The contents of a report, which the HTML and Word writers both lay out."""
