"""Commands that pass over a file once or twice, and hold only a chunk of it."""
