"""Words that carry grammar and no topic."""

_DETERMINERS = """
    all an another any both each either enough every few fewer least less many more most much
    neither no none other others own same several some such that the these this those
"""
_PRONOUNS = """
    anybody anyone anything everybody everyone everything he her hers herself him himself his it
    its itself me my myself nobody nothing oneself our ours ourselves she somebody someone
    something their theirs them themselves they us we what whatever which whichever who whoever
    whom whose you your yours yourself yourselves
"""
_PREPOSITIONS = """
    about above across after against along amid among amongst around as at before behind below
    beneath beside besides between beyond by despite down during except for from in into of off
    on onto out over per since than through throughout till to toward towards under unlike until
    unto up upon versus via with within without
"""
_CONJUNCTIONS = """
    although and because but how if lest nor or so though unless when whenever where whereas
    whereby wherein wherever whether while whilst why yet
"""
_AUXILIARIES = """
    am are be been being can cannot could did do does doing done had has have having is may might
    must ought shall should was were will would
"""
_ADVERBS = """
    again almost already also always anyhow anyway anywhere else elsewhere etc even ever
    everywhere further furthermore hence here hereby herein however indeed instead just meanwhile
    moreover namely never nevertheless nonetheless not now nowhere often once only otherwise
    perhaps quite rather somehow sometimes somewhat somewhere still then there thereafter thereby
    therefore therein thereof thus too very
"""
# The tokenizer drops 's, 'd and 'm itself, and keeps words in n't whole.
_CONTRACTIONS = """
    ll re ve ain't aren't can't couldn't didn't doesn't don't hadn't hasn't haven't isn't mightn't
    mustn't needn't oughtn't shan't shouldn't wasn't weren't won't wouldn't
"""

ENGLISH: frozenset[str] = frozenset(
    (
        _DETERMINERS
        + _PRONOUNS
        + _PREPOSITIONS
        + _CONJUNCTIONS
        + _AUXILIARIES
        + _ADVERBS
        + _CONTRACTIONS
    ).split()
)
