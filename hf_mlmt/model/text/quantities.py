"""Numbers with their signs, units and currencies, and whether a translation has kept them."""

import unicodedata
from collections import Counter
from typing import NamedTuple

import regex

FEWEST_DIGITS = 4  # shorter numbers are often written out in a translation

_MINUS = "-−–"
_UNIT = (
    r"(?:km/h|m/s|[kcmµμn]?m|[kmµμn]?g|[dcmµμ]l|[mµμ]L|[kMGm]?W|[kMG]Wh|[kMG]?Hz|[kKMGT]B|[kh]Pa|kV|mAh|ms|°[CF])"
    r"(?![\p{L}\p{M}\d'’])"
)
_GROUPED = r"\d{1,3}(?P<separator>[.,'’ \u00a0\u202f\u066c])\d{3}(?:(?P=separator)\d{3})*(?!\d)"
# In a date such as 14.03.2021, or an address such as 10.0.0.1, each run of digits is a number of its own.
_NUMBER = rf"(?<!\d[.,])(?P<whole>{_GROUPED}|\d++)(?:(?!(?P=separator))[.,\u066b](?P<fraction>\d++))?(?![.,]?\d)|\d++"
# After a word or a number, a dash is a hyphen or part of a range.
_SIGN = rf"(?<![^\s(\[=:<>~≈\"“„«])[{_MINUS}+](?=\p{{Sc}}?\d)|(?<=\p{{Sc}})[{_MINUS}]|−"
_QUANTITY = regex.compile(
    rf"(?P<sign>{_SIGN})?(?:\p{{Sc}}(?P<sign>[{_MINUS}])?)?(?P<number>{_NUMBER})(?:\s?(?P<unit>{_UNIT}))?"
)
# All that belongs together, which is more than one number in a date, a time or a range.
WHOLE_QUANTITY = (
    rf"(?:{_SIGN})?(?:\p{{Sc}}[{_MINUS}]?)?\d++(?:[.,:/'’\u00a0\u202f\u066b\u066c]\d++|(?<!\d{{4}}) \d{{3}}(?!\d))*+"
    rf"(?:\s?(?:{_UNIT}|[%‰°]|\p{{Sc}}(?!\d)))?"
)
_DIGIT = regex.compile(r"\d")
_SYMBOL = regex.compile(r"[\p{Sm}\p{Sc}\p{So}\p{No}%‰§@\\]")
_MINUS_IN_WORDS = regex.compile(r"(?i)(?:minus|moins|menos|meno|минус)\s$")
_NEXT_LETTER = regex.compile(r"[\s-]?(\p{L})")
# A translation may write a symbol out. A name that is missing here only costs a second search, with a stand-in.
_SYMBOL_NAMES = {
    symbol: regex.compile(f"(?i){names}")
    for symbol, names in {
        "$": r"d[oóö]ll?[aá]r|долл?ар|\bUSD|美元|ドル|달러|دولار|دلار|đô la",
        "€": r"\beur[oó]?(?!p)|[еє]вро(?!п)|ευρώ|欧元|歐元|ユーロ|유로|یورو|يورو",
        "£": r"pound|pfund|\blivres?\b|libras?\b|sterl|\bGBP|фунт|funt|英镑|英鎊|ポンド|파운드",
        "¥": r"\b[yij]en|yuan|[ий]ен|円|元",
        "%": r"pro[czs]ent|p[eo]u?r ?[cs]i?ent|процент|відсот|百分|パーセント|퍼센트|درصد|٪|yüzde|phần trăm",
        "°": r"\bgra[dou]|degr|градус|度|도",
    }.items()
}


class Quantity(NamedTuple):
    digits: str  # in ASCII, with a point before any fraction
    sign: str = ""  # `-` or `+`
    unit: str = ""
    next_letter: str = ""  # which may begin the name of a unit

    @property
    def is_checked(self) -> bool:
        """Whether a translation must have it in digits."""
        return len(self.digits) >= FEWEST_DIGITS or "." in self.digits or bool(self.sign or self.unit)

    def is_kept_in(self, other: "Quantity") -> bool:
        """Return whether another quantity of the same digits says the same."""
        if (self.sign == "-") != (other.sign == "-"):
            return False
        if other.unit or not self.unit:
            return not self.unit or other.unit == self.unit
        # The unit may be written out, or in another script.
        is_latin = other.next_letter < "\u0250"
        return not is_latin or other.next_letter.lower() == self.unit.replace("°", "g")[0].lower()


def quantities(text: str) -> list[Quantity]:
    """List the numbers of a text, in whichever script and with whichever separators."""
    if not _DIGIT.search(text):
        return []
    listed = []
    for found in _QUANTITY.finditer(text):
        digits = _ascii_digits(found["whole"] or found["number"])
        if found["fraction"]:
            digits += "." + _ascii_digits(found["fraction"])
        sign = found["sign"] or ("-" if _MINUS_IN_WORDS.search(text[max(0, found.start() - 6) : found.start()]) else "")
        letter = _NEXT_LETTER.match(text, found.end())
        sign = "-" if sign and sign in _MINUS else sign
        listed.append(Quantity(digits, sign, found["unit"] or "", letter[1] if letter else ""))
    return listed


def is_checked(text: str) -> bool:
    """Return whether a text has a number or a symbol that a translation must keep."""
    return bool(_SYMBOL.search(text)) or any(quantity.is_checked for quantity in quantities(text))


def keeps_quantities(source: str, translation: str) -> bool:
    """Return whether a translation has each checked number as often as its source, with its sign and its unit."""
    given = quantities(source)
    checked = [quantity for quantity in given if quantity.is_checked]
    if not checked:
        return True
    written = quantities(translation)
    for quantity in checked:
        same = [other for other in written if other.digits == quantity.digits]
        is_long = len(quantity.digits) >= FEWEST_DIGITS
        if is_long and len(same) != sum(other.digits == quantity.digits for other in given):
            return False
        if not any(map(quantity.is_kept_in, same)):
            return False
    return True


def keeps_symbols(source: str, translation: str) -> bool:
    """Return whether a translation has each symbol as often as its source, or has written it out."""
    given = _symbols(source)
    if not given:
        return True
    written = _symbols(translation)
    for symbol, times in given.items():
        names = _SYMBOL_NAMES.get(symbol)
        is_written_out = names is not None and written[symbol] < times and names.search(translation)
        if written[symbol] != times and not is_written_out:
            return False
    return True


def _symbols(text: str) -> Counter[str]:
    """A full-width symbol is the same as its narrow form."""
    symbols = _SYMBOL.findall(text.replace("％", "%"))
    return Counter(unicodedata.normalize("NFKC", symbol) if symbol > "\uff00" else symbol for symbol in symbols)


def _ascii_digits(written: str) -> str:
    return "".join(str(int(character)) for character in written if character.isdecimal())
