"""The formats in which programs keep their strings: gettext, XLIFF, JSON and YAML."""
