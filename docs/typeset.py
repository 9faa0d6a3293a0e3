"""A hook of MkDocs: turn the TeX of pages and docstrings into MathML, which browsers typeset themselves."""

import html
import re

from latex2mathml.converter import convert

FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)
TAG = re.compile(r"\\tag\{(.*?)\}")
# What TeX does by itself, and the converter has to be told.
SPELLED_OUT = {
    r"\{aligned\}": "{align*}",
    r"(\\math(?:bf|cal|rm|bb)) (\w)": r"\1{\2}",
    r"(\\(?:ln|log|exp|tanh|sin|cos|arcsin|max|min)|\\operatorname\{\w+\}) (?=[\w\\])": r"\1\\, ",
}


def typeset(match: re.Match[str]) -> str:
    tex = html.unescape(match[2])
    plain = TAG.sub("", tex)
    for pattern, replacement in SPELLED_OUT.items():
        plain = re.sub(pattern, replacement, plain)
    mathml = convert(plain, display="inline" if match[1] == "span" else "block")
    mathml = mathml.replace("<mo>&#x0002F;", '<mo lspace="0" rspace="0">&#x0002F;')
    if unknown := re.search(r">(\\[A-Za-z]+)<", mathml):
        raise ValueError(f"{unknown[1]} cannot be typeset, in {tex}")
    if match[1] == "span":
        return mathml
    number = "".join(f"<span>({tag})</span>" for tag in TAG.findall(tex))
    return f'<div class="formula">{mathml}{number}</div>'


def on_page_content(content: str, **_: object) -> str:
    return FORMULA.sub(typeset, content)
