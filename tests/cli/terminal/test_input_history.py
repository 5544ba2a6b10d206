from clined.cli.terminal.history import open_history


def test_a_long_history_keeps_its_newest_entries_whole(tmp_path):
    entries = [f"{number}\n# {'x' * 5000}" for number in range(120)]
    history = open_history(tmp_path)
    for entry in [*entries, "too long " * 2000]:
        history.store_string(entry)
    kept = list(open_history(tmp_path).load_history_strings())[::-1]
    assert 40 < len(kept) < 60 and kept == entries[-len(kept) :]
    assert (tmp_path / "terminal-history").stat().st_mode & 0o777 == 0o600
