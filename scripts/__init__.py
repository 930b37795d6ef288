"""The `shapezoo` command, with its reports and plots."""
