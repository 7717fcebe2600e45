"""Writing the document of a chart that was built in Python, and checking its types."""
