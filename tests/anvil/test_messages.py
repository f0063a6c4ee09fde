"""An option is a flag in the terminal and in Python, and a field in the app."""

from anvil.errors import AnvilError, one_line
from anvil.messages import Notice, as_fields, as_flags, option


def test_an_option_is_worded_by_whatever_shows_it():
    text = f"--odd.mp4 is late. Use {option('offset', 0)}, or a smaller {option('crop')}."
    passed_on = one_line(AnvilError(f"Run 1: {one_line(AnvilError(text))}"))
    assert as_flags(passed_on) == "Run 1: --odd.mp4 is late. Use --offset 0, or a smaller --crop."
    assert as_fields(passed_on, {"crop": "Window"}) == (
        "Run 1: --odd.mp4 is late. Use “Offset: 0”, or a smaller “Window”."
    )
    assert str(AnvilError(text)) == str(Notice(text)) == as_flags(text)


def test_a_flags_value_can_be_pasted_into_a_shell():
    assert as_flags(option("calibrate", "my clips; old")) == "--calibrate 'my clips; old'"
