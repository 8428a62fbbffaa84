"""The application, which the command line, the page and a notebook all call."""
