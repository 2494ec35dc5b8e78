"""The sample's words, grouped by meaning so that verbs can choose their arguments."""

from dataclasses import dataclass

NOUNS = {
    "person": """teacher doctor farmer student lawyer pilot nurse baker sailor artist engineer
        neighbour journalist musician scientist child woman man driver manager tourist soldier
        judge poet architect librarian gardener merchant dancer painter waiter dentist carpenter
        plumber tailor singer actor author editor professor officer visitor customer passenger
        stranger cousin uncle aunt friend colleague mayor senator banker clerk chef mechanic
        photographer historian detective apprentice volunteer landlord shepherd captain athlete
        translator surgeon priest tenant guest""",
    "animal": """dog cat horse rabbit fox wolf goat cow pig duck goose owl eagle sparrow mouse
        squirrel bear tiger lion monkey donkey puppy kitten lamb turtle frog parrot otter
        swan hen""",
    "food": """apple cake sandwich potato tomato carrot pie biscuit sausage pancake onion peach
        pear banana cookie omelette salad pizza dumpling mushroom strawberry melon muffin egg""",
    "writing": """letter book report article poem novel essay contract message note diary story
        newspaper magazine manuscript recipe review proposal invitation speech chapter
        script memo""",
    "vehicle": """car truck bus van tractor taxi wagon jeep ambulance carriage limousine trailer""",
    "building": """house school church library museum hospital factory hotel cottage castle barn
        theatre office station warehouse cabin restaurant bakery palace temple garage shop""",
    "place": """village city town valley forest island park garden meadow harbour market desert
        region province suburb field orchard canyon district square""",
    "object": """lamp clock chair table basket bottle mirror ladder box bucket hammer knife camera
        radio computer telephone umbrella suitcase vase kettle bowl shelf desk bicycle guitar piano
        violin telescope candle key""",
    "garment": """coat shirt jacket hat scarf dress sweater uniform skirt glove boot apron
        robe tie""",
    "event": """meeting concert wedding festival lecture party conference election trial ceremony
        parade exhibition race debate interview rehearsal auction banquet tournament workshop""",
    "idea": """plan idea theory decision question problem rule method argument offer suggestion
        promise answer strategy policy request opinion solution mistake rumour""",
    "plant": """tree flower rose tulip bush vine oak cactus fern daisy lily shrub""",
}

_THINGS = "old new small large cheap expensive heavy broken beautiful dusty red blue green shiny"
ADJECTIVES = {
    "person": """young old tired famous clever friendly nervous polite cheerful angry quiet patient
        curious generous lonely brave busy honest proud shy wealthy anxious stubborn ambitious""",
    "animal": "hungry small wild brown black white timid playful sleepy young fierce gentle noisy",
    "food": "fresh delicious warm cold tasty stale large small wonderful cheap",
    "writing": "long short boring brilliant strange recent famous confusing detailed funny sad",
    "vehicle": "old new rusty fast slow red black dirty expensive empty noisy reliable",
    "building": "old modern empty huge tiny crowded elegant famous abandoned gloomy splendid",
    "place": "quiet remote beautiful peaceful vast ancient crowded lovely dangerous northern",
    "object": _THINGS,
    "garment": "warm clean dirty wet elegant black white yellow grey ragged expensive new",
    "event": "long important annual public secret exciting dull formal successful chaotic",
    "idea": "simple difficult clever foolish bold unusual sensible important dangerous original",
    "plant": "tall young wild rare lovely dry healthy delicate enormous fragrant",
}

# Kinds of subject, kinds of object, verbs.
_TRANSITIVE = (
    (
        "person",
        "person",
        """help meet invite thank hire visit admire trust blame praise greet call
        warn interview teach follow criticise recognise forgive encourage advise ignore annoy""",
    ),
    ("person", "animal", "feed rescue adopt train photograph watch catch protect frighten"),
    ("person animal", "food", "eat steal taste smell swallow devour chew want"),
    ("person", "food", "cook bake slice serve prepare order share"),
    (
        "person",
        "writing",
        """read write publish translate edit sign copy print send receive revise
        quote summarise memorise""",
    ),
    ("person", "vehicle", "drive park repair rent wash borrow inspect load"),
    ("person", "building", "build design enter renovate own paint leave guard decorate demolish"),
    ("person", "place", "explore cross reach describe remember love"),
    ("person", "object", "buy sell carry break drop lift polish find lose hide fix need bring"),
    ("person", "garment", "wear fold mend choose pack sew dry"),
    ("person", "event", "attend organise cancel postpone enjoy miss host interrupt announce"),
    (
        "person",
        "idea",
        """discuss explain reject accept consider understand support defend examine
        propose analyse mention""",
    ),
    ("person", "plant", "plant water grow trim"),
    ("animal", "animal person", "chase bite attack approach startle"),
    ("writing idea event", "person", "surprise worry inspire impress confuse amuse disappoint"),
    ("writing", "idea event", "describe mention explain"),
    ("plant", "building", "shade hide"),
    ("vehicle", "person", "carry splash"),
)
_INTRANSITIVE = {
    "person": """laugh smile wait arrive sing dance work sleep complain hesitate travel rest shout
        whisper return listen pray cry""",
    "animal": "sleep run jump escape wander hide play rest",
    "vehicle": "stop arrive crash skid stall",
    "building": "burn collapse close reopen",
    "event": "begin end continue start",
    "plant": "grow bloom wither die",
    "object": "fall disappear vanish",
}
SAYING = "say think believe know claim hope insist notice admit suspect realise report".split()
WANTING = "want try decide refuse promise agree hope plan manage forget".split()
NAMES = """Anna Peter Maria David Sarah Omar Elena James Priya Lucas Nora Daniel Emma Victor Clara
    Hassan Julia Martin Sofia Thomas""".split()
MANNER = "quietly slowly quickly suddenly calmly happily finally eagerly".split()
FREQUENCY = "often usually sometimes rarely never always also still".split()
OPENERS = "however fortunately apparently meanwhile naturally sadly perhaps eventually".split()
SUBORDINATORS = "because although when while after before since".split()
MODALS = "will can must should might could may would".split()
NUMBERS = "two three four five six seven twelve".split()
PLACE_PREPOSITIONS = {"building": ("in", "near", "behind", "outside"), "place": ("in", "near")}
# What may follow a noun: a preposition and the kinds that it takes.
NOUN_MODIFIERS = {
    "person": (("from", "place"), ("with", "animal object"), ("at", "building event")),
    "animal": (("in", "place"), ("near", "building plant")),
    "food": (("from", "place"), ("for", "event person")),
    "writing": (("about", "person animal place event idea"), ("by", "person")),
    "vehicle": (("near", "building"), ("behind", "building vehicle")),
    "building": (("in", "place"), ("near", "building place")),
    "place": (("near", "place building"),),
    "object": (("from", "building"), ("in", "building vehicle")),
    "garment": (("for", "event person"),),
    "event": (("in", "place building"),),
    "idea": (("about", "event building writing"), ("in", "writing")),
    "plant": (("behind", "building"), ("in", "place")),
}

_PLURALS = dict(
    pair.split(":")
    for pair in """child:children woman:women man:men wolf:wolves goose:geese mouse:mice
    potato:potatoes tomato:tomatoes knife:knives shelf:shelves scarf:scarves cactus:cacti""".split()
)
_IRREGULAR = {
    forms.split(":")[0]: (forms.split(":")[1], forms.split(":")[-1])
    for forms in """meet:met teach:taught forgive:forgave:forgiven feed:fed catch:caught
    eat:ate:eaten steal:stole:stolen read:read write:wrote:written send:sent drive:drove:driven
    build:built leave:left buy:bought sell:sold break:broke:broken find:found lose:lost
    hide:hid:hidden bring:brought wear:wore:worn choose:chose:chosen sew:sewed:sewn
    understand:understood grow:grew:grown bite:bit:bitten sing:sang:sung sleep:slept run:ran:run
    begin:began:begun fall:fell:fallen say:said think:thought know:knew:known
    forget:forgot:forgotten drop:dropped stop:stopped trim:trimmed skid:skidded plan:planned
    admit:admitted cancel:cancelled travel:travelled""".split()
}


@dataclass(frozen=True)
class Verb:
    lemma: str
    subjects: tuple[str, ...]
    objects: tuple[str, ...] = ()


WORDS_OF_KIND = {kind: words.split() for kind, words in NOUNS.items()}
ADJECTIVES_OF_KIND = {kind: words.split() for kind, words in ADJECTIVES.items()}
TRANSITIVE = [
    Verb(lemma, tuple(subjects.split()), tuple(objects.split()))
    for subjects, objects, lemmas in _TRANSITIVE
    for lemma in lemmas.split()
]
INTRANSITIVE = [
    Verb(lemma, (kind,)) for kind, lemmas in _INTRANSITIVE.items() for lemma in lemmas.split()
]


def _ends_in_consonant_y(word: str) -> bool:
    return word.endswith("y") and word[-2] not in "aeiou"


def with_s(word: str) -> str:
    if _ends_in_consonant_y(word):
        return word[:-1] + "ies"
    return word + ("es" if word.endswith(("s", "x", "ch", "sh")) else "s")


def plural_of(noun: str) -> str:
    return _PLURALS.get(noun) or with_s(noun)


def past_forms(verb: str) -> tuple[str, str]:
    """The simple past and the participle."""
    stem = verb[:-1] + "i" if _ends_in_consonant_y(verb) else verb.removesuffix("e")
    return _IRREGULAR.get(verb, (stem + "ed", stem + "ed"))


def article_for(word: str) -> str:
    vowel_sound = word[0] in "aeiou" and not word.startswith("uni")
    return "an" if vowel_sound or word == "honest" else "a"
