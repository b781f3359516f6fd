"""`evenhand.gate`: `api.py` reads its arguments, `run.py` does the work, `result.py` shows it."""
