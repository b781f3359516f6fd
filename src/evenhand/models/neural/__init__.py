"""Models that need torch. Call `require_neural` before importing any of them."""
