"""The Python API, which `evenhand` itself exports."""
