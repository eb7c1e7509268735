"""Three sentence pairs, and ways to lay them out in files."""

import json

EN = ["The ferry waits at the pier.", "My uncle keeps two goats.", "Close the window, please."]
DE = ["Die Fähre wartet am Steg.", "Mein Onkel hält zwei Ziegen.", "Schließ bitte das Fenster."]
PAIRS = list(zip(EN, DE, strict=True))


def write(folder, files):
    """A list is a file's lines, and a tuple in it is a row of TSV."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, list):
            content = "".join(("\t".join(row) if isinstance(row, tuple) else row) + "\n" for row in content)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def dumped(mlmt, *arguments):
    rows = map(json.loads, mlmt("data", "--dump", *arguments).out.splitlines())
    return [(row["src"], row["tgt"]) for row in rows]


def texts(split):
    return [(row["src"], row["tgt"]) for row in split]


def tmx(pairs, languages=("en", "de")):
    variant = '<tuv xml:lang="{}"><seg>{}</seg></tuv>'.format
    units = "".join(f"<tu>{''.join(map(variant, languages, pair))}</tu>" for pair in pairs)
    return f'<?xml version="1.0"?><tmx version="1.4"><header/><body>{units}</body></tmx>'
