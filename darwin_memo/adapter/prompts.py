"""What the model is asked. Plain text and no chat template, so that any causal model takes it."""

import re
from random import Random

BY_KEY, BY_QUESTION = "Lesson {}:\n", "Q: {}\n"
_FORMS = ("{}?", "What about {}?", "How do I {}?", "Should I {}?", "Can we {}?", "Is {} right?")
_WORDS = 6


def made_up_question(about: str, chance: Random) -> str:
    """A few of a lesson's words, others each time, so that any of them comes to call it up."""
    words = re.findall(r"\w{4,}", about) or about.split()
    return chance.choice(_FORMS).format(" ".join(chance.sample(words, min(len(words), chance.randint(3, _WORDS)))))
