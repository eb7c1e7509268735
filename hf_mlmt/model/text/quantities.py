"""Numbers with their signs, units and currencies, and whether a translation has kept them."""

import unicodedata
from collections import Counter
from typing import NamedTuple

import regex

FEWEST_DIGITS = 4  # A translation often writes a shorter number out in words.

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
# This matches all that belongs together, which may be several numbers, as in a date or a time.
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
    """A number as it stands in a text.

    Attributes:
        digits: Its digits in ASCII, with a point before any fraction.
        sign: `-`, `+` or nothing.
        unit: The symbol of its unit, if it has one.
        next_letter: The first letter after it, which may begin the name of a unit.
    """

    digits: str
    sign: str = ""
    unit: str = ""
    next_letter: str = ""

    @property
    def is_checked(self) -> bool:
        """Whether a translation must have this quantity in digits."""
        return len(self.digits) >= FEWEST_DIGITS or "." in self.digits or bool(self.sign or self.unit)

    def is_kept_in(self, other: "Quantity") -> bool:
        """Return whether another quantity of the same digits has the same sign and unit."""
        if (self.sign == "-") != (other.sign == "-"):
            return False
        if not self.unit:
            return True
        if other.unit:
            return other.unit == self.unit
        # The unit may be in another script, or written out as "grams" or "Grad" are.
        is_latin = other.next_letter < "\u0250"
        initial = self.unit.replace("°", "g")[0].lower()
        return not is_latin or other.next_letter.lower() == initial


def quantities(text: str) -> list[Quantity]:
    """List the numbers of a text, in whichever script and with whichever separators."""
    if not _DIGIT.search(text):
        return []
    listed = []
    for match in _QUANTITY.finditer(text):
        digits = _ascii_digits(match["whole"] or match["number"])
        if match["fraction"]:
            digits += "." + _ascii_digits(match["fraction"])
        letter = _NEXT_LETTER.match(text, match.end())
        next_letter = letter[1] if letter else ""
        listed.append(Quantity(digits, _sign_of(match, text), match["unit"] or "", next_letter))
    return listed


def _sign_of(quantity: "regex.Match[str]", text: str) -> str:
    sign = quantity["sign"]
    if sign:
        return "-" if sign in _MINUS else sign
    text_before = text[max(0, quantity.start() - len("minus ")) : quantity.start()]
    return "-" if _MINUS_IN_WORDS.search(text_before) else ""


def is_checked(text: str) -> bool:
    """Return whether a text has a number or a symbol that a translation must keep."""
    return bool(_SYMBOL.search(text)) or any(quantity.is_checked for quantity in quantities(text))


def keeps_quantities(source: str, translation: str) -> bool:
    """Return whether a translation has each checked number as often as its source, with its sign and its unit."""
    in_source = quantities(source)
    checked = [quantity for quantity in in_source if quantity.is_checked]
    if not checked:
        return True
    in_translation = quantities(translation)
    for quantity in checked:
        counterparts = [other for other in in_translation if other.digits == quantity.digits]
        if len(quantity.digits) >= FEWEST_DIGITS:
            times_in_source = sum(other.digits == quantity.digits for other in in_source)
            if len(counterparts) != times_in_source:
                return False
        if not any(map(quantity.is_kept_in, counterparts)):
            return False
    return True


def keeps_symbols(source: str, translation: str) -> bool:
    """Return whether a translation has each symbol as often as its source, or has written it out."""
    in_source = _count_symbols(source)
    if not in_source:
        return True
    in_translation = _count_symbols(translation)
    for symbol, times in in_source.items():
        if in_translation[symbol] > times:
            return False
        if in_translation[symbol] < times and not _is_written_out(symbol, translation):
            return False
    return True


def _is_written_out(symbol: str, text: str) -> bool:
    return symbol in _SYMBOL_NAMES and bool(_SYMBOL_NAMES[symbol].search(text))


def _count_symbols(text: str) -> Counter[str]:
    """Count the symbols of a text. A full-width symbol counts as its narrow form."""
    symbols = _SYMBOL.findall(text.replace("％", "%"))
    return Counter(unicodedata.normalize("NFKC", symbol) if symbol > "\uff00" else symbol for symbol in symbols)


def _ascii_digits(written: str) -> str:
    return "".join(str(int(character)) for character in written if character.isdecimal())
