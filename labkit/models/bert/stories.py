"""Generated paragraphs and questions, on which the built-in BERT is trained and scored.

A paragraph tells who did what to which thing, where, when and for how much. It uses the same few people, deeds and
things again and again, so one word of a question never finds the sentence: it takes two, and that takes attention.
"""

import random
import string
from collections.abc import Sequence
from dataclasses import dataclass

from labkit.models.bert.questions import Question

KINDS = ("who", "what", "where", "when")
UNSEEN_KIND = "price"  # never asked in training, so that fine-tuning has something to teach

CAST = 4  # how many people, deeds and things one paragraph draws on
MOST_SENTENCES = 9  # the longest paragraphs need a second window of 128 tokens
PRONOUN_SHARE = 0.5  # of the sentences that are about the same person as the one before


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


PEOPLE = _words(
    "baker pilot doctor farmer sailor teacher tailor miner judge nurse poet chemist dancer driver mayor potter "
    "singer weaver banker gardener"
)
THINGS = _words(
    "kite clock boat lamp piano wagon mirror table drum bicycle radio camera compass ladder kettle bench violin "
    "telescope sledge cabinet"
)
SIZES = _words("small large tiny huge heavy narrow")
COLOURS = _words("red green blue yellow black white grey brown purple silver")
MONTHS = _words("January February March April May June July August September October November December")
TOWN_STARTS = _words("Ash Oak Elm Stan Mill Wood Fair Brook Hart Lang Nor Whit")
TOWN_ENDS = _words("ford bury wick field mouth bridge ham stead")
DEEDS = (  # each has two verbs, as (present, past), and a question may use the one that its sentence does not
    (("build", "built"), ("assemble", "assembled")),
    (("buy", "bought"), ("purchase", "purchased")),
    (("repair", "repaired"), ("mend", "mended")),
    (("sell", "sold"), ("auction", "auctioned")),
    (("paint", "painted"), ("decorate", "decorated")),
    (("clean", "cleaned"), ("wash", "washed")),
    (("inspect", "inspected"), ("examine", "examined")),
    (("rent", "rented"), ("hire", "hired")),
)

STATEMENTS = (
    "{who} {did} {what} in {where} in {when} for {price}.",
    "in {when} {who} {did} {what} for {price} in {where}.",
    "in {where}, {who} {did} {what} for {price} in {when}.",
    "for {price}, {who} {did} {what} in {when} in {where}.",
)
PASSIVE_STATEMENT = "{what} was {did} by {who} in {where} in {when} for {price}."
QUESTIONS = {
    "who": ("Who {did} the {thing}?", "By whom was the {thing} {did}?"),
    "what": ("What did the {person} {do}?", "What was {did} by the {person}?"),
    "where": ("Where was the {thing} {did}?", "Where did the {person} {do} something?"),
    "when": ("When was the {thing} {did}?", "When did the {person} {do} the {thing}?"),
    UNSEEN_KIND: ("How much did the {person} {do} the {thing} for?", "For how much was the {thing} {did}?"),
}


@dataclass(frozen=True)
class _Event:
    person: str
    deed: Sequence[tuple[str, str]]
    thing: str
    passages: dict[str, tuple[int, str]]  # for each kind of question: where its answer starts, and the answer


def generate(split: str, index: int, count: int = 1, kinds: Sequence[str] = KINDS) -> list[Question]:
    """`count` questions about one paragraph. The same split and index always give the same paragraph."""
    chance = random.Random(f"{split}/{index}")
    paragraph, events = _story(chance)
    asked = []
    for _ in range(count):
        event, kind = chance.choice(events), chance.choice(kinds)
        do, did = chance.choice(event.deed)
        text = chance.choice(QUESTIONS[kind]).format(person=event.person, thing=event.thing, do=do, did=did)
        start, answer = event.passages[kind]
        asked.append(Question(text, paragraph, (answer,), start))
    return asked


def questions(split: str, count: int, kinds: Sequence[str] = KINDS) -> list[Question]:
    """One question about each of the split's first `count` paragraphs."""
    return [generate(split, index, 1, kinds)[0] for index in range(count)]


def vocabulary() -> list[str]:
    """Word pieces in lower case. Towns and years take two each, and any other word is spelt letter by letter."""
    patterns = [*STATEMENTS, PASSIVE_STATEMENT, *(pattern for group in QUESTIONS.values() for pattern in group)]
    fixed = " ".join(text for pattern in patterns for text, *_ in string.Formatter().parse(pattern))
    verbs = [form for deed in DEEDS for verb in deed for form in verb]
    numbers = [str(number) for number in range(10, 100)]
    characters = string.ascii_lowercase + string.digits
    starts = [*PEOPLE, *THINGS, *SIZES, *COLOURS, *MONTHS, *TOWN_STARTS, *verbs, *numbers, *characters]
    starts += [*fixed.translate(str.maketrans("", "", string.punctuation)).split(), "he", "she", "also", "coins"]
    ends = [*TOWN_ENDS, *numbers, *characters]
    pieces = {piece.lower() for piece in starts} | {f"##{piece}" for piece in ends} | set(string.punctuation)
    return ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *sorted(pieces)]


def _story(chance: random.Random) -> tuple[str, list[_Event]]:
    people, deeds, things = chance.sample(PEOPLE, CAST), chance.sample(DEEDS, CAST), chance.sample(THINGS, CAST)
    # The cells of a Latin square: any two of person, deed and thing belong to one sentence at most.
    cells = chance.sample(range(CAST * CAST), chance.randint(3, MOST_SENTENCES))
    paragraph = ""
    events: list[_Event] = []
    named = None  # the person whom the sentence before began with
    for row, column in (divmod(cell, CAST) for cell in cells):
        person, deed, thing = people[row], deeds[column], things[(row + column) % CAST]
        parts = _details(chance, thing) | {"who": f"the {person}", "did": chance.choice(deed)[1]}
        is_pronoun = person == named and chance.random() < PRONOUN_SHARE
        if is_pronoun:
            parts["who"] = chance.choice(("he also", "she also"))
        pattern = STATEMENTS[0] if is_pronoun else chance.choice((*STATEMENTS, PASSIVE_STATEMENT))
        paragraph, passages = _append(paragraph, pattern, parts)
        if is_pronoun:
            passages["who"] = events[-1].passages["who"]
        named = None if is_pronoun or pattern == PASSIVE_STATEMENT else person
        events.append(_Event(person, deed, thing, passages))
    return paragraph, events


def _details(chance: random.Random, thing: str) -> dict[str, str]:
    adjectives = [chance.choice(group) for group in (SIZES, COLOURS) if chance.random() < 0.5]
    month = [chance.choice(MONTHS)] if chance.random() < 0.4 else []
    return {
        "what": " ".join(["a", *adjectives, thing]),
        "where": chance.choice(TOWN_STARTS) + chance.choice(TOWN_ENDS),
        "when": " ".join([*month, str(chance.randint(1910, 1999))]),
        "price": f"{chance.randint(20, 99)} coins",
    }


def _append(paragraph: str, pattern: str, parts: dict[str, str]) -> tuple[str, dict[str, tuple[int, str]]]:
    """The paragraph with one more sentence, and where each of that sentence's parts stands in it."""
    before = f"{paragraph} " if paragraph else ""
    sentence = ""
    starts = {}
    for text, name, *_ in string.Formatter().parse(pattern):
        sentence += text
        if name:
            starts[name] = len(before) + len(sentence)
            sentence += parts[name]
    whole = before + sentence[0].upper() + sentence[1:]
    return whole, {name: (start, whole[start : start + len(parts[name])]) for name, start in starts.items()}
