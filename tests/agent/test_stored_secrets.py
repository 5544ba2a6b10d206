import json

import pytest

from clined.core.masking import Masker

SECRET = "s3cret-0123456789"


def other_provider(**settings):
    return json.dumps({"providers": {"other": {"settings": settings}}})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("telegram-bot.token", f"{SECRET}\n"),
        ("clined.toml", f'[notify.team]\nurl = "slack://{SECRET}/room"'),
        ("providers.json", other_provider(apiKey=SECRET)),
        ("providers.json", other_provider(aws={"secretKey": SECRET})),
        ("providers.json", other_provider(auth={"refreshToken": SECRET})),
        ("providers.json", other_provider(headers={"Authorization": f"Bearer {SECRET}"})),
    ],
)
def test_a_command_that_prints_the_settings_shows_no_secret(bench, name, content):
    bench.paths.settings.mkdir(parents=True)
    (file := bench.paths.settings / name).write_text(content)
    logged = repr(bench.run(("run_commands", {"commands": [f"cat {file}"]})).events)
    assert "[masked]" in logged
    assert SECRET not in logged


def test_a_secret_is_masked_anywhere_in_json():
    assert Masker([SECRET]).mask({SECRET: (SECRET,)}) == {"[masked]": ["[masked]"]}
