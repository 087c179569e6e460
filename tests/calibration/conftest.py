def pytest_terminal_summary(terminalreporter):
    """Print the table of docs/validation.md."""
    reports = (r for kind in ("passed", "failed") for r in terminalreporter.stats.get(kind, []))
    rows = sorted(row for r in reports for key, row in r.user_properties if key == "calibration")
    if rows:
        head = "| Factory | Method | Replications | Values ranked | p | Failed fits | Result |"
        terminalreporter.write_line("\n".join([head, "|---" * 7 + "|", *rows]))
