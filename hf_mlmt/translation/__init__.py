"""Text in and text out, with the torch engine or CTranslate2."""
