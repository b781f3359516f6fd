"""Tiers: the several thresholds at which a team acts, such as review at 0.5 and removal at 0.9."""

from typing import Any

from evenhand.data.arguments import several
from evenhand.data.thresholds import parse_threshold, show_threshold
from evenhand.errors import InputError, listing
from evenhand.spelling import option

MAX_TIERS = 10


def parse_tiers(given: Any, flag: str = "--threshold") -> tuple[float, ...]:
    """From the lowest up. `given` is None, a threshold, a list of them, or text like "0.5,0.9"."""
    parts = [
        part
        for each in several(given)
        for part in (
            [part.strip() for part in each.split(",")] if isinstance(each, str) else [each]
        )
    ]
    if len(parts) == 2 and parts[0] == "0" and str(parts[1]).isdigit():
        raise InputError(
            f'{option(flag)} is "0,{parts[1]}". A comma separates tiers, so write 0.{parts[1]} for '
            f"one threshold, or 0.0,{parts[1]} for two."
        )
    tiers = sorted(parse_threshold(part, flag) for part in parts)
    if len(set(tiers)) < len(tiers) or len(tiers) > MAX_TIERS:
        raise InputError(
            f"{option(flag)} has the thresholds {listing(map(show_threshold, tiers))}. "
            f"Give each once, and {MAX_TIERS} at most."
        )
    return tuple(tiers)
