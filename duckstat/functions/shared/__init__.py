"""What the statistics have in common: how they are declared, their vocabulary, and recurring formulas."""
