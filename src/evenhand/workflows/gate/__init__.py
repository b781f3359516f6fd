"""`evenhand.gate`: `api.py` reads its arguments, `run.py` does the work, `report.py` shows it."""
