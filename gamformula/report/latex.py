"""Spell any text in ASCII that pdfLaTeX sets with no package, whatever the document's encoding."""

import functools
import re
import unicodedata


def _pairs(table: str) -> dict[str, str]:
    """Read words that each are a sign and then the name of its command."""
    return {word[0]: "\\" + word[1:] for word in table.split()}


_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_MATH = {
    unicodedata.lookup(
        f"GREEK {'SMALL' if name.islower() else 'CAPITAL'} LETTER {name.replace('mbd', 'md')}"
    ): f"\\{name}"
    for name in _GREEK.split()
} | _pairs(
    "≤leq ≥geq ⩽leq ⩾geq ≦leq ≧geq ≠neq ≈approx ≡equiv ∞infty √surd ±pm ∓mp ×times ÷div ·cdot "
    "⋅cdot ∆Delta ∑Sigma ∂partial ∈in ∝propto →rightarrow ←leftarrow ↑uparrow ↓downarrow "
    "↔leftrightarrow •bullet ςvarsigma ~sim ∼sim ¬neg"
)
# These Greek letters look like Latin ones, and so have no command.
_LATIN_TWINS = dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))
_TEXT = _pairs(
    "ßss æae ÆAE œoe ŒOE øo ØO łl ŁL ıi §S ¶P †dag ‡ddag £pounds €texteuro ¥textyen ¢textcent "
    "©copyright ®textregistered °textdegree ‰textperthousand –textendash —textemdash "
    "‘textquoteleft ’textquoteright “textquotedblleft ”textquotedblright ¡textexclamdown "
    "¿textquestiondown \\textbackslash ^textasciicircum <textless >textgreater |textbar "
    "`textasciigrave 'textquotesingle"
)
# The default fonts lack these and the ogonek. The T1 fonts, which LaTeX itself declares, have them.
_T1_TEXT = _pairs(
    "đdj ĐDJ ðdh ÐDH þth ÞTH ŋng ŊNG «guillemotleft »guillemotright „quotedblbase ‚quotesinglbase"
)
_IN_T1 = r"{\fontencoding{T1}\selectfont%s}"
_ACCENTS = {
    mark: rf"\{name}{{%s}}"
    for mark, name in zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0326\u0327\u0331",
        "`'^~=u.\"rHvdccb",
        strict=True,
    )
} | {"\N{COMBINING OGONEK}": _IN_T1 % r"\k{%s}"}
_SCRIPTS = {"<sub>": r"\textsubscript", "<super>": r"\textsuperscript"}

_SPELLED = (
    {mark: "\\" + mark for mark in "#$%&_{}"}
    # Brackets and stars are braced because a line break would take them as its own arguments.
    | {mark: "{" + mark + "}" for mark in "[]*"}
    | {sign: f"${command}$" for sign, command in _MATH.items()}
    | {sign: command + "{}" for sign, command in _TEXT.items()}
    | {sign: _IN_T1 % command for sign, command in _T1_TEXT.items()}
    | _LATIN_TWINS
    | {"−": "$-$", "‐": "-", "⁄": "/", "′": "$'$", '"': r"\texttt{\char34}"}
)


def escape(text: str, numeric: bool = False) -> str:
    r"""Return LaTeX for ``text``. A sign that it cannot set is shown as its code point.

    Examples
    --------
    >>> print(escape("Łódź CO₂ ≥ 5%"))
    \L{}\'{o}d\'{z} CO\textsubscript{2} $\geq$ 5\%
    """
    spelled = "".join(map(_spell, unicodedata.normalize("NFC", text)))
    spelled = re.sub("-(?=-)", "-{}", spelled)
    return re.sub(r"^-(?=\d)", "$-$", spelled) if numeric else spelled


@functools.lru_cache(maxsize=1024)
def _spell(sign: str) -> str:
    if sign in _SPELLED:
        return _SPELLED[sign]
    if sign.isascii() and sign.isprintable():
        return sign
    if sign.isspace():
        return " "
    base, *marks = list(unicodedata.normalize("NFD", sign))
    if marks and base.isalpha() and (base.isascii() or base in _SPELLED):
        # The accents of text neither stack nor reach into mathematics, where the Greek letters are.
        accent = "%s" if base in _MATH else _ACCENTS.get(marks[0], "%s")
        return accent % _spell(base)
    if (plain := unicodedata.normalize("NFKC", sign)) != sign:
        script = _SCRIPTS.get(unicodedata.decomposition(sign).partition(" ")[0], "")
        return f"{script}{{{''.join(map(_spell, plain))}}}"
    code_point = rf"\tiny[U+{ord(sign):04X}]"
    if not sign.isprintable():
        return f"{{{code_point}}}"
    # XeLaTeX and LuaLaTeX, which define this command, take the sign from the document's font.
    return rf"{{\ifdefined\Umathchar\symbol{{{ord(sign)}}}\else{code_point}\fi}}"
