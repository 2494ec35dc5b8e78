"""The words of the sample corpus.

Nouns are grouped into kinds, such as `person` and `food`. Verbs, adjectives and prepositions name
the kinds that they go with, which keeps the sentences plausible. The grammar draws words by their
position in these lists, so changing or reordering a list changes the sample.
"""

from typing import NamedTuple


class Verb(NamedTuple):
    """A verb names the kinds of noun that can be its subject and its object."""

    lemma: str
    subject_kinds: tuple[str, ...]
    object_kinds: tuple[str, ...] = ()


_NOUNS = {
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

_ADJECTIVES = {
    "person": """young old tired famous clever friendly nervous polite cheerful angry quiet patient
        curious generous lonely brave busy honest proud shy wealthy anxious stubborn ambitious""",
    "animal": "hungry small wild brown black white timid playful sleepy young fierce gentle noisy",
    "food": "fresh delicious warm cold tasty stale large small wonderful cheap",
    "writing": "long short boring brilliant strange recent famous confusing detailed funny sad",
    "vehicle": "old new rusty fast slow red black dirty expensive empty noisy reliable",
    "building": "old modern empty huge tiny crowded elegant famous abandoned gloomy splendid",
    "place": "quiet remote beautiful peaceful vast ancient crowded lovely dangerous northern",
    "object": """old new small large cheap expensive heavy broken beautiful dusty red blue green
        shiny""",
    "garment": "warm clean dirty wet elegant black white yellow grey ragged expensive new",
    "event": "long important annual public secret exciting dull formal successful chaotic",
    "idea": "simple difficult clever foolish bold unusual sensible important dangerous original",
    "plant": "tall young wild rare lovely dry healthy delicate enormous fragrant",
}

# Each entry lists kinds of subject, kinds of object, and the verbs that take them.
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
# The verbs without an object, by the kind of their subject.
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
SAYING_VERBS = (
    "say think believe know claim hope insist notice admit suspect realise report".split()
)
WANTING_VERBS = "want try decide refuse promise agree hope plan manage forget".split()
NAMES = """Anna Peter Maria David Sarah Omar Elena James Priya Lucas Nora Daniel Emma Victor Clara
    Hassan Julia Martin Sofia Thomas""".split()
MANNER_ADVERBS = "quietly slowly quickly suddenly calmly happily finally eagerly".split()
FREQUENCY_ADVERBS = "often usually sometimes rarely never always also still".split()
OPENING_ADVERBS = (
    "however fortunately apparently meanwhile naturally sadly perhaps eventually".split()
)
SUBORDINATORS = "because although when while after before since".split()
MODALS = "will can must should might could may would".split()
NUMBERS = "two three four five six seven twelve".split()
# The prepositions that say where or when something happens, by the kind of their noun.
SETTING_PREPOSITIONS = {
    "building": ("in", "near", "behind", "outside"),
    "place": ("in", "near"),
    "event": ("during", "after", "before"),
}
# For each kind of noun, the prepositions that may follow it, and the kinds that those take.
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


def _transitive_verbs() -> list[Verb]:
    """List a `Verb` for each lemma of each entry in `_TRANSITIVE`."""
    verbs = []
    for subject_kinds, object_kinds, lemmas in _TRANSITIVE:
        for lemma in lemmas.split():
            verbs.append(Verb(lemma, tuple(subject_kinds.split()), tuple(object_kinds.split())))
    return verbs


TRANSITIVE_VERBS = _transitive_verbs()


def _verbs_with_subject(kind: str) -> list[Verb]:
    """List the verbs whose subject can be of this kind, with the transitive ones first."""
    transitive = [verb for verb in TRANSITIVE_VERBS if kind in verb.subject_kinds]
    intransitive = [Verb(lemma, (kind,)) for lemma in _INTRANSITIVE.get(kind, "").split()]
    return transitive + intransitive


def _verbs_with_object(kind: str) -> list[Verb]:
    return [verb for verb in TRANSITIVE_VERBS if kind in verb.object_kinds]


KINDS = list(_NOUNS)
NOUNS_OF_KIND = {kind: words.split() for kind, words in _NOUNS.items()}
ADJECTIVES_OF_KIND = {kind: words.split() for kind, words in _ADJECTIVES.items()}
VERBS_OF_SUBJECT = {kind: _verbs_with_subject(kind) for kind in KINDS}
VERBS_OF_OBJECT = {kind: _verbs_with_object(kind) for kind in KINDS}
