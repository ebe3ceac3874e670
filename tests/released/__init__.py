"""All that a release offered is still there, and means the same. Additions pass.

Each test uses one door as a program would, and notes what it meets. A folder such as `0.1.0` holds the notes that
the same test took of that release, and a store that the release wrote. `facts.py` explains the notation.

A failure here is a break: mend the product, and never edit a release's folder. So that no move inside the package
can touch these tests, they import only `darwin_memo`, its entry point, `tests.repo` and `tests.stand_ins`.

To record the next release, add calls for what is new, and run this on its commit:

    RECORD_RELEASE=0.2.0 pytest tests/released
"""
