"""The prompt that walks the user's own agent through giving cues to imported rules."""

from darwin_memo.base.errors import MemoError
from darwin_memo.lessons.cueing import imported_rules
from darwin_memo.lessons.prompt import fenced
from darwin_memo.store.folder import Store

DESCRIPTION = "Give cues to this repository's imported rules, so that each comes up when the work meets it."
_PAGE = 40
_STEPS = """\
Give cues to the rules below, so that each is shown at the moment when it matters. A cue is an RE2 pattern for one \
line: no look-around, no back-references, and a backslash before a literal ( [ . * + or ?.

For each rule:
1. Decide whether a single line, a changed file or a command can show that it applies. Most rules cannot \
have a cue: skip advice on design or taste, and whatever only describes the project. A wrong cue is worse than none.
2. Choose the cue.
   - forbid: an added line that matches is always wrong. Only for "never" with a literal token, not for "avoid" or \
"unless". Example: "Never use Optional" gives `\\bOptional\\[`.
   - needs: a change to the rule's paths must also change a file that matches. These are globs, not patterns. Example: \
"Add a news file" gives paths ["src/**"] and needs ["news/*"]. With on_code, only a change that adds such a line must.
   - needs_run: after an edit of the rule's paths, a command that matches must pass. Example: `\\bmake docs\\b`.
   - on_code: an added line that matches is where the rule should be remembered.
   - on_command: a shell command about which the rule has something to say, such as `\\bgit commit\\b`.
   - on_error: a line of output that the rule explains.
3. Try forbid and on_code with `git grep -nP PATTERN`, and read the matches. If a forbid matches lines that are \
right, narrow it or make it on_code. If an on_code matches in most files, drop it.
4. Call memory_add with text="" (which keeps the wording), replaces=the rule's id, and the cue as a list of patterns. \
Add paths to confine forbid, needs, needs_run or on_code to some files, such as ["src/**/*.py"]; they take the place \
of the rule's own.

Do not edit the rule files. Each answer says "held": the rule is served as before until a person approves its cue.
When you are done, tell the user which rules got which cues, and that `darwin-memo review` shows them, each forbid \
with what it would have found in past commits, and `darwin-memo approve ID...` accepts them."""


def cue_prompt(store: Store, page: str = "1") -> str:
    """A page keeps its rules as they get cues, so that the next one skips none."""
    rules = imported_rules(store)
    if not rules:
        return "This store has no imported rule yet. Tell the user to run `darwin-memo import`, and then to ask again."
    pages = -(-len(rules) // _PAGE)
    number = int(page) if page.strip().isdecimal() and len(page) < 9 else 0
    if not 1 <= number <= pages:
        raise MemoError(f"The page must be a number from 1 to {pages}, not {page[:20]!r}.")
    shown = [rule for rule, has_cue in rules[(number - 1) * _PAGE : number * _PAGE] if not has_cue]
    more = f" Tell the user to ask for page {number + 1} next." if number < pages else ""
    if not shown:
        return f"Every rule on page {number} of {pages} has a cue, or one that waits for approval.{more}"
    why = {rule.id: f"it is a rule for {', '.join(rule.paths) or 'every file'}" for rule in shown}
    return f"{_STEPS}\n\nThis is page {number} of {pages}.{more}\n{fenced(shown, why=why)}"
