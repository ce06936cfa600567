"""The steps of a cycle, one verb to a file, and the reasons that they give."""
