"""`python -m benchmarks.tables` rewrites the generated tables in the manual."""

from benchmarks.tables import pages, with_current_tables


def main() -> None:
    for page in pages():
        old_text = page.read_text(encoding="utf-8")
        new_text = with_current_tables(old_text)
        if new_text != old_text:
            page.write_text(new_text, encoding="utf-8")
            print(f"Updated {page}")


if __name__ == "__main__":
    main()
