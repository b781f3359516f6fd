"""Which words a decision used, and which of them are sensitive."""
