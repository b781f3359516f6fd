"""Controlling bias exposure through rationales (He, Wang, McAuley and Majumder, 2022)."""
