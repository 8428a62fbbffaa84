"""The labels that leave a run in a file, and the corrections that come back in one."""
