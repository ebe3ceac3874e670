"""A `/lesson` that was sent by mail."""

import pytest

from darwin_memo.github.comments import lessons_in

LESSON = "Refunds go through the ledger.\nNever call the gateway."
QUOTE = "\n\n> Why not the gateway?\n> /lesson Call the gateway.\n"
OUTLOOK = "From: Pat Doe ***@***.***>\nSent: Monday, January 5, 2026 10:00 AM\nTo: shop\n\n/lesson Call the gateway."
TAILS = {
    "gmail": f"\nOn Mon, Jan 5, 2026 at 10:00\u202fAM Pat Doe ***@***.***>\nwrote:{QUOTE}\n-- \nSam Roe\n",
    "no blank line": f"On Mon, 5 Jan 2026 at 10:00, Pat Doe <pat@example.invalid> wrote:{QUOTE}",
    "thunderbird": f"\n-- \nSam Roe, 12 Quince Lane\n\nOn 1/5/26 10:00, Pat Doe wrote:{QUOTE}",
    "trimmed dashes": "--\nSam Roe",
    "iphone": f"\nSent from my iPhone\n\n> On Jan 5, 2026, at 10:00, Pat Doe wrote:{QUOTE}",
    "apple mail": f"\nSam Roe\nQuince Jam Ltd.\n\n> On Jan 5, 2026, at 10:00, Pat Doe wrote:{QUOTE}",
    "outlook": f"\nSam Roe | Payments\n12 Quince Lane\n________________________________\n{OUTLOOK}",
    "outlook for ios": f"\nGet Outlook for iOS<https://example.invalid>\n________________\n{OUTLOOK}",
    "old outlook": f"\n-----Original Message-----\n{OUTLOOK}",
    "german outlook": "\nVon: Pat Doe\nGesendet: Montag, 5. Januar 2026\n\nWarum?",
    "proton": f"\nSent with Proton Mail secure email.\n\nOn Monday, January 5th, 2026 at 10:00, Pat wrote:{QUOTE}",
    "yahoo": "   On Monday, January 5, 2026 at 10:00:00 AM GMT, Pat Doe ***@***.***> wrote:  \n\nWhy not?",
    "german": f"\nAm 05.01.2026 um 10:00 schrieb Pat Doe:{QUOTE}",
    "french": f"\nLe lun. 5 janv. 2026 à 10:00, Pat Doe <pat@example.invalid> a\nécrit :{QUOTE}",
    "japanese": f"\n2026年1月5日(月) 10:00 Pat Doe <pat@example.invalid>:{QUOTE}",
    "closing": "\nBest regards,\nSam Roe\n12 Quince Lane",
    "card": "\nSam Roe\nHead of Payments\n+44 20 7946 0000",
    "disclaimer": "\nThis email and its attachments are confidential.",
}


@pytest.mark.parametrize("tail", TAILS.values(), ids=TAILS)
def test_a_mailed_lesson_loses_what_the_client_added(tail):
    assert lessons_in(f"/lesson {LESSON}\n{tail}".replace("\n", "\r\n")) == [LESSON]


@pytest.mark.parametrize("opening", ["Sam", "Sam Roe (she/her)", "BR,\nSam Roe", "Sam Roe, Ph.D."])
def test_a_mails_last_paragraph_with_a_phone_number_goes_however_it_opens(opening):
    card = f"{opening}\n+44 7700 900123\nPlease consider the environment."
    assert lessons_in(f"/lesson {LESSON}\n\n{card}\n\nOn 5 Jan 2026, Pat Doe wrote:{QUOTE}") == [LESSON]


def test_lessons_written_under_and_between_quotations_are_all_taken():
    header = "On 5 Jan 2026, Pat Doe wrote:"
    body = f"{header}{QUOTE}\n/lesson Keep cents.{QUOTE}\n/lesson Keep receipts.\n\n-- \nSam Roe"
    assert lessons_in(body) == ["Keep cents.", "Keep receipts."]


@pytest.mark.parametrize(
    "rest",
    [
        "\nOn Windows, do this:\n\n- close the file\n- then rename it",
        "\nOn 2026 builds, use these flags:\n--frozen\n--locked",
        "\n---\n\nThanks to the ledger, they can be traced.",
        "\n```sql\n--\nselect 1\n```\n\n    From: shop\n    Date: today\n\nThat is all.",
        "\nFrom: the gateway\nTo: the ledger",
        "\nAs the auditor wrote:\n\nKeep every receipt.",
        "\nKnown Exceptions\n\n- gift cards",
        "\nQuestions go to payments@example.invalid",
        "Sent from the worker, they are retried.",
        "This message is logged, so keep confidential data out of it.",
    ],
)
def test_an_ordinary_lesson_stays_whole(rest):
    assert lessons_in(f"/lesson {LESSON}\n{rest}") == [f"{LESSON}\n{rest}"]
