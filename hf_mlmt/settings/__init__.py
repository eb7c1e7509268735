"""The typed recipe, and the spelling of languages and pairs."""
