"""Which stage runs when, and what is already done."""
