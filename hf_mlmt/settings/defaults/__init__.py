"""The automatic defaults. Each is a function of `Facts`, and its docstring is its entry on the settings page."""
